//! What can go wrong on the host's side. What a guest does wrong is an outcome, not an error.

use std::{io, path::PathBuf};

use fumehood_kernel::{CopyError, StartError};

/// One of wasmtime's errors, which are not of the standard kind.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The operation that failed, and why.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// wasmtime refused our settings.
    #[error("cannot start wasmtime: {0}")]
    Wasmtime(#[source] Cause),
    /// The embedded guests are damaged.
    #[error("cannot unpack the bundle of guests: {0}")]
    Bundle(#[source] io::Error),
    /// A pack, or a directory of them, cannot be used.
    #[error("cannot use {path}: {1}", path = .0.display())]
    Pack(PathBuf, #[source] PackError),
    /// The directory of compiled code cannot be used.
    #[error("with compiled code in {path}: {1}", path = .0.display())]
    Cache(PathBuf, #[source] CacheError),
    /// The named program could not be made stoppable.
    #[error("cannot meter {0}: {1}")]
    Meter(String, #[source] fumehood_meter::Error),
    /// The named program did not compile.
    #[error("cannot compile {0}: {1}")]
    Compile(String, #[source] Cause),
    /// The operator's module for the named command cannot be used.
    #[error("the command {0} is not a WASI preview 1 command: {1}")]
    NotACommand(String, #[source] Cause),
    /// Compiled code could not be mapped or linked.
    #[error("cannot load compiled code: {0}")]
    Load(#[source] Cause),
    /// The operator's packages could not be read.
    #[error("cannot read the packages in {path}: {1}", path = .0.display())]
    Packages(PathBuf, #[source] io::Error),
    /// A command of our own failed inside the sandbox.
    #[error("{purpose}: {reason}")]
    Command {
        /// What it was run for.
        purpose: String,
        /// Its last words, or how it ended.
        reason: String,
    },
    /// The kernel would not start the block's first process.
    #[error(transparent)]
    Start(#[from] StartError),
    /// The host's system refused a mapping.
    #[error("the host cannot map memory for a guest: {0}")]
    Map(#[source] io::Error),
    /// The host's system refused a thread.
    #[error("the host cannot start a thread: {0}")]
    Thread(#[source] io::Error),
    /// The kernel could not be copied for a forked session.
    #[error(transparent)]
    Copy(#[from] CopyError),
    /// The interpreter could not be copied for a forked session.
    #[error(
        "its interpreter has threads, which cannot be copied; let them end, or shut their executor down"
    )]
    CopyThreads,
}

/// Why a pack cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PackError {
    /// It could not be read as a pack.
    #[error("it cannot be read as a pack ({0}); install the pack again, or remove the file")]
    Read(#[source] io::Error),
    /// Its content does not have the hash that its header names.
    #[error("the pack is damaged; install it again, or remove the file")]
    Damaged,
    /// The pack of this name belongs to another build of the guests.
    #[error(
        "the pack was built for another version of fumehood, or over a pack that is missing; run `scripts/packs {0}` or `pip install 'fumehood[{0}]'` again, or remove the file"
    )]
    Foreign(String),
}

/// Why the directory of compiled code cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    /// It does not exist and could not be made.
    #[error("cannot make the directory: {0}")]
    Make(#[source] io::Error),
    /// Its files could be replaced by somebody else.
    #[error(
        "another user could write the directory; run `chmod go-w` on it, or choose one of your own"
    )]
    Untrusted,
    /// It has to be filled and is read-only.
    #[error(
        "it lacks code for this version and machine and cannot be written; run `fumehood prepare --dir` on it: {0}"
    )]
    ReadOnly(#[source] io::Error),
    /// One of its files could not be read.
    #[error("cannot read a file: {0}")]
    Read(#[source] io::Error),
    /// One of its files could not be written.
    #[error("cannot write a file: {0}")]
    Write(#[source] io::Error),
}

/// wasmtime's error, with all of its causes in its text.
pub(crate) fn cause(error: wasmtime::Error) -> Cause {
    let text = format!("{error:#}");
    error.context(text).into_boxed_dyn_error()
}
