//! The host's own writes. Each is counted, and either happens whole or leaves the directory as it was.

use std::{
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytesize::ByteSize;
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use fumehood_types::{Limits, digest::random_name};
use rustix::io::Errno;

use crate::{Content, OverLimit, Usage, Workspace, read::open_regular};

/// As many links as Linux follows in one path.
pub(crate) const MAX_LINKS: usize = 40;

/// Why a file was not written. Whatever had its name is untouched.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The name leads out of the directory, or to something that is not a file that we may write.
    #[error("{0}")]
    Target(#[source] io::Error),
    /// The session's blocks have used their share of the disk.
    #[error("the session has reached its limit of {0}; delete files or write less")]
    Quota(#[from] OverLimit),
    /// The session's uploads have used theirs.
    #[error("a session's uploads are limited to {} in {files} files", ByteSize(*.bytes))]
    UploadQuota {
        /// The limit on bytes.
        bytes: u64,
        /// The limit on files.
        files: u64,
    },
    /// The new contents could not be stored, as on a full disk.
    #[error("{0}")]
    Store(#[source] io::Error),
}

impl From<WriteError> for io::Error {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Target(source) | WriteError::Store(source) => source,
            _ => Self::new(ErrorKind::QuotaExceeded, error),
        }
    }
}

impl Workspace {
    /// Creates or replaces a file of the work directory, and the directories above it, as a block's own.
    #[doc(hidden)]
    pub fn write_file(
        &self,
        path: impl AsRef<Path>,
        contents: &[u8],
        limits: &Limits,
    ) -> Result<(), WriteError> {
        let (root, path) = self.place_to_write(path.as_ref(), limits)?;
        self.write_in(&root, &path, contents, limits)
    }

    /// Where a write to `path` must go, if the operator's rules allow it.
    fn place_to_write(
        &self,
        path: &Path,
        limits: &Limits,
    ) -> Result<(Arc<Dir>, PathBuf), WriteError> {
        let root = self.dir().map_err(WriteError::Store)?;
        if !self.has_view() {
            return Ok((root, path.to_owned()));
        }
        let prepare = || {
            let path = self.real_path(path)?;
            self.check_change(&path, false)?;
            for above in path
                .ancestors()
                .skip(1)
                .filter(|it| it.file_name().is_some())
            {
                self.check_change(above, true)?;
            }
            let space = |growth| Ok(self.disk.take(growth, limits).map_err(WriteError::from)?);
            self.take_over(&path, Content::Kept, &space)?;
            Ok(path)
        };
        Ok((root, prepare().map_err(WriteError::Target)?))
    }

    /// [`Workspace::write_file`], below another of the session's directories.
    #[doc(hidden)]
    pub fn write_in(
        &self,
        root: &Dir,
        path: &Path,
        contents: &[u8],
        limits: &Limits,
    ) -> Result<(), WriteError> {
        let target = Target::find(root, path).map_err(WriteError::Target)?;
        let (growth, freed) = target.change(contents.len() as u64);
        self.disk.take(growth, limits)?;
        let stored = target.store(contents);
        (self.disk).give_back(if stored.is_ok() { freed } else { growth });
        stored.map_err(WriteError::Store)
    }

    /// Says whether [`Workspace::upload`] would be refused, and writes nothing.
    #[doc(hidden)]
    pub fn check_upload(&self, path: &Path, size: u64, limits: &Limits) -> Result<(), WriteError> {
        let (root, path) = self.place_to_write(path, limits)?;
        self.upload_target(&root, &path, size, limits).map(drop)
    }

    /// [`Workspace::write_file`], on the share of the disk that uploads have.
    #[doc(hidden)]
    pub fn upload(&self, path: &Path, contents: &[u8], limits: &Limits) -> Result<(), WriteError> {
        let ((root, path), bytes) = (self.place_to_write(path, limits)?, contents.len() as u64);
        let target = self.upload_target(&root, &path, bytes, limits)?;
        target.store(contents).map_err(WriteError::Store)?;
        let (growth, freed) = target.change(bytes);
        self.disk.add(growth);
        self.disk.give_back(freed);
        let files = growth.files.max(1);
        self.disk.note_upload(&target.path, Usage { bytes, files });
        Ok(())
    }

    fn upload_target<'a>(
        &self,
        root: &'a Dir,
        path: &Path,
        size: u64,
        limits: &Limits,
    ) -> Result<Target<'a>, WriteError> {
        let target = Target::find(root, path).map_err(WriteError::Target)?;
        let (growth, _) = target.change(size);
        let has_room = || (self.disk).has_room_to_upload(&target.path, size, growth, limits);
        if size <= limits.disk && !has_room() {
            self.disk.review_uploads(|path| {
                let metadata = root.symlink_metadata(path).ok()?;
                metadata.is_file().then(|| metadata.len())
            });
            // What the host removes from the directory by itself is learnt only by looking.
            if let Ok(total) = self.measure() {
                self.disk.cap(total);
            }
        }
        if !has_room() {
            return Err(WriteError::UploadQuota {
                bytes: limits.disk,
                files: limits.files,
            });
        }
        Ok(target)
    }
}

