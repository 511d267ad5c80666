//! Sockets. A local stream socket is two pipes inside the block; any other can be made, but using it
//! is a violation. No socket of the host's is ever opened.

use std::{collections::VecDeque, net::IpAddr};

use super::{Buffers, Kind, OpenFile, pipes::Ends};
use crate::backend::wasm::kernel::{
    Answer, Caller, Kernel, Pid,
    abi::{Errno, flag::*, mode},
    violation::quoted,
};

const LOCAL: u32 = 1;
const INET: u32 = 2;
const INET6: u32 = 10;
const STREAM: u32 = 1;
const MAX_ADDRESS: u32 = 128;
const MAX_BACKLOG: usize = 128;

/// Daemons that libc looks for by itself.
const OPTIONAL_SERVICES: [&[u8]; 2] = [b"/var/run/nscd/socket", b"/dev/log"];

#[derive(Clone)]
pub struct Socket {
    family: u32,
    kind: u32,
    /// A `sockaddr`, once bound.
    address: Vec<u8>,
    state: State,
}

#[derive(Clone)]
enum State {
    New,
    Listening(VecDeque<Ends>),
    Connected(Ends),
}

impl Socket {
    pub(super) fn ends(&self) -> Option<Ends> {
        if let State::Connected(ends) = self.state {
            Some(ends)
        } else {
            None
        }
    }

    pub(super) fn has_callers(&self) -> bool {
        matches!(&self.state, State::Listening(callers) if !callers.is_empty())
    }

    pub(super) fn into_ends(self) -> VecDeque<Ends> {
        match self.state {
            State::New => VecDeque::new(),
            State::Listening(callers) => callers,
            State::Connected(ends) => [ends].into(),
        }
    }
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
        Some(host) => format!(
            "{host} port {}",
            u16::from_be_bytes([address[2], address[3]])
        ),
        None if address.is_empty() => "a port".into(),
        None => quoted(local_name(address)),
    }
}

fn address_at(who: &mut Caller, address: u32, length: u32) -> Result<Vec<u8>, Errno> {
    if length > MAX_ADDRESS {
        Err(Errno::INVAL)
    } else {
        Ok(who.memory.bytes(address, length as usize)?.to_vec())
    }
}

/// Fills a buffer whose size is at `length`, and stores the value's size there.
fn put_sized(who: &mut Caller, [buffer, length]: [u32; 2], value: &[u8]) -> Result<u32, Errno> {
    if buffer != 0 {
        let room = who.memory.word(length)? as usize;
        who.memory.put(buffer, &value[..room.min(value.len())])?;
        who.memory.put_words(length, &[value.len() as u32])?;
    }
    Ok(0)
}

/// `MSG_DONTWAIT` as a file's flag. Flags that would change the data are refused.
fn transfer_flags(flags: u32) -> Result<u32, Errno> {
    const OUT_OF_BAND_OR_PEEK: u32 = 0x3;
    const DONT_WAIT: u32 = 0x40;
    match flags {
        _ if flags & OUT_OF_BAND_OR_PEEK != 0 => Err(Errno::OPNOTSUPP),
        _ if flags & DONT_WAIT != 0 => Ok(O_NONBLOCK),
        _ => Ok(0),
    }
}

impl Kernel {
    pub(in super::super) fn socket(&mut self, pid: Pid, number: u32) -> Result<&mut Socket, Errno> {
        if let Kind::Socket(socket) = &mut self.file_mut(pid, number)?.kind {
            Ok(socket)
        } else {
            Err(Errno::NOTSOCK)
        }
    }

    fn install_socket(
        &mut self,
        pid: Pid,
        family: u32,
        flags: u32,
        state: State,
    ) -> Result<u32, Errno> {
        let socket = Socket {
            family,
            kind: flags & 0xf,
            address: Vec::new(),
            state,
        };
        self.install(
            pid,
            OpenFile::new(
                Kind::Socket(socket),
                O_RDWR | flags & O_NONBLOCK,
                Vec::new(),
            ),
            flags,
        )
    }

    pub(in super::super) fn make_socket(
        &mut self,
        who: &Caller,
        family: u32,
        flags: u32,
    ) -> Result<u32, Errno> {
        if !matches!(family, LOCAL | INET | INET6) {
            return Err(Errno::AFNOSUPPORT);
        }
        self.check_room(who.pid, 1)?;
        self.install_socket(who.pid, family, flags, State::New)
    }

