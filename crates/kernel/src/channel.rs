//! The one way from a guest to the host that embeds the kernel. What is said on it is not the kernel's business.

use std::ops::RangeInclusive;

use crate::{Call, Errno, Memory, Pid, Tid};

/// The calls that go to the block's [`Channel`]. Without one they fail with `ENOSYS`.
pub const CHANNEL_CALLS: RangeInclusive<u64> = 1010..=1029;

/// Answers the calls that guests make of the host.
pub trait Channel: Send {
    /// Answers one call. If it waits, it is made again after [`crate::Kernel::wake`], and may be sooner.
    fn call(&mut self, request: Request<'_>) -> Response;

    /// Learns that a process has ended.
    fn process_ended(&mut self, _pid: Pid) {}
}

/// A guest's call of the host.
pub struct Request<'a> {
    /// The calling process.
    pub pid: Pid,
    /// The calling thread.
    pub tid: Tid,
    /// Its number and arguments, which are the guest's to choose.
    pub call: Call,
    /// The caller's memory.
    pub memory: Memory<'a>,
}

/// The host's answer to a [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    /// The call returns this value.
    Done(u64),
    /// The call fails.
    Error(Errno),
    /// The call waits, or fails with `EINTR` if a signal handler is due.
    Wait,
    /// The call waits, whatever handlers are due.
    Park,
}

impl From<Errno> for Response {
    fn from(errno: Errno) -> Self {
        Self::Error(errno)
    }
}
