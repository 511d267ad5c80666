//! Lists and measures a tree without following its links.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use cap_std::fs::{Dir, Metadata};
use fumehood_types::filename;
use serde::{Deserialize, Serialize};

use crate::{Usage, Workspace, read::at_any_depth};

/// The most files and directories that a listing walks.
const MAX_ENTRIES: usize = 1_000_000;

/// The most that their paths may take together. A deep tree makes them grow with the square of its depth.
const MAX_PATH_BYTES: usize = 256 << 20;

/// A regular file in a session's work directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileEntry {
    /// Its path, relative to the work directory. A byte that is not UTF-8 is written as `\xNN`.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
}

impl FileEntry {
    /// An entry for a backend's own listing.
    pub fn new(name: String, size: u64) -> Self {
        Self { name, size }
    }
}

/// Why a tree could not be listed.
#[derive(Debug, thiserror::Error)]
pub enum ListError {
    /// A directory in it could not be read.
    #[error("{0}")]
    Read(#[from] io::Error),
    /// It has too many entries.
    #[error("it holds more than {MAX_ENTRIES} files")]
    TooMany,
    /// Its paths are too long in all.
    #[error("its paths add up to more than {}", ByteSize(MAX_PATH_BYTES as u64))]
    TooDeep,
}

impl Workspace {
    /// The regular files, sorted by name. Each name can be downloaded.
    #[doc(hidden)]
    pub fn list_files(&self) -> Result<Vec<FileEntry>, ListError> {
        let mut sizes = BTreeMap::new();
        for (root, is_original) in [(self.original(), true), (self.existing_dir(), false)] {
            let Some(root) = root else { continue };
            walk(&root, |path, metadata| {
                let is_visible = !self.scope.hides(path, metadata.is_dir());
                if is_visible
                    && metadata.is_file()
                    && (!is_original || self.original_at(path).is_some())
                {
                    sizes.insert(
                        filename::encode(path.as_os_str().as_bytes()),
                        metadata.len(),
                    );
                }
                is_visible
            })?;
        }
        Ok((sizes
            .into_iter()
            .map(|(name, size)| FileEntry::new(name, size)))
        .collect())
    }

    /// What the work and scratch directories hold.
    pub(crate) fn measure(&self) -> Result<Usage, ListError> {
        let scratch = self.made.lock().scratch.clone();
        let mut total = Usage::default();
        for root in self
            .existing_dir()
            .into_iter()
            .chain(self.original())
            .chain(scratch)
        {
            let Usage { bytes, files } = measure(&root)?;
            (total.bytes, total.files) = (total.bytes.saturating_add(bytes), total.files + files);
        }
        Ok(total)
    }
}

pub(crate) fn measure(root: &Dir) -> Result<Usage, ListError> {
    let mut total = Usage::default();
    let closed = walk(root, |_, metadata| {
        total.files += 1;
        if !metadata.is_dir() {
            total.bytes = total.bytes.saturating_add(metadata.len());
        }
        true
    })?;
    closed.map_or(Ok(total), |error| Err(error.into()))
}

/// Visits all that can be read below `root`. `visit` says whether to enter a directory. If something was closed to
/// us, gives the error that said so.
pub(crate) fn walk(
    root: &Dir,
    mut visit: impl FnMut(&Path, &Metadata) -> bool,
) -> Result<Option<io::Error>, ListError> {
    let (mut entries_seen, mut path_bytes, mut hidden) = (0, 0, None);
    let mut waiting = vec![PathBuf::new()];
    while let Some(parent) = waiting.pop() {
        let path = Path::new(".").join(&parent);
        let entries = match at_any_depth(root, path.components().as_path(), |dir, rest| {
            dir.read_dir(rest)
        }) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                hidden = Some(error);
                continue;
            }
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let path = parent.join(entry.file_name());
            entries_seen += 1;
            path_bytes += path.as_os_str().len();
            if entries_seen > MAX_ENTRIES {
                return Err(ListError::TooMany);
            }
            if path_bytes > MAX_PATH_BYTES {
                return Err(ListError::TooDeep);
            }
            match entry.metadata() {
                Ok(metadata) => {
                    if visit(&path, &metadata) && metadata.is_dir() {
                        waiting.push(path);
                    }
                }
                Err(error) => hidden = Some(error),
            }
        }
    }
    Ok(hidden)
}
