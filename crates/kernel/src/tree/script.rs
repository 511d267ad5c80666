//! A block's code and input, served from memory at paths that no listing shows.

use std::{cell::RefCell, sync::Arc};

use super::{FileSystem, Stat, View, fixed_inode};
use crate::{
    Errno,
    abi::{file::OpenFlags, mode},
    files::{Bytes, File},
};

/// If a block has a [`Script`] at this path, that is the standard input of the process that starts for it.
pub const STANDARD_INPUT: &[u8] = b"/dev/.block-input";

/// A block's code or input, and the path at which guests find it.
pub struct Script {
    /// An absolute path in a directory that exists.
    pub path: Vec<u8>,
    /// The file's bytes.
    pub code: Arc<[u8]>,
}

/// A file system of a few files, until they are removed.
#[derive(Default)]
pub struct ScriptFiles(RefCell<Vec<Script>>);

impl ScriptFiles {
    pub fn new(scripts: Vec<Script>) -> Self {
        Self(RefCell::new(scripts))
    }

    pub fn is_at(&self, path: &[u8]) -> bool {
        self.0.borrow().iter().any(|it| it.path == path)
    }

    /// The file's bytes, and a number that tells it from the others.
    fn find(&self, path: &[u8]) -> Result<(Arc<[u8]>, u64), Errno> {
        let scripts = self.0.borrow();
        let index = scripts
            .iter()
            .position(|it| it.path == path)
            .ok_or(Errno::NOENT)?;
        Ok((scripts[index].code.clone(), index as u64))
    }
}

impl FileSystem for ScriptFiles {
    fn stat(&self, _: &View, path: &[u8]) -> Result<Option<Stat>, Errno> {
        let (code, index) = self.find(path)?;
        let inode = fixed_inode::SCRIPT | index << 32;
        Ok(Some(Stat::in_memory(
            mode::FILE | 0o644,
            inode,
            code.len() as u64,
        )))
    }

    fn open(
        &self,
        _: &View,
        path: &[u8],
        stat: Stat,
        flags: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        if flags.intersects(OpenFlags::ACCMODE | OpenFlags::TRUNC) {
            return Err(Errno::ACCES);
        }
        Ok(Box::new(Bytes::new(self.find(path)?.0, stat)))
    }

    fn remove(&self, path: &[u8], _: Stat) -> Result<(), Errno> {
        self.0.borrow_mut().retain(|it| it.path != path);
        Ok(())
    }
}
