//! The host's own reads and writes in a work directory that a block may have prepared against them.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::Workspace;
use fumehood_types::filename::MAX_NAME_BYTES;

/// The most files and directories that a listing walks.
const MAX_LISTED: usize = 1_000_000;

/// A regular file in a session's work directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileEntry {
    /// Its path, relative to the work directory.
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

impl Workspace {
    /// Creates or replaces a file, and the directories above it.
    #[doc(hidden)]
    pub fn write_file(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let dir = self.dir()?;
        if let Some(parent) = Path::new(name).parent() {
            dir.create_dir_all(parent)?;
        }
        let mut file = open_regular(&dir, name, OpenOptions::new().write(true).create(true))?;
        file.set_len(0)?;
        file.write_all(contents)
    }

    /// Reads a file of at most `limit` bytes.
    #[doc(hidden)]
    pub fn read_file(&self, name: &str, limit: u64) -> io::Result<Vec<u8>> {
        let dir = self.existing_dir().ok_or(rustix::io::Errno::NOENT)?;
        let file = open_regular(&dir, name, OpenOptions::new().read(true))?;
        let size = file.metadata()?.len();
        if size > limit {
            let why = format!("it has {size} bytes and the limit is {limit}");
            return Err(io::Error::new(ErrorKind::FileTooLarge, why));
        }
        let mut contents = Vec::new();
        file.take(limit).read_to_end(&mut contents)?;
        Ok(contents)
    }

    /// The regular files, sorted by name. Links are not followed, and names that could not be downloaded
    /// (too long, or not UTF-8) are left out.
    #[doc(hidden)]
    pub fn list_files(&self) -> io::Result<Vec<FileEntry>> {
        let Some(root) = self.existing_dir() else {
            return Ok(Vec::new());
        };
        let (mut files, mut seen) = (Vec::new(), 0);
        let mut waiting = vec![String::new()];
        while let Some(prefix) = waiting.pop() {
            let entries = match root.read_dir(format!("./{prefix}")) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => continue,
                entries => entries?,
            };
            for entry in entries {
                seen += 1;
                if seen > MAX_LISTED {
                    let why = format!("it holds more than {MAX_LISTED} files");
                    return Err(io::Error::other(why));
                }
                let entry = entry?;
                let (Ok(name), Ok(meta)) = (entry.file_name().into_string(), entry.metadata())
                else {
                    continue;
                };
                let name = format!("{prefix}{name}");
                if name.len() > MAX_NAME_BYTES {
                    continue;
                }
                if meta.is_dir() {
                    waiting.push(name + "/");
                } else if meta.is_file() {
                    files.push(FileEntry::new(name, meta.len()));
                }
            }
        }
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }
}

/// Opens without waiting, since a block may have put a named pipe where a file is expected.
pub(super) fn open_regular(
    dir: &Dir,
    name: impl AsRef<Path>,
    options: &mut OpenOptions,
) -> io::Result<File> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = dir.open_with(name, options.custom_flags(flags.bits().cast_signed()))?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}
