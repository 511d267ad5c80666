//! A session's directories, held as capabilities and made on first use.

#![allow(
    missing_docs,
    reason = "most of what is public here is so only for the other crates"
)]

mod copy;
mod disk;
mod list;
mod protect;
mod read;
mod review;
mod scope;
mod temporary;
mod view;
mod write;

use std::{
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{
    ambient_authority,
    fs::{Dir, MetadataExt},
};
pub use copy::{Copies, CopyError};
pub use disk::{DiskAccount, OverLimit, Usage};
pub use list::{FileEntry, ListError};
use parking_lot::Mutex;
pub use protect::refuse_inside;
pub use read::{FilePart, ReadError, read_part};
use review::Overlay;
pub use review::{Change, ChangeKind, CommitError, Content, Plan};
pub use scope::{Mounted, Scope, ScopeError};
use temporary::TempTree;
pub use temporary::remove_leftovers;
pub use view::{descend, if_present};
pub use write::WriteError;

const WORK: &str = "work";
const SCRATCH: &str = "scratch";

/// The work directory of one session, and its private scratch directory.
#[derive(Debug, Default)]
pub struct Workspace {
    /// The operator's directory, which is never removed.
    supplied: Option<(PathBuf, Mutex<Arc<Dir>>)>,
    /// In review mode, the work directory that is made is the overlay.
    overlay: Option<Overlay>,
    scope: Arc<Scope>,
    made: Mutex<Made>,
    disk: DiskAccount,
}

/// Why the operator's directory cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// It cannot be made or opened.
    #[error("{0}")]
    Open(#[from] io::Error),
    /// Its path has come to lead elsewhere, to a place that was never checked.
    #[error("a link has taken its place, which leads to {}", .0.display())]
    Moved(PathBuf),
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
    pub fn supplied(path: &Path) -> Result<Self, OpenError> {
        let (path, dir) = open_supplied(path)?;
        Ok(Self {
            supplied: Some((path, Mutex::new(Arc::new(dir)))),
            ..Self::default()
        })
    }

    /// This workspace under the operator's rules. With `review`, blocks write to an overlay of a supplied directory.
    #[doc(hidden)]
    pub fn scoped(mut self, scope: Scope, review: bool) -> Self {
        self.overlay = (review && self.supplied.is_some()).then(Overlay::default);
        self.scope = Arc::new(scope);
        self
    }

    /// An empty workspace for a fork of this one, under the same rules and over the same original.
    #[doc(hidden)]
    pub fn for_fork(&self) -> Self {
        let original = self.supplied_path().zip(self.original());
        Self {
            overlay: original.is_some().then(Overlay::default),
            supplied: original.map(|(path, dir)| (path.to_owned(), dir.into())),
            scope: self.scope.clone(),
            ..Self::default()
        }
    }

    /// What blocks may see and change.
    #[doc(hidden)]
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The operator's directory, if blocks write to it.
    fn written_in_place(&self) -> Option<Arc<Dir>> {
        let (_, dir) = self.supplied.as_ref().filter(|_| self.overlay.is_none())?;
        Some(dir.lock().clone())
    }

    /// Takes up whatever directory is at the operator's path, which may have been removed and made again.
    #[doc(hidden)]
    pub fn reopen(&self) -> Result<(), OpenError> {
        let Some((path, held)) = &self.supplied else {
            return Ok(());
        };
        let (real_path, dir) = open_supplied(path)?;
        if real_path != *path {
            return Err(OpenError::Moved(real_path));
        }
        let identity = |dir: &Dir| dir.dir_metadata().map(|it| (it.dev(), it.ino())).ok();
        let mut held = held.lock();
        if identity(&held) != identity(&dir) {
            *held = Arc::new(dir);
            self.disk.reset();
        }
        Ok(())
    }

    /// What the session has added to the disk.
    #[doc(hidden)]
    pub fn disk(&self) -> &DiskAccount {
        &self.disk
    }

    /// The directory that blocks write, made now if need be: the work directory, or in review mode the overlay.
    #[doc(hidden)]
    pub fn dir(&self) -> io::Result<Arc<Dir>> {
        if let Some(dir) = self.written_in_place() {
            return Ok(dir);
        }
        let mut made = self.made.lock();
        if let Some(dir) = &made.work {
            return Ok(dir.clone());
        }
        let dir = Arc::new(made.tree()?.subdirectory(WORK)?);
        Ok(made.work.insert(dir).clone())
    }

    /// [`Workspace::dir`] if it exists yet. Until then it is known to be empty.
    #[doc(hidden)]
    pub fn existing_dir(&self) -> Option<Arc<Dir>> {
        (self.written_in_place()).or_else(|| self.made.lock().work.clone())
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

    /// Gives the blocks of a new sandbox the whole disk limit. Uploads stay counted.
    #[doc(hidden)]
    pub fn renew_quota(&self) {
        self.disk.restart_blocks();
    }

    /// Whether there is anything for [`Workspace::clear`] to do.
    #[doc(hidden)]
    pub fn has_temporary_files(&self) -> bool {
        // Whoever holds the lock is making a directory, perhaps on a slow disk.
        self.made.try_lock().is_none_or(|made| made.tree.is_some())
    }

    /// Removes everything but the operator's directory. The workspace can be used again.
    #[doc(hidden)]
    pub fn clear(&self) -> io::Result<()> {
        let made = std::mem::take(&mut *self.made.lock());
        if self.supplied.is_none() {
            self.disk.reset();
        }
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

/// Opens the operator's directory, made now if need be, and gives its real path.
fn open_supplied(path: &Path) -> io::Result<(PathBuf, Dir)> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let path = path.canonicalize()?;
    let dir = Dir::open_ambient_dir(&path, ambient_authority())?;
    Ok((path, dir))
}
