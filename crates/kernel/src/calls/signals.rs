//! Sending, blocking, handling and waiting for signals.

use std::time::Instant;

use super::{Caller, Stop, time::read_span};
use crate::{
    Errno, Pid, Pointer, Tid,
    abi::{process::USER, signal::*, time::Timespec},
    processes::{Recipients, valid_signal},
};

/// Returns whether a handler was due.
pub fn take(caller: &mut Caller, into: Pointer<Delivery>) -> Result<u32, Errno> {
    match caller.processes.take_delivery(caller.tid) {
        Some(delivery) => caller.memory.write(into, delivery).map(|()| 1),
        None => Ok(0),
    }
}

pub fn set_action(
    caller: &mut Caller,
    signal: u32,
    new: Pointer<SigAction>,
    old: Pointer<SigAction>,
) -> Result<(), Errno> {
    let signal = valid_signal(signal)?;
    let before = caller.process()?.signals.action(signal);
    if let Some(action) = caller.memory.read_optional(new)? {
        caller.processes.set_action(caller.pid, signal, action)?;
    }
    caller.memory.write_optional(old, before)
}

pub fn set_mask(
    caller: &mut Caller,
    how: u32,
    new: Pointer<u64>,
    old: Pointer<u64>,
) -> Result<(), Errno> {
    let before = caller.processes.mask(caller.tid)?;
    if let Some(set) = caller.memory.read_optional(new)? {
        let mask = match how {
            SIG_BLOCK => before | set,
            SIG_UNBLOCK => before & !set,
            SIG_SETMASK => set,
            _ => return Err(Errno::INVAL),
        };
        caller.processes.set_mask(caller.tid, mask)?;
    }
    caller.memory.write_optional(old, before)
}

pub fn pending(caller: &mut Caller, into: Pointer<u64>) -> Result<(), Errno> {
    caller.memory.write(into, caller.process()?.signals.pending)
}

pub fn suspend(caller: &mut Caller, mask: Pointer<u64>) -> Result<(), Stop> {
    caller.with_mask(mask, |caller| Err(caller.wait(None, Errno::INTR)))
}

pub fn wait(
    caller: &mut Caller,
    set: Pointer<u64>,
    info: Pointer<SigInfo>,
    timeout: Pointer<Timespec>,
) -> Result<u32, Stop> {
    let set = caller.memory.read(set)?;
    if let Some((signal, pid)) = caller.process_mut()?.signals.take_one_of(set) {
        let record = SigInfo {
            signal: signal.into(),
            pid,
            user: USER,
            ..SigInfo::default()
        };
        caller.memory.write_optional(info, record)?;
        return Ok(signal.into());
    }
    match caller.deadline(read_span(&caller.memory, timeout)?)? {
        Some(until) if until <= Instant::now() => Err(Errno::AGAIN.into()),
        until => Err(caller.wait(until, Errno::INTR)),
    }
}

pub fn alternate_stack(
    caller: &mut Caller,
    _: Pointer<SignalStack>,
    old: Pointer<SignalStack>,
) -> Result<(), Errno> {
    let none = SignalStack {
        flags: SS_DISABLE,
        ..SignalStack::default()
    };
    caller.memory.write_optional(old, none)
}

fn send(caller: &mut Caller, to: Recipients, signal: u32) -> Result<(), Errno> {
    let signal = (signal != 0).then(|| valid_signal(signal)).transpose()?;
    caller.processes.send(to, signal, caller.pid)
}

pub fn kill(caller: &mut Caller, target: i32, signal: u32) -> Result<(), Errno> {
    let to = match target {
        ..-1 => Recipients::Group(target.unsigned_abs()),
        -1 => Recipients::AllOthers,
        0 => Recipients::Group(caller.process()?.group),
        1.. => Recipients::One(target.unsigned_abs()),
    };
    send(caller, to, signal)
}

pub fn kill_thread(caller: &mut Caller, tid: Tid, signal: u32) -> Result<(), Errno> {
    // A borrowed thread still knows itself by its lender's number.
    let (pid, _) = caller.processes.acting_as(tid).ok_or(Errno::SRCH)?;
    send(caller, Recipients::One(pid), signal)
}

pub fn kill_thread_of(caller: &mut Caller, _: Pid, tid: Tid, signal: u32) -> Result<(), Errno> {
    kill_thread(caller, tid, signal)
}
