//! What a file, link or directory was at one moment, so that a later change to it can be told.

use std::{
    io::{self, Read, Write},
    os::unix::ffi::OsStringExt,
    path::Path,
};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    read::open_regular,
    view::{metadata_at, place},
};

/// The bits of a mode that a block can set.
pub(super) const PERMISSIONS: u32 = 0o1777;
const TYPE: u32 = 0o170_000;
/// A larger file of the host's is told by its stamp alone, so that deleting it stays quick.
const MAX_HASHED_BYTES: u64 = 16 << 20;

/// What changes when a file does, unless that happens within one tick of the disk's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub id: (u64, u64),
    pub size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            id: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether this is that file, perhaps under another name.
    pub fn is_moved(&self, earlier: &Self) -> bool {
        (self.id, self.size, self.modified) == (earlier.id, earlier.size, earlier.modified)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Version {
    /// Its type and permissions.
    pub mode: u32,
    pub stamp: Stamp,
    /// Of a file's bytes or a link's target.
    pub sha256: Option<String>,
}

impl Version {
    /// It has no hash if it is large, or cannot be read.
    pub fn of_original(root: &Dir, path: &Path) -> io::Result<Option<Self>> {
        Ok(Self::unread(root, path)?.map(|mut version| {
            if version.stamp.size <= MAX_HASHED_BYTES {
                version.sha256 = version.copy(root, path, &mut io::sink()).ok().flatten();
            }
            version
        }))
    }

    pub fn with_hash(root: &Dir, path: &Path) -> io::Result<Option<Self>> {
        let Some(mut version) = Self::unread(root, path)? else {
            return Ok(None);
        };
        version.sha256 = version.copy(root, path, &mut io::sink())?;
        Ok(Some(version))
    }

    fn unread(root: &Dir, path: &Path) -> io::Result<Option<Self>> {
        Ok(metadata_at(root, path)?.map(|metadata| Self {
            mode: metadata.mode() & (TYPE | PERMISSIONS),
            stamp: Stamp::of(&metadata),
            sha256: None,
        }))
    }

    /// The version that had `stamp`, as far as that is known.
    pub fn as_it_was(&self, stamp: Stamp) -> Self {
        Self {
            mode: self.mode,
            sha256: self.sha256.clone().filter(|_| stamp == self.stamp),
            stamp,
        }
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub fn is_dir(&self) -> bool {
        self.kind().is_dir()
    }

    /// `same_stamps` decides where a hash is missing.
    pub fn is_like(&self, other: &Self, same_stamps: fn(&Stamp, &Stamp) -> bool) -> bool {
        self.mode == other.mode
            && match (&self.sha256, &other.sha256) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => self.is_dir() || same_stamps(&self.stamp, &other.stamp),
            }
    }

    /// Writes out the bytes or the target of this version, which is at `path`. Fails if they are no longer its own.
    pub fn write_to(&self, root: &Dir, path: &Path, to: &mut impl Write) -> io::Result<()> {
        if self.copy(root, path, to)? != self.sha256 {
            return Err(io::Error::other("it changed while it was being read"));
        }
        Ok(())
    }

    /// Returns the hash of what it wrote, if this kind of entry has content.
    fn copy(&self, root: &Dir, path: &Path, to: &mut impl Write) -> io::Result<Option<String>> {
        let (dir, name) = place(root, path)?;
        let mut source: Box<dyn Read> = match self.kind() {
            FileType::RegularFile => {
                Box::new(open_regular(&dir, name, OpenOptions::new().read(true))?)
            }
            FileType::Symlink => {
                let target = dir.read_link_contents(name)?.into_os_string();
                Box::new(io::Cursor::new(target.into_vec()))
            }
            _ => return Ok(None),
        };
        let (mut hasher, mut buffer) = (Sha256::new(), [0; 32 << 10]);
        while let count @ 1.. = source.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            to.write_all(&buffer[..count])?;
        }
        Ok(Some(hex::encode(hasher.finalize())))
    }
}

/// Whether two places hold the same, or both nothing.
pub(super) fn are_same(one: Option<&Version>, other: Option<&Version>) -> bool {
    match one.zip(other) {
        Some((one, other)) => one.is_like(other, Stamp::eq),
        None => one.is_none() && other.is_none(),
    }
}
