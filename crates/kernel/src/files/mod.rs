//! The kinds of open file, behind one interface.

mod bytes;
mod device;
mod directory;
mod epoll;
mod event_counter;
mod output;
mod path_only;
pub mod pipe;
pub mod socket;
pub mod terminal;

use std::{any::Any, sync::Arc, time::Duration};

pub use self::{
    bytes::Bytes,
    device::{DEVICES, open_device},
    directory::{Directory, Entries, Entry},
    epoll::{Epoll, events_of},
    event_counter::EventCounter,
    output::Output,
    path_only::PathOnly,
};
use crate::{
    Address, CopyError, Errno, Memory, Pid,
    abi::{file::OpenFlags, poll::PollEvents},
    descriptors::{Copier, Descriptors},
    processes::Processes,
    services::Services,
    tree::Stat,
};

/// What a file may use while a process acts on it.
pub struct Context<'a> {
    pub pid: Pid,
    pub processes: &'a mut Processes,
    pub descriptors: &'a Descriptors,
    pub services: &'a Arc<Services>,
}

/// How long a call waits for a file, and what it then returns.
pub struct Patience {
    pub span: Duration,
    pub outcome: Result<u64, Errno>,
}

/// A kind of open file. Dropping it closes it.
///
/// No method waits: one that would fails with `EAGAIN`, and is called again when something has changed. Waiters are
/// woken for it after each close, and after each read or write of a stream that moved bytes.
pub trait File: Any + Send + Sync {
    fn stat(&self) -> Result<Stat, Errno>;

    /// The same file in a forked session.
    fn copy(&self, copier: &mut Copier) -> Result<Box<dyn File>, CopyError>;

    /// Whether it cannot seek, and a read returns what there is without waiting for more.
    fn is_stream(&self) -> bool {
        false
    }

    /// Whether one read or write is one message, which must come as a single slice, even if it is empty.
    fn is_datagram(&self) -> bool {
        false
    }

    /// Whether reading, writing and seeking move an offset.
    fn has_offset(&self) -> bool {
        !self.is_stream()
    }

    /// Whether anyone may be waiting for it to be read or written.
    fn has_waiters(&self) -> bool {
        self.is_stream()
    }

    fn read(&self, _context: &mut Context, _into: &mut [u8], _offset: u64) -> Result<usize, Errno> {
        Err(Errno::INVAL)
    }

    /// A stream that takes less than it is given is full. `EPIPE` brings the writer `SIGPIPE`.
    fn write(&self, _context: &mut Context, _bytes: &[u8], _offset: u64) -> Result<usize, Errno> {
        Err(Errno::INVAL)
    }

    /// Whether a write of this size must wait until all of it fits.
    fn would_split(&self, _size: u64) -> bool {
        false
    }

    /// Where a write goes that appends.
    fn end(&self) -> u64 {
        0
    }

    fn resize(&self, _size: u64) -> Result<(), Errno> {
        Err(Errno::INVAL)
    }

    fn readiness(&self) -> PollEvents {
        PollEvents::IN | PollEvents::OUT
    }

    /// A count that moves when something arrives or a full queue is read, for those who watch for edges.
    fn changes(&self) -> u64 {
        0
    }

    /// The file's own limit on a wait to read (`IN`) or to write (`OUT`).
    fn patience(&self, _wanted: PollEvents) -> Option<Patience> {
        None
    }

    /// How many bytes wait to be read, if that is not what lies between the offset and the end.
    fn unread(&self) -> Option<usize> {
        None
    }

    /// The requests of `ioctl` that are not the same for all files.
    fn control(
        &self,
        _context: &mut Context,
        _memory: &mut Memory,
        _request: u32,
        _argument: Address,
    ) -> Result<u64, Errno> {
        Err(Errno::NOTTY)
    }

    /// Opens `/dev/fd/N` for a file that has no other name.
    fn reopen(&self, _flags: OpenFlags) -> Result<Box<dyn File>, Errno> {
        Err(Errno::NXIO)
    }

    /// Learns that its last descriptor has gone, just before it is dropped.
    fn closed(&self, _context: &mut Context) {}
}
