//! Lists and measures a tree without following its links.

use std::{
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
        let mut files = Vec::new();
        if let Some(root) = self.existing_dir() {
            walk(&root, |path, metadata| {
                if metadata.is_file() {
                    let name = filename::encode(path.as_os_str().as_bytes());
                    files.push(FileEntry::new(name, metadata.len()));
                }
            })?;
        }
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// What the work and scratch directories hold.
    pub(crate) fn measure(&self) -> Result<Usage, ListError> {
        let scratch = self.made.lock().scratch.clone();
        let mut total = Usage::default();
        for root in self.existing_dir().into_iter().chain(scratch) {
            let hidden = walk(&root, |_, metadata| {
                total.files += 1;
                if !metadata.is_dir() {
                    total.bytes = total.bytes.saturating_add(metadata.len());
                }
            })?;
            if let Some(error) = hidden {
                return Err(error.into());
            }
        }
        Ok(total)
    }
}

/// Visits all that can be read below `root`. If something was closed to us, gives the error that said so.
fn walk(
    root: &Dir,
    mut visit: impl FnMut(&Path, &Metadata),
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
                    visit(&path, &metadata);
                    if metadata.is_dir() {
                        waiting.push(path);
                    }
                }
                Err(error) => hidden = Some(error),
            }
        }
    }
    Ok(hidden)
}
