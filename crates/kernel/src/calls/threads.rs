//! Threads and futexes.

use std::time::Instant;

use super::{Caller, Stop, children, time::read_span};
use crate::{
    Effect, Errno, Pid, Pointer, Tid,
    abi::{process::*, time::Timespec},
};

pub fn start(
    caller: &mut Caller,
    stack: u64,
    tid_word: Pointer<Tid>,
    pointer: u64,
    clear_at_exit: Pointer<u32>,
    first_word: u64,
    second_word: u64,
) -> Result<Tid, Errno> {
    caller.memory.read(tid_word)?;
    let tid = caller.processes.add_thread(caller.tid, clear_at_exit)?;
    caller.processes.push_effect(Effect::Thread {
        tid,
        stack,
        pointer,
        words: [first_word, second_word],
    });
    caller.memory.write(tid_word, tid).map(|()| tid)
}

pub fn exit(caller: &mut Caller, code: u32) -> Result<(), Stop> {
    if caller.processes.threads_of(caller.pid).count() == 1 {
        return children::exit(caller, code);
    }
    let word = caller.processes.end_thread(caller.tid)?;
    if caller.memory.write(word, 0).is_ok() {
        caller
            .processes
            .wake_futex(caller.pid, word.get(), u32::MAX);
    }
    Err(Stop::Gone)
}

pub fn futex(
    caller: &mut Caller,
    word: Pointer<u32>,
    operation: u32,
    value: u32,
    timeout: Pointer<Timespec>,
) -> Result<u32, Stop> {
    let owner = caller.processes.memory_owner(caller.pid)?;
    match operation & FUTEX_COMMAND {
        FUTEX_WAIT => {}
        FUTEX_WAKE => return Ok(caller.processes.wake_futex(owner, word.get(), value)),
        // A requeue may wake its waiters instead, since any wake may be spurious.
        FUTEX_REQUEUE => return Ok(caller.processes.wake_futex(owner, word.get(), u32::MAX)),
        _ => Err(Errno::NOSYS)?,
    }
    if caller
        .processes
        .thread_mut(caller.tid)?
        .call
        .wait_on_futex(word.get())
    {
        return Ok(0);
    }
    if caller.memory.read(word)? != value {
        Err(Errno::AGAIN)?;
    }
    match caller.deadline(read_span(&caller.memory, timeout)?)? {
        Some(until) if until <= Instant::now() => Err(Errno::TIMEDOUT.into()),
        until if operation & FUTEX_UNINTERRUPTIBLE != 0 => Err(Stop::Wait(until)),
        until => Err(caller.wait(until, Errno::INTR)),
    }
}

pub fn own_tid(caller: &mut Caller) -> Result<Tid, Errno> {
    Ok(caller.tid)
}

pub fn set_tid_address(caller: &mut Caller, word: Pointer<u32>) -> Result<Tid, Errno> {
    caller.processes.thread_mut(caller.tid)?.clear_at_exit = word;
    Ok(caller.tid)
}

pub fn yield_turn(caller: &mut Caller) -> Result<(), Stop> {
    match std::mem::replace(caller.progress()?, 1) {
        0 => Err(Stop::Again),
        _ => Ok(()),
    }
}

pub fn processors(
    caller: &mut Caller,
    _: Pid,
    size: u32,
    set: Pointer<u64>,
) -> Result<usize, Errno> {
    if (size as usize) < size_of::<u64>() {
        return Err(Errno::INVAL);
    }
    caller.memory.write(set, 1).map(|()| size_of::<u64>())
}
