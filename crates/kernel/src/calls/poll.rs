//! Waiting for descriptors.

use std::time::Instant;

use super::{Caller, Stop, time::read_span};
use crate::{
    Address, Errno, Pointer,
    abi::{file::Fd, poll::*, time::Timespec},
    files::events_of,
};

/// Bounds the work of one attempt: the most descriptors that a process can have.
const MAX_WATCHED: u32 = 4096;

fn readiness(caller: &Caller, fd: Fd) -> PollEvents {
    let open = caller.descriptors.get(caller.pid, fd);
    open.map_or(PollEvents::NVAL, |open| events_of(open))
}

/// Returns `ready` if there are any or the time is up, and otherwise waits.
fn ready_or_wait(caller: &mut Caller, ready: u32, timeout: Pointer<Timespec>) -> Result<u32, Stop> {
    let until = caller.deadline(read_span(&caller.memory, timeout)?)?;
    if ready > 0 || until.is_some_and(|until| until <= Instant::now()) {
        return Ok(ready);
    }
    Err(caller.wait(until, Errno::INTR))
}

pub fn poll(
    caller: &mut Caller,
    list: Pointer<PollFd>,
    count: u32,
    timeout: Pointer<Timespec>,
    mask: Pointer<u64>,
) -> Result<u32, Stop> {
    if count > MAX_WATCHED {
        Err(Errno::INVAL)?;
    }
    let always = PollEvents::ERR | PollEvents::HUP | PollEvents::NVAL;
    caller.with_mask(mask, |caller| {
        let mut ready = 0;
        for at in (0..count as usize).map(|index| list.at(index)) {
            let mut entry = caller.memory.read(at)?;
            let events = Fd::try_from(entry.fd).map_or(0, |fd| readiness(caller, fd).bits());
            entry.happened = events & (entry.wanted | always.bits());
            caller.memory.write(at, entry)?;
            ready += u32::from(entry.happened != 0);
        }
        ready_or_wait(caller, ready, timeout)
    })
}

pub fn select(
    caller: &mut Caller,
    count: u32,
    reading: Address,
    writing: Address,
    exceptional: Address,
    timeout: Pointer<Timespec>,
    mask: Pointer<SelectMask>,
) -> Result<u32, Stop> {
    if count > MAX_WATCHED {
        Err(Errno::INVAL)?;
    }
    let sets = [
        (reading, PollEvents::IN | PollEvents::HUP | PollEvents::ERR),
        (writing, PollEvents::OUT | PollEvents::ERR),
        (exceptional, PollEvents::PRI),
    ];
    let mask = caller.memory.read_optional(mask)?.unwrap_or_default().mask;
    caller.with_mask(Pointer::new(mask), |caller| {
        let (mut ready, mut results) = (0, Vec::new());
        for (at, wanted) in sets.into_iter().filter(|(at, _)| !at.is_null()) {
            let mut set = caller
                .memory
                .bytes(at, count.div_ceil(8) as usize)?
                .to_vec();
            for fd in 0..count {
                let (byte, bit) = (&mut set[fd as usize / 8], 1 << (fd % 8));
                match (*byte & bit != 0).then(|| readiness(caller, fd)) {
                    Some(PollEvents::NVAL) => Err(Errno::BADF)?,
                    Some(events) if events.intersects(wanted) => ready += 1,
                    _ => *byte &= !bit,
                }
            }
            results.push((at, set));
        }
        let ready = ready_or_wait(caller, ready, timeout)?;
        (results.iter()).try_for_each(|(at, set)| caller.memory.put(*at, set))?;
        Ok(ready)
    })
}
