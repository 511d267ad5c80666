//! Files on the host's disk, and what they cost the host and the session's quota.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rustix::process::{Resource, getrlimit};

use super::{Files, Kind};
use crate::backend::wasm::kernel::{
    Caller, Kernel, Pid,
    abi::{Errno, flag::O_APPEND},
    fs::{FileId, Stat},
};

/// Descriptors of the host's that guests hold, over all blocks.
static HELD: AtomicU64 = AtomicU64::new(0);
/// A block's first few may come from a reserve, so that greedy blocks cannot leave others with none.
const MODEST: u64 = 8;

/// The right to hold one of the host's descriptors.
pub struct HostHandle {
    block_total: Arc<()>,
}

impl HostHandle {
    /// Guests share half of the host's descriptors, so that the host never runs out, and one block
    /// gets half of those.
    pub(super) fn take(block_total: &Arc<()>) -> Option<Self> {
        let share = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2;
        let handle = Self {
            block_total: block_total.clone(),
        };
        let own = Arc::strong_count(&handle.block_total) as u64 - 1;
        let reserve = if own > MODEST { share / 4 } else { 0 };
        (HELD.fetch_add(1, Relaxed) < share - reserve && own <= share / 2).then_some(handle)
    }
}

impl Drop for HostHandle {
    fn drop(&mut self) {
        HELD.fetch_sub(1, Relaxed);
    }
}

pub struct HostFile {
    pub file: File,
    pub(super) id: FileId,
    pub(super) written: bool,
    _handle: HostHandle,
}

/// A file that the block has open, however many times.
pub(super) struct Inode {
    pub size: u64,
    pub deleted: bool,
    opened: usize,
}

impl Files {
    pub fn host_file(&mut self, file: File, stat: Stat, handle: HostHandle) -> Kind {
        let inode = self.inodes.entry(stat.id).or_insert(Inode {
            size: 0,
            deleted: false,
            opened: 0,
        });
        (inode.size, inode.opened) = (stat.size, inode.opened + 1);
        Kind::Host(HostFile {
            file,
            id: stat.id,
            written: false,
            _handle: handle,
        })
    }

    /// Notes that a file's last name is gone. Returns whether it is still open.
    pub fn free_on_close(&mut self, id: FileId) -> bool {
        self.inodes
            .get_mut(&id)
            .map(|inode| inode.deleted = true)
            .is_some()
    }

    pub(super) fn size_of(&self, id: FileId) -> u64 {
        self.inodes.get(&id).map_or(0, |inode| inode.size)
    }
}

impl Kernel {
    pub(in super::super) fn host_handle(&mut self) -> Result<HostHandle, Errno> {
        HostHandle::take(&self.files.host_handles).ok_or_else(|| {
            self.advise(
                "The block has more files open than the host allows; close each when done with it."
                    .into(),
            );
            Errno::NFILE
        })
    }

    pub(super) fn close_host_file(&mut self, host: &HostFile) {
        let Some(inode) = self.files.inodes.get_mut(&host.id) else {
            return;
        };
        inode.opened -= 1;
        if inode.opened == 0
            && let Some(Inode {
                size,
                deleted: true,
                ..
            }) = self.files.inodes.remove(&host.id)
        {
            self.free_space(size, 1);
        }
    }

    /// Lets `change` take a file to at most `end` bytes, within the quota. It returns the size that results.
    fn change_file(
        &mut self,
        pid: Pid,
        number: u32,
        end: u64,
        change: impl FnOnce(&File, u64) -> Result<u64, Errno>,
    ) -> Result<(), Errno> {
        let file = self.file_mut(pid, number)?;
        let Kind::Host(host) = &mut file.kind else {
            return Err(Errno::INVAL);
        };
        let id = host.id;
        if !std::mem::replace(&mut host.written, true) {
            let path = file.path.clone();
            self.fs.note_change(&path);
        }
        let before = self.files.size_of(id);
        let reserved = before.max(end);
        if reserved > before {
            // Past its own limit on file size, the host would be killed by SIGXFSZ.
            if end.cast_signed() < 0
                || *self.files.largest_file.get_or_insert_with(largest_file) < end
            {
                return Err(Errno::FBIG);
            }
            self.take_space(reserved - before, 0)?;
        }
        let Kind::Host(host) = &self.file(pid, number)?.kind else {
            return Err(Errno::INVAL);
        };
        let result = change(&host.file, before);
        let after = result.unwrap_or(before);
        if reserved > after {
            self.free_space(reserved - after, 0);
        }
        self.files
            .inodes
            .entry(id)
            .and_modify(|inode| inode.size = after);
        result.map(|_| ())
    }

    /// Returns where the write ended and how much it wrote.
    pub(super) fn write_host_file(
        &mut self,
        pid: Pid,
        number: u32,
        bytes: &[u8],
        offset: u64,
    ) -> Result<(u64, usize), Errno> {
        let file = self.file(pid, number)?;
        let offset = match &file.kind {
            Kind::Host(host) if file.flags & O_APPEND != 0 => self.files.size_of(host.id),
            _ => offset,
        };
        let mut written = 0;
        self.change_file(
            pid,
            number,
            offset.saturating_add(bytes.len() as u64),
            |file, size| {
                written = file.write_at(bytes, offset)?;
                Ok(size.max(offset + written as u64))
            },
        )?;
        Ok((offset + written as u64, written))
    }

    pub(in super::super) fn resize(
        &mut self,
        pid: Pid,
        number: u32,
        size: u64,
    ) -> Result<(), Errno> {
        self.change_file(pid, number, size, |file, _| {
            Ok(file.set_len(size).map(|()| size)?)
        })
    }

    pub(in super::super) fn truncate_open(
        &mut self,
        who: &Caller,
        number: u32,
        size: u64,
        only_grow: bool,
    ) -> Result<u32, Errno> {
        let file = self.file(who.pid, number)?;
        match &file.kind {
            _ if !file.writes() || size.cast_signed() < 0 => Err(Errno::INVAL),
            Kind::Host(host) if only_grow && size <= self.files.size_of(host.id) => Ok(0),
            _ => self.resize(who.pid, number, size).map(|()| 0),
        }
    }
}

fn largest_file() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}
