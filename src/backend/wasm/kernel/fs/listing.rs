//! Reading a directory, a part at a time.

use rustix::fs::FileType;

use super::{DESCRIPTORS, Place, Stat, careful_options, joined};
use crate::backend::wasm::kernel::{
    Caller, Kernel, Pid,
    abi::{Errno, mode},
    io::{HostHandle, Kind},
    memory::Charge,
};

/// Bounds the work of one call.
const MAX_BYTES: usize = 32 << 10;
const HEADER: usize = 19;
/// What the host's reader holds, counted against the block's memory.
const READER_BYTES: u64 = 32 << 10;

struct Entry {
    name: Vec<u8>,
    inode: u64,
    /// 0 where unknown.
    kind: u32,
}

/// An open directory and how far it has been read.
pub struct Listing {
    /// As it was when opened, for when it has since been removed.
    pub stat: Stat,
    /// Entries given so far, `.` and `..` included.
    given: usize,
    /// In `/dev/fd`, where a reader may close each descriptor as it is given.
    last_descriptor: Option<u32>,
    /// An entry that did not fit last time.
    held: Option<Entry>,
    reader: Option<(rustix::fs::Dir, HostHandle, Charge)>,
    ended: bool,
}

impl Listing {
    /// As far on as this one, in a forked session's copy of the directory.
    pub fn copy(&self) -> Self {
        Self {
            given: self.given,
            ended: self.ended,
            ..Self::new(self.stat)
        }
    }

    pub fn new(stat: Stat) -> Self {
        Self {
            stat,
            given: 0,
            last_descriptor: None,
            held: None,
            reader: None,
            ended: false,
        }
    }
}

impl Kernel {
    pub(in super::super) fn list(
        &mut self,
        who: &mut Caller,
        descriptor: u32,
        buffer: u32,
        size: u32,
    ) -> Result<u32, Errno> {
        let buffer = who.memory.bytes(buffer, MAX_BYTES.min(size as usize))?;
        let path = self.directory_of(who.pid, descriptor)?;
        let mut listing = self.swap_listing(who.pid, descriptor, None)?;
        let result = self.fill(who.pid, &path, &mut listing, buffer);
        self.swap_listing(who.pid, descriptor, Some(listing))?;
        result
    }

    fn swap_listing(
        &mut self,
        pid: Pid,
        descriptor: u32,
        new: Option<Listing>,
    ) -> Result<Listing, Errno> {
        let Kind::Directory(listing) = &mut self.file_mut(pid, descriptor)?.kind else {
            return Err(Errno::NOTDIR);
        };
        let new = new.unwrap_or_else(|| Listing::new(listing.stat));
        Ok(std::mem::replace(listing, new))
    }

    fn fill(
        &mut self,
        pid: Pid,
        path: &[u8],
        listing: &mut Listing,
        buffer: &mut [u8],
    ) -> Result<u32, Errno> {
        let mut used = 0;
        while !listing.ended {
            let held = listing.held.take();
            let Some(entry) = held.map_or_else(
                || self.next_entry(pid, path, listing),
                |held| Ok(Some(held)),
            )?
            else {
                (listing.ended, listing.reader) = (true, None);
                break;
            };
            let length = (HEADER + entry.name.len() + 1).next_multiple_of(8);
            let Some(record) = buffer.get_mut(used..used + length) else {
                listing.held = Some(entry);
                return if used == 0 {
                    Err(Errno::INVAL)
                } else {
                    Ok(used as u32)
                };
            };
            listing.given += 1;
            record.fill(0);
            record[..8].copy_from_slice(&entry.inode.to_le_bytes());
            record[8..16].copy_from_slice(&(listing.given as u64).to_le_bytes());
            record[16..18].copy_from_slice(&(length as u16).to_le_bytes());
            record[18] = (entry.kind >> 12) as u8;
            record[HEADER..][..entry.name.len()].copy_from_slice(&entry.name);
            used += length;
        }
        Ok(used as u32)
    }

    fn next_entry(
        &mut self,
        pid: Pid,
        path: &[u8],
        listing: &mut Listing,
    ) -> Result<Option<Entry>, Errno> {
        let Some(skip) = listing.given.checked_sub(2) else {
            return Ok(Some(Entry {
                name: vec![b'.'; listing.given + 1],
                inode: listing.stat.id.1,
                kind: mode::DIRECTORY,
            }));
        };
        if path == DESCRIPTORS {
            let mut numbers = self.process(pid)?.descriptors.numbers();
            let number = numbers.find(|&number| Some(number) > listing.last_descriptor);
            listing.last_descriptor = number;
            return Ok(number.map(|number| Entry {
                name: number.to_string().into_bytes(),
                inode: 1,
                kind: mode::LINK,
            }));
        }
        if path.is_empty() {
            return Ok(None);
        }
        if listing.reader.is_none() {
            let Place::Volume(volumes, volume, _) = self.fs.place(path) else {
                let Some((name, entry)) = self.fs.image.children(path, skip).next() else {
                    return Ok(None);
                };
                let kind = entry.mode & mode::TYPE;
                // A mount point has the number of what is mounted on it.
                let mounted = if kind == mode::DIRECTORY {
                    self.fs.stat(&joined(path, name))?
                } else {
                    None
                };
                let inode = mounted.map_or(entry.index as u64 + 1, |stat| stat.id.1);
                return Ok(Some(Entry {
                    name: name.to_vec(),
                    inode,
                    kind,
                }));
            };
            if volumes.existing(volume).is_none() {
                return Ok(None);
            }
            let (handle, charge) = (self.host_handle()?, Charge::of(&self.memory, READER_BYTES)?);
            let (directory, name) = self.fs.writable(path)?;
            let opened = directory.open_with(name, careful_options().read(true))?;
            listing.reader = Some((rustix::fs::Dir::new(opened)?, handle, charge));
        }
        let has_fifos = self
            .fs
            .volumes
            .as_ref()
            .is_some_and(|volumes| !volumes.fifos.lock().is_empty());
        for entry in listing.reader.iter_mut().flat_map(|(reader, ..)| reader) {
            let entry = entry?;
            let kind = match entry.file_type() {
                FileType::Directory => mode::DIRECTORY,
                FileType::Symlink => mode::LINK,
                FileType::RegularFile if !has_fifos => mode::FILE,
                _ => 0,
            };
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." {
                return Ok(Some(Entry {
                    name: name.to_vec(),
                    inode: entry.ino(),
                    kind,
                }));
            }
        }
        Ok(None)
    }
}
