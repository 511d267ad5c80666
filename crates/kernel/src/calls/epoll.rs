//! `epoll` and `eventfd`.

use std::time::{Duration, Instant};

use zerocopy::IntoBytes;

use super::{Caller, Stop};
use crate::{
    Errno, Pointer,
    abi::{
        file::{Fd, OpenFlags},
        poll::*,
    },
    files::{Epoll, EventCounter},
};

/// Bounds one call's list. Further events wait for the next.
const MAX_EVENTS: usize = 4096;

pub fn make_counter(caller: &mut Caller, count: u32, flags: u32) -> Result<Fd, Errno> {
    let open_flags = OpenFlags::from_bits_retain(flags & !EFD_SEMAPHORE);
    if !(OpenFlags::NONBLOCK | OpenFlags::CLOEXEC).contains(open_flags) {
        return Err(Errno::INVAL);
    }
    let counter = EventCounter::new(caller.services, count.into(), flags & EFD_SEMAPHORE != 0);
    caller.install(counter, open_flags | OpenFlags::RDWR)
}

pub fn make(caller: &mut Caller, flags: OpenFlags) -> Result<Fd, Errno> {
    if !OpenFlags::CLOEXEC.contains(flags) {
        return Err(Errno::INVAL);
    }
    caller.install(Epoll::new(caller.services), flags | OpenFlags::RDWR)
}

pub fn control(
    caller: &mut Caller,
    set: Fd,
    operation: u32,
    fd: Fd,
    event: Pointer<EpollEvent>,
) -> Result<(), Errno> {
    let (set, open) = (caller.file(set)?, caller.file(fd)?);
    if !open.file.is_stream() {
        return Err(Errno::PERM);
    }
    let epoll = set.kind::<Epoll>().ok_or(Errno::INVAL)?;
    match operation {
        EPOLL_CTL_ADD => epoll.add(
            caller.descriptors,
            set.id,
            fd,
            &open,
            caller.memory.read(event)?,
        ),
        EPOLL_CTL_MOD => epoll.change(fd, &open, caller.memory.read(event)?),
        EPOLL_CTL_DEL => epoll.remove(fd, &open),
        _ => Err(Errno::INVAL),
    }?;
    caller.services.wake();
    Ok(())
}

pub fn wait(
    caller: &mut Caller,
    set: Fd,
    list: Pointer<EpollEvent>,
    most: i32,
    milliseconds: i32,
    mask: Pointer<u64>,
) -> Result<usize, Stop> {
    let set = caller.file(set)?;
    let epoll = set.kind::<Epoll>().ok_or(Errno::INVAL)?;
    let most = usize::try_from(most)
        .ok()
        .filter(|&it| it > 0)
        .ok_or(Errno::INVAL)?
        .min(MAX_EVENTS);
    // An event that has been taken must not be lost to a bad pointer.
    caller
        .memory
        .bytes(list.cast(), most * size_of::<EpollEvent>())?;
    let until = caller.deadline(milliseconds.try_into().ok().map(Duration::from_millis))?;
    caller.with_mask(mask, |caller| {
        let events = epoll.take_events(most);
        if events.is_empty() && until.is_none_or(|until| until > Instant::now()) {
            return Err(caller.wait(until, Errno::INTR));
        }
        caller.memory.put(list.cast(), events.as_bytes())?;
        Ok(events.len())
    })
}
