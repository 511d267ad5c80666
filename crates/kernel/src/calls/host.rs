//! Calls that the kernel passes on to the host.

use super::{Caller, Stop};
use crate::{Call, Effect, Errno, Request, Response};

pub fn forward(caller: &mut Caller, call: Call) -> Result<u64, Stop> {
    let channel = caller.channel.as_mut().ok_or(Errno::NOSYS)?;
    let response = channel.call(Request {
        pid: caller.pid,
        tid: caller.tid,
        call,
        memory: caller.memory.reborrow(),
    });
    match response {
        Response::Done(value) => Ok(value),
        Response::Error(errno) => Err(errno.into()),
        Response::Wait => Err(caller.wait(None, Errno::INTR)),
        Response::Park => Err(Stop::Wait(None)),
    }
}

pub fn snapshot(caller: &mut Caller) -> Result<(), Errno> {
    caller.processes.push_effect(Effect::Snapshot);
    Ok(())
}
