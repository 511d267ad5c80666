//! Sockets. A local stream socket works; any other can be made, but using it is a violation.

use std::{collections::VecDeque, net::IpAddr};

use super::{
    Caller, Stop,
    transfer::{Buffers, Manner, read_buffers, write_buffers},
};
use crate::{
    Address, Errno, Pointer,
    abi::{file::*, mode, socket::*},
    descriptors::OpenFile,
    files::{
        pipe,
        socket::{Connection, Socket, State},
    },
    services::quoted,
};

const MAX_ADDRESS: u32 = 128;
const MAX_BACKLOG: usize = 128;

/// Daemons that libc looks for by itself.
const OPTIONAL_SERVICES: [&[u8]; 2] = [b"/var/run/nscd/socket", b"/dev/log"];

fn socket(open: &OpenFile) -> Result<&Socket, Errno> {
    open.kind().ok_or(Errno::NOTSOCK)
}

/// A local address's path, or its abstract name with the NUL before it.
fn local_name(address: &[u8]) -> &[u8] {
    match address.get(2..).unwrap_or_default() {
        name @ [0, ..] => name,
        path => path.split(|&byte| byte == 0).next().unwrap_or_default(),
    }
}

fn describe(address: &[u8]) -> String {
    let host = match address {
        [2, 0, _, _, rest @ ..] => rest.first_chunk::<4>().map(|octets| IpAddr::from(*octets)),
        [10, 0, _, _, _, _, _, _, rest @ ..] => {
            rest.first_chunk::<16>().map(|octets| IpAddr::from(*octets))
        }
        _ => None,
    };
    match host {
        Some(host) => format!("{host} port {}", u16::from_be_bytes([address[2], address[3]])),
        None if address.is_empty() => "a port".into(),
        None => quoted(local_name(address)),
    }
}

fn reached_for_network(caller: &Caller, action: String) -> Errno {
    let sentence = format!("The block tried to {action}, but the sandbox has no network.");
    caller.services.violation(sentence);
    Errno::NETUNREACH
}

fn read_address(caller: &mut Caller, at: Address, length: u32) -> Result<Vec<u8>, Errno> {
    if length > MAX_ADDRESS {
        return Err(Errno::INVAL);
    }
    Ok(caller.memory.bytes(at, length as usize)?.to_vec())
}

/// Fills a buffer whose size is at `length`, and stores the value's size there.
fn put_sized(caller: &mut Caller, buffer: Address, length: Pointer<u32>, value: &[u8]) -> Result<(), Errno> {
    if !buffer.is_null() {
        let room = caller.memory.read(length)? as usize;
        caller.memory.put(buffer, &value[..room.min(value.len())])?;
        caller.memory.write(length, value.len() as u32)?;
    }
    Ok(())
}

/// Flags that would change the data are refused.
fn manner(flags: MessageFlags) -> Result<Manner, Errno> {
    if flags.intersects(MessageFlags::OOB | MessageFlags::PEEK) {
        return Err(Errno::OPNOTSUPP);
    }
    Ok(Manner {
        position: None,
        never_waits: flags.contains(MessageFlags::DONTWAIT),
        is_quiet: flags.contains(MessageFlags::NOSIGNAL),
    })
}

fn install(caller: &mut Caller, family: u32, kind: u32, state: State) -> Result<Fd, Errno> {
    let flags = OpenFlags::from_bits_retain(kind) & (OpenFlags::NONBLOCK | OpenFlags::CLOEXEC);
    let socket = Socket::new(caller.services, family, kind & SOCK_TYPE_MASK, state);
    caller.install(socket, flags | OpenFlags::RDWR)
}

pub fn resolve(caller: &mut Caller, name: Address) -> Result<(), Errno> {
    let name = quoted(&caller.memory.path(name)?);
    Err(reached_for_network(caller, format!("look up the host {name}")))
}

pub fn make(caller: &mut Caller, family: u32, kind: u32) -> Result<Fd, Errno> {
    if !matches!(family, AF_UNIX | AF_INET | AF_INET6) {
        return Err(Errno::AFNOSUPPORT);
    }
    install(caller, family, kind, State::New)
}