    fn connection(&mut self) -> Result<[Ends; 2], Errno> {
        let there = self
            .new_pipe(None)
            .and_then(|pipe| self.open_ends(pipe, O_RDWR))?;
        let back = self
            .new_pipe(None)
            .and_then(|pipe| self.open_ends(pipe, O_RDWR))
            .inspect_err(|_| self.close_ends(there))?;
        Ok([
            Ends {
                read: back.read,
                write: there.write,
            },
            Ends {
                read: there.read,
                write: back.write,
            },
        ])
    }

    pub(in super::super) fn make_socket_pair(
        &mut self,
        who: &mut Caller,
        family: u32,
        flags: u32,
        address: u32,
    ) -> Result<u32, Errno> {
        if family != LOCAL || flags & 0xf != STREAM {
            return Err(Errno::OPNOTSUPP);
        }
        who.memory.bytes(address, 8)?;
        self.check_room(who.pid, 2)?;
        let [first, second] = self
            .connection()?
            .map(|ends| self.install_socket(who.pid, family, flags, State::Connected(ends)));
        who.memory
            .put_words(address, &[first?, second?])
            .map(|()| 0)
    }

    /// Binding alone reaches nothing, and libraries do it to see whether IPv6 exists.
    pub(in super::super) fn bind(
        &mut self,
        who: &mut Caller,
        number: u32,
        address: u32,
        length: u32,
    ) -> Result<u32, Errno> {
        let address = address_at(who, address, length)?;
        if self.socket(who.pid, number)?.family == LOCAL && !local_name(&address).starts_with(&[0])
        {
            // An empty file stands in for the socket's, for the program to find and remove.
            let made = self.open_path(
                who.pid,
                AT_FDCWD,
                local_name(&address),
                O_WRONLY | O_CREAT | O_EXCL,
                mode::READ | mode::WRITE,
            );
            self.close(
                who.pid,
                made.map_err(|errno| {
                    if errno == Errno::EXIST {
                        Errno::ADDRINUSE
                    } else {
                        errno
                    }
                })?,
            )?;
        }
        self.socket(who.pid, number)?.address = address;
        Ok(0)
    }

    pub(in super::super) fn listen(&mut self, who: &Caller, number: u32) -> Result<u32, Errno> {
        let socket = self.socket(who.pid, number)?;
        match socket.state {
            _ if socket.family != LOCAL => {
                let action = format!("listen on {}", describe(&socket.address));
                return Err(self.reached_for_network(&action));
            }
            State::New if socket.kind == STREAM => socket.state = State::Listening(VecDeque::new()),
            State::Listening(_) => {}
            _ => return Err(Errno::INVAL),
        }
        Ok(0)
    }

    fn callers_of(&mut self, name: &[u8]) -> Option<&mut VecDeque<Ends>> {
        self.files
            .open
            .values_mut()
            .find_map(|file| match &mut file.kind {
                Kind::Socket(Socket {
                    address,
                    state: State::Listening(callers),
                    ..
                }) if local_name(address) == name => Some(callers),
                _ => None,
            })
    }

    pub(in super::super) fn connect(
        &mut self,
        who: &mut Caller,
        number: u32,
        address: u32,
        length: u32,
    ) -> Result<u32, Errno> {
        let address = address_at(who, address, length)?;
        let (socket, name) = (self.socket(who.pid, number)?, local_name(&address));
        if socket.family != LOCAL {
            return Err(self.reached_for_network(&format!("connect to {}", describe(&address))));
        }
        if !matches!(socket.state, State::New) {
            return Err(Errno::INVAL);
        }
        match self.callers_of(name).map(|callers| callers.len()) {
            Some(..MAX_BACKLOG) => {}
            Some(_) => return Err(Errno::AGAIN),
            None if OPTIONAL_SERVICES.contains(&name) => return Err(Errno::NOENT),
            None if name.starts_with(&[0]) => return Err(Errno::CONNREFUSED),
            // Opening the path judges it: another program's socket is outside the sandbox.
            None => {
                let opened = self.open_path(who.pid, AT_FDCWD, name, O_NONBLOCK, 0)?;
                return self.close(who.pid, opened).and(Err(Errno::CONNREFUSED));
            }
        }
        let [ours, theirs] = self.connection()?;
        self.callers_of(name)
            .ok_or(Errno::CONNREFUSED)?
            .push_back(theirs);
        self.socket(who.pid, number)?.state = State::Connected(ours);
        Ok(0)
    }

