//! Pipes and FIFOs.

use std::{collections::VecDeque, io::Read};

use super::{Id, Kind, OpenFile};
use crate::backend::wasm::kernel::{
    Answer, Caller, Kernel, Stop,
    abi::{Errno, flag::*, mode},
    fs::{FileId, Stat},
};

/// As on Linux. Each pipe counts this much against the block's memory.
pub(super) const CAPACITY: usize = 64 << 10;
/// `PIPE_BUF`: a write of up to this size is never interleaved with another.
pub(super) const ATOMIC_WRITE: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Pipe {
    pub buffer: VecDeque<u8>,
    pub readers: usize,
    pub writers: usize,
    /// How often it has been opened to read and to write, so that a waiting `open` misses no peer.
    pub opens: [u32; 2],
    pub fifo: Option<Stat>,
}

/// The pipes that an open file reads and writes.
#[derive(Clone, Copy)]
pub struct Ends {
    pub(super) read: Option<Id>,
    pub(super) write: Option<Id>,
}

impl Kernel {
    pub(super) fn new_pipe(&mut self, fifo: Option<Stat>) -> Result<Id, Errno> {
        if !self.memory.take(CAPACITY as u64) {
            return Err(Errno::NOMEM);
        }
        let id = self.files.new_id();
        self.files.pipes.insert(
            id,
            Pipe {
                fifo,
                ..Pipe::default()
            },
        );
        Ok(id)
    }

    pub(super) fn open_ends(&mut self, id: Id, flags: u32) -> Result<Ends, Errno> {
        let pipe = self.files.pipes.get_mut(&id).ok_or(Errno::NXIO)?;
        let (reads, writes) = (flags & O_ACCMODE != O_WRONLY, flags & O_ACCMODE != 0);
        pipe.readers += usize::from(reads);
        pipe.writers += usize::from(writes);
        pipe.opens = [
            pipe.opens[0].saturating_add(reads.into()),
            pipe.opens[1].saturating_add(writes.into()),
        ];
        self.wake();
        Ok(Ends {
            read: reads.then_some(id),
            write: writes.then_some(id),
        })
    }

    pub(super) fn close_ends(&mut self, ends: Ends) {
        for (id, reading) in [(ends.read, true), (ends.write, false)] {
            let Some((id, pipe)) = id.and_then(|id| Some((id, self.files.pipes.get_mut(&id)?)))
            else {
                continue;
            };
            *(if reading {
                &mut pipe.readers
            } else {
                &mut pipe.writers
            }) -= 1;
            if pipe.readers + pipe.writers == 0 {
                self.files.pipes.remove(&id);
                self.memory.give_back(CAPACITY as u64);
            }
        }
        self.wake();
    }

    pub(in super::super) fn make_pipe(
        &mut self,
        who: &mut Caller,
        address: u32,
        flags: u32,
    ) -> Result<u32, Errno> {
        who.memory.bytes(address, 8)?;
        self.check_room(who.pid, 2)?;
        let id = self.new_pipe(None)?;
        let mut numbers = [0; 2];
        for (number, access) in numbers.iter_mut().zip([0, O_WRONLY]) {
            let kind = Kind::Pipe(self.open_ends(id, access)?);
            *number = self.install(
                who.pid,
                OpenFile::new(kind, access | flags & O_NONBLOCK, Vec::new()),
                flags,
            )?;
        }
        who.memory.put_words(address, &numbers)?;
        Ok(0)
    }

    /// Fails with `EAGAIN` if the pipe is empty but may yet be written to.
    pub(super) fn read_pipe(&mut self, id: Id, into: &mut [u8]) -> Result<usize, Errno> {
        let pipe = self.files.pipes.get_mut(&id).ok_or(Errno::BADF)?;
        if pipe.buffer.is_empty() && pipe.writers > 0 {
            return Err(Errno::AGAIN);
        }
        let count = into.len().min(pipe.buffer.len());
        pipe.buffer.read_exact(&mut into[..count])?;
        self.wake();
        Ok(count)
    }

    /// Whether a write of this size must wait until all of it fits.
    pub(super) fn would_split(&self, id: Id, size: u64) -> bool {
        let lacks_room =
            |pipe: &Pipe| pipe.readers > 0 && pipe.buffer.len() + size as usize > CAPACITY;
        size <= ATOMIC_WRITE as u64 && self.files.pipes.get(&id).is_some_and(lacks_room)
    }

