//! What the guest is told about a file. Nothing of the host's users shows through.

use std::time::{Duration, SystemTime};

use cap_std::fs::{Metadata, MetadataExt};

use super::{FileSystem, Place, Volume, host_path};
use crate::backend::wasm::kernel::{
    abi::{Errno, USER, mode},
    memory::split,
};

/// The modification time of everything in the image.
const IMAGE_TIME: Time = (1_750_000_000, 0);

/// Device numbers of what is not on the host's disk, above any that a host uses.
const IMAGE_DEVICE: u64 = 0xf00 << 32;
const MEMORY_DEVICE: u64 = 0xf01 << 32;

/// Device and inode.
pub type FileId = (u64, u64);
type Time = (i64, u32);

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub id: FileId,
    pub mode: u32,
    pub links: u64,
    pub size: u64,
    /// Whether it is the guest's own, and not root's.
    pub owned: bool,
    /// Access, change of status, and modification.
    times: [Time; 3],
}

impl Stat {
    /// Something of the guest's that exists only in the kernel, such as a pipe.
    pub fn in_memory(mode: u32, number: u64, size: u64) -> Self {
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or(Duration::ZERO)
            .as_secs()
            .cast_signed();
        Self {
            id: (MEMORY_DEVICE, number),
            mode,
            links: 1,
            size,
            owned: true,
            times: [(now, 0); 3],
        }
    }

    pub fn of_host(metadata: &Metadata) -> Self {
        Self {
            id: (metadata.dev(), metadata.ino()),
            mode: metadata.mode(),
            links: metadata.nlink(),
            size: metadata.size(),
            owned: true,
            times: [
                (metadata.atime(), metadata.atime_nsec() as u32),
                (metadata.ctime(), metadata.ctime_nsec() as u32),
                (metadata.mtime(), metadata.mtime_nsec() as u32),
            ],
        }
    }

    pub fn kind(&self) -> u32 {
        self.mode & mode::TYPE
    }

    /// Whether the guest has all of these permissions, given as the owner's bits. The kernel checks
    /// them itself because the host may be root.
    pub fn allows(&self, wanted: u32) -> bool {
        (if self.owned {
            self.mode
        } else {
            self.mode << 6
        }) & wanted
            == wanted
    }

    /// As `struct statx`.
    pub fn record(&self) -> [u32; 64] {
        const BASIC_FIELDS: u32 = 0x7ff;
        let user = if self.owned { USER } else { 0 };
        let mut record = [0; 64];
        record[..8].copy_from_slice(&[
            BASIC_FIELDS,
            4096,
            0,
            0,
            self.links as u32,
            user,
            user,
            self.mode,
        ]);
        let blocks = if self.kind() == mode::LINK {
            0
        } else {
            self.size.div_ceil(4096) * 8
        };
        record[8..14].copy_from_slice([self.id.1, self.size, blocks].map(split).as_flattened());
        for (at, (seconds, nanoseconds)) in [16, 24, 28].into_iter().zip(self.times) {
            record[at..at + 2].copy_from_slice(&split(seconds.cast_unsigned()));
            record[at + 2] = nanoseconds;
        }
        [record[35], record[34]] = split(self.id.0);
        record
    }
}

impl FileSystem {
    /// `None` if there is nothing at `path`. A link is not followed.
    pub(in super::super) fn stat(&self, path: &[u8]) -> Result<Option<Stat>, Errno> {
        Ok(match self.place(path) {
            Place::Image => self.image.find(path).map(|entry| Stat {
                id: (IMAGE_DEVICE, entry.index as u64 + 1),
                mode: entry.mode,
                links: 1,
                size: if entry.mode & mode::TYPE == mode::DEVICE {
                    0
                } else {
                    entry.content.len() as u64
                },
                owned: false,
                // A layer is newer, so that Python does not trust a listing from before its snapshot.
                times: [(IMAGE_TIME.0 + i64::from(entry.depth), 0); 3],
            }),
            Place::Script(script) => Some(Stat::in_memory(
                mode::FILE | 0o644,
                1,
                script.code.len() as u64,
            )),
            Place::Volume(volumes, volume, []) => {
                // The host's directory is private, and may not exist yet: its mode and identity are ours to give.
                let permissions = if matches!(volume, Volume::Work | Volume::Home) {
                    0o755
                } else {
                    0o1777
                };
                let mut stat =
                    Stat::in_memory(mode::DIRECTORY | permissions, 2 + volume as u64, 4096);
                (stat.links, stat.times) = (2, [IMAGE_TIME; 3]);
                if let Some(directory) = volumes.existing(volume) {
                    let real = Stat::of_host(&directory.dir_metadata()?);
                    stat = Stat {
                        id: (real.id.0, u64::from(u32::MAX) - volume as u64),
                        mode: stat.mode,
                        ..real
                    };
                }
                Some(stat)
            }
            Place::Volume(volumes, volume, inside) => {
                let Some(directory) = volumes.existing(volume) else {
                    return Ok(None);
                };
                let mut stat = match directory
                    .symlink_metadata(host_path(inside))
                    .map_err(Errno::from)
                {
                    Ok(metadata) => Stat::of_host(&metadata),
                    Err(Errno::NOENT) => return Ok(None),
                    Err(errno) => return Err(errno),
                };
                if stat.kind() == mode::FILE && volumes.fifos.lock().contains(&stat.id) {
                    stat.mode = stat.mode & !mode::TYPE | mode::FIFO;
                } else if stat.kind() == mode::LINK {
                    stat.size = self.link_target(path)?.text.len() as u64;
                }
                Some(stat)
            }
        })
    }
}