pub fn make_pair(caller: &mut Caller, family: u32, kind: u32, _protocol: u32, fds: Pointer<[Fd; 2]>) -> Result<(), Errno> {
    if family != AF_UNIX || kind & SOCK_TYPE_MASK != SOCK_STREAM {
        return Err(Errno::OPNOTSUPP);
    }
    caller.memory.read(fds)?;
    caller.check_room(2)?;
    let pair = Connection::pair(caller.services)?;
    let [first, second] = pair.map(|it| install(caller, family, kind, State::Connected(it)));
    caller.memory.write(fds, [first?, second?])
}

/// Binding alone reaches nothing, and libraries do it to see whether IPv6 exists.
pub fn bind(caller: &mut Caller, fd: Fd, address: Address, length: u32) -> Result<(), Errno> {
    let (address, open) = (read_address(caller, address, length)?, caller.file(fd)?);
    let name = local_name(&address);
    if socket(&open)?.family == AF_UNIX && !name.starts_with(&[0]) {
        // An empty file stands in for the socket's, for the program to find and remove.
        match (caller.tree).make_node(&caller.view(), AT_FDCWD, name, mode::READ | mode::WRITE) {
            Err(Errno::EXIST) => Err(Errno::ADDRINUSE),
            other => other,
        }?;
    }
    *socket(&open)?.address.lock() = address;
    Ok(())
}

pub fn listen(caller: &mut Caller, fd: Fd) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    let socket = socket(&open)?;
    match &mut *socket.state.lock() {
        _ if socket.family != AF_UNIX => {
            let action = format!("listen on {}", describe(&socket.address.lock()));
            return Err(reached_for_network(caller, action));
        }
        state @ State::New if socket.kind == SOCK_STREAM => *state = State::Listening(VecDeque::new()),
        State::Listening(_) => {}
        _ => return Err(Errno::INVAL),
    }
    Ok(())
}

pub fn connect(caller: &mut Caller, fd: Fd, address: Address, length: u32) -> Result<(), Errno> {
    let (address, open) = (read_address(caller, address, length)?, caller.file(fd)?);
    let (own, name) = (socket(&open)?, local_name(&address));
    if own.family != AF_UNIX {
        return Err(reached_for_network(caller, format!("connect to {}", describe(&address))));
    }
    if !matches!(*own.state.lock(), State::New) {
        return Err(Errno::INVAL);
    }
    let sockets = caller.descriptors.open_files().filter_map(|it| it.kind::<Socket>());
    for listener in sockets.filter(|it| local_name(&it.address.lock()) == name) {
        if let State::Listening(callers) = &mut *listener.state.lock() {
            if callers.len() >= MAX_BACKLOG {
                return Err(Errno::AGAIN);
            }
            let [ours, theirs] = Connection::pair(caller.services)?;
            callers.push_back(theirs);
            *own.state.lock() = State::Connected(ours);
            caller.services.wake();
            return Ok(());
        }
    }
    if OPTIONAL_SERVICES.contains(&name) {
        return Err(Errno::NOENT);
    }
    if !name.starts_with(&[0]) {
        // Opening the path judges it: another program's socket is outside the sandbox.
        (caller.tree).open(&caller.view(), AT_FDCWD, name, OpenFlags::NONBLOCK, 0)?;
    }
    Err(Errno::CONNREFUSED)
}

pub fn accept(caller: &mut Caller, fd: Fd, peer: Address, length: Pointer<u32>) -> Result<Fd, Stop> {
    accept_with(caller, fd, peer, length, OpenFlags::empty())
}

pub fn accept_with(caller: &mut Caller, fd: Fd, peer: Address, length: Pointer<u32>, flags: OpenFlags) -> Result<Fd, Stop> {
    caller.check_room(1)?;
    put_sized(caller, peer, length, &[AF_UNIX as u8, 0])?;
    let open = caller.file(fd)?;
    let waiting = match &mut *socket(&open)?.state.lock() {
        State::Listening(callers) => callers.pop_front(),
        _ => Err(Errno::INVAL)?,
    };
    let connection = waiting.ok_or_else(|| caller.stalled(open.flags()))?;
    let kind = SOCK_STREAM | flags.bits() & !SOCK_TYPE_MASK;
    Ok(install(caller, AF_UNIX, kind, State::Connected(connection))?)
}

