//! Pipes and FIFOs: a bounded queue of bytes, and the ends through which it is read and written.

use std::{collections::VecDeque, io::Read, sync::Arc};

use parking_lot::Mutex;

use super::{Context, File};
use crate::{
    Charge, CopyError, Errno,
    abi::{
        file::{OpenFlags, PIPE_BUF},
        mode,
        poll::PollEvents,
    },
    descriptors::{Copier, Descriptors},
    services::Services,
    tree::{FileId, Stat},
};

/// A new pipe's size, as on Linux, and the greatest. Each pipe counts this much against the memory limit.
const CAPACITY: usize = 64 << 10;

pub struct Pipe {
    state: Mutex<State>,
    _charge: Charge,
}

#[derive(Clone)]
struct State {
    buffer: VecDeque<u8>,
    size: usize,
    readers: Peers,
    writers: Peers,
    /// How many writes there have been.
    arrivals: u64,
    /// How many reads, or changes of its size, have found it full.
    departures: u64,
    stat: Stat,
}

impl State {
    /// Whether a writer that polls is told to wait.
    fn is_full(&self) -> bool {
        self.buffer.len() + PIPE_BUF > self.size
    }
}

/// The open files at one end of a pipe.
#[derive(Clone, Copy, Default)]
pub struct Peers {
    pub open: usize,
    /// How many there have ever been, so that a FIFO's waiting `open` misses none.
    pub opened: u32,
}

impl Peers {
    fn add(&mut self) {
        self.open += 1;
        self.opened = self.opened.saturating_add(1);
    }
}

impl Pipe {
    pub fn new(services: &Services) -> Result<Arc<Self>, Errno> {
        let stat = Stat::in_memory(mode::FIFO | 0o600, services.new_id(), 0);
        Self::with_stat(services, stat)
    }

    fn with_stat(services: &Services, stat: Stat) -> Result<Arc<Self>, Errno> {
        let state = State {
            buffer: VecDeque::new(),
            size: CAPACITY,
            readers: Peers::default(),
            writers: Peers::default(),
            arrivals: 0,
            departures: 0,
            stat,
        };
        Ok(Arc::new(Self {
            _charge: Charge::of(&services.memory, CAPACITY as u64)?,
            state: Mutex::new(state),
        }))
    }

    /// The pipe behind a FIFO, if any process has that open.
    fn of_fifo(descriptors: &Descriptors, id: FileId) -> Option<&Arc<Self>> {
        let ends = descriptors.open_files().filter_map(|it| it.kind::<Ends>());
        (ends.map(|it| &it.pipe)).find(|pipe| pipe.state.lock().stat.id == id)
    }

    /// The same bytes in a forked session, with no end open yet.
    fn copy(self: &Arc<Self>, copier: &mut Copier) -> Result<Arc<Self>, CopyError> {
        copier.shared(self, |copier| {
            let mut state = self.state.lock().clone();
            (state.readers.open, state.writers.open) = (0, 0);
            Ok(Self {
                _charge: copier.charge(CAPACITY as u64)?,
                state: Mutex::new(state),
            })
        })
    }
}

pub struct Reader(Arc<Pipe>);

impl Reader {
    pub fn new(pipe: &Arc<Pipe>) -> Self {
        pipe.state.lock().readers.add();
        Self(pipe.clone())
    }

    /// Fails with `EAGAIN` if the pipe is empty but may yet be written to.
    pub fn read(&self, into: &mut [u8]) -> Result<usize, Errno> {
        let mut state = self.0.state.lock();
        if state.buffer.is_empty() && state.writers.open > 0 {
            return Err(Errno::AGAIN);
        }
        let count = into.len().min(state.buffer.len());
        state.departures += u64::from(state.is_full());
        state.buffer.read_exact(&mut into[..count])?;
        Ok(count)
    }

    pub fn unread(&self) -> usize {
        self.0.state.lock().buffer.len()
    }

    pub fn readiness(&self) -> PollEvents {
        let (state, mut events) = (self.0.state.lock(), PollEvents::empty());
        let has_ended = state.writers.open == 0 && state.writers.opened > 0;
        events.set(PollEvents::IN, !state.buffer.is_empty());
        events.set(PollEvents::HUP, has_ended);
        events
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.state.lock().readers.open -= 1;
    }
}

pub struct Writer(Arc<Pipe>);

impl Writer {
    pub fn new(pipe: &Arc<Pipe>) -> Self {
        pipe.state.lock().writers.add();
        Self(pipe.clone())
    }

    /// Takes as many bytes as fit.
    pub fn write(&self, bytes: &[u8]) -> Result<usize, Errno> {
        let mut state = self.0.state.lock();
        if state.readers.open == 0 {
            return Err(Errno::PIPE);
        }
        let held = state.buffer.len();
        let count = bytes.len().min(state.size - held);
        (state.buffer).reserve_exact((held + count).next_power_of_two() - held);
        state.buffer.extend(&bytes[..count]);
        state.arrivals += u64::from(count > 0);
        Ok(count)
    }

