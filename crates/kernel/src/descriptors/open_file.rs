//! What POSIX calls an open file description: a file, and what all descriptors that refer to it share.

use std::{
    any::Any,
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::{
    Errno,
    abi::file::*,
    files::{Directory, File},
};

/// The flags that outlast `open`.
const LASTING: OpenFlags = OpenFlags::ACCMODE
    .union(OpenFlags::APPEND)
    .union(OpenFlags::NONBLOCK)
    .union(OpenFlags::PATH);

/// A reply gives one bit to signals, so a result has 62 and a sign.
const OFFSET_END: u64 = 1 << 62;

pub struct OpenFile {
    pub id: u64,
    pub file: Box<dyn File>,
    /// Where it is, kept up with renames. Empty if it has no name.
    path: Mutex<Vec<u8>>,
    flags: AtomicU32,
    offset: AtomicU64,
    /// Whether the current block has changed the file through this.
    written: AtomicBool,
}

impl OpenFile {
    pub(super) fn new(id: u64, file: Box<dyn File>, flags: OpenFlags, path: Vec<u8>) -> Self {
        Self {
            id,
            file,
            path: Mutex::new(path),
            flags: (flags & LASTING).bits().into(),
            offset: 0.into(),
            written: false.into(),
        }
    }

    /// The file, if it is of this kind.
    pub fn kind<T: File>(&self) -> Option<&T> {
        (&*self.file as &dyn Any).downcast_ref()
    }

    pub fn path(&self) -> Vec<u8> {
        self.path.lock().clone()
    }

    pub fn change_path(&self, change: impl FnOnce(&mut Vec<u8>)) {
        change(&mut self.path.lock());
    }

    pub fn flags(&self) -> OpenFlags {
        OpenFlags::from_bits_retain(self.flags.load(Relaxed))
    }

    /// Sets the flags in `which` as they are in `flags`.
    pub fn set_flags(&self, which: OpenFlags, flags: OpenFlags) {
        let new = self.flags().difference(which) | flags & which;
        self.flags.store(new.bits(), Relaxed);
    }

    pub fn reads(&self) -> bool {
        !self.flags().intersects(OpenFlags::WRONLY | OpenFlags::PATH)
    }

    pub fn writes(&self) -> bool {
        [OpenFlags::WRONLY, OpenFlags::RDWR].contains(&(self.flags() & OpenFlags::ACCMODE))
    }

    /// Notes a write, and says whether it is the first since [`OpenFile::forget_writes`].
    pub fn is_first_write(&self) -> bool {
        !self.written.swap(true, Relaxed)
    }

    pub fn forget_writes(&self) {
        self.written.store(false, Relaxed);
    }

    pub fn offset(&self) -> u64 {
        self.offset.load(Relaxed)
    }

    pub fn set_offset(&self, offset: u64) {
        if self.file.has_offset() {
            self.offset.store(offset, Relaxed);
        }
    }

    /// `lseek`.
    pub fn seek(&self, distance: i64, whence: u32) -> Result<u64, Errno> {
        if self.file.is_stream() {
            return Err(Errno::SPIPE);
        }
        let size = || self.file.stat().map(|stat| stat.size);
        let offset = match whence {
            SEEK_SET => 0_u64.checked_add_signed(distance),
            SEEK_CUR => self.offset().checked_add_signed(distance),
            SEEK_END => size()?.checked_add_signed(distance),
            // No file has holes.
            SEEK_DATA | SEEK_HOLE if distance.cast_unsigned() >= size()? => {
                return Err(Errno::NXIO);
            }
            SEEK_DATA => Some(distance.cast_unsigned()),
            SEEK_HOLE => Some(size()?),
            _ => None,
        };
        let offset = offset.filter(|&it| it < OFFSET_END);
        let offset = offset.ok_or(Errno::INVAL)?;
        match self.kind::<Directory>() {
            Some(_) if distance != 0 => return Err(Errno::INVAL),
            Some(directory) if whence == SEEK_SET => directory.rewind(),
            _ => self.set_offset(offset),
        }
        Ok(self.offset())
    }
}
