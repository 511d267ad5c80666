//! Sockets, local and on the session's private loopback. Each is memory in the kernel: no socket of the host's is ever
//! opened here, so there is nothing to reach but the session's other sockets and what an [`Outside`](crate::Outside) lists.
//!
//! There is no table of ports. A name is looked for among the open files, so it lasts exactly as long as its socket.

mod address;
mod binding;
mod connection;
mod datagrams;
mod mailbox;
mod options;
mod streams;

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

pub use self::{
    address::{Family, Name},
    binding::Place,
    connection::Connection,
    mailbox::Datagram,
};
use self::{
    mailbox::Mailbox,
    options::{OptionName, Options},
};
use super::{Context, File, Patience};
use crate::{
    CopyError, Errno,
    abi::{mode, poll::PollEvents, socket::*},
    descriptors::Copier,
    services::Services,
    tree::Stat,
};

pub struct Socket {
    pub family: Family,
    inode: u64,
    /// Only a datagram socket has one.
    mailbox: Option<Arc<Mailbox>>,
    /// Never held while another socket's is taken.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    bound: Option<Place>,
    role: Role,
    options: Options,
    /// What the next call fails with, from something that failed after its own call had returned.
    error: Option<Errno>,
    /// A `connect` has said `EINPROGRESS`, and the next one is to say how that ended.
    is_connecting: bool,
    /// A datagram socket's reading or writing has been shut down.
    is_shut: [bool; 2],
    /// How many connections and errors have come.
    changes: u64,
}

#[derive(Default)]
enum Role {
    #[default]
    Idle,
    /// With the connections that wait to be accepted.
    Listening(VecDeque<Connection>),
    Connected(Connection),
    /// A datagram socket with a destination of its own. A local one is tied to the socket that had the name then.
    Addressed(Name, Weak<Mailbox>),
}

/// Reports an attempt to reach beyond the loopback, and returns the error for it.
pub fn reached_for_network(services: &Services, action: std::fmt::Arguments) -> Errno {
    let why = match *services.outside.lock() {
        Some(_) => "which is not among the TCP destinations that the operator has listed",
        None => "but the sandbox has no network beyond its own loopback",
    };
    services.violation(format!("The block tried to {action}, {why}."));
    Errno::NETUNREACH
}

impl Socket {
    pub fn new(
        services: &Services,
        family: Family,
        kind: u32,
        protocol: u32,
    ) -> Result<Self, Errno> {
        let socket = Self {
            family,
            inode: services.new_id(),
            mailbox: match kind {
                SOCK_STREAM => None,
                SOCK_DGRAM => Some(Arc::default()),
                SOCK_RAW => return Err(Errno::PERM),
                _ => return Err(Errno::SOCKTNOSUPPORT),
            },
            state: Mutex::default(),
        };
        let is_known = protocol == 0 || protocol == socket.protocol();
        is_known.then_some(socket).ok_or(Errno::PROTONOSUPPORT)
    }

    /// Two local sockets that are connected to each other.
    pub fn pair(services: &Services, kind: u32, protocol: u32) -> Result<[Self; 2], Errno> {
        let make = || Self::new(services, Family::Local, kind, protocol);
        let ([first, second], name) = ([make()?, make()?], || Family::Local.unnamed());
        let [there, back] = match (&second.mailbox, &first.mailbox) {
            (Some(there), Some(back)) => {
                [there, back].map(|it| Role::Addressed(name(), Arc::downgrade(it)))
            }
            _ => Connection::pair(services, [name(), name()])?.map(Role::Connected),
        };
        (first.state.lock().role, second.state.lock().role) = (there, back);
        Ok([first, second])
    }

    fn protocol(&self) -> u32 {
        match self.family {
            Family::Local => 0,
            _ if self.is_datagram() => IPPROTO_UDP,
            _ => IPPROTO_TCP,
        }
    }

    fn connected<T>(&self, act: impl FnOnce(&Connection) -> T) -> Result<T, Errno> {
        match &self.state.lock().role {
            Role::Connected(connection) => Ok(act(connection)),
            _ => Err(Errno::NOTCONN),
        }
    }

