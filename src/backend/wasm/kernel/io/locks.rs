//! Advisory locks among a block's processes. The host's own locks are never taken.

use std::ops::Range;

use super::{Id, Kind};
use crate::backend::wasm::kernel::{
    Answer, Caller, Kernel, Pid,
    abi::Errno,
    fs::FileId,
    memory::{join, split},
};

/// Bounds the host's memory and the work of one call.
const MAX_LOCKS: usize = 1024;

const READ: u32 = 0;
const WRITE: u32 = 1;
const UNLOCK: u32 = 2;

/// `fcntl`'s locks belong to a process and `flock`'s to an open file; the two kinds never meet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Process(Pid),
    File(Id),
}

/// In order of owner, so that closing a descriptor need not look at every lock.
#[derive(Clone, Default)]
pub(super) struct Locks(Vec<Lock>);

impl Locks {
    /// Puts the locks of a file on its copy.
    pub fn move_to(&mut self, file: FileId, copy: FileId) {
        for lock in self.0.iter_mut().filter(|lock| lock.file == file) {
            lock.file = copy;
        }
    }

    fn remove(&mut self, owner: Owner, chosen: impl Fn(&Lock) -> bool) {
        let start = self.0.partition_point(|lock| lock.owner < owner);
        let end = self.0.partition_point(|lock| lock.owner <= owner);
        self.0
            .extract_if(start..end, |lock| chosen(lock))
            .for_each(drop);
    }
}

#[derive(Clone)]
struct Lock {
    file: FileId,
    owner: Owner,
    range: Range<u64>,
    kind: u32,
}

impl Lock {
    fn overlaps(&self, other: &Self) -> bool {
        self.file == other.file
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }

    fn blocks(&self, other: &Self) -> bool {
        let same_kind = std::mem::discriminant(&self.owner) == std::mem::discriminant(&other.owner);
        let exclusive = other.kind != UNLOCK && (self.kind == WRITE || other.kind == WRITE);
        same_kind && self.owner != other.owner && exclusive && self.overlaps(other)
    }
}

impl Kernel {
    fn take_lock(&mut self, who: &Caller, wanted: Lock, waits: bool) -> Answer {
        let locks = &mut self.files.locks.0;
        if locks.iter().any(|lock| lock.blocks(&wanted)) {
            return Err(if waits {
                self.wait(who, None, Errno::RESTART)
            } else {
                Errno::AGAIN.into()
            });
        }
        let whole = wanted.kind == UNLOCK && wanted.range == (0..u64::MAX);
        if locks.len() + 2 > MAX_LOCKS && !whole {
            Err(Errno::NOLCK)?;
        }
        let replaced: Vec<_> = locks
            .extract_if(.., |lock| {
                lock.owner == wanted.owner && lock.overlaps(&wanted)
            })
            .collect();
        for lock in replaced {
            let remains = [
                lock.range.start..wanted.range.start,
                wanted.range.end..lock.range.end,
            ];
            locks.extend(
                remains
                    .into_iter()
                    .filter(|range| !range.is_empty())
                    .map(|range| Lock { range, ..lock }),
            );
        }
        locks.extend((wanted.kind != UNLOCK).then_some(wanted));
        locks.sort_by_key(|lock| lock.owner);
        self.wake();
        Ok(0)
    }

    pub(in super::super) fn lock_whole(
        &mut self,
        who: &Caller,
        number: u32,
        operation: u32,
    ) -> Answer {
        const NO_WAIT: u32 = 4;
        let kind = match operation & !NO_WAIT {
            1 => READ,
            2 => WRITE,
            8 => UNLOCK,
            _ => Err(Errno::INVAL)?,
        };
        let (file, owner) = (
            self.stat_open(who.pid, number)?.id,
            Owner::File(self.descriptor(who.pid, number)?.file),
        );
        self.take_lock(
            who,
            Lock {
                file,
                owner,
                range: 0..u64::MAX,
                kind,
            },
            operation & NO_WAIT == 0,
        )
    }

    /// Reads a `struct flock`.
    fn described_lock(&self, who: &mut Caller, number: u32, address: u32) -> Result<Lock, Errno> {
        let [
            kind_and_whence,
            _,
            start_low,
            start_high,
            length_low,
            length_high,
        ] = who.memory.words(address)?;
        let stat = self.stat_open(who.pid, number)?;
        let origin = *[0, self.file(who.pid, number)?.offset, stat.size]
            .get((kind_and_whence >> 16) as usize)
            .ok_or(Errno::INVAL)?;
        let start = origin
            .checked_add_signed(join(start_low, start_high).cast_signed())
            .ok_or(Errno::INVAL)?;
        let other = match join(length_low, length_high).cast_signed() {
            0 => u64::MAX,
            length => start.checked_add_signed(length).ok_or(Errno::INVAL)?,
        };
        let kind = Some(kind_and_whence & 0xffff)
            .filter(|&kind| kind <= UNLOCK)
            .ok_or(Errno::INVAL)?;
        Ok(Lock {
            file: stat.id,
            owner: Owner::Process(who.pid),
            range: start.min(other)..start.max(other),
            kind,
        })
    }

    pub(super) fn lock_range(
        &mut self,
        who: &mut Caller,
        number: u32,
        address: u32,
        waits: bool,
    ) -> Answer {
        let wanted = self.described_lock(who, number, address)?;
        let file = self.file(who.pid, number)?;
        if (wanted.kind == READ && !file.reads()) || (wanted.kind == WRITE && !file.writes()) {
            Err(Errno::BADF)?;
        }
        self.take_lock(who, wanted, waits)
    }

    pub(super) fn test_lock(
        &mut self,
        who: &mut Caller,
        number: u32,
        address: u32,
    ) -> Result<u32, Errno> {
        let wanted = self.described_lock(who, number, address)?;
        match self.files.locks.0.iter().find(|lock| lock.blocks(&wanted)) {
            Some(Lock {
                owner: Owner::Process(pid),
                range,
                kind,
                ..
            }) => {
                let length = if range.end == u64::MAX {
                    0
                } else {
                    range.end - range.start
                };
                who.memory.put_words(
                    address,
                    &[
                        &[*kind, 0][..],
                        &split(range.start),
                        &split(length),
                        &[*pid],
                    ]
                    .concat(),
                )?;
            }
            _ => who.memory.put(address, &(UNLOCK as u16).to_le_bytes())?,
        }
        Ok(0)
    }

    /// As POSIX has it, closing any descriptor of a file drops all the process's locks on it.
    pub(super) fn release_locks(&mut self, pid: Pid, id: Id, last_descriptor: bool) {
        let file = match self.files.open.get(&id).map(|file| &file.kind) {
            Some(Kind::Host(host)) => Some(host.id),
            Some(Kind::Directory(listing)) => Some(listing.stat.id),
            Some(Kind::Bytes(_, stat) | Kind::Device(_, stat)) => Some(stat.id),
            Some(Kind::Pipe(ends)) => Some(self.pipe_stat(*ends).id),
            _ => None,
        };
        let locks = &mut self.files.locks;
        locks.remove(Owner::Process(pid), |lock| file == Some(lock.file));
        if last_descriptor {
            locks.remove(Owner::File(id), |_| true);
        }
    }
}
