//! The host's own reads in a directory that a block may have prepared against them.

use std::{
    ffi::OsStr,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use cap_std::fs::{Dir, File, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::{fs::OFlags, io::Errno};

use crate::{Workspace, view::place};

/// The longest path that Linux takes in one call.
const MAX_STEP_BYTES: usize = 4095;

/// Some of a file's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePart {
    /// The length of the whole file.
    pub size: u64,
    /// The bytes that were asked for, as far as the file has them.
    pub bytes: Vec<u8>,
}

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It is missing, out of reach, or not a regular file.
    #[error("{0}")]
    Open(#[source] io::Error),
    /// It is larger than the reader accepts.
    #[error("it has {size} bytes and the limit is {limit}")]
    TooLarge {
        /// The file's length.
        size: u64,
        /// The most that was to be read.
        limit: u64,
    },
    /// It was opened, and then reading failed.
    #[error("{0}")]
    Read(#[source] io::Error),
}

impl From<ReadError> for io::Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Open(source) | ReadError::Read(source) => source,
            ReadError::TooLarge { .. } => Self::new(io::ErrorKind::FileTooLarge, error),
        }
    }
}

impl Workspace {
    /// Reads a file of the work directory, of at most `limit` bytes.
    #[doc(hidden)]
    pub fn read_file(&self, path: impl AsRef<Path>, limit: u64) -> Result<Vec<u8>, ReadError> {
        let (file, size) = self.open(path.as_ref())?;
        if size > limit {
            return Err(ReadError::TooLarge { size, limit });
        }
        read(file, 0..limit)
    }

    /// Reads a part of a file of the work directory.
    #[doc(hidden)]
    pub fn read_part(&self, path: &Path, range: Range<u64>) -> Result<FilePart, ReadError> {
        part_of(self.open(path)?, range)
    }

    fn open(&self, path: &Path) -> Result<(File, u64), ReadError> {
        let missing = || ReadError::Open(Errno::NOENT.into());
        if !self.has_view() {
            return open(&*self.existing_dir().ok_or_else(missing)?, path);
        }
        let path = self.real_path(path).map_err(ReadError::Open)?;
        let found = self
            .find_visible(&path)
            .map_err(ReadError::Open)?
            .ok_or_else(missing)?;
        let (dir, name) = place(&found.root, &path).map_err(ReadError::Open)?;
        let (file, size) = open(&dir, name)?;
        // Whoever else can write there may have put a link in its place.
        let opened = file.metadata().map_err(ReadError::Open)?;
        if (opened.dev(), opened.ino()) != (found.metadata.dev(), found.metadata.ino()) {
            return Err(ReadError::Open(io::Error::other(
                "it was replaced as it was opened",
            )));
        }
        if found.is_original {
            self.note_read(&path, &opened);
        }
        Ok((file, size))
    }
}

/// Reads a part of a regular file below `root`, at a cost that does not depend on the rest.
pub fn read_part(root: &Dir, path: &Path, range: Range<u64>) -> Result<FilePart, ReadError> {
    part_of(open(root, path)?, range)
}

fn part_of((file, size): (File, u64), range: Range<u64>) -> Result<FilePart, ReadError> {
    let bytes = read(file, range.start.min(size)..range.end.min(size))?;
    Ok(FilePart { size, bytes })
}

fn open(root: &Dir, path: &Path) -> Result<(File, u64), ReadError> {
    let opened = at_any_depth(root, path, |dir, rest| {
        let file = open_regular(dir, rest, OpenOptions::new().read(true))?;
        let size = file.metadata()?.len();
        Ok((file, size))
    });
    opened.map_err(ReadError::Open)
}

fn read(mut file: File, range: Range<u64>) -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    let length = range.end.saturating_sub(range.start);
    file.seek(SeekFrom::Start(range.start))
        .and_then(|_| file.take(length).read_to_end(&mut bytes))
        .map_err(ReadError::Read)?;
    Ok(bytes)
}

/// Applies `operation` to `path`, first stepping down to a directory from which the rest is short enough.
pub(crate) fn at_any_depth<T>(
    root: &Dir,
    path: &Path,
    operation: impl FnOnce(&Dir, &Path) -> io::Result<T>,
) -> io::Result<T> {
    let as_path = |bytes| Path::new(OsStr::from_bytes(bytes));
    let (mut below, mut rest) = (None, path.as_os_str().as_bytes());
    while rest.len() > MAX_STEP_BYTES {
        let slash = rest[..MAX_STEP_BYTES].iter().rposition(|&b| b == b'/');
        let (step, after) = rest.split_at(slash.ok_or(Errno::NAMETOOLONG)?);
        below = Some(below.as_ref().unwrap_or(root).open_dir(as_path(step))?);
        rest = &after[1..];
    }
    operation(below.as_ref().unwrap_or(root), as_path(rest))
}

/// Opens without waiting, since a block may have put a named pipe where a file is expected.
pub(crate) fn open_regular(dir: &Dir, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = dir.open_with(path, options.custom_flags(flags.bits().cast_signed()))?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}
