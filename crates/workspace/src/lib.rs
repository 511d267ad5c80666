//! A session's directories, held as capabilities and made on first use.

#![allow(missing_docs, reason = "most of what is public here is so only for the other crates")]

mod copy;
mod files;
mod protect;
mod temporary;

use std::{
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
pub use copy::Copies;
pub use files::FileEntry;
use parking_lot::Mutex;
pub use protect::refuse_inside;
use temporary::TempTree;
pub use temporary::remove_leftovers;

const WORK: &str = "work";
const SCRATCH: &str = "scratch";

/// The work directory of one session, and its private scratch directory.
#[derive(Debug, Default)]
pub struct Workspace {
    /// The operator's directory, which is never removed.
    supplied: Option<(PathBuf, Arc<Dir>)>,
    made: Mutex<Made>,
}

/// What has been made on disk so far.
#[derive(Debug, Default)]
struct Made {
    work: Option<Arc<Dir>>,
    scratch: Option<Arc<Dir>>,
    tree: Option<TempTree>,
}

impl Made {
    fn tree(&mut self) -> io::Result<&TempTree> {
        let tree = self.tree.take().map_or_else(TempTree::create, Ok)?;
        Ok(self.tree.insert(tree))
    }
}

impl Workspace {
    /// A workspace on the operator's directory, which is made if it is missing.
    #[doc(hidden)]
    pub fn supplied(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let path = path.canonicalize()?;
        let dir = Dir::open_ambient_dir(&path, ambient_authority())?;
        Ok(Self {
            supplied: Some((path, Arc::new(dir))),
            made: Mutex::default(),
        })
    }

    /// The work directory, made now if need be.
    #[doc(hidden)]
    pub fn dir(&self) -> io::Result<Arc<Dir>> {
        if let Some((_, dir)) = &self.supplied {
            return Ok(dir.clone());
        }
        let mut made = self.made.lock();
        if let Some(dir) = &made.work {
            return Ok(dir.clone());
        }
        let dir = Arc::new(made.tree()?.subdirectory(WORK)?);
        Ok(made.work.insert(dir).clone())
    }

    /// The work directory if it exists yet. Until then it is known to be empty.
    #[doc(hidden)]
    pub fn existing_dir(&self) -> Option<Arc<Dir>> {
        match &self.supplied {
            Some((_, dir)) => Some(dir.clone()),
            None => self.made.lock().work.clone(),
        }
    }

    /// The host's path to the work directory, made now if need be.
    pub fn host_path(&self) -> io::Result<PathBuf> {
        if let Some((path, _)) = &self.supplied {
            return Ok(path.clone());
        }
        self.dir()?;
        Ok(self.made.lock().tree()?.path().join(WORK))
    }

    /// A private directory outside the work directory, made now if need be, and removed at restart and close.
    #[doc(hidden)]
    pub fn scratch(&self) -> io::Result<Arc<Dir>> {
        let mut made = self.made.lock();
        if let Some(dir) = &made.scratch {
            return Ok(dir.clone());
        }
        let dir = Arc::new(made.tree()?.subdirectory(SCRATCH)?);
        Ok(made.scratch.insert(dir).clone())
    }

    /// The host's path to the scratch directory, made now if need be.
    #[doc(hidden)]
    pub fn scratch_path(&self) -> io::Result<PathBuf> {
        self.scratch()?;
        Ok(self.made.lock().tree()?.path().join(SCRATCH))
    }

    /// The operator's directory, if there is one.
    #[doc(hidden)]
    pub fn supplied_path(&self) -> Option<&Path> {
        self.supplied.as_ref().map(|(path, _)| path.as_path())
    }

    /// Whether there is anything for [`Workspace::clear`] to do.
    #[doc(hidden)]
    pub fn has_temporary_files(&self) -> bool {
        self.made.lock().tree.is_some()
    }

    /// Removes everything but the operator's directory. The workspace can be used again.
    #[doc(hidden)]
    pub fn clear(&self) -> io::Result<()> {
        let made = std::mem::take(&mut *self.made.lock());
        made.tree.map_or(Ok(()), |tree| tree.remove())
    }

    /// Removes the scratch directory and keeps the work directory.
    #[doc(hidden)]
    pub fn clear_scratch(&self) -> io::Result<()> {
        let mut made = self.made.lock();
        match (made.scratch.take(), &made.tree) {
            (Some(_), Some(tree)) => tree.remove_subdirectory(SCRATCH),
            _ => Ok(()),
        }
    }
}
