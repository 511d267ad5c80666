//! An open directory, which is read a part at a time.

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::{Context, File};
use crate::{
    CopyError, Errno,
    abi::{file::DirentHeader, mode},
    descriptors::Copier,
    tree::{FileId, Stat},
};

/// `.` and `..`, which come first and which no file system lists.
const DOTS: usize = 2;

pub struct Entry {
    pub name: Vec<u8>,
    pub id: FileId,
    /// One of the types in [`mode`], or 0 where it is unknown.
    pub kind: u32,
}

pub type Entries = Box<dyn Iterator<Item = Result<Entry, Errno>> + Send>;

pub struct Directory {
    /// As it was when opened, for when it has since been removed.
    stat: Stat,
    position: Mutex<Position>,
}

#[derive(Default)]
struct Position {
    /// Entries given so far.
    given: usize,
    /// An entry that did not fit last time.
    held: Option<Entry>,
    entries: Option<Entries>,
    has_ended: bool,
}

impl Directory {
    pub fn new(stat: Stat) -> Self {
        let position = Mutex::default();
        Self { stat, position }
    }

    pub fn rewind(&self) {
        *self.position.lock() = Position::default();
    }

    /// Up to `size` bytes of records, as `getdents64` gives them. `list` is called if the entries are not at hand, and
    /// `inode_of` gives the number that the guest sees for a file.
    pub fn read_entries(
        &self,
        size: usize,
        list: impl Fn() -> Result<Entries, Errno>,
        inode_of: impl Fn(FileId) -> u64,
    ) -> Result<Vec<u8>, Errno> {
        let (mut position, mut records) = (self.position.lock(), Vec::new());
        while let Some(entry) = position.next(self.stat.id, &list)? {
            let length = (size_of::<DirentHeader>() + entry.name.len() + 1).next_multiple_of(8);
            let end = records.len() + length;
            if end > size {
                position.held = Some(entry);
                return Some(records)
                    .filter(|it| !it.is_empty())
                    .ok_or(Errno::INVAL);
            }
            position.given += 1;
            let header = DirentHeader {
                inode: inode_of(entry.id),
                next: position.given as u64,
                length: length as u16,
                kind: (entry.kind >> 12) as u8,
            };
            records.extend_from_slice(header.as_bytes());
            records.extend_from_slice(&entry.name);
            records.resize(end, 0);
        }
        Ok(records)
    }
}

impl Position {
    fn next(
        &mut self,
        directory: FileId,
        list: impl Fn() -> Result<Entries, Errno>,
    ) -> Result<Option<Entry>, Errno> {
        if self.has_ended || self.held.is_some() {
            return Ok(self.held.take());
        }
        let Some(listed) = self.given.checked_sub(DOTS) else {
            return Ok(Some(Entry {
                name: vec![b'.'; self.given + 1],
                id: directory,
                kind: mode::DIRECTORY,
            }));
        };
        let entry = match &mut self.entries {
            Some(entries) => entries.next(),
            // Only a forked session's copy has listed some already.
            None => self.entries.insert(list()?).nth(listed),
        };
        if entry.is_none() {
            (self.has_ended, self.entries) = (true, None);
        }
        entry.transpose()
    }
}

impl File for Directory {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(self.stat)
    }

    fn copy(&self, _: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        let original = self.position.lock();
        let position = Mutex::new(Position {
            given: original.given,
            has_ended: original.has_ended,
            ..Position::default()
        });
        let stat = self.stat;
        Ok(Box::new(Self { stat, position }))
    }

    fn has_offset(&self) -> bool {
        false
    }

    fn read(&self, _: &mut Context, _: &mut [u8], _: u64) -> Result<usize, Errno> {
        Err(Errno::ISDIR)
    }
}
