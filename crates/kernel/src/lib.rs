//! The part of Linux that guests need: processes, signals, descriptors, pipes and a file tree.
//!
//! The kernel is plain synchronous code that knows nothing of WebAssembly: a system call is a number, six words and
//! a slice of memory. A call that cannot finish says so, and the scheduler makes it again after something has changed.
//!
//! | Module | Job |
//! |---|---|
//! | `kernel` | [`Kernel`], which is all that a scheduler sees |
//! | `calls` | the table of system calls, and handlers that decode arguments and call one of the three owners |
//! | `processes` | owns processes, threads and signals |
//! | `descriptors` | owns each process's table of open files, and locks |
//! | `tree` | owns the names: path resolution, and the file systems behind it |
//! | `files` | the kinds of open file |
//! | `mappings` | shared memory, and files mapped into it |
//! | `outside` | connections that the host carries to a network |
//! | [`abi`] | Linux's constants and structures |
//!
//! This crate is a part of `fumehood`, which exports what is meant for its users.

#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("guests' structures are read in the host's byte order, which must be little-endian");

pub mod abi;
mod calls;
mod channel;
mod descriptors;
mod error;
mod files;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod kernel;
mod mappings;
mod memory;
mod outside;
mod processes;
mod sandbox_files;
mod scheduling;
mod services;
#[cfg(test)]
mod tests;
mod tree;

pub use self::{
    abi::Errno,
    calls::number,
    channel::{CHANNEL_CALLS, Channel, Request, Response},
    error::{CopyError, StartError},
    kernel::{Block, Kernel, Report, Setup},
    memory::{Address, Charge, Memory, MemoryBudget, Pointer},
    outside::{Line, Outside},
    processes::{LiveProcess, Pid, Status, Tid},
    sandbox_files::SandboxFiles,
    scheduling::{Call, Effect, Reply},
    tree::{
        HOME, Image, ImageBuilder, ImageEntry, PathRules, STANDARD_INPUT, Script, Volumes,
        WORKSPACE,
    },
};
