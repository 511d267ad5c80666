//! Temporary directories that are removed even if their host is killed, whatever a block left in them.
//!
//! A live session holds a lock on its directory. The system drops the lock with the process, so a directory
//! that can be locked belongs to nobody.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io,
    os::unix::fs::{DirBuilderExt as _, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, Permissions};
use rustix::fs::{Mode, OFlags};

use fumehood_types::digest::random_name;

const PREFIX: &str = "fumehood-session-";

/// A locked directory of mode 0700 in the system's temporary directory.
#[derive(Debug)]
pub(super) struct TempTree {
    path: PathBuf,
    dir: Dir,
    /// A forked child inherits this value, and must leave its parent's files alone.
    owner: u32,
}

impl TempTree {
    pub(super) fn create() -> io::Result<Self> {
        let parent = std::path::absolute(env::temp_dir())?;
        loop {
            let path = parent.join(format!("{PREFIX}{}", random_name()));
            fs::DirBuilder::new().mode(0o700).create(&path)?;
            // Another process may take the directory for a leftover before it is locked.
            if let Some(tree) = Self::claim(path)? {
                return Ok(tree);
            }
        }
    }

    /// Locks the directory at `path`, unless it is gone or in use.
    fn claim(path: PathBuf) -> io::Result<Option<Self>> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = match rustix::fs::open(&path, flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            opened => File::from(opened?),
        };
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        Ok(path.try_exists()?.then(|| Self {
            path,
            dir: Dir::from_std_file(file),
            owner: std::process::id(),
        }))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn subdirectory(&self, name: &str) -> io::Result<Dir> {
        self.dir
            .create_dir_with(name, DirBuilder::new().mode(0o700))?;
        self.dir.open_dir(name)
    }

    pub(super) fn remove_subdirectory(&self, name: &str) -> io::Result<()> {
        remove_tree(&self.dir, name.into())
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        if self.owner != std::process::id() || !self.path.try_exists()? {
            return Ok(());
        }
        empty(&self.dir)?;
        fs::remove_dir(&self.path)
    }
}

impl Drop for TempTree {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            tracing::warn!(path = ?self.path, %error, "cannot remove a temporary directory");
        }
    }
}

/// Removes the directories of this user's sessions whose host has died.
pub fn remove_leftovers() {
    let Ok(entries) = fs::read_dir(env::temp_dir()) else {
        return;
    };
    let user = rustix::process::geteuid().as_raw();
    for entry in entries.flatten() {
        let is_ours = |meta: fs::Metadata| meta.is_dir() && meta.uid() == user;
        if is_session_name(&entry.file_name()) && entry.metadata().is_ok_and(is_ours) {
            drop(TempTree::claim(entry.path()));
        }
    }
}

fn is_session_name(name: &OsStr) -> bool {
    name.to_str()
        .and_then(|name| name.strip_prefix(PREFIX))
        .is_some_and(|id| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Removes all that `dir` holds.
pub(crate) fn empty(dir: &Dir) -> io::Result<()> {
    (remove_files(dir)?.into_iter()).try_for_each(|name| remove_tree(dir, name))
}

/// Removes `root/name`. Subdirectories are moved up into `root` to wait their turn, so a tree of any depth
/// takes no recursion and two descriptors. Links are removed, never followed.
fn remove_tree(root: &Dir, name: OsString) -> io::Result<()> {
    if root.remove_dir(&name).is_ok() {
        return Ok(());
    }
    restore_access(root, &name);
    let mut waiting = vec![name];
    while let Some(name) = waiting.pop() {
        let dir = root.open_dir(&name)?;
        for child in remove_files(&dir)? {
            restore_access(&dir, &child);
            let moved = OsString::from(random_name());
            dir.rename(&child, root, &moved)?;
            waiting.push(moved);
        }
        root.remove_dir(&name)?;
    }
    Ok(())
}

/// Removes all that is not a directory, and names the directories.
fn remove_files(dir: &Dir) -> io::Result<Vec<OsString>> {
    let mut directories = Vec::new();
    for entry in dir.read_dir(".")? {
        let entry = entry?;
        if entry.metadata()?.is_dir() {
            directories.push(entry.file_name());
        } else {
            entry.remove_file()?;
        }
    }
    Ok(directories)
}

/// A block may have taken away our access to a directory. If this fails, the next step says why.
fn restore_access(parent: &Dir, name: &OsStr) {
    let mode = Permissions::from_std(fs::Permissions::from_mode(0o700));
    let _ = parent.set_permissions(name, mode);
}
