//! A session's directories, held as capabilities and made on first use.

use std::{io, path::PathBuf, sync::Arc};

use cap_std::fs::Dir;

/// The work directory of one session, and its private scratch directory.
#[derive(Debug, Default)]
pub struct Workspace {}

impl Workspace {
    /// The work directory, made now if need be.
    pub(crate) fn dir(&self) -> io::Result<Arc<Dir>> {
        todo!()
    }

    /// The work directory if it exists yet. Until then it is known to be empty.
    pub(crate) fn existing_dir(&self) -> Option<Arc<Dir>> {
        todo!()
    }

    /// The host's path to the work directory, made now if need be.
    pub(crate) fn host_path(&self) -> io::Result<PathBuf> {
        todo!()
    }

    /// A private directory outside the work directory, made now if need be, and removed at restart and close.
    pub(crate) fn scratch(&self) -> io::Result<Arc<Dir>> {
        todo!()
    }
}