    fn take_error(&self) -> Option<Errno> {
        let own = self.state.lock().error.take();
        own.or_else(|| self.connected(Connection::take_error).ok()?)
    }

    /// Has the next call fail.
    fn fail_later(&self, errno: Errno) {
        let mut state = self.state.lock();
        state.error = Some(errno);
        state.changes += 1;
    }

    /// Lets the host see the end of what a block has sent, though the process that has this socket may live on.
    pub fn hang_up_on_host(&self) {
        let _ = self.connected(|it| it.is_to_host().then(|| it.shut_down(false, true)));
    }

    pub fn own_name(&self) -> Name {
        let state = self.state.lock();
        let bound = state.bound.as_ref();
        match &state.role {
            Role::Connected(connection) => connection.own_name(),
            Role::Addressed(peer, _) => {
                bound.map_or(self.family.unnamed(), |it| it.seen_from(peer))
            }
            _ => bound.map_or(self.family.unnamed(), |it| it.name.clone()),
        }
    }

    pub fn peer_name(&self) -> Result<Name, Errno> {
        match &self.state.lock().role {
            Role::Connected(connection) => Ok(connection.peer_name()),
            Role::Addressed(peer, _) => Ok(peer.clone()),
            _ => Err(Errno::NOTCONN),
        }
    }

    pub fn shut_down(&self, how: u32) -> Result<(), Errno> {
        if how > SHUT_RDWR {
            return Err(Errno::INVAL);
        }
        let (reading, writing) = (how != SHUT_WR, how != SHUT_RD);
        let state = &mut *self.state.lock();
        match &state.role {
            Role::Connected(connection) => connection.shut_down(reading, writing)?,
            // This is how a program ends another thread's `accept`.
            Role::Listening(_) if reading => state.stop_listening(),
            Role::Listening(_) => {}
            Role::Idle if !self.is_datagram() => return Err(Errno::NOTCONN),
            Role::Idle | Role::Addressed(..) => {
                state.is_shut = [state.is_shut[0] || reading, state.is_shut[1] || writing];
                if matches!(state.role, Role::Idle) && self.family != Family::Local {
                    return Err(Errno::NOTCONN);
                }
            }
        }
        Ok(())
    }

    fn check_level(&self, level: u32) -> Result<(), Errno> {
        match (level, self.family) {
            (SOL_SOCKET, _) | (IPPROTO_IPV6, Family::Ipv6) => Ok(()),
            (_, Family::Local) => Err(Errno::OPNOTSUPP),
            _ if level == IPPROTO_IP || level == self.protocol() => Ok(()),
            _ => Err(Errno::NOPROTOOPT),
        }
    }

    pub fn option(&self, name: OptionName) -> Result<Vec<u8>, Errno> {
        self.check_level(name.0)?;
        let number = match name {
            (SOL_SOCKET, SO_TYPE) if self.is_datagram() => SOCK_DGRAM,
            (SOL_SOCKET, SO_TYPE) => SOCK_STREAM,
            (SOL_SOCKET, SO_DOMAIN) => self.family as u32,
            (SOL_SOCKET, SO_PROTOCOL) => self.protocol(),
            (SOL_SOCKET, SO_ERROR) => self.take_error().map_or(0, |errno| errno.0.into()),
            (SOL_SOCKET, SO_ACCEPTCONN) => self.state.lock().is_listening().into(),
            _ => return self.state.lock().options.get(name).map(<[u8]>::to_vec),
        };
        Ok(number.to_le_bytes().into())
    }

    pub fn set_option(&self, name: OptionName, value: &[u8]) -> Result<(), Errno> {
        self.check_level(name.0)?;
        let mut state = self.state.lock();
        if name == (IPPROTO_IPV6, IPV6_V6ONLY) && state.bound.is_some() {
            return Err(Errno::INVAL);
        }
        state.options.set(name, value)
    }
}

impl State {
    fn is_listening(&self) -> bool {
        matches!(self.role, Role::Listening(_))
    }

    fn stop_listening(&mut self) {
        if let Role::Listening(callers) = &self.role {
            callers.iter().for_each(Connection::reset);
            self.role = Role::Idle;
        }
    }

