//! Randomness, the system's name, resource limits and the user's identity.

use std::time::Duration;

use super::{
    Caller,
    time::{monotonic_clock, timeval},
};
use crate::{Address, Errno, Pid, Pointer, abi::process::*};

/// Bounds the work of one call.
const MAX_RANDOM_BYTES: usize = 64 << 10;

pub fn random(caller: &mut Caller, buffer: Address, length: usize) -> Result<usize, Errno> {
    let buffer = caller.memory.bytes(buffer, length.min(MAX_RANDOM_BYTES))?;
    getrandom::fill(buffer).map_err(|_| Errno::IO)?;
    Ok(buffer.len())
}

pub fn names(caller: &mut Caller, into: Pointer<Utsname>) -> Result<(), Errno> {
    let version = concat!("fumehood ", env!("CARGO_PKG_VERSION"));
    let names = ["Linux", "fumehood", "6.1.0-fumehood", version, "wasm64", ""];
    let padded = |name: &str| std::array::from_fn(|at| *name.as_bytes().get(at).unwrap_or(&0));
    caller.memory.write(into, names.map(padded))
}

pub fn information(caller: &mut Caller, into: Pointer<Sysinfo>) -> Result<(), Errno> {
    let limit = caller.services.limits.memory;
    let information = Sysinfo {
        uptime: monotonic_clock().as_secs(),
        total_memory: limit,
        free_memory: limit.saturating_sub(caller.services.memory.used()),
        processes: caller.processes.iter().count() as u16,
        unit: 1,
        ..Sysinfo::default()
    };
    caller.memory.write(into, information)
}

pub fn usage_record(caller: &Caller, cpu: Duration) -> Rusage {
    Rusage {
        user: timeval(cpu),
        most_resident_kib: caller.memory.size() as u64 / 1024,
        ..Rusage::default()
    }
}

pub fn usage(caller: &mut Caller, whose: i32, into: Pointer<Rusage>) -> Result<(), Errno> {
    let cpu = match whose {
        RUSAGE_CHILDREN => caller.process()?.children_cpu,
        RUSAGE_SELF | RUSAGE_THREAD => caller.process()?.cpu,
        _ => return Err(Errno::INVAL),
    };
    caller.memory.write(into, usage_record(caller, cpu))
}

pub fn resource_limit(
    caller: &mut Caller,
    _: Pid,
    resource: u32,
    new: Pointer<Rlimit>,
    old: Pointer<Rlimit>,
) -> Result<(), Errno> {
    let new = caller.memory.read_optional(new)?;
    let before = caller.process_mut()?.change_limit(resource as usize, new)?;
    caller.memory.write_optional(old, before)
}

/// Linux returns 20 less the niceness, so that the result is never negative.
pub fn priority(caller: &mut Caller) -> Result<u32, Errno> {
    Ok(20 - caller.process()?.nice)
}

pub fn set_priority(caller: &mut Caller, _which: u32, _who: u32, nice: i32) -> Result<(), Errno> {
    caller.process_mut()?.set_nice(nice)
}

pub fn user(_: &mut Caller) -> Result<u32, Errno> {
    Ok(USER)
}

pub fn users(
    caller: &mut Caller,
    real: Pointer<u32>,
    effective: Pointer<u32>,
    saved: Pointer<u32>,
) -> Result<(), Errno> {
    ([real, effective, saved].into_iter()).try_for_each(|into| caller.memory.write(into, USER))
}

pub fn groups(caller: &mut Caller, size: u32, list: Pointer<u32>) -> Result<u32, Errno> {
    if size > 0 {
        caller.memory.write(list, USER)?;
    }
    Ok(1)
}

/// An identity of all ones means that it stays as it is.
pub fn set_id(caller: &mut Caller, id: u32) -> Result<(), Errno> {
    if id == USER || id == u32::MAX {
        return Ok(());
    }
    caller.services.violation(format!(
        "The block tried to become user or group {id}; it must stay the user that it is."
    ));
    Err(Errno::PERM)
}

pub fn set_two_ids(caller: &mut Caller, real: u32, effective: u32) -> Result<(), Errno> {
    set_id(caller, real).and_then(|()| set_id(caller, effective))
}

pub fn set_three_ids(
    caller: &mut Caller,
    real: u32,
    effective: u32,
    saved: u32,
) -> Result<(), Errno> {
    set_two_ids(caller, real, effective).and_then(|()| set_id(caller, saved))
}
