//! Reading and writing, for every kind of file.

use std::time::Instant;

use super::{Caller, Stop};
use crate::{
    Address, Errno, Memory, Pointer,
    abi::{file::*, poll::PollEvents, signal},
    descriptors::OpenFile,
};

/// Bounds the work of one attempt; a larger transfer takes several turns. No datagram is longer.
pub const MAX_BYTES_PER_TURN: usize = 256 << 10;
/// Linux's largest transfer.
const MAX_TRANSFER: u64 = 0x7fff_f000;

/// Addresses and lengths in a guest's memory.
pub struct Buffers(Vec<IoVec>);

impl Buffers {
    pub fn one(address: Address, length: usize) -> Self {
        let (base, length) = (address.get(), length as u64);
        Self(vec![IoVec { base, length }])
    }

    pub fn list(memory: &Memory, list: Pointer<IoVec>, count: u64) -> Result<Self, Errno> {
        if count > IOV_MAX as u64 {
            return Err(Errno::INVAL);
        }
        let buffers = (0..count as usize).map(|index| memory.read(list.at(index)));
        buffers.collect::<Result<_, _>>().map(Self)
    }

    pub fn total(&self) -> u64 {
        let lengths = self.0.iter().map(|buffer| buffer.length);
        lengths.fold(0, u64::saturating_add).min(MAX_TRANSFER)
    }

    /// The pieces of one turn's work, after `done` bytes.
    fn pieces(&self, mut done: u64) -> impl Iterator<Item = (Address, usize)> {
        let mut room = self
            .total()
            .saturating_sub(done)
            .min(MAX_BYTES_PER_TURN as u64);
        self.0.iter().filter_map(move |buffer| {
            let skipped = done.min(buffer.length);
            let taken = room.min(buffer.length - skipped);
            (done, room) = (done - skipped, room - taken);
            (taken > 0).then_some((
                Address::new(buffer.base).at(skipped as usize),
                taken as usize,
            ))
        })
    }

    /// Their bytes as one message.
    pub fn gather(&self, memory: &mut Memory) -> Result<Vec<u8>, Errno> {
        if self.total() > MAX_BYTES_PER_TURN as u64 {
            return Err(Errno::MSGSIZE);
        }
        let mut message = Vec::new();
        for (address, length) in self.pieces(0) {
            message.extend_from_slice(memory.bytes(address, length)?);
        }
        Ok(message)
    }

    /// Fills them with as much of a message as fits, and returns how much that is.
    pub fn scatter(&self, memory: &mut Memory, message: &[u8]) -> Result<usize, Errno> {
        let mut done = 0;
        for (address, length) in self.pieces(0) {
            let part = &message[done..message.len().min(done + length)];
            memory.put(address, part)?;
            done += part.len();
        }
        Ok(done)
    }
}

/// How one call reads or writes, where that differs from the open file's own way.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// Where in the file, if not at its offset.
    pub position: Option<u64>,
    pub never_waits: bool,
    /// A broken pipe brings no `SIGPIPE`.
    pub is_quiet: bool,
}

impl Manner {
    fn at(position: u64) -> Self {
        Self {
            position: Some(position),
            ..Self::default()
        }
    }

    fn check(self, open: &OpenFile, is_allowed: bool) -> Result<(), Errno> {
        match self.position {
            Some(_) if open.file.is_stream() => Err(Errno::SPIPE),
            Some(position) if position.cast_signed() < 0 => Err(Errno::INVAL),
            _ if !is_allowed => Err(Errno::BADF),
            _ => Ok(()),
        }
    }

    /// The outcome of a call that found the file not ready for what it `wanted`.
    pub fn stalled(
        self,
        caller: &mut Caller,
        open: &OpenFile,
        wanted: PollEvents,
    ) -> Result<u64, Stop> {
        if self.never_waits || open.flags().contains(OpenFlags::NONBLOCK) {
            return Err(Errno::AGAIN.into());
        }
        let Some(patience) = open.file.patience(wanted) else {
            return Err(caller.wait(None, Errno::RESTART));
        };
        match caller.deadline(Some(patience.span))? {
            Some(until) if until <= Instant::now() => Ok(patience.outcome?),
            until => Err(caller.wait(until, Errno::INTR)),
        }
    }

    /// Does the bookkeeping after `count` bytes have moved at `offset`.
    fn moved(self, caller: &Caller, open: &OpenFile, offset: u64, count: usize) {
        if self.position.is_none() {
            open.set_offset(offset + count as u64);
        }
        if open.file.has_waiters() && (count > 0 || open.file.is_datagram()) {
            caller.services.wake();
        }
    }
}

/// An error counts only if nothing has been transferred.
fn so_far(done: u64, stop: Stop) -> Result<u64, Stop> {
    match stop {
        Stop::Error(_) if done > 0 => Ok(done),
        stop => Err(stop),
    }
}

pub fn read_buffers(
    caller: &mut Caller,
    fd: Fd,
    buffers: &Buffers,
    manner: Manner,
) -> Result<u64, Stop> {
    let open = caller.file(fd)?;
    manner.check(&open, open.reads())?;
    if open.file.is_datagram() {
        return read_message(caller, &open, buffers, manner);
    }
    let mut done = *caller.progress()?;
    for (address, length) in buffers.pieces(done) {
        let offset = manner.position.map_or(open.offset(), |it| it + done);
        let (mut context, memory) = caller.context();
        let into = memory.bytes(address, length);
        let count = match into.and_then(|into| open.file.read(&mut context, into, offset)) {
            Ok(count) => count,
            Err(Errno::AGAIN) if done == 0 => return manner.stalled(caller, &open, PollEvents::IN),
            Err(errno) => return so_far(done, errno.into()),
        };
        manner.moved(caller, &open, offset, count);
        done += count as u64;
        if count < length {
            return Ok(done);
        }
    }
    if done < buffers.total() && !open.file.is_stream() {
        *caller.progress()? = done;
        return Err(Stop::Again);
    }
    Ok(done)
}

