//! Errors that the host sees. A guest sees only an [`Errno`].

use std::io;

use crate::{Errno, Pid};

/// Why [`crate::Kernel::start`] started nothing.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The limits allow no further process.
    #[error("the limits allow it no process")]
    Process(#[source] Errno),
    /// The limits allow no standard input, output and error.
    #[error("the limits allow it no descriptors")]
    Descriptors(#[source] Errno),
    /// The command names nothing that can run.
    #[error("its interpreter {path:?} cannot be run")]
    Program {
        /// The command's first word.
        path: String,
        /// What `execve` would have said.
        source: Errno,
    },
}

/// Why a kernel or a session's volumes could not be copied for a forked session.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    /// The process to copy has ended.
    #[error("process {0} has ended")]
    NoProcess(Pid),
    /// The copy has no directories for the files that the original has open.
    #[error("the copy has no directories")]
    NoVolumes,
    /// The copy's directories could not be opened or read.
    #[error("its directories cannot be opened: {0}")]
    Directories(#[source] io::Error),
    /// The copy of an open file could not be opened or made.
    #[error("an open file cannot be copied: {0}")]
    OpenFile(#[source] io::Error),
    /// Guests hold all of the host's descriptors that they may.
    #[error("sessions have more files open than the host allows")]
    HostDescriptors,
    /// A shared mapping could not be made again.
    #[error("its shared memory cannot be copied: {0}")]
    Mapping(#[source] Errno),
    /// The copy's memory limit has no room for what the kernel holds.
    #[error("its pipes and sockets do not fit the memory limit")]
    Memory,
}
