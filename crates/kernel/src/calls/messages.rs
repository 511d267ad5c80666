//! Sending and receiving on sockets, where that is more than writing and reading.

use super::{
    Caller, Stop,
    sockets::{put_sized, read_destination, socket},
    transfer::{Buffers, MAX_BYTES_PER_TURN, Manner, read_buffers, write_buffers},
};
use crate::{
    Address, Errno, Pointer,
    abi::{file::*, poll::PollEvents, socket::*},
    descriptors::OpenFile,
    files::{
        File,
        socket::{Family, reached_for_network},
    },
};

/// What one call received.
#[derive(Default)]
struct Received {
    count: u64,
    /// A `sockaddr`, or nothing if the sender has no name to give.
    sender: Vec<u8>,
    is_cut: bool,
}

impl From<u64> for Received {
    fn from(count: u64) -> Self {
        Self {
            count,
            ..Self::default()
        }
    }
}

fn manner(flags: MessageFlags) -> Result<Manner, Errno> {
    if flags.intersects(MessageFlags::OOB | MessageFlags::ERRQUEUE) {
        return Err(Errno::OPNOTSUPP);
    }
    Ok(Manner {
        position: None,
        never_waits: flags.contains(MessageFlags::DONTWAIT),
        is_quiet: flags.contains(MessageFlags::NOSIGNAL),
    })
}

fn send_buffers(
    caller: &mut Caller,
    fd: Fd,
    buffers: &Buffers,
    flags: MessageFlags,
    to: Address,
    to_length: u32,
) -> Result<u64, Stop> {
    let open = caller.file(fd)?;
    let (socket, manner) = (socket(&open)?, manner(flags)?);
    if to.is_null() || to_length == 0 {
        return write_buffers(caller, fd, buffers, manner);
    }
    let to = read_destination(caller, socket, to, to_length)?;
    if to.name.is_outside() {
        Err(reached_for_network(
            caller.services,
            format_args!("send to {}", to.name),
        ))?;
    }
    if !socket.is_datagram() {
        return write_buffers(caller, fd, buffers, manner);
    }
    let bytes = buffers.gather(&mut caller.memory)?;
    match socket.send(&caller.context().0, &bytes, Some(to)) {
        Err(Errno::AGAIN) => return manner.stalled(caller, &open, PollEvents::OUT),
        sent => sent?,
    }
    caller.services.wake();
    Ok(bytes.len() as u64)
}

fn receive_datagram(
    caller: &mut Caller,
    open: &OpenFile,
    buffers: &Buffers,
    flags: MessageFlags,
) -> Result<Received, Errno> {
    let socket = socket(open)?;
    let datagram = socket.receive(flags.contains(MessageFlags::PEEK))?;
    caller.services.wake();
    let (whole, kept) = (
        datagram.bytes.len(),
        buffers.scatter(&mut caller.memory, &datagram.bytes)?,
    );
    let is_named = datagram.sender != Family::Local.unnamed();
    Ok(Received {
        count: if flags.contains(MessageFlags::TRUNC) {
            whole
        } else {
            kept
        } as u64,
        sender: if is_named {
            socket.family.encode(&datagram.sender)
        } else {
            Vec::new()
        },
        is_cut: kept < whole,
    })
}

fn peek(caller: &mut Caller, open: &OpenFile, buffers: &Buffers) -> Result<Received, Errno> {
    let mut bytes = vec![0; MAX_BYTES_PER_TURN.min(buffers.total() as usize)];
    let count = socket(open)?.read_stream(&mut bytes, true)?;
    Ok((buffers.scatter(&mut caller.memory, &bytes[..count])? as u64).into())
}

/// Reads until the buffers are full, the stream ends, or the call may wait no longer.
fn read_all(caller: &mut Caller, fd: Fd, buffers: &Buffers, manner: Manner) -> Result<u64, Stop> {
    let (open, done) = (caller.file(fd)?, read_buffers(caller, fd, buffers, manner)?);
    if done == buffers.total() {
        return Ok(done);
    }
    let has_moved = std::mem::replace(caller.progress()?, done) != done;
    if has_moved {
        return Err(Stop::Again);
    }
    if open.file.readiness().contains(PollEvents::IN) {
        return Ok(done);
    }
    match manner.stalled(caller, &open, PollEvents::IN) {
        Err(Stop::Wait(until)) => Err(Stop::Wait(until)),
        _ => Ok(done),
    }
}

fn receive_buffers(
    caller: &mut Caller,
    fd: Fd,
    buffers: &Buffers,
    flags: MessageFlags,
) -> Result<Received, Stop> {
    let (open, manner) = (caller.file(fd)?, manner(flags)?);
    let received = if socket(&open)?.is_datagram() {
        receive_datagram(caller, &open, buffers, flags)
    } else if flags.contains(MessageFlags::PEEK) {
        peek(caller, &open, buffers)
    } else if flags.contains(MessageFlags::WAITALL) {
        return read_all(caller, fd, buffers, manner).map(Received::from);
    } else {
        return read_buffers(caller, fd, buffers, manner).map(Received::from);
    };
    match received {
        Err(Errno::AGAIN) => manner
            .stalled(caller, &open, PollEvents::IN)
            .map(Received::from),
        received => Ok(received?),
    }
}

pub fn send(
    caller: &mut Caller,
    fd: Fd,
    buffer: Address,
    length: usize,
    flags: MessageFlags,
    to: Address,
    to_length: u32,
) -> Result<u64, Stop> {
    send_buffers(
        caller,
        fd,
        &Buffers::one(buffer, length),
        flags,
        to,
        to_length,
    )
}

pub fn receive(
    caller: &mut Caller,
    fd: Fd,
    buffer: Address,
    length: usize,
    flags: MessageFlags,
    from: Address,
    from_length: Pointer<u32>,
) -> Result<u64, Stop> {
    let received = receive_buffers(caller, fd, &Buffers::one(buffer, length), flags)?;
    put_sized(caller, from, from_length, &received.sender)?;
    Ok(received.count)
}

pub fn send_message(
    caller: &mut Caller,
    fd: Fd,
    header: Pointer<MessageHeader>,
    flags: MessageFlags,
) -> Result<u64, Stop> {
    let header = caller.memory.read(header)?;
    let buffers = Buffers::list(
        &caller.memory,
        Pointer::new(header.buffers),
        header.buffer_count,
    )?;
    if header.control_length != 0 {
        Err(Errno::OPNOTSUPP)?;
    }
    send_buffers(
        caller,
        fd,
        &buffers,
        flags,
        Address::new(header.name),
        header.name_length,
    )
}

pub fn receive_message(
    caller: &mut Caller,
    fd: Fd,
    at: Pointer<MessageHeader>,
    flags: MessageFlags,
) -> Result<u64, Stop> {
    let mut header = caller.memory.read(at)?;
    let buffers = Buffers::list(
        &caller.memory,
        Pointer::new(header.buffers),
        header.buffer_count,
    )?;
    let Received {
        count,
        sender,
        is_cut,
    } = receive_buffers(caller, fd, &buffers, flags)?;
    if header.name != 0 {
        let room = sender.len().min(header.name_length as usize);
        caller
            .memory
            .put(Address::new(header.name), &sender[..room])?;
    }
    (header.name_length, header.control_length) = (sender.len() as u32, 0);
    header.flags = if is_cut {
        MessageFlags::TRUNC.bits()
    } else {
        0
    };
    caller.memory.write(at, header)?;
    Ok(count)
}