    /// A write of up to `PIPE_BUF` bytes is never interleaved with another.
    pub fn would_split(&self, size: u64) -> bool {
        let state = self.0.state.lock();
        let room = (state.size - state.buffer.len()) as u64;
        size <= PIPE_BUF as u64 && state.readers.open > 0 && size > room
    }

    pub fn readiness(&self) -> PollEvents {
        let (state, mut events) = (self.0.state.lock(), PollEvents::empty());
        events.set(PollEvents::OUT, !state.is_full());
        events.set(PollEvents::ERR, state.readers.open == 0);
        events
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.state.lock().writers.open -= 1;
    }
}

/// A pipe or a FIFO as an open file, which has one of its ends or both.
pub struct Ends {
    pipe: Arc<Pipe>,
    reader: Option<Reader>,
    writer: Option<Writer>,
}

impl Ends {
    pub fn new(pipe: &Arc<Pipe>, flags: OpenFlags) -> Self {
        let access = flags & OpenFlags::ACCMODE;
        Self {
            pipe: pipe.clone(),
            reader: (access != OpenFlags::WRONLY).then(|| Reader::new(pipe)),
            writer: (!access.is_empty()).then(|| Writer::new(pipe)),
        }
    }

    /// Opens the FIFO that `stat` describes, without waiting for the other end.
    pub fn of_fifo(
        descriptors: &Descriptors,
        services: &Services,
        stat: Stat,
        flags: OpenFlags,
    ) -> Result<Self, Errno> {
        let open = Pipe::of_fifo(descriptors, stat.id);
        let needs_reader = flags & (OpenFlags::ACCMODE | OpenFlags::NONBLOCK)
            == OpenFlags::WRONLY | OpenFlags::NONBLOCK;
        if needs_reader && open.is_none_or(|pipe| pipe.state.lock().readers.open == 0) {
            return Err(Errno::NXIO);
        }
        let pipe = open
            .cloned()
            .map_or_else(|| Pipe::with_stat(services, stat), Ok)?;
        services.wake();
        Ok(Self::new(&pipe, flags))
    }

    pub fn size(&self) -> usize {
        self.pipe.state.lock().size
    }

    /// Rounds `size` up as Linux does, and returns the result.
    pub fn resize(&self, size: usize) -> Result<usize, Errno> {
        if size > CAPACITY {
            return Err(Errno::PERM);
        }
        let (mut state, size) = (
            self.pipe.state.lock(),
            size.max(PIPE_BUF).next_power_of_two(),
        );
        if size < state.buffer.len() {
            return Err(Errno::BUSY);
        }
        state.departures += u64::from(state.is_full());
        state.size = size;
        Ok(size)
    }

    /// The files at the other end, if this has only one.
    pub fn peers(&self) -> Option<Peers> {
        let state = self.pipe.state.lock();
        match (&self.reader, &self.writer) {
            (Some(_), None) => Some(state.writers),
            (None, Some(_)) => Some(state.readers),
            _ => None,
        }
    }
}

/// The host may give a deleted FIFO's inode to the next one, so one that is still open takes a new identity.
pub fn detach_fifo(descriptors: &mut Descriptors, services: &Services, old: FileId) {
    if let Some(pipe) = Pipe::of_fifo(descriptors, old).cloned() {
        let stat = &mut pipe.state.lock().stat;
        *stat = Stat::in_memory(stat.mode, services.new_id(), 0);
        descriptors.locks.move_to(old, stat.id);
    }
}

impl File for Ends {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(self.pipe.state.lock().stat)
    }

    fn copy(&self, copier: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        let pipe = self.pipe.copy(copier)?;
        Ok(Box::new(Self {
            reader: self.reader.as_ref().map(|_| Reader::new(&pipe)),
            writer: self.writer.as_ref().map(|_| Writer::new(&pipe)),
            pipe,
        }))
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn read(&self, _: &mut Context, into: &mut [u8], _: u64) -> Result<usize, Errno> {
        self.reader.as_ref().ok_or(Errno::BADF)?.read(into)
    }

    fn write(&self, _: &mut Context, bytes: &[u8], _: u64) -> Result<usize, Errno> {
        self.writer.as_ref().ok_or(Errno::BADF)?.write(bytes)
    }

    fn would_split(&self, size: u64) -> bool {
        self.writer.as_ref().is_some_and(|it| it.would_split(size))
    }

    fn readiness(&self) -> PollEvents {
        let reading = self.reader.iter().map(Reader::readiness);
        (reading.chain(self.writer.iter().map(Writer::readiness))).collect()
    }

    fn changes(&self) -> u64 {
        let state = self.pipe.state.lock();
        let arrivals = self.reader.as_ref().map_or(0, |_| state.arrivals);
        arrivals + self.writer.as_ref().map_or(0, |_| state.departures)
    }

    fn unread(&self) -> Option<usize> {
        Some(self.reader.as_ref().map_or(0, Reader::unread))
    }

    fn reopen(&self, flags: OpenFlags) -> Result<Box<dyn File>, Errno> {
        Ok(Box::new(Self::new(&self.pipe, flags)))
    }
}