    fn copy(&self, copier: &mut Copier) -> Result<Self, CopyError> {
        let role = match &self.role {
            Role::Idle => Role::Idle,
            Role::Listening(callers) => {
                let copies = callers.iter().map(|it| it.copy(copier));
                Role::Listening(copies.collect::<Result<_, _>>()?)
            }
            Role::Connected(connection) => Role::Connected(connection.copy(copier)?),
            Role::Addressed(name, peer) => {
                let peer = peer.upgrade().map(|it| it.copy(copier)).transpose()?;
                Role::Addressed(
                    name.clone(),
                    peer.as_ref().map_or(Weak::new(), Arc::downgrade),
                )
            }
        };
        Ok(Self {
            bound: self.bound.clone(),
            role,
            options: self.options.clone(),
            ..*self
        })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        state.stop_listening();
        if let Role::Connected(connection) = &state.role
            && state.options.resets_on_close()
            && self.family != Family::Local
        {
            connection.reset();
        }
    }
}

impl File for Socket {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(Stat::in_memory(mode::SOCKET | 0o777, self.inode, 0))
    }

    fn copy(&self, copier: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        Ok(Box::new(Self {
            mailbox: self
                .mailbox
                .as_ref()
                .map(|it| it.copy(copier))
                .transpose()?,
            state: Mutex::new(self.state.lock().copy(copier)?),
            ..*self
        }))
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn is_datagram(&self) -> bool {
        self.mailbox.is_some()
    }

    fn read(&self, _: &mut Context, into: &mut [u8], _: u64) -> Result<usize, Errno> {
        if !self.is_datagram() {
            return self.read_stream(into, false);
        }
        let bytes = self.receive(false)?.bytes;
        let count = into.len().min(bytes.len());
        into[..count].copy_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn write(&self, context: &mut Context, bytes: &[u8], _: u64) -> Result<usize, Errno> {
        if self.is_datagram() {
            self.send(context, bytes, None).map(|()| bytes.len())
        } else {
            let written = self.connected(|it| it.write(context.services, bytes));
            let unconnected = if self.family == Family::Local {
                Errno::NOTCONN
            } else {
                Errno::PIPE
            };
            written.map_err(|_| self.take_error().unwrap_or(unconnected))?
        }
    }

    fn patience(&self, wanted: PollEvents) -> Option<Patience> {
        let name = if wanted == PollEvents::IN {
            SO_RCVTIMEO
        } else {
            SO_SNDTIMEO
        };
        let span = self.state.lock().options.timeout(name)?;
        Some(Patience {
            span,
            outcome: Err(Errno::AGAIN),
        })
    }

    fn readiness(&self) -> PollEvents {
        let (state, mut events) = (self.state.lock(), PollEvents::empty());
        events.set(PollEvents::ERR, state.error.is_some());
        match (&state.role, &self.mailbox) {
            (Role::Connected(connection), _) => events |= connection.readiness(),
            (Role::Listening(callers), _) => events.set(PollEvents::IN, !callers.is_empty()),
            (_, Some(mailbox)) => {
                events.set(
                    PollEvents::IN,
                    mailbox.next_length().is_some() || state.is_shut[0],
                );
                events.set(
                    PollEvents::OUT,
                    !state.peers_mailbox().is_some_and(|it| it.is_full()),
                );
            }
            _ => {
                events |= PollEvents::OUT | PollEvents::HUP;
                events.set(PollEvents::IN, state.error.is_some());
            }
        }
        events
    }

    fn changes(&self) -> u64 {
        let in_connection = self.connected(Connection::changes).unwrap_or(0);
        let arrivals = self.mailbox.as_ref().map_or(0, |it| it.arrivals());
        let state = self.state.lock();
        let departures = state.peers_mailbox().map_or(0, |it| it.departures());
        state.changes + in_connection + arrivals + departures
    }

    fn unread(&self) -> Option<usize> {
        let unread = match &self.mailbox {
            Some(mailbox) => mailbox.next_length(),
            None => self.connected(Connection::unread).ok(),
        };
        Some(unread.unwrap_or(0))
    }
}