    pub(in super::super) fn accept(
        &mut self,
        who: &mut Caller,
        number: u32,
        peer: [u32; 2],
        flags: u32,
    ) -> Answer {
        self.check_room(who.pid, 1)?;
        put_sized(who, peer, &[LOCAL as u8, 0])?;
        let State::Listening(callers) = &mut self.socket(who.pid, number)?.state else {
            Err(Errno::INVAL)?
        };
        match callers.pop_front() {
            Some(ends) => Ok(self.install_socket(
                who.pid,
                LOCAL,
                STREAM | flags & !0xf,
                State::Connected(ends),
            )?),
            None if self.file(who.pid, number)?.flags & O_NONBLOCK != 0 => Err(Errno::AGAIN.into()),
            None => Err(self.wait(who, None, Errno::RESTART)),
        }
    }

    pub(in super::super) fn send(
        &mut self,
        who: &mut Caller,
        number: u32,
        buffers: &Buffers,
        flags: u32,
        to: [u32; 2],
    ) -> Answer {
        const NO_SIGNAL: u32 = 0x4000;
        if self.socket(who.pid, number)?.family != LOCAL && to[0] != 0 {
            let address = address_at(who, to[0], to[1])?;
            Err(self.reached_for_network(&format!("send to {}", describe(&address))))?;
        }
        self.write_with(
            who,
            number,
            buffers,
            None,
            transfer_flags(flags)?,
            flags & NO_SIGNAL == 0,
        )
    }

    pub(in super::super) fn receive(
        &mut self,
        who: &mut Caller,
        number: u32,
        buffers: &Buffers,
        flags: u32,
        sender_length: u32,
    ) -> Answer {
        self.socket(who.pid, number)?;
        if sender_length != 0 {
            who.memory.put_words(sender_length, &[0])?;
        }
        self.read_with(who, number, buffers, None, transfer_flags(flags)?)
    }

    /// `sendmsg` and `recvmsg`, without ancillary data.
    pub(in super::super) fn message(
        &mut self,
        who: &mut Caller,
        number: u32,
        header: u32,
        flags: u32,
        sends: bool,
    ) -> Answer {
        let [name, name_length, list, count, control, control_length, _] =
            who.memory.words(header)?;
        let buffers = Buffers::list(&mut who.memory, list, count)?;
        if sends && control_length != 0 {
            Err(Errno::OPNOTSUPP)?;
        }
        if sends {
            return self.send(who, number, &buffers, flags, [name, name_length]);
        }
        who.memory
            .put_words(header, &[name, 0, list, count, control, 0, 0])?;
        self.receive(who, number, &buffers, flags, 0)
    }

    pub(in super::super) fn shut_down(
        &mut self,
        who: &Caller,
        number: u32,
        how: u32,
    ) -> Result<u32, Errno> {
        let State::Connected(ends) = &mut self.socket(who.pid, number)?.state else {
            return Err(Errno::NOTCONN);
        };
        let closed = Ends {
            read: ends.read.take_if(|_| how != 1),
            write: ends.write.take_if(|_| how != 0),
        };
        self.close_ends(closed);
        Ok(0)
    }

    pub(in super::super) fn socket_name(
        &mut self,
        who: &mut Caller,
        number: u32,
        buffer: [u32; 2],
        peer: bool,
    ) -> Result<u32, Errno> {
        let socket = self.socket(who.pid, number)?;
        if peer && socket.ends().is_none() {
            return Err(Errno::NOTCONN);
        }
        let mut unnamed = vec![
            0;
            if socket.family == LOCAL {
                2
            } else if socket.family == INET {
                16
            } else {
                28
            }
        ];
        unnamed[0] = socket.family as u8;
        put_sized(
            who,
            buffer,
            if peer || socket.address.is_empty() {
                &unnamed
            } else {
                &socket.address
            },
        )
    }

    pub(in super::super) fn socket_option(
        &mut self,
        who: &mut Caller,
        number: u32,
        option: [u32; 2],
        buffer: u32,
        length: u32,
    ) -> Result<u32, Errno> {
        let socket = self.socket(who.pid, number)?;
        let value = match option {
            [1, 3] => socket.kind,
            [1, 7 | 8] => super::pipes::CAPACITY as u32,
            [1, 39] => socket.family,
            _ => 0,
        };
        put_sized(who, [buffer, length], &value.to_le_bytes())
    }
}
