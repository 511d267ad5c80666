//! Making sockets, naming them and connecting them.

use super::{Caller, Stop, transfer::Manner};
use crate::{
    Address, Errno, Pointer,
    abi::{file::*, mode, poll::PollEvents, socket::*},
    descriptors::OpenFile,
    files::{
        File,
        socket::{Family, Name, Place, Socket, reached_for_network},
    },
    services::quoted,
    tree::{Intent, path::in_work_directory},
};

/// No option's value is longer.
const MAX_OPTION_BYTES: u32 = 16;

/// Daemons that libc looks for by itself.
const OPTIONAL_SERVICES: [&[u8]; 2] = [b"/var/run/nscd/socket", b"/dev/log"];

pub(super) fn socket(open: &OpenFile) -> Result<&Socket, Errno> {
    open.kind().ok_or(Errno::NOTSOCK)
}

fn read_name(caller: &mut Caller, family: Family, at: Address, length: u32) -> Result<Name, Errno> {
    if length as usize > SOCKADDR_MAX {
        return Err(Errno::INVAL);
    }
    family.decode(caller.memory.bytes(at, length as usize)?)
}

/// Finds the file that a name stands for. The lookup also judges the path, which may be a tripwire.
fn place_of(caller: &Caller, name: Name) -> Result<Place, Errno> {
    let Some(path) = name.path() else {
        return Ok(name.into());
    };
    let intent = if OPTIONAL_SERVICES.contains(&path) {
        Intent::Look
    } else {
        Intent::Open
    };
    let node = caller
        .tree
        .resolve(&caller.view(), AT_FDCWD, path, true, intent)?;
    node.existing()?;
    // The work directory has two names.
    let file = Some(in_work_directory(&node.path).unwrap_or(&node.path).to_vec());
    Ok(Place { name, file })
}

pub(super) fn read_destination(
    caller: &mut Caller,
    socket: &Socket,
    at: Address,
    length: u32,
) -> Result<Place, Errno> {
    let name = read_name(caller, socket.family, at, length)?;
    place_of(caller, name.into_destination())
}

/// Fills a buffer whose size is at `length`, and stores the value's size there.
pub(super) fn put_sized(
    caller: &mut Caller,
    buffer: Address,
    length: Pointer<u32>,
    value: &[u8],
) -> Result<(), Errno> {
    if !buffer.is_null() {
        let room = caller.memory.read(length)? as usize;
        caller.memory.put(buffer, &value[..room.min(value.len())])?;
        caller.memory.write(length, value.len() as u32)?;
    }
    Ok(())
}

fn open_flags(flags: u32) -> Result<OpenFlags, Errno> {
    let flags = OpenFlags::from_bits_retain(flags);
    let is_known = (OpenFlags::NONBLOCK | OpenFlags::CLOEXEC).contains(flags);
    is_known
        .then_some(flags | OpenFlags::RDWR)
        .ok_or(Errno::INVAL)
}

pub fn resolve(caller: &mut Caller, name: Address) -> Result<u64, Errno> {
    let (name, outside) = (
        caller.memory.path(name)?,
        caller.services.outside.lock().clone(),
    );
    let address = outside.and_then(|it| it.resolve(str::from_utf8(&name).ok()?));
    let refuse = || {
        reached_for_network(
            caller.services,
            format_args!("look up the host {}", quoted(&name)),
        )
    };
    address.map(|it| it.to_bits().into()).ok_or_else(refuse)
}

pub fn make(caller: &mut Caller, family: u32, kind: u32, protocol: u32) -> Result<Fd, Errno> {
    let (family, flags) = (
        Family::from_number(family)?,
        open_flags(kind & !SOCK_TYPE_MASK)?,
    );
    let socket = Socket::new(caller.services, family, kind & SOCK_TYPE_MASK, protocol)?;
    caller.install(socket, flags)
}

pub fn make_pair(
    caller: &mut Caller,
    family: u32,
    kind: u32,
    protocol: u32,
    fds: Pointer<[Fd; 2]>,
) -> Result<(), Errno> {
    if Family::from_number(family)? != Family::Local {
        return Err(Errno::OPNOTSUPP);
    }
    let flags = open_flags(kind & !SOCK_TYPE_MASK)?;
    caller.memory.read(fds)?;
    caller.check_room(2)?;
    let pair = Socket::pair(caller.services, kind & SOCK_TYPE_MASK, protocol)?;
    let [first, second] = pair.map(|it| caller.install(it, flags));
    caller.memory.write(fds, [first?, second?])
}

