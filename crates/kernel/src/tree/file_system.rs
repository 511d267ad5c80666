//! The interface behind which every file system sits.

use std::sync::Arc;

use rustix::fs::Timestamps;

use super::Stat;
use crate::{
    Errno, Pid,
    abi::file::OpenFlags,
    descriptors::{Descriptors, OpenFile},
    files::{Entries, File},
    processes::Processes,
    services::Services,
};

/// The process that asks, and what the tree may see of the rest of the kernel.
pub struct View<'a> {
    pub pid: Pid,
    pub processes: &'a Processes,
    pub descriptors: &'a Descriptors,
    pub services: &'a Arc<Services>,
}

/// Where a link leads.
pub enum Link {
    Path(Vec<u8>),
    /// To whatever a descriptor refers to, which may have no name.
    Open(Arc<OpenFile>),
    /// The link is not of our making, and its target, which is given, lies outside the work directory.
    OutOfSandbox(Vec<u8>),
}

/// Paths are absolute and have no link, `.` or `..` in them. The tree has checked that a path's parent exists, that
/// the guest has the permissions, and that a name to be made is free. By default nothing can be changed.
pub trait FileSystem {
    /// `None` if there is nothing at `path`. A link is not followed.
    fn stat(&self, view: &View, path: &[u8]) -> Result<Option<Stat>, Errno>;

    fn read_link(&self, _view: &View, _path: &[u8]) -> Result<Link, Errno> {
        Err(Errno::INVAL)
    }

    /// Opens what is neither a directory nor a link.
    fn open(
        &self,
        _view: &View,
        _path: &[u8],
        _stat: Stat,
        _flags: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        Err(Errno::NXIO)
    }

    /// A directory's entries, without `.` and `..`.
    fn list(&self, _view: &View, _path: &[u8]) -> Result<Entries, Errno> {
        Err(Errno::NOTDIR)
    }

    /// The first bytes of a regular file that is to be executed.
    fn head(&self, _path: &[u8], _length: usize) -> Result<Vec<u8>, Errno> {
        Err(Errno::ACCES)
    }

    /// Makes and opens a regular file, or with that type in `mode` makes a FIFO.
    fn create(
        &self,
        _view: &View,
        _path: &[u8],
        _flags: OpenFlags,
        _mode: u32,
    ) -> Result<Box<dyn File>, Errno> {
        Err(Errno::ACCES)
    }

    fn make_directory(&self, _view: &View, _path: &[u8], _permissions: u32) -> Result<(), Errno> {
        Err(Errno::ACCES)
    }

    fn make_link(&self, _view: &View, _path: &[u8], _target: &[u8]) -> Result<(), Errno> {
        Err(Errno::ACCES)
    }

    /// Gives a file in this file system a second name in it.
    fn hard_link(&self, _view: &View, _from: &[u8], _to: &[u8]) -> Result<(), Errno> {
        Err(Errno::ACCES)
    }

    fn remove(&self, _path: &[u8], _stat: Stat) -> Result<(), Errno> {
        Err(Errno::ACCES)
    }

    /// Moves `from`, which `stat` describes, within this file system. `replaced` describes what is at `to`.
    fn rename(
        &self,
        _from: &[u8],
        _stat: Stat,
        _to: &[u8],
        _replaced: Option<Stat>,
    ) -> Result<(), Errno> {
        Err(Errno::ACCES)
    }

    /// Fails if the operator has protected an entry of this kind at `path`, whatever its permissions say.
    fn check_change(&self, _path: &[u8], _kind: u32) -> Result<(), Errno> {
        Ok(())
    }

    /// By default the change is accepted and not kept.
    fn set_permissions(&self, _path: &[u8], _permissions: u32) -> Result<(), Errno> {
        Ok(())
    }

    /// By default the change is accepted and not kept.
    fn set_times(&self, _path: &[u8], _times: &Timestamps) -> Result<(), Errno> {
        Ok(())
    }
}
