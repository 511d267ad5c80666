//! An open file on the host's disk, and what it costs the session's quota.

use std::{
    collections::HashMap,
    fs,
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    path::Path,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use cap_std::fs::{Dir, Metadata, OpenOptions};
use fumehood_workspace::{Copies, Usage};
use parking_lot::Mutex;
use rustix::{
    fs::{OFlags, fcntl_getfl},
    process::{Resource, getrlimit},
};

use super::{HostHandle, Volumes};
use crate::{
    CopyError, Errno,
    abi::file::OpenFlags,
    descriptors::Copier,
    files::{Context, File},
    mappings::Backing,
    tree::{FileId, Stat},
};

pub struct DiskFile {
    /// Guests read and write at offsets of their own, so the host's means nothing.
    pub file: Arc<fs::File>,
    /// Whether the file is the operator's, open to be read, and must not be changed through its descriptor.
    pub is_borrowed: bool,
    inode: Arc<Inode>,
    handle: HostHandle,
    /// The host's own limit on the size of a file, past which it would be killed by `SIGXFSZ`.
    largest: OnceLock<u64>,
}

/// A file that the session has open, however many times.
struct Inode {
    id: FileId,
    size: AtomicU64,
    is_deleted: AtomicBool,
    /// Its pages in shared memory, while any are mapped.
    backing: Mutex<Weak<Backing>>,
    /// In review mode, the copy that has taken this file's place.
    successor: OnceLock<Arc<fs::File>>,
    volumes: Arc<Volumes>,
}

impl Inode {
    fn usage(&self) -> Usage {
        let (bytes, files) = (self.size.load(Relaxed), 1);
        Usage { bytes, files }
    }
}

impl Drop for Inode {
    fn drop(&mut self) {
        self.volumes.workspace().set_open(self.id, false);
        let mut open = self.volumes.inodes.0.lock();
        if open.get(&self.id).is_some_and(|it| it.strong_count() == 0) {
            open.remove(&self.id);
        }
        if self.is_deleted.load(Relaxed) {
            self.volumes.account().give_back(self.usage());
        }
    }
}

/// The files that a session has open.
#[derive(Debug, Default)]
pub struct OpenInodes(Mutex<HashMap<FileId, Weak<Inode>>>);

impl OpenInodes {
    fn get(&self, id: FileId) -> Option<Arc<Inode>> {
        self.0.lock().get(&id)?.upgrade()
    }

    /// Has those who read a file go on in the one that `open` gives.
    pub fn redirect(&self, id: FileId, open: impl FnOnce() -> Option<fs::File>) {
        let inode = self.0.lock().remove(&id).and_then(|it| it.upgrade());
        if let Some((inode, file)) = inode.and_then(|it| Some((it, open()?))) {
            inode.successor.get_or_init(|| Arc::new(file));
        }
    }

    /// Notes that a file's last name is gone. Returns whether it is still open.
    pub fn free_on_close(&self, id: FileId) -> bool {
        let inode = self.get(id);
        inode
            .inspect(|it| it.is_deleted.store(true, Relaxed))
            .is_some()
    }
}

fn stat_of(file: &fs::File) -> io::Result<Stat> {
    Ok(Stat::of_host(&Metadata::from_file(file)?))
}

impl DiskFile {
    pub(super) fn new(
        file: Arc<fs::File>,
        stat: Stat,
        volumes: &Arc<Volumes>,
        handle: HostHandle,
    ) -> Self {
        let inode = volumes.inodes.get(stat.id).unwrap_or_else(|| {
            let inode = Arc::new(Inode {
                id: stat.id,
                size: 0.into(),
                is_deleted: false.into(),
                backing: Mutex::default(),
                successor: OnceLock::new(),
                volumes: volumes.clone(),
            });
            volumes.workspace().set_open(stat.id, true);
            (volumes.inodes.0.lock()).insert(stat.id, Arc::downgrade(&inode));
            inode
        });
        inode.size.store(stat.size, Relaxed);
        Self {
            file,
            is_borrowed: false,
            inode,
            handle,
            largest: OnceLock::new(),
        }
    }

    fn current(&self) -> &Arc<fs::File> {
        self.inode.successor.get().unwrap_or(&self.file)
    }

    /// Another descriptor for the same file.
    fn again(&self, volumes: &Arc<Volumes>, handle: HostHandle) -> io::Result<Box<dyn File>> {
        let mut again = Self::new(
            self.current().clone(),
            stat_of(self.current())?,
            volumes,
            handle,
        );
        again.is_borrowed = self.is_borrowed;
        Ok(Box::new(again))
    }

    /// Catches up with what the host has done to the file between two blocks.
    pub fn refresh(&self) {
        let Ok(stat) = stat_of(&self.file) else {
            return;
        };
        self.inode.size.store(stat.size, Relaxed);
        // Whoever deleted it did not know that it is open, and gave its space back too early.
        if stat.links == 0 && !self.is_borrowed && !self.inode.is_deleted.swap(true, Relaxed) {
            self.inode.volumes.account().add(self.inode.usage());
        }
    }

    pub fn is_deleted(&self) -> bool {
        self.inode.is_deleted.load(Relaxed)
    }

    pub fn is_open_elsewhere(&self) -> bool {
        Arc::strong_count(&self.inode) > 1
    }

    /// The one home of the file's mapped pages, made if need be.
    pub fn backing(&self) -> Result<Arc<Backing>, Errno> {
        if let Some(backing) = self.mapped() {
            return Ok(backing);
        }
        let backing = Arc::new(Backing::new(&self.handle.services)?);
        *self.inode.backing.lock() = Arc::downgrade(&backing);
        Ok(backing)
    }

    fn mapped(&self) -> Option<Arc<Backing>> {
        self.inode.backing.lock().upgrade()
    }

    /// Lets `change` take the file to at most `end` bytes, within the quota. It returns the size that results.
    fn change(&self, end: u64, change: impl FnOnce(u64) -> io::Result<u64>) -> Result<(), Errno> {
        let space = |bytes| Usage { bytes, files: 0 };
        let (volumes, before) = (&self.inode.volumes, self.end());
        let reserved = before.max(end);
        if reserved > before {
            let largest = || getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
            if end.cast_signed() < 0 || end > *self.largest.get_or_init(largest) {
                return Err(Errno::FBIG);
            }
            volumes.take_space(&self.handle.services, space(reserved - before))?;
        }
        let result = change(before).map_err(Errno::from);
        let after = result.unwrap_or(before);
        if reserved > after {
            volumes.account().give_back(space(reserved - after));
        }
        self.inode.size.store(after, Relaxed);
        result.map(drop)
    }

    /// Opens a forked session's copy of the file, or makes one if the file has no name any more.
    fn open_copy(&self, copies: &Copies, volumes: &Volumes) -> io::Result<fs::File> {
        let open = |directory: &Dir, path, is_new| {
            let mut options = OpenOptions::new();
            let file = directory.open_with(path, options.read(true).write(true).create_new(is_new));
            file.map(cap_std::fs::File::into_std)
        };
        if let Some((directory, path)) = copies.of(stat_of(self.current())?.id) {
            return open(directory, path, false);
        }
        let (scratch, name) = (volumes.workspace().scratch()?, Path::new("nameless"));
        let mut copy = open(&scratch, name, true)?;
        scratch.remove_file(name)?;
        let (mut original, size) = (&**self.current(), stat_of(self.current())?.size);
        original.rewind()?;
        if fcntl_getfl(original)?.contains(OFlags::WRONLY) {
            copy.set_len(size)?;
        } else {
            io::copy(&mut original.take(size), &mut copy)?;
        }
        Ok(copy)
    }
}

impl File for DiskFile {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(stat_of(self.current())?)
    }

    fn copy(&self, copier: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        let volumes = copier.volumes.ok_or(CopyError::NoVolumes)?;
        let handle = HostHandle::take(copier.services).map_err(|_| CopyError::HostDescriptors)?;
        if self.is_borrowed && self.inode.successor.get().is_none() {
            return self.again(volumes, handle).map_err(CopyError::OpenFile);
        }
        let file = copier.shared(&self.inode, |copier| {
            (self.open_copy(copier.copies, volumes)).map_err(CopyError::OpenFile)
        })?;
        let stat = stat_of(&file).map_err(CopyError::OpenFile)?;
        volumes.disguise(stat.id, self.inode.volumes.disguised(self.inode.id));
        let copy = Self::new(file, stat, volumes, handle);
        (copy.inode.is_deleted).store(self.inode.is_deleted.load(Relaxed), Relaxed);
        Ok(Box::new(copy))
    }

    fn read(&self, _: &mut Context, into: &mut [u8], offset: u64) -> Result<usize, Errno> {
        let count = self.current().read_at(into, offset)?;
        if let Some(backing) = self.mapped() {
            backing.after_read(&mut into[..count], offset)?;
        }
        Ok(count)
    }

    fn write(&self, _: &mut Context, bytes: &[u8], offset: u64) -> Result<usize, Errno> {
        let mut written = 0;
        self.change(offset.saturating_add(bytes.len() as u64), |size| {
            written = self.file.write_at(bytes, offset)?;
            Ok(size.max(offset + written as u64))
        })?;
        if let Some(backing) = self.mapped() {
            backing.after_write(&bytes[..written], offset)?;
        }
        Ok(written)
    }

    fn end(&self) -> u64 {
        match self.inode.successor.get() {
            Some(copy) => stat_of(copy).map_or(0, |it| it.size),
            None => self.inode.size.load(Relaxed),
        }
    }

    fn resize(&self, size: u64) -> Result<(), Errno> {
        let is_shorter = size < self.end();
        self.change(size, |_| self.file.set_len(size).map(|()| size))?;
        match self.mapped() {
            Some(backing) if is_shorter => Ok(backing.after_shortening(size)?),
            _ => Ok(()),
        }
    }

    fn reopen(&self, _: OpenFlags) -> Result<Box<dyn File>, Errno> {
        let handle = HostHandle::take(&self.handle.services)?;
        Ok(self.again(&self.inode.volumes, handle)?)
    }
}