pub fn bind(caller: &mut Caller, fd: Fd, address: Address, length: u32) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    let socket = socket(&open)?;
    let name = read_name(caller, socket.family, address, length)?;
    if let Some(path) = name.path().filter(|_| !socket.is_bound()) {
        // An empty file stands in for the socket's, for the program to find and remove.
        match (caller.tree).make_node(&caller.view(), AT_FDCWD, path, mode::READ | mode::WRITE) {
            Err(Errno::EXIST) => Err(Errno::ADDRINUSE),
            other => other,
        }?;
    }
    let place = if socket.is_bound() {
        name.into()
    } else {
        place_of(caller, name)?
    };
    socket.bind(caller.descriptors, place)
}

pub fn listen(caller: &mut Caller, fd: Fd) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    socket(&open)?.listen(&caller.context().0)?;
    caller.services.wake();
    Ok(())
}

pub fn connect(caller: &mut Caller, fd: Fd, address: Address, length: u32) -> Result<u64, Stop> {
    let open = caller.file(fd)?;
    let socket = socket(&open)?;
    let connected = if socket.is_datagram() {
        let has_destination = caller.memory.read(address.cast::<u16>())? != AF_UNSPEC;
        let to = has_destination
            .then(|| read_destination(caller, socket, address, length))
            .transpose()?;
        socket.set_destination(&caller.context().0, to)
    } else {
        let to = read_destination(caller, socket, address, length)?;
        socket.connect_stream(
            &caller.context().0,
            &to,
            !open.flags().contains(OpenFlags::NONBLOCK),
        )
    };
    if connected == Err(Errno::AGAIN) {
        return Manner::default().stalled(caller, &open, PollEvents::OUT);
    }
    caller.services.wake();
    Ok(connected.map(|()| 0)?)
}

pub fn accept(
    caller: &mut Caller,
    fd: Fd,
    peer: Address,
    length: Pointer<u32>,
) -> Result<u64, Stop> {
    accept_with(caller, fd, peer, length, 0)
}

pub fn accept_with(
    caller: &mut Caller,
    fd: Fd,
    peer: Address,
    length: Pointer<u32>,
    flags: u32,
) -> Result<u64, Stop> {
    let (open, flags) = (caller.file(fd)?, open_flags(flags)?);
    let listener = socket(&open)?;
    caller.check_room(1)?;
    let accepted = match listener.accept(caller.services) {
        Err(Errno::AGAIN) => return Manner::default().stalled(caller, &open, PollEvents::IN),
        accepted => accepted?,
    };
    caller.services.wake();
    put_sized(
        caller,
        peer,
        length,
        &accepted.family.encode(&accepted.peer_name()?),
    )?;
    Ok(caller.install(accepted, flags)?.into())
}

pub fn shut_down(caller: &mut Caller, fd: Fd, how: u32) -> Result<(), Errno> {
    caller.services.wake();
    socket(&*caller.file(fd)?)?.shut_down(how)
}

pub fn own_name(
    caller: &mut Caller,
    fd: Fd,
    name: Address,
    length: Pointer<u32>,
) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    let socket = socket(&open)?;
    put_sized(
        caller,
        name,
        length,
        &socket.family.encode(&socket.own_name()),
    )
}

pub fn peer_name(
    caller: &mut Caller,
    fd: Fd,
    name: Address,
    length: Pointer<u32>,
) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    let socket = socket(&open)?;
    put_sized(
        caller,
        name,
        length,
        &socket.family.encode(&socket.peer_name()?),
    )
}

pub fn option(
    caller: &mut Caller,
    fd: Fd,
    level: u32,
    name: u32,
    into: Address,
    length: Pointer<u32>,
) -> Result<(), Errno> {
    let mut value = socket(&*caller.file(fd)?)?.option((level, name))?;
    if (level, name) == (SOL_SOCKET, SO_ERROR) {
        // Reading the error clears it, which changes what the socket is ready for.
        caller.services.wake();
    }
    value.truncate(caller.memory.read(length)? as usize);
    put_sized(caller, into, length, &value)
}

pub fn set_option(
    caller: &mut Caller,
    fd: Fd,
    level: u32,
    name: u32,
    value: Address,
    length: u32,
) -> Result<(), Errno> {
    let open = caller.file(fd)?;
    let value = caller
        .memory
        .bytes(value, length.min(MAX_OPTION_BYTES) as usize)?;
    socket(&open)?.set_option((level, name), value)
}
