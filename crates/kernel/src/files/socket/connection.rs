//! A connection between two stream sockets: a bounded queue of bytes each way.

use std::{collections::VecDeque, sync::Arc, task::Waker};

use parking_lot::Mutex;

use super::Name;
use crate::{
    Charge, CopyError, Errno, abi::poll::PollEvents, descriptors::Copier, services::Services,
};

/// How much may wait to be read. Programs that send before anyone receives count on about what Linux holds.
const TCP_CAPACITY: usize = 4 << 20;
const LOCAL_CAPACITY: usize = 256 << 10;
/// What a connection counts against the memory limit besides its queues.
const OVERHEAD: u64 = 1 << 10;
/// An empty queue keeps no more room than this.
const IDLE_ROOM: usize = 16 << 10;

/// One side of a connection. Dropping it closes that side.
pub struct Connection {
    both: Arc<Mutex<Both>>,
    side: usize,
}

struct Both {
    sides: [Side; 2],
    /// A reset has ended it both ways.
    is_broken: bool,
    /// Set if the second side is the host's.
    host: Option<HostSide>,
    _charge: Charge,
}

#[derive(Default)]
struct HostSide {
    has_answered: bool,
    waker: Option<Waker>,
}

struct Side {
    name: Name,
    inbox: VecDeque<u8>,
    /// Pays for the room in `inbox`.
    room: Option<Charge>,
    is_open: bool,
    reads: bool,
    writes: bool,
    /// What the next call on this side fails with.
    error: Option<Errno>,
    changes: u64,
}

impl Side {
    fn new(name: Name) -> Self {
        Self {
            name,
            inbox: VecDeque::new(),
            room: None,
            is_open: true,
            reads: true,
            writes: true,
            error: None,
            changes: 0,
        }
    }

    fn is_tcp(&self) -> bool {
        matches!(self.name, Name::Internet(_))
    }

    fn free(&self) -> usize {
        (if self.is_tcp() {
            TCP_CAPACITY
        } else {
            LOCAL_CAPACITY
        }) - self.inbox.len()
    }

    /// Whether the other side is told that it can write.
    fn has_room(&self) -> bool {
        self.free() >= LOCAL_CAPACITY / 4
    }

    fn push(&mut self, services: &Services, bytes: &[u8]) -> Result<(), Errno> {
        let (held, needed) = (self.inbox.len(), self.inbox.len() + bytes.len());
        if needed > self.inbox.capacity() {
            let room = needed.next_power_of_two();
            self.room = Some(Charge::of(&services.memory, room as u64)?);
            self.inbox.reserve_exact(room - held);
        }
        self.inbox.extend(bytes);
        self.changes += 1;
        Ok(())
    }

    fn clear(&mut self) {
        (self.inbox, self.room) = (VecDeque::new(), None);
    }

    /// A copy that is closed, until the socket that holds the original is copied too.
    fn copy(&self, copier: &Copier) -> Result<Self, CopyError> {
        Ok(Self {
            name: self.name.clone(),
            room: Some(copier.charge(self.inbox.len() as u64)?),
            inbox: self.inbox.clone(),
            is_open: false,
            ..*self
        })
    }
}

/// Whether nothing more will arrive for `own`.
fn has_ended(own: &Side, peer: &Side, is_broken: bool) -> bool {
    is_broken || !own.reads || !peer.writes || !peer.is_open
}

fn refuses_writes(own: &Side, peer: &Side, is_broken: bool) -> bool {
    let has_a_reader = peer.is_open && peer.reads;
    is_broken || !own.writes || !(own.is_tcp() || has_a_reader)
}

impl Connection {
    /// The two sides of a connection between sockets with these names.
    pub fn pair(services: &Services, names: [Name; 2]) -> Result<[Self; 2], Errno> {
        let both = Arc::new(Mutex::new(Both {
            sides: names.map(Side::new),
            is_broken: false,
            host: None,
            _charge: Charge::of(&services.memory, OVERHEAD)?,
        }));
        Ok([0, 1].map(|side| Self {
            both: both.clone(),
            side,
        }))
    }

    /// A guest's side, and the host's, which has yet to [settle](Connection::settle) whether there is a connection.
    pub fn to_host(services: &Services, names: [Name; 2]) -> Result<[Self; 2], Errno> {
        let pair = Self::pair(services, names)?;
        pair[0].both.lock().host = Some(HostSide::default());
        Ok(pair)
    }

    pub fn is_to_host(&self) -> bool {
        self.both.lock().host.is_some()
    }

    pub fn is_awaited(&self) -> bool {
        let both = self.both.lock();
        both.sides[1].is_open && both.host.as_ref().is_some_and(|it| !it.has_answered)
    }

    pub fn settle(&self, outcome: Result<(), Errno>) {
        let both = &mut *self.both.lock();
        both.host.get_or_insert_default().has_answered = true;
        both.sides[0].changes += 1;
        if let Err(errno) = outcome {
            (both.sides[0].error, both.is_broken) = (Some(errno), true);
        }
    }

    /// Has `waker` woken when the guest next writes, makes room or closes.
    pub fn tell_of_changes(&self, waker: &Waker) {
        self.both.lock().host.get_or_insert_default().waker = Some(waker.clone());
    }

