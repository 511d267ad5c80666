//! Sockets. A local stream socket is two pipes inside the kernel. No socket of the host's is ever opened.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::{
    Context, File,
    pipe::{Pipe, Reader, Writer},
};
use crate::{
    CopyError, Errno,
    abi::{mode, poll::PollEvents},
    descriptors::Copier,
    services::Services,
    tree::Stat,
};

pub struct Socket {
    pub family: u32,
    pub kind: u32,
    inode: u64,
    /// A `sockaddr`, once bound.
    pub address: Mutex<Vec<u8>>,
    pub state: Mutex<State>,
}

pub enum State {
    New,
    /// With the connections that wait to be accepted.
    Listening(VecDeque<Connection>),
    Connected(Connection),
}

/// One side of a connection. An end that is missing has been shut down.
pub struct Connection {
    pub reader: Option<Reader>,
    pub writer: Option<Writer>,
}

impl Connection {
    pub fn pair(services: &Services) -> Result<[Self; 2], Errno> {
        let (there, back) = (Pipe::new(services)?, Pipe::new(services)?);
        Ok([(&back, &there), (&there, &back)].map(|(from, to)| Self {
            reader: Some(Reader::new(from)),
            writer: Some(Writer::new(to)),
        }))
    }

    fn copy(&self, copier: &mut Copier) -> Result<Self, CopyError> {
        Ok(Self {
            reader: self.reader.as_ref().map(|it| it.copy(copier)).transpose()?,
            writer: self.writer.as_ref().map(|it| it.copy(copier)).transpose()?,
        })
    }
}

impl Socket {
    pub fn new(services: &Services, family: u32, kind: u32, state: State) -> Self {
        Self {
            family,
            kind,
            inode: services.new_id(),
            address: Mutex::default(),
            state: Mutex::new(state),
        }
    }

    pub fn connected<T>(&self, act: impl FnOnce(&mut Connection) -> T) -> Result<T, Errno> {
        match &mut *self.state.lock() {
            State::Connected(connection) => Ok(act(connection)),
            _ => Err(Errno::NOTCONN),
        }
    }
}

impl File for Socket {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(Stat::in_memory(mode::SOCKET | 0o777, self.inode, 0))
    }

    fn copy(&self, copier: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        let state = match &*self.state.lock() {
            State::New => State::New,
            State::Listening(callers) => {
                let copies = callers.iter().map(|it| it.copy(copier));
                State::Listening(copies.collect::<Result<_, _>>()?)
            }
            State::Connected(connection) => State::Connected(connection.copy(copier)?),
        };
        Ok(Box::new(Self {
            address: Mutex::new(self.address.lock().clone()),
            state: Mutex::new(state),
            ..*self
        }))
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn read(&self, _: &mut Context, into: &mut [u8], _: u64) -> Result<usize, Errno> {
        self.connected(|it| it.reader.as_ref().map_or(Ok(0), |it| it.read(into)))?
    }

    fn write(&self, _: &mut Context, bytes: &[u8], _: u64) -> Result<usize, Errno> {
        self.connected(|it| it.writer.as_ref().ok_or(Errno::PIPE)?.write(bytes))?
    }

    fn would_split(&self, size: u64) -> bool {
        self.connected(|it| it.writer.as_ref().is_some_and(|it| it.would_split(size))) == Ok(true)
    }

    fn readiness(&self) -> PollEvents {
        match &*self.state.lock() {
            State::Listening(callers) if !callers.is_empty() => PollEvents::IN,
            State::New | State::Listening(_) => PollEvents::empty(),
            State::Connected(Connection { reader, writer }) => {
                let mut events: PollEvents = reader.iter().map(Reader::readiness).collect();
                if events.contains(PollEvents::HUP) {
                    events |= PollEvents::IN;
                }
                events | writer.iter().map(Writer::readiness).collect()
            }
        }
    }

    fn unread(&self) -> Option<usize> {
        let unread = self.connected(|it| it.reader.as_ref().map_or(0, Reader::unread));
        Some(unread.unwrap_or(0))
    }
}
