//! What `epoll_create1` makes: a set of open files to watch. Each wait asks them all, so no file need know who watches.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::File;
use crate::{
    CopyError, Errno,
    abi::{file::Fd, poll::*},
    descriptors::{Copier, Descriptors, OpenFile},
    services::Services,
    tree::Stat,
};

/// How many watches all of a kernel's sets may hold together, which bounds their memory and the work of one call.
const MAX_WATCHES: usize = 16_384;

/// A descriptor, and the id of the open file that it referred to.
type Key = (Fd, u64);

pub struct Epoll {
    inode: u64,
    services: Arc<Services>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watches: BTreeMap<Key, Watch>,
    /// Where the next wait starts, so that a short list of events starves no file.
    next: Key,
    /// An epoch at which nothing was ready. One call can ask about a set thousands of times.
    quiet_at: Option<u64>,
}

#[derive(Clone)]
struct Watch {
    open: Weak<OpenFile>,
    wanted: EpollEvent,
    /// It was for one event, which has been reported.
    is_spent: bool,
    /// If it is for edges, the file's count of changes and its events when they were last reported.
    reported: Option<(u64, PollEvents)>,
}

impl Watch {
    fn new(open: &Arc<OpenFile>, wanted: EpollEvent) -> Self {
        Self {
            open: Arc::downgrade(open),
            wanted,
            is_spent: false,
            reported: None,
        }
    }

    /// The file's count of changes and its events, if there is anything to report.
    fn news(&self) -> Option<(u64, PollEvents)> {
        let open = self.open.upgrade().filter(|_| !self.is_spent)?;
        let wanted = PollEvents::from_bits_retain(self.wanted.events as u16)
            | PollEvents::ERR
            | PollEvents::HUP;
        let events = Some(events_of(&open) & wanted).filter(|it| !it.is_empty())?;
        let changes = open.file.changes();
        let is_old = self
            .reported
            .is_some_and(|(then, told)| then == changes && told.contains(events));
        (!is_old).then_some((changes, events))
    }

    fn is_of_a_set(&self) -> bool {
        self.open
            .upgrade()
            .is_some_and(|it| it.kind::<Epoll>().is_some())
    }
}

/// What a file is ready for, under each name that a program may ask by.
pub fn events_of(open: &OpenFile) -> PollEvents {
    let mut events = open.file.readiness();
    events.set(PollEvents::RDNORM, events.contains(PollEvents::IN));
    events.set(PollEvents::WRNORM, events.contains(PollEvents::OUT));
    events
}

fn sets(descriptors: &Descriptors) -> impl Iterator<Item = &Epoll> {
    descriptors.open_files().filter_map(|it| it.kind())
}

impl Epoll {
    pub fn new(services: &Arc<Services>) -> Self {
        Self {
            inode: services.new_id(),
            services: services.clone(),
            state: Mutex::default(),
        }
    }

    /// Sets nest one deep, so that asking one can neither go round in a circle nor take long.
    fn check_nesting(
        &self,
        descriptors: &Descriptors,
        own_id: u64,
        inner: &Self,
    ) -> Result<(), Errno> {
        let is_watched =
            sets(descriptors).any(|it| it.state.lock().watches.keys().any(|key| key.1 == own_id));
        let has_sets = inner.state.lock().watches.values().any(Watch::is_of_a_set);
        match () {
            () if inner.inode == self.inode => Err(Errno::INVAL),
            () if is_watched || has_sets => Err(Errno::LOOP),
            () => Ok(()),
        }
    }

    fn check_room(descriptors: &Descriptors) -> Result<(), Errno> {
        let is_full = || {
            sets(descriptors)
                .map(|it| it.state.lock().watches.len())
                .sum::<usize>()
                >= MAX_WATCHES
        };
        if is_full() {
            sets(descriptors).for_each(|it| it.state.lock().forget_closed());
        }
        if is_full() { Err(Errno::NOSPC) } else { Ok(()) }
    }

    /// Watches `open`, which is the descriptor `fd`. `own_id` is that of the open file that this set is.
    pub fn add(
        &self,
        descriptors: &Descriptors,
        own_id: u64,
        fd: Fd,
        open: &Arc<OpenFile>,
        wanted: EpollEvent,
    ) -> Result<(), Errno> {
        if let Some(inner) = open.kind::<Self>() {
            self.check_nesting(descriptors, own_id, inner)?;
        }
        if self.state.lock().watches.contains_key(&(fd, open.id)) {
            return Err(Errno::EXIST);
        }
        Self::check_room(descriptors)?;
        self.state
            .lock()
            .watches
            .insert((fd, open.id), Watch::new(open, wanted));
        Ok(())
    }

    pub fn change(&self, fd: Fd, open: &Arc<OpenFile>, wanted: EpollEvent) -> Result<(), Errno> {
        let mut state = self.state.lock();
        *state.watches.get_mut(&(fd, open.id)).ok_or(Errno::NOENT)? = Watch::new(open, wanted);
        Ok(())
    }

    pub fn remove(&self, fd: Fd, open: &OpenFile) -> Result<(), Errno> {
        self.state
            .lock()
            .watches
            .remove(&(fd, open.id))
            .map(drop)
            .ok_or(Errno::NOENT)
    }

    /// Up to `most` events, which then count as reported.
    pub fn take_events(&self, most: usize) -> Vec<EpollEvent> {
        let state = &mut *self.state.lock();
        state.forget_closed();
        let in_turn = state
            .watches
            .range(state.next..)
            .chain(state.watches.range(..state.next));
        let news = in_turn.filter_map(|(&key, watch)| Some((key, watch.news()?)));
        let mut events = Vec::new();
        for (key, news) in news.take(most).collect::<Vec<_>>() {
            if let Some(watch) = state.watches.get_mut(&key) {
                watch.is_spent = watch.wanted.events & EPOLLONESHOT != 0;
                watch.reported = Some(news).filter(|_| watch.wanted.events & EPOLLET != 0);
                events.push(EpollEvent {
                    events: news.1.bits().into(),
                    padding: 0,
                    data: watch.wanted.data,
                });
            }
            state.next = if events.len() == most {
                (key.0, key.1 + 1)
            } else {
                Key::default()
            };
        }
        events
    }
}

impl State {
    fn forget_closed(&mut self) {
        self.watches
            .retain(|_, watch| watch.open.strong_count() > 0);
    }
}

impl File for Epoll {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(Stat::in_memory(0o600, self.inode, 0))
    }

    fn copy(&self, copier: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        let mut state = State::default();
        for (&key, watch) in &self.state.lock().watches {
            if let Some(open) = watch.open.upgrade() {
                let open = Arc::downgrade(&copier.open_file(&open)?);
                state.watches.insert(key, Watch { open, ..*watch });
            }
        }
        Ok(Box::new(Self {
            inode: self.inode,
            services: copier.services.clone(),
            state: Mutex::new(state),
        }))
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn readiness(&self) -> PollEvents {
        let (state, epoch) = (&mut *self.state.lock(), self.services.epoch());
        if state.quiet_at != Some(epoch) {
            // Starting at the one that was found makes the next question cheap too.
            let mut in_turn = state
                .watches
                .range(state.next..)
                .chain(state.watches.range(..state.next));
            if let Some((&key, _)) = in_turn.find(|(_, watch)| watch.news().is_some()) {
                state.next = key;
                return PollEvents::IN;
            }
            state.quiet_at = Some(epoch);
        }
        PollEvents::empty()
    }

    fn changes(&self) -> u64 {
        self.services.epoch()
    }
}
