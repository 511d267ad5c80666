//! Opening files, and what is done to an open file as a whole.

use super::{Caller, Stop};
use crate::{
    Address, Errno, Pointer,
    abi::file::*,
    files::{
        Directory,
        pipe::{Ends, Peers, Pipe},
    },
};

/// Bounds the work of one `getdents64`.
const MAX_LISTED_BYTES: u32 = 32 << 10;

/// A FIFO's `open` waits until the other end is opened too. Meanwhile the call's progress holds the descriptor, plus
/// one, and above that how many peers the FIFO had had.
pub fn open(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    flags: OpenFlags,
    permissions: u32,
) -> Result<Fd, Stop> {
    let progress = *caller.progress()?;
    let (fd, seen) = match (progress as Fd).checked_sub(1) {
        Some(fd) => (fd, Some((progress >> 32) as u32)),
        None => {
            let path = caller.memory.path(path)?;
            (caller.open(at, &path, flags, permissions)?, None)
        }
    };
    match fifo_peers(caller, fd) {
        Some(Peers { open: 0, opened }) if seen.is_none_or(|seen| seen == opened) => {
            *caller.progress()? = u64::from(opened) << 32 | u64::from(fd + 1);
            let stop = caller.wait(None, Errno::RESTART);
            if matches!(stop, Stop::Error(_)) {
                caller.descriptors.close(caller.pid, fd)?;
            }
            Err(stop)
        }
        _ => Ok(fd),
    }
}

/// The other end of a FIFO whose `open` may have to wait.
fn fifo_peers(caller: &Caller, fd: Fd) -> Option<Peers> {
    let open = caller.file(fd).ok()?;
    let ends = open.kind::<Ends>()?;
    let may_wait = !open.flags().contains(OpenFlags::NONBLOCK) && !open.path().is_empty();
    ends.peers().filter(|_| may_wait)
}

pub fn make_pipe(
    caller: &mut Caller,
    fds: Pointer<[Fd; 2]>,
    flags: OpenFlags,
) -> Result<(), Errno> {
    caller.memory.read(fds)?;
    caller.check_room(2)?;
    let pipe = Pipe::new(caller.services)?;
    let flags = flags & (OpenFlags::NONBLOCK | OpenFlags::CLOEXEC);
    let [reading, writing] =
        [flags, flags | OpenFlags::WRONLY].map(|it| caller.install(Ends::new(&pipe, it), it));
    caller.memory.write(fds, [reading?, writing?])
}

/// For calls that need do nothing but check their descriptor.
pub fn check(caller: &mut Caller, fd: Fd) -> Result<(), Errno> {
    caller.file(fd).map(drop)
}

pub fn seek(caller: &mut Caller, fd: Fd, distance: i64, whence: u32) -> Result<u64, Errno> {
    caller.file(fd)?.seek(distance, whence)
}

pub fn list(caller: &mut Caller, fd: Fd, buffer: Address, size: u32) -> Result<usize, Errno> {
    let open = caller.file(fd)?;
    let directory = open.kind::<Directory>().ok_or(Errno::NOTDIR)?;
    let size = size.min(MAX_LISTED_BYTES) as usize;
    caller.memory.bytes(buffer, size)?;
    let list = || caller.tree.list(&caller.view(), &open.path());
    let records = directory.read_entries(size, list, |id| caller.tree.shown_id(id).1)?;
    caller.memory.put(buffer, &records)?;
    Ok(records.len())
}

pub fn truncate(caller: &mut Caller, path: Address, size: u64) -> Result<(), Errno> {
    let path = caller.memory.path(path)?;
    let fd = caller.open(AT_FDCWD, &path, OpenFlags::WRONLY | OpenFlags::NONBLOCK, 0)?;
    let result = truncate_open(caller, fd, size);
    caller.descriptors.close(caller.pid, fd).and(result)
}

pub fn truncate_open(caller: &mut Caller, fd: Fd, size: u64) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    if !open.writes() || size.cast_signed() < 0 {
        return Err(Errno::INVAL);
    }
    caller.tree.note_write(&open);
    open.file.resize(size)
}

pub fn allocate(
    caller: &mut Caller,
    fd: Fd,
    mode: u32,
    offset: u64,
    length: u64,
) -> Result<(), Errno> {
    if mode != 0 {
        return Err(Errno::OPNOTSUPP);
    }
    let size = offset
        .saturating_add(length)
        .max(caller.file(fd)?.file.end());
    truncate_open(caller, fd, size)
}