/// Where a write will land.
struct Target<'a> {
    root: &'a Dir,
    /// Its last part is not a link.
    path: PathBuf,
    earlier: Option<Metadata>,
    /// The directories that have to be made, the deepest first.
    missing: Vec<PathBuf>,
}

impl<'a> Target<'a> {
    fn find(root: &'a Dir, path: &Path) -> io::Result<Self> {
        let path = follow_links(root, path)?;
        let earlier = match open_regular(root, &path, OpenOptions::new().write(true)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?.metadata()?),
        };
        let is_missing = |dir: &&Path| !dir.as_os_str().is_empty() && !root.exists(dir);
        let missing = path.ancestors().skip(1).take_while(is_missing);
        Ok(Self {
            missing: missing.map(Path::to_owned).collect(),
            root,
            earlier,
            path,
        })
    }

    /// What a file of `size` bytes here would add to the disk, and what it would free.
    fn change(&self, size: u64) -> (Usage, Usage) {
        // A file with another name stays on the disk.
        let replaced = self.earlier.as_ref().filter(|file| file.nlink() == 1);
        let replaced = replaced.map_or(0, Metadata::len);
        let growth = Usage {
            bytes: size.saturating_sub(replaced),
            files: self.missing.len() as u64 + u64::from(self.earlier.is_none()),
        };
        let bytes = replaced.saturating_sub(size);
        (growth, Usage { bytes, files: 0 })
    }

    /// Writes a draft beside the target, which takes the target's name only once it is whole.
    fn store(&self, contents: &[u8]) -> io::Result<()> {
        let draft = (self.path).with_file_name(format!(".fumehood-{}", random_name()));
        let stored = (self.write_draft(&draft, contents))
            .and_then(|()| self.root.rename(&draft, self.root, &self.path));
        if stored.is_err() {
            // Each of these may not have been made.
            let _ = self.root.remove_file(&draft);
            for dir in &self.missing {
                let _ = self.root.remove_dir(dir);
            }
        }
        stored
    }

    fn write_draft(&self, draft: &Path, contents: &[u8]) -> io::Result<()> {
        if let Some(parent) = self.missing.first() {
            self.root.create_dir_all(parent)?;
        }
        let mode = self.earlier.as_ref().map_or(0o666, |it| it.mode() & 0o777);
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode);
        let mut file = self.root.open_with(draft, &options)?.into_std();
        if let Some(earlier) = &self.earlier {
            // Only root may give a file away.
            let _ = std::os::unix::fs::fchown(&file, Some(earlier.uid()), Some(earlier.gid()));
            file.set_permissions(std::fs::Permissions::from_mode(mode))?;
        }
        file.write_all(contents)
    }
}

/// The name that `path` stands for, so that a write goes through a link and does not replace it.
/// Whether that name is below `root` shows when it is opened.
fn follow_links(root: &Dir, path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = root.read_link_contents(&path) else {
            return Ok(path);
        };
        path.pop();
        path.push(target);
    }
    Err(Errno::LOOP.into())
}
