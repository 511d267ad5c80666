//! A block's code, served from memory at a path that no listing shows.

use std::{cell::RefCell, sync::Arc};

use super::{FileSystem, Stat, View, fixed_inode};
use crate::{
    Errno,
    abi::{file::OpenFlags, mode},
    files::{Bytes, File},
};

/// A block's code, and the path at which guests find it.
pub struct Script {
    /// An absolute path in a directory that exists.
    pub path: Vec<u8>,
    /// The code.
    pub code: Arc<[u8]>,
}

/// A file system of one file, until that is removed.
#[derive(Default)]
pub struct ScriptFile(RefCell<Option<Script>>);

impl ScriptFile {
    pub fn new(script: Option<Script>) -> Self {
        Self(RefCell::new(script))
    }

    pub fn is_at(&self, path: &[u8]) -> bool {
        self.0.borrow().as_ref().is_some_and(|it| it.path == path)
    }

    fn code(&self) -> Result<Arc<[u8]>, Errno> {
        Ok(self.0.borrow().as_ref().ok_or(Errno::NOENT)?.code.clone())
    }
}

impl FileSystem for ScriptFile {
    fn stat(&self, _: &View, _: &[u8]) -> Result<Option<Stat>, Errno> {
        let size = self.code()?.len() as u64;
        let stat = Stat::in_memory(mode::FILE | 0o644, fixed_inode::SCRIPT, size);
        Ok(Some(stat))
    }

    fn open(
        &self,
        _: &View,
        _: &[u8],
        stat: Stat,
        flags: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        if flags.intersects(OpenFlags::ACCMODE | OpenFlags::TRUNC) {
            return Err(Errno::ACCES);
        }
        Ok(Box::new(Bytes::new(self.code()?, stat)))
    }

    fn remove(&self, _: &[u8], _: Stat) -> Result<(), Errno> {
        self.0.take();
        Ok(())
    }
}
