//! Advisory locks among a kernel's processes. The host's own locks are never taken.

use std::ops::Range;

use crate::{Errno, Pid, tree::FileId};

/// Bounds the host's memory and the work of one call.
const MAX_LOCKS: usize = 1024;

/// `fcntl`'s locks belong to a process and `flock`'s to an open file; the two kinds never meet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockOwner {
    Process(Pid),
    OpenFile(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
    /// Asks for the range to be unlocked.
    None,
}

#[derive(Clone)]
pub struct Lock {
    pub file: FileId,
    pub owner: LockOwner,
    pub range: Range<u64>,
    pub kind: LockKind,
}

impl Lock {
    pub const WHOLE_FILE: Range<u64> = 0..u64::MAX;

    fn overlaps(&self, other: &Self) -> bool {
        self.file == other.file
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }

    fn blocks(&self, other: &Self) -> bool {
        let can_meet = std::mem::discriminant(&self.owner) == std::mem::discriminant(&other.owner);
        let conflicts =
            other.kind != LockKind::None && [self.kind, other.kind].contains(&LockKind::Exclusive);
        can_meet && self.owner != other.owner && conflicts && self.overlaps(other)
    }
}

/// In order of owner, so that closing a descriptor need not look at every lock.
#[derive(Default)]
pub struct Locks(Vec<Lock>);

impl Locks {
    /// A lock that stands in the way of `wanted`.
    pub fn blocking(&self, wanted: &Lock) -> Option<&Lock> {
        self.0.iter().find(|lock| lock.blocks(wanted))
    }

    /// Fails with `EAGAIN` if another lock stands in the way.
    pub fn take(&mut self, wanted: Lock) -> Result<(), Errno> {
        if self.blocking(&wanted).is_some() {
            return Err(Errno::AGAIN);
        }
        let frees_all = wanted.kind == LockKind::None && wanted.range == Lock::WHOLE_FILE;
        if self.0.len() + 2 > MAX_LOCKS && !frees_all {
            return Err(Errno::NOLCK);
        }
        let is_replaced = |lock: &mut Lock| lock.owner == wanted.owner && lock.overlaps(&wanted);
        for lock in self.0.extract_if(.., is_replaced).collect::<Vec<_>>() {
            let sides = [
                lock.range.start..wanted.range.start,
                wanted.range.end..lock.range.end,
            ];
            let remains = sides.into_iter().filter(|range| !range.is_empty());
            self.0.extend(remains.map(|range| Lock { range, ..lock }));
        }
        self.0
            .extend((wanted.kind != LockKind::None).then_some(wanted));
        self.0.sort_by_key(|lock| lock.owner);
        Ok(())
    }

    fn held_by(&self, owner: LockOwner) -> Range<usize> {
        self.0.partition_point(|lock| lock.owner < owner)
            ..self.0.partition_point(|lock| lock.owner <= owner)
    }

    pub(super) fn has_any(&self, owner: LockOwner) -> bool {
        !self.held_by(owner).is_empty()
    }

    /// Drops an owner's locks on one file, or on all.
    pub(super) fn release(&mut self, owner: LockOwner, file: Option<FileId>) {
        let is_chosen = |lock: &mut Lock| file.is_none_or(|file| file == lock.file);
        let held = self.held_by(owner);
        self.0.extract_if(held, is_chosen).for_each(drop);
    }

    /// Follows a file that has taken a new identity.
    pub fn move_to(&mut self, old: FileId, new: FileId) {
        for lock in self.0.iter_mut().filter(|lock| lock.file == old) {
            lock.file = new;
        }
    }

    /// The locks of some owners, on the copies of their files. `identities` pairs each original with its copy.
    pub(super) fn copy(
        &self,
        identities: &[(FileId, FileId)],
        is_copied: impl Fn(LockOwner) -> bool,
    ) -> Self {
        let on_copy = |lock: &Lock| {
            let &(_, file) = identities.iter().find(|(old, _)| *old == lock.file)?;
            is_copied(lock.owner).then(|| Lock {
                file,
                ..lock.clone()
            })
        };
        Self(self.0.iter().filter_map(on_copy).collect())
    }
}
