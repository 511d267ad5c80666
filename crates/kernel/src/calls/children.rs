//! Making processes, ending them, waiting for them, and their groups.

use super::{Caller, Stop, system::usage_record};
use crate::{
    Effect, Errno, Pid, Pointer, Status,
    abi::{process::*, signal::*},
    processes::{ChildEvent, Children},
};

fn new_child(caller: &mut Caller) -> Result<Pid, Errno> {
    let child = caller.processes.fork(caller.tid)?;
    if caller.descriptors.fork_table(caller.pid, child).is_err() {
        caller.processes.forget(child);
        return Err(Errno::AGAIN);
    }
    Ok(child)
}

pub fn fork(caller: &mut Caller, unused_start: u64, unused_end: u64) -> Result<Pid, Errno> {
    let (child, unused) = (new_child(caller)?, [unused_start, unused_end]);
    caller.processes.push_effect(Effect::Fork { child, unused });
    Ok(child)
}

pub fn begin_child(caller: &mut Caller) -> Result<Pid, Errno> {
    let child = new_child(caller)?;
    caller.processes.lend_thread(caller.tid, child)?;
    Ok(child)
}

/// A child that borrowed its thread returns from this, as its parent.
pub fn exit(caller: &mut Caller, code: u32) -> Result<(), Stop> {
    let was_borrowing = caller.process()?.is_borrowing();
    caller.processes.end(caller.pid, Status::Exited(code as u8));
    was_borrowing.then_some(()).ok_or(Stop::Gone)
}

/// Waits for an event, and has `report` write it down. With `WNOHANG` there may be none.
fn wait_for<T>(
    caller: &mut Caller,
    which: Children,
    options: WaitOptions,
    usage: Pointer<Rusage>,
    report: impl FnOnce(&mut Caller, Option<&ChildEvent>) -> Result<T, Errno>,
) -> Result<T, Stop> {
    let event = caller.processes.child_event(caller.pid, which, options)?;
    if event.is_none() && !options.contains(WaitOptions::NOHANG) {
        return Err(caller.wait(None, Errno::RESTART));
    }
    let result = report(caller, event.as_ref())?;
    if let Some(event) = event {
        if !options.contains(WaitOptions::NOWAIT) {
            caller.processes.collect(&event)?;
        }
        caller
            .memory
            .write_optional(usage, usage_record(caller, event.cpu))?;
    }
    Ok(result)
}

pub fn wait_for_event(
    caller: &mut Caller,
    by: u32,
    id: Pid,
    info: Pointer<SigInfo>,
    options: WaitOptions,
    usage: Pointer<Rusage>,
) -> Result<(), Stop> {
    let kinds = WaitOptions::STOPPED | WaitOptions::EXITED | WaitOptions::CONTINUED;
    let which = match by {
        _ if !options.intersects(kinds) => Err(Errno::INVAL)?,
        P_ALL => Children::All,
        P_PID => Children::One(id),
        P_PGID if id == 0 => Children::InGroup(caller.process()?.group),
        P_PGID => Children::InGroup(id),
        _ => Err(Errno::INVAL)?,
    };
    wait_for(caller, which, options, usage, |caller, event| {
        let record = event.map(|event| SigInfo {
            signal: CHLD.into(),
            code: event.code,
            pid: event.pid,
            user: USER,
            status: event.status.into(),
            ..SigInfo::default()
        });
        caller
            .memory
            .write_optional(info, record.unwrap_or_default())
    })
}

pub fn wait(
    caller: &mut Caller,
    which: i32,
    status: Pointer<u32>,
    options: WaitOptions,
    usage: Pointer<Rusage>,
) -> Result<Pid, Stop> {
    let which = match which {
        ..-1 => Children::InGroup(which.unsigned_abs()),
        -1 => Children::All,
        0 => Children::InGroup(caller.process()?.group),
        1.. => Children::One(which.unsigned_abs()),
    };
    if options.contains(WaitOptions::NOWAIT) {
        Err(Errno::INVAL)?;
    }
    wait_for(
        caller,
        which,
        options | WaitOptions::EXITED,
        usage,
        |caller, event| {
            let Some(event) = event else { return Ok(0) };
            let word = match (event.code, u32::from(event.status)) {
                (CLD_EXITED, code) => code << 8,
                (CLD_KILLED, signal) => signal,
                (CLD_STOPPED, signal) => signal << 8 | 0x7f,
                _ => 0xffff,
            };
            caller
                .memory
                .write_optional(status, word)
                .map(|()| event.pid)
        },
    )
}

/// Where a call takes a process, 0 stands for the caller.
fn or_own(caller: &Caller, pid: Pid) -> Pid {
    if pid == 0 { caller.pid } else { pid }
}

pub fn own_pid(caller: &mut Caller) -> Result<Pid, Errno> {
    Ok(caller.pid)
}

pub fn parent(caller: &mut Caller) -> Result<Pid, Errno> {
    Ok(caller.process()?.parent)
}

pub fn group(caller: &mut Caller, pid: Pid) -> Result<Pid, Errno> {
    Ok(caller.processes.get(or_own(caller, pid))?.group)
}

pub fn session(caller: &mut Caller, pid: Pid) -> Result<Pid, Errno> {
    Ok(caller.processes.get(or_own(caller, pid))?.session)
}

pub fn set_group(caller: &mut Caller, pid: Pid, group: Pid) -> Result<(), Errno> {
    if group.cast_signed() < 0 {
        return Err(Errno::INVAL);
    }
    let pid = or_own(caller, pid);
    (caller.processes).set_group(caller.pid, pid, if group == 0 { pid } else { group })
}

pub fn start_session(caller: &mut Caller) -> Result<Pid, Errno> {
    caller.processes.start_session(caller.pid)?;
    Ok(caller.pid)
}
