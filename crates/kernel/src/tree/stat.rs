//! What the kernel knows about a file. Nothing of the host's users shows through.

use std::time::SystemTime;

use cap_std::fs::{Metadata, MetadataExt};

use super::ImageEntry;
use crate::abi::{mode, time::Timespec};

/// The modification time, in seconds, of everything in the image.
const IMAGE_TIME: i64 = 1_750_000_000;

/// Device numbers of what is not on the host's disk, above any that a host uses.
pub const IMAGE_DEVICE: u64 = 0xf00 << 32;
pub const MEMORY_DEVICE: u64 = 0xf01 << 32;

/// The permission bits that a guest may set: never set-user-ID or set-group-ID.
pub const SAFE_BITS: u32 = 0o1777;

/// The inode numbers of things in memory of which a kernel has one.
pub mod fixed_inode {
    pub const SCRIPT: u64 = 1;
    pub const STANDARD_OUTPUT: u64 = 2;
    pub const STANDARD_ERROR: u64 = 3;
    pub const DESCRIPTORS: u64 = 4;
    pub const DESCRIPTOR_LINK: u64 = 5;
    pub const TERMINALS: u64 = 6;
}

/// Device and inode.
pub type FileId = (u64, u64);

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub id: FileId,
    pub mode: u32,
    pub links: u64,
    pub size: u64,
    /// Whether it is the guest's own, and not root's.
    pub owned: bool,
    pub accessed: Timespec,
    pub modified: Timespec,
    pub changed: Timespec,
}

fn time(seconds: i64, nanoseconds: i64) -> Timespec {
    Timespec {
        seconds,
        nanoseconds,
    }
}

impl Stat {
    fn new(id: FileId, mode: u32, size: u64, seconds: i64) -> Self {
        Self {
            id,
            mode,
            links: 1,
            size,
            owned: true,
            accessed: time(seconds, 0),
            modified: time(seconds, 0),
            changed: time(seconds, 0),
        }
    }

    /// Something of the guest's that exists only in the kernel, such as a pipe.
    pub fn in_memory(mode: u32, inode: u64, size: u64) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self::new(
            (MEMORY_DEVICE, inode),
            mode,
            size,
            now.as_secs().cast_signed(),
        )
    }

    pub fn in_image(entry: &ImageEntry) -> Self {
        let size = match entry.kind() {
            mode::DEVICE => 0,
            _ => entry.content.len() as u64,
        };
        // A layer is newer, so that Python does not trust a listing from before its snapshot.
        let seconds = IMAGE_TIME + i64::from(entry.depth);
        let id = (IMAGE_DEVICE, entry.index as u64 + 1);
        Self {
            owned: false,
            ..Self::new(id, entry.mode, size, seconds)
        }
    }

    /// The work directory. The host's is private and may not exist yet, so its identity and mode are ours to give.
    pub fn of_work_directory() -> Self {
        Self::new((IMAGE_DEVICE, 0), mode::DIRECTORY | 0o755, 4096, IMAGE_TIME)
    }

    pub fn of_host(metadata: &Metadata) -> Self {
        Self {
            id: (metadata.dev(), metadata.ino()),
            mode: metadata.mode(),
            links: metadata.nlink(),
            size: metadata.size(),
            owned: true,
            accessed: time(metadata.atime(), metadata.atime_nsec()),
            modified: time(metadata.mtime(), metadata.mtime_nsec()),
            changed: time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// This directory's size and times, with the identity and mode of `shown`.
    pub fn posing_as(self, shown: Self) -> Self {
        let Self { id, mode, .. } = shown;
        Self { id, mode, ..self }
    }

    pub fn kind(&self) -> u32 {
        self.mode & mode::TYPE
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == mode::DIRECTORY
    }

    pub fn has_set_id_bit(&self) -> bool {
        self.mode & !mode::TYPE & !SAFE_BITS != 0
    }

    /// Whether the guest has all of these permissions, given as the owner's bits. The kernel checks them itself
    /// because the host may be root.
    pub fn allows(&self, wanted: u32) -> bool {
        let granted = if self.owned {
            self.mode
        } else {
            self.mode << 6
        };
        granted & wanted == wanted
    }
}