    pub fn has_peer(&self) -> bool {
        self.with(|_, peer, _| peer.is_open)
    }

    /// [`Connection::with`], for what the other side may be waiting for.
    fn change<T>(&self, act: impl FnOnce(&mut Side, &mut Side, &mut bool) -> T) -> T {
        let result = self.with(act);
        let waker = (self.both.lock().host.as_mut())
            .filter(|_| self.side == 0)
            .and_then(|it| it.waker.take());
        waker.into_iter().for_each(Waker::wake);
        result
    }

    pub fn copy(&self, copier: &mut Copier) -> Result<Self, CopyError> {
        let both = copier.shared(&self.both, |copier| {
            let original = self.both.lock();
            Ok(Mutex::new(Both {
                sides: [
                    original.sides[0].copy(copier)?,
                    original.sides[1].copy(copier)?,
                ],
                is_broken: original.is_broken,
                host: None,
                _charge: copier.charge(OVERHEAD)?,
            }))
        })?;
        both.lock().sides[self.side].is_open = true;
        Ok(Self {
            both,
            side: self.side,
        })
    }

    /// Calls `act` with this side, the other side, and whether the connection is broken.
    fn with<T>(&self, act: impl FnOnce(&mut Side, &mut Side, &mut bool) -> T) -> T {
        let Both {
            sides: [first, second],
            is_broken,
            ..
        } = &mut *self.both.lock();
        match self.side {
            0 => act(first, second, is_broken),
            _ => act(second, first, is_broken),
        }
    }

    pub fn own_name(&self) -> Name {
        self.with(|own, _, _| own.name.clone())
    }

    pub fn peer_name(&self) -> Name {
        self.with(|_, peer, _| peer.name.clone())
    }

    /// Fails with `EAGAIN` if nothing has arrived but something may yet.
    pub fn read(&self, into: &mut [u8], only_looks: bool) -> Result<usize, Errno> {
        self.change(|own, peer, is_broken| {
            if own.inbox.is_empty() {
                return match own.error.take() {
                    Some(errno) => Err(errno),
                    None if has_ended(own, peer, *is_broken) => Ok(0),
                    None => Err(Errno::AGAIN),
                };
            }
            let count = into.len().min(own.inbox.len());
            let (front, back) = own.inbox.as_slices();
            let (start, rest) = into[..count].split_at_mut(count.min(front.len()));
            start.copy_from_slice(&front[..start.len()]);
            rest.copy_from_slice(&back[..rest.len()]);
            if !only_looks {
                peer.changes += u64::from(!own.has_room());
                own.inbox.drain(..count);
            }
            if own.inbox.is_empty() && own.inbox.capacity() > IDLE_ROOM {
                own.clear();
            }
            Ok(count)
        })
    }

    /// Takes as many bytes as fit.
    pub fn write(&self, services: &Services, bytes: &[u8]) -> Result<usize, Errno> {
        self.change(|own, peer, is_broken| {
            let is_tcp = own.is_tcp();
            if let Some(errno) = own.error.take_if(|_| is_tcp) {
                return Err(errno);
            }
            if refuses_writes(own, peer, *is_broken) {
                return Err(Errno::PIPE);
            }
            if !peer.is_open {
                // TCP learns that the other side has gone only from the answer to this write.
                *is_broken = true;
                return Ok(bytes.len());
            }
            let count = bytes.len().min(peer.free());
            if count > 0 {
                peer.push(services, &bytes[..count])?;
            }
            Ok(count)
        })
    }

    pub fn shut_down(&self, reading: bool, writing: bool) -> Result<(), Errno> {
        self.change(|own, _, is_broken| {
            if *is_broken && own.is_tcp() {
                return Err(Errno::NOTCONN);
            }
            own.reads &= !reading;
            own.writes &= !writing;
            Ok(())
        })
    }

    /// Ends the connection both ways, with an error for the other side.
    pub fn reset(&self) {
        self.change(|_, peer, is_broken| {
            if !std::mem::replace(is_broken, true) {
                peer.error = Some(Errno::CONNRESET);
            }
        });
    }

    pub fn take_error(&self) -> Option<Errno> {
        self.with(|own, _, _| own.error.take())
    }

    pub fn unread(&self) -> usize {
        self.with(|own, _, _| own.inbox.len())
    }

    pub fn changes(&self) -> u64 {
        self.with(|own, _, _| own.changes)
    }

    pub fn readiness(&self) -> PollEvents {
        if self.is_awaited() {
            return PollEvents::empty();
        }
        self.with(|own, peer, is_broken| {
            let has_ended = has_ended(own, peer, *is_broken);
            let cannot_write = refuses_writes(own, peer, *is_broken);
            let mut events = PollEvents::empty();
            events.set(PollEvents::IN, has_ended || !own.inbox.is_empty());
            events.set(
                PollEvents::OUT,
                cannot_write || !peer.is_open || peer.has_room(),
            );
            events.set(PollEvents::RDHUP, has_ended);
            events.set(PollEvents::HUP, has_ended && cannot_write);
            events.set(PollEvents::ERR, own.error.is_some());
            events
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.unread() > 0 {
            self.reset();
        }
        self.change(|own, _, _| {
            own.is_open = false;
            own.clear();
        });
    }
}