fn read_message(
    caller: &mut Caller,
    open: &OpenFile,
    buffers: &Buffers,
    manner: Manner,
) -> Result<u64, Stop> {
    let mut message = vec![0; MAX_BYTES_PER_TURN.min(buffers.total() as usize)];
    let count = match open.file.read(&mut caller.context().0, &mut message, 0) {
        Err(Errno::AGAIN) => return manner.stalled(caller, open, PollEvents::IN),
        count => count?,
    };
    manner.moved(caller, open, 0, count);
    Ok(buffers.scatter(&mut caller.memory, &message[..count])? as u64)
}

pub fn write_buffers(
    caller: &mut Caller,
    fd: Fd,
    buffers: &Buffers,
    manner: Manner,
) -> Result<u64, Stop> {
    let open = caller.file(fd)?;
    manner.check(&open, open.writes())?;
    if open.file.is_datagram() {
        let message = buffers.gather(&mut caller.memory)?;
        let count = match open.file.write(&mut caller.context().0, &message, 0) {
            Ok(count) => count,
            Err(errno) => return write_failed(caller, &open, manner, errno),
        };
        manner.moved(caller, &open, 0, count);
        return Ok(count as u64);
    }
    let mut done = *caller.progress()?;
    if done == 0 && open.file.would_split(buffers.total()) {
        return manner.stalled(caller, &open, PollEvents::OUT);
    }
    for (address, length) in buffers.pieces(done) {
        let offset = match manner.position {
            _ if open.flags().contains(OpenFlags::APPEND) => open.file.end(),
            Some(position) => position + done,
            None => open.offset(),
        };
        caller.tree.note_write(&open);
        let (mut context, memory) = caller.context();
        let bytes = memory.bytes(address, length);
        let written = bytes.and_then(|bytes| open.file.write(&mut context, bytes, offset));
        if let Ok(count) = written {
            manner.moved(caller, &open, offset, count);
            done += count as u64;
        }
        let errno = match written {
            Ok(count) if count == length => continue,
            Ok(_) if !open.file.is_stream() => return Ok(done),
            Ok(_) => Errno::AGAIN,
            Err(errno) => errno,
        };
        *caller.progress()? = done;
        return write_failed(caller, &open, manner, errno).or_else(|stop| so_far(done, stop));
    }
    if done < buffers.total() {
        *caller.progress()? = done;
        return Err(Stop::Again);
    }
    Ok(done)
}

fn write_failed(
    caller: &mut Caller,
    open: &OpenFile,
    manner: Manner,
    errno: Errno,
) -> Result<u64, Stop> {
    if errno == Errno::PIPE && !manner.is_quiet {
        caller.processes.raise(caller.pid, signal::PIPE, caller.pid);
    }
    if errno == Errno::AGAIN {
        manner.stalled(caller, open, PollEvents::OUT)
    } else {
        Err(errno.into())
    }
}

pub fn read(caller: &mut Caller, fd: Fd, buffer: Address, length: usize) -> Result<u64, Stop> {
    read_buffers(caller, fd, &Buffers::one(buffer, length), Manner::default())
}

pub fn write(caller: &mut Caller, fd: Fd, buffer: Address, length: usize) -> Result<u64, Stop> {
    write_buffers(caller, fd, &Buffers::one(buffer, length), Manner::default())
}

pub fn read_at(
    caller: &mut Caller,
    fd: Fd,
    buffer: Address,
    length: usize,
    offset: u64,
) -> Result<u64, Stop> {
    read_buffers(
        caller,
        fd,
        &Buffers::one(buffer, length),
        Manner::at(offset),
    )
}

pub fn write_at(
    caller: &mut Caller,
    fd: Fd,
    buffer: Address,
    length: usize,
    offset: u64,
) -> Result<u64, Stop> {
    write_buffers(
        caller,
        fd,
        &Buffers::one(buffer, length),
        Manner::at(offset),
    )
}

pub fn read_many(
    caller: &mut Caller,
    fd: Fd,
    list: Pointer<IoVec>,
    count: u32,
) -> Result<u64, Stop> {
    let buffers = Buffers::list(&caller.memory, list, count.into())?;
    read_buffers(caller, fd, &buffers, Manner::default())
}

pub fn write_many(
    caller: &mut Caller,
    fd: Fd,
    list: Pointer<IoVec>,
    count: u32,
) -> Result<u64, Stop> {
    let buffers = Buffers::list(&caller.memory, list, count.into())?;
    write_buffers(caller, fd, &buffers, Manner::default())
}

pub fn read_many_at(
    caller: &mut Caller,
    fd: Fd,
    list: Pointer<IoVec>,
    count: u32,
    offset: u64,
) -> Result<u64, Stop> {
    let buffers = Buffers::list(&caller.memory, list, count.into())?;
    read_buffers(caller, fd, &buffers, Manner::at(offset))
}

pub fn write_many_at(
    caller: &mut Caller,
    fd: Fd,
    list: Pointer<IoVec>,
    count: u32,
    offset: u64,
) -> Result<u64, Stop> {
    let buffers = Buffers::list(&caller.memory, list, count.into())?;
    write_buffers(caller, fd, &buffers, Manner::at(offset))
}
