//! `flock`, and the locks of `fcntl`.

use super::{Caller, Stop};
use crate::{
    Errno, Pointer,
    abi::file::*,
    descriptors::{Lock, LockKind, LockOwner, OpenFile},
};

fn take(caller: &mut Caller, wanted: Lock, waits: bool) -> Result<(), Stop> {
    match caller.descriptors.locks.take(wanted) {
        Err(Errno::AGAIN) if waits => return Err(caller.wait(None, Errno::RESTART)),
        result => result?,
    }
    caller.services.wake();
    Ok(())
}

pub fn lock_whole_file(caller: &mut Caller, fd: Fd, operation: u32) -> Result<(), Stop> {
    let kind = match operation & !LOCK_NB {
        LOCK_SH => LockKind::Shared,
        LOCK_EX => LockKind::Exclusive,
        LOCK_UN => LockKind::None,
        _ => Err(Errno::INVAL)?,
    };
    let open = caller.file(fd)?;
    let wanted = Lock {
        file: open.file.stat()?.id,
        owner: LockOwner::OpenFile(open.id),
        range: Lock::WHOLE_FILE,
        kind,
    };
    take(caller, wanted, operation & LOCK_NB == 0)
}

fn described(caller: &Caller, open: &OpenFile, record: Flock) -> Result<Lock, Errno> {
    let stat = open.file.stat()?;
    let origin = match record.whence.into() {
        SEEK_SET => 0,
        SEEK_CUR => open.offset(),
        SEEK_END => stat.size,
        _ => return Err(Errno::INVAL),
    };
    let start = origin
        .checked_add_signed(record.start)
        .ok_or(Errno::INVAL)?;
    let other = match record.length {
        0 => Lock::WHOLE_FILE.end,
        length => start.checked_add_signed(length).ok_or(Errno::INVAL)?,
    };
    let kind = match record.kind {
        F_RDLCK => LockKind::Shared,
        F_WRLCK => LockKind::Exclusive,
        F_UNLCK => LockKind::None,
        _ => return Err(Errno::INVAL),
    };
    Ok(Lock {
        file: stat.id,
        owner: LockOwner::Process(caller.pid),
        range: start.min(other)..start.max(other),
        kind,
    })
}

pub fn lock_range(
    caller: &mut Caller,
    open: &OpenFile,
    record: Pointer<Flock>,
    waits: bool,
) -> Result<(), Stop> {
    let wanted = described(caller, open, caller.memory.read(record)?)?;
    match wanted.kind {
        LockKind::Shared if !open.reads() => Err(Errno::BADF.into()),
        LockKind::Exclusive if !open.writes() => Err(Errno::BADF.into()),
        _ => take(caller, wanted, waits),
    }
}

pub fn test_range(
    caller: &mut Caller,
    open: &OpenFile,
    record: Pointer<Flock>,
) -> Result<(), Errno> {
    let asked = caller.memory.read(record)?;
    let wanted = described(caller, open, asked)?;
    let answer = match caller.descriptors.locks.blocking(&wanted) {
        Some(Lock {
            owner: LockOwner::Process(pid),
            range,
            kind,
            ..
        }) => Flock {
            kind: if *kind == LockKind::Shared {
                F_RDLCK
            } else {
                F_WRLCK
            },
            start: range.start.cast_signed(),
            length: match range.end {
                u64::MAX => 0,
                end => (end - range.start).cast_signed(),
            },
            pid: *pid,
            ..Flock::default()
        },
        _ => Flock {
            kind: F_UNLCK,
            ..asked
        },
    };
    caller.memory.write(record, answer)
}
