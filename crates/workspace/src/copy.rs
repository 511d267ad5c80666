//! Copies one session's directories into another's.

use std::{
    collections::HashMap,
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytesize::ByteSize;
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, Permissions};

use super::{Scope, Workspace, read::open_regular};
use fumehood_types::Limits;

/// Room for the directories that a sandbox makes in the scratch directory for its own `/tmp`, `/var/log` and the like.
const OWN_DIRECTORIES: u64 = 1024;

/// Why a session's files could not be copied.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    /// They are more than a session may hold.
    #[error("its files are more than the limit of {} in {files} files", ByteSize(*.bytes))]
    TooLarge {
        /// The limit on bytes.
        bytes: u64,
        /// The limit on files.
        files: u64,
    },
    /// One file or directory could not be read or written.
    #[error("at {path:?}: {source}")]
    Entry {
        /// Its path below the directory that was being copied.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The copy's own directories could not be made, or the caller's last step failed.
    #[error("{0}")]
    Other(#[from] io::Error),
}

impl From<CopyError> for io::Error {
    fn from(error: CopyError) -> Self {
        Self::other(error)
    }
}

/// Where the copy of each regular file is, by the original's device and inode.
#[derive(Default)]
pub struct Copies(HashMap<(u64, u64), Place>);

struct Place {
    root: Arc<Dir>,
    path: PathBuf,
}

impl Copies {
    /// The directory that holds the copy, and its path there.
    pub fn of(&self, original: (u64, u64)) -> Option<(&Dir, &Path)> {
        let place = self.0.get(&original)?;
        Some((&place.root, &place.path))
    }
}

impl Workspace {
    /// Fills `target`, which is new, with copies of the files, directories and links here. No link is followed.
    ///
    /// `finish` is called before the copies get their modes, which may not let their owner open them.
    #[doc(hidden)]
    pub fn copy_to<T>(
        &self,
        target: &Self,
        limits: &Limits,
        finish: impl FnOnce(&Copies) -> io::Result<T>,
    ) -> Result<T, CopyError> {
        let mut copier = Copier {
            limits,
            bytes: 0,
            counted: 0,
            copies: Copies::default(),
            made: Vec::new(),
        };
        if let Some(work) = self.existing_dir() {
            copier.copy_tree(&work, &target.dir()?, 0, &self.scope)?;
        }
        let scratch = self.made.lock().scratch.clone();
        if let Some(scratch) = scratch {
            copier.copy_tree(
                &scratch,
                &target.scratch()?,
                OWN_DIRECTORIES,
                &Scope::default(),
            )?;
        }
        if let Some((ours, theirs)) = self.overlay.as_ref().zip(target.overlay.as_ref()) {
            theirs.copy_from(ours);
        }
        target.disk.copy_from(&self.disk);
        let result = finish(&copier.copies)?;
        // Children first.
        for (place, mode) in copier.made.into_iter().rev() {
            if let Some(mode) = mode {
                let permissions = std::fs::Permissions::from_mode(mode & 0o777);
                place
                    .root
                    .set_permissions(place.path, Permissions::from_std(permissions))?;
            }
        }
        Ok(result)
    }
}

struct Copier<'a> {
    limits: &'a Limits,
    bytes: u64,
    /// The entries that count against the limit on files.
    counted: u64,
    copies: Copies,
    /// Every entry so far, with the mode that it is to get.
    made: Vec<(Place, Option<u32>)>,
}

impl Copier<'_> {
    /// The first `free` directories do not count against the limit on files. What `scope` hides is left out.
    fn copy_tree(
        &mut self,
        from: &Dir,
        to: &Arc<Dir>,
        mut free: u64,
        scope: &Scope,
    ) -> Result<(), CopyError> {
        let mut waiting = vec![PathBuf::from(".")];
        while let Some(parent) = waiting.pop() {
            for entry in from.read_dir(&parent).map_err(naming(&parent))? {
                let entry = entry?;
                let (path, metadata) = (parent.join(entry.file_name()), entry.metadata()?);
                if scope.hides(path.strip_prefix(".").unwrap_or(&path), metadata.is_dir()) {
                    continue;
                } else if metadata.is_dir() {
                    to.create_dir(&path)?;
                    waiting.push(path.clone());
                } else if metadata.is_symlink() {
                    to.symlink_contents(from.read_link_contents(&path)?, &path)?;
                } else if metadata.is_file() {
                    if self.copies.of((metadata.dev(), metadata.ino())).is_none() {
                        self.bytes = self.bytes.saturating_add(metadata.len());
                        self.check_size()?;
                    }
                    self.copy_file(from, to, &path, &metadata)
                        .map_err(naming(&path))?;
                } else {
                    continue;
                }
                if metadata.is_dir() && free > 0 {
                    free -= 1;
                } else {
                    self.counted += 1;
                }
                let mode = (!metadata.is_symlink()).then(|| metadata.mode());
                self.made.push((
                    Place {
                        root: to.clone(),
                        path,
                    },
                    mode,
                ));
                self.check_size()?;
            }
        }
        Ok(())
    }

    fn copy_file(
        &mut self,
        from: &Dir,
        to: &Arc<Dir>,
        path: &Path,
        metadata: &Metadata,
    ) -> io::Result<()> {
        let id = (metadata.dev(), metadata.ino());
        if let Some((root, first)) = self.copies.of(id) {
            return root.hard_link(first, to, path);
        }
        let source = open_regular(from, path, OpenOptions::new().read(true))?.into_std();
        let mut copy = to.create(path)?.into_std();
        io::copy(&mut source.take(metadata.len()), &mut copy)?;
        copy.set_modified(metadata.modified()?.into_std())?;
        self.copies.0.insert(
            id,
            Place {
                root: to.clone(),
                path: path.into(),
            },
        );
        Ok(())
    }

    /// The operator's own directory can be far larger than anything that blocks may write.
    fn check_size(&self) -> Result<(), CopyError> {
        let Limits { disk, files, .. } = *self.limits;
        if self.bytes > disk || self.counted > files {
            return Err(CopyError::TooLarge { bytes: disk, files });
        }
        Ok(())
    }
}

fn naming(path: &Path) -> impl FnOnce(io::Error) -> CopyError {
    move |source| CopyError::Entry {
        path: path.to_owned(),
        source,
    }
}