    pub(super) fn write_pipe(&mut self, id: Id, bytes: &[u8]) -> Result<usize, Errno> {
        let pipe = self
            .files
            .pipes
            .get_mut(&id)
            .filter(|pipe| pipe.readers > 0)
            .ok_or(Errno::PIPE)?;
        let count = bytes.len().min(CAPACITY - pipe.buffer.len());
        let wanted = (pipe.buffer.len() + count).next_power_of_two();
        pipe.buffer.reserve_exact(wanted - pipe.buffer.len());
        pipe.buffer.extend(&bytes[..count]);
        if count > 0 {
            self.wake();
        }
        Ok(count)
    }

    pub(in super::super) fn open_fifo(&mut self, stat: Stat, flags: u32) -> Result<Kind, Errno> {
        let open = self
            .files
            .pipes
            .iter()
            .find(|(_, pipe)| pipe.fifo.is_some_and(|fifo| fifo.id == stat.id));
        if flags & (O_ACCMODE | O_NONBLOCK) == O_WRONLY | O_NONBLOCK
            && open.is_none_or(|(_, pipe)| pipe.readers == 0)
        {
            return Err(Errno::NXIO);
        }
        let id = match open {
            Some((&id, _)) => id,
            None => self.new_pipe(Some(stat))?,
        };
        Ok(Kind::Pipe(self.open_ends(id, flags)?))
    }

    /// The host may give a deleted FIFO's inode to the next one, so an open FIFO takes a new identity.
    pub(in super::super) fn detach_fifo(&mut self, old: FileId) {
        for (&id, pipe) in &mut self.files.pipes {
            if let Some(fifo) = pipe.fifo.as_mut().filter(|fifo| fifo.id == old) {
                *fifo = Stat::in_memory(fifo.mode, id, 0);
                self.files.locks.move_to(old, fifo.id);
            }
        }
    }

    pub(super) fn pipe_stat(&self, ends: Ends) -> Stat {
        let id = ends.read.or(ends.write).unwrap_or_default();
        let fifo = self.files.pipes.get(&id).and_then(|pipe| pipe.fifo);
        fifo.unwrap_or_else(|| Stat::in_memory(mode::FIFO | 0o600, id, 0))
    }

    /// For a FIFO whose `open` must wait: how many peers it has, and has had.
    fn fifo_peers(&self, who: &Caller, number: u32) -> Option<(usize, u32)> {
        let file = self
            .file(who.pid, number)
            .ok()
            .filter(|file| file.flags & O_NONBLOCK == 0)?;
        let pipe = |id| self.files.pipes.get(&id).filter(|pipe| pipe.fifo.is_some());
        match file.ends()? {
            Ends {
                read: Some(id),
                write: None,
            } => pipe(id).map(|pipe| (pipe.writers, pipe.opens[1])),
            Ends {
                read: None,
                write: Some(id),
            } => pipe(id).map(|pipe| (pipe.readers, pipe.opens[0])),
            _ => None,
        }
    }

    /// Finishes an `open`, which for a FIFO waits until the other end is opened too.
    pub(in super::super) fn await_fifo_peer(&mut self, who: &Caller, number: u32) -> Answer {
        let Some((0, seen)) = self.fifo_peers(who, number) else {
            return Ok(number);
        };
        self.thread(who.tid)?.wait.progress = u64::from(seen) << 32 | u64::from(number + 1);
        let stop = self.wait(who, None, Errno::RESTART);
        if matches!(stop, Stop::Error(_)) {
            self.close(who.pid, number)?;
        }
        Err(stop)
    }

    /// `None` unless this is a later attempt of such an `open`.
    pub(in super::super) fn resume_fifo_open(&mut self, who: &Caller) -> Option<Answer> {
        let progress = self.thread(who.tid).ok()?.wait.progress;
        let number = (progress as u32).checked_sub(1)?;
        Some(match self.fifo_peers(who, number) {
            Some((_, opens)) if opens == (progress >> 32) as u32 => {
                self.await_fifo_peer(who, number)
            }
            _ => Ok(number),
        })
    }
}
