//! What `eventfd` makes: a number that writers add to and a reader takes.

use parking_lot::Mutex;

use super::{Context, File};
use crate::{
    CopyError, Errno, abi::poll::PollEvents, descriptors::Copier, services::Services, tree::Stat,
};

const MOST: u64 = u64::MAX - 1;

pub struct EventCounter {
    inode: u64,
    /// A read takes one and not all.
    is_semaphore: bool,
    state: Mutex<State>,
}

#[derive(Clone, Copy)]
struct State {
    count: u64,
    changes: u64,
}

impl EventCounter {
    pub fn new(services: &Services, count: u64, is_semaphore: bool) -> Self {
        let state = Mutex::new(State { count, changes: 0 });
        Self {
            inode: services.new_id(),
            is_semaphore,
            state,
        }
    }
}

impl File for EventCounter {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(Stat::in_memory(0o600, self.inode, 0))
    }

    fn copy(&self, _: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        Ok(Box::new(Self {
            state: Mutex::new(*self.state.lock()),
            ..*self
        }))
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn is_datagram(&self) -> bool {
        true
    }

    fn read(&self, _: &mut Context, into: &mut [u8], _: u64) -> Result<usize, Errno> {
        let (into, mut state) = (
            into.first_chunk_mut().ok_or(Errno::INVAL)?,
            self.state.lock(),
        );
        let taken = match state.count {
            0 => return Err(Errno::AGAIN),
            _ if self.is_semaphore => 1,
            all => all,
        };
        state.changes += u64::from(state.count == MOST);
        state.count -= taken;
        *into = taken.to_le_bytes();
        Ok(into.len())
    }

    fn write(&self, _: &mut Context, bytes: &[u8], _: u64) -> Result<usize, Errno> {
        let added = bytes.first_chunk().map(|&it| u64::from_le_bytes(it));
        let (added, mut state) = (
            added.filter(|&it| it <= MOST).ok_or(Errno::INVAL)?,
            self.state.lock(),
        );
        state.count = state
            .count
            .checked_add(added)
            .filter(|&it| it <= MOST)
            .ok_or(Errno::AGAIN)?;
        state.changes += 1;
        Ok(size_of::<u64>())
    }

    fn readiness(&self) -> PollEvents {
        let (count, mut events) = (self.state.lock().count, PollEvents::empty());
        events.set(PollEvents::IN, count > 0);
        events.set(PollEvents::OUT, count < MOST);
        events
    }

    fn changes(&self) -> u64 {
        self.state.lock().changes
    }
}