fn send_buffers(caller: &mut Caller, fd: Fd, buffers: &Buffers, flags: MessageFlags, to: Address, to_length: u32) -> Result<u64, Stop> {
    if socket(&*caller.file(fd)?)?.family != AF_UNIX && !to.is_null() {
        let address = read_address(caller, to, to_length)?;
        Err(reached_for_network(caller, format!("send to {}", describe(&address))))?;
    }
    write_buffers(caller, fd, buffers, manner(flags)?)
}

pub fn send(caller: &mut Caller, fd: Fd, buffer: Address, length: usize, flags: MessageFlags, to: Address, to_length: u32) -> Result<u64, Stop> {
    send_buffers(caller, fd, &Buffers::one(buffer, length), flags, to, to_length)
}

pub fn receive(caller: &mut Caller, fd: Fd, buffer: Address, length: usize, flags: MessageFlags, _from: Address, from_length: Pointer<u32>) -> Result<u64, Stop> {
    socket(&*caller.file(fd)?)?;
    caller.memory.write_optional(from_length, 0)?;
    read_buffers(caller, fd, &Buffers::one(buffer, length), manner(flags)?)
}

pub fn send_message(caller: &mut Caller, fd: Fd, header: Pointer<MessageHeader>, flags: MessageFlags) -> Result<u64, Stop> {
    let header = caller.memory.read(header)?;
    let buffers = Buffers::list(&caller.memory, Pointer::new(header.buffers), header.buffer_count)?;
    if header.control_length != 0 {
        Err(Errno::OPNOTSUPP)?;
    }
    send_buffers(caller, fd, &buffers, flags, Address::new(header.name), header.name_length)
}

pub fn receive_message(caller: &mut Caller, fd: Fd, at: Pointer<MessageHeader>, flags: MessageFlags) -> Result<u64, Stop> {
    let mut header = caller.memory.read(at)?;
    let buffers = Buffers::list(&caller.memory, Pointer::new(header.buffers), header.buffer_count)?;
    (header.name_length, header.control_length, header.flags) = (0, 0, 0);
    caller.memory.write(at, header)?;
    socket(&*caller.file(fd)?)?;
    read_buffers(caller, fd, &buffers, manner(flags)?)
}

pub fn shut_down(caller: &mut Caller, fd: Fd, how: u32) -> Result<(), Errno> {
    socket(&*caller.file(fd)?)?.connected(|connection| {
        connection.reader.take_if(|_| how != SHUT_WR);
        connection.writer.take_if(|_| how != SHUT_RD);
    })?;
    caller.services.wake();
    Ok(())
}

fn unnamed(family: u32) -> Vec<u8> {
    let mut address = vec![family as u8];
    let length = match family {
        AF_UNIX => 2,
        AF_INET => 16,
        _ => 28,
    };
    address.resize(length, 0);
    address
}

pub fn own_name(caller: &mut Caller, fd: Fd, name: Address, length: Pointer<u32>) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    let (family, bound) = (socket(&open)?.family, socket(&open)?.address.lock().clone());
    put_sized(caller, name, length, &if bound.is_empty() { unnamed(family) } else { bound })
}

pub fn peer_name(caller: &mut Caller, fd: Fd, name: Address, length: Pointer<u32>) -> Result<(), Errno> {
    socket(&*caller.file(fd)?)?.connected(|_| ())?;
    put_sized(caller, name, length, &unnamed(AF_UNIX))
}

pub fn option(caller: &mut Caller, fd: Fd, level: u32, name: u32, into: Address, length: Pointer<u32>) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    let socket = socket(&open)?;
    let value = match (level, name) {
        (SOL_SOCKET, SO_TYPE) => socket.kind,
        (SOL_SOCKET, SO_SNDBUF | SO_RCVBUF) => pipe::CAPACITY as u32,
        (SOL_SOCKET, SO_DOMAIN) => socket.family,
        _ => 0,
    };
    put_sized(caller, into, length, &value.to_le_bytes())
}

pub fn set_option(caller: &mut Caller, fd: Fd) -> Result<(), Errno> {
    socket(&*caller.file(fd)?).map(drop)
}
