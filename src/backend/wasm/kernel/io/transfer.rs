//! Reading, writing and seeking.

use std::os::unix::fs::FileExt;

use super::{Content, Device, Kind};
use crate::backend::wasm::kernel::{
    Answer, Caller, Kernel, Pid, Stop,
    abi::{Errno, flag::O_NONBLOCK, signal},
    fs::Listing,
    memory::Memory,
};

/// Bounds the work of one attempt; a larger transfer takes several turns.
const MAX_BYTES_PER_TURN: usize = 256 << 10;
/// Linux's `IOV_MAX`, and its largest transfer.
const MAX_BUFFERS: u32 = 1024;
const MAX_TRANSFER: u64 = 0x7fff_f000;

/// Addresses and lengths in a guest's memory.
pub struct Buffers(Vec<[u32; 2]>);

impl Buffers {
    pub fn one(address: u32, length: u32) -> Self {
        Self(vec![[address, length]])
    }

    pub fn list(memory: &mut Memory, address: u32, count: u32) -> Result<Self, Errno> {
        if count > MAX_BUFFERS {
            return Err(Errno::INVAL);
        }
        (0..count)
            .map(|index| memory.words(address.wrapping_add(index * 8)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    fn total(&self) -> u64 {
        self.0
            .iter()
            .map(|&[_, length]| u64::from(length))
            .sum::<u64>()
            .min(MAX_TRANSFER)
    }

    /// The pieces of one turn's work, after `done` bytes.
    fn pieces(&self, mut done: u64) -> impl Iterator<Item = (u32, usize)> {
        let mut room = MAX_BYTES_PER_TURN.min(self.total().saturating_sub(done) as usize);
        self.0.iter().filter_map(move |&[address, length]| {
            let skipped = done.min(length.into());
            let taken = room.min((u64::from(length) - skipped) as usize);
            (done, room) = (done - skipped, room - taken);
            (taken > 0).then_some((address.saturating_add(skipped as u32), taken))
        })
    }
}

impl Content {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Image(image, index) => image.entry(*index).map_or(&[], |entry| entry.content),
            Self::Script(code) => code,
        }
    }
}

/// An error counts only if nothing has been transferred.
fn so_far(done: u64, stop: impl Into<Stop>) -> Answer {
    match stop.into() {
        Stop::Error(_) if done > 0 => Ok(done as u32),
        stop => Err(stop),
    }
}

impl Kernel {
    /// The outcome of a transfer that found its pipe empty or full.
    fn stalled(&self, who: &Caller, flags: u32) -> Stop {
        if flags & O_NONBLOCK == 0 {
            self.wait(who, None, Errno::RESTART)
        } else {
            Errno::AGAIN.into()
        }
    }

    fn check_position(&self, pid: Pid, number: u32, position: Option<u64>) -> Result<(), Errno> {
        match (position, &self.file(pid, number)?.kind) {
            (Some(_), Kind::Pipe(_) | Kind::Socket(_) | Kind::Output(_)) => Err(Errno::SPIPE),
            (Some(position), _) if position.cast_signed() < 0 => Err(Errno::INVAL),
            _ => Ok(()),
        }
    }

    pub(in super::super) fn read(
        &mut self,
        who: &mut Caller,
        number: u32,
        buffers: &Buffers,
        position: Option<u64>,
    ) -> Answer {
        self.read_with(who, number, buffers, position, 0)
    }

    pub(super) fn read_with(
        &mut self,
        who: &mut Caller,
        number: u32,
        buffers: &Buffers,
        position: Option<u64>,
        flags: u32,
    ) -> Answer {
        self.check_position(who.pid, number, position)?;
        let file = self.file(who.pid, number)?;
        if !file.reads() {
            Err(Errno::BADF)?;
        }
        let (flags, is_stream) = (flags | file.flags, file.ends().is_some());
        let mut done = self.thread(who.tid)?.wait.progress;
        for (address, length) in buffers.pieces(done) {
            let offset = position.map(|position| position + done);
            let count = match who
                .memory
                .bytes(address, length)
                .and_then(|into| self.read_some(who.pid, number, into, offset))
            {
                Ok(count) => count,
                Err(Errno::AGAIN) if done == 0 => return Err(self.stalled(who, flags)),
                Err(errno) => return so_far(done, errno),
            };
            done += count as u64;
            if count < length {
                return Ok(done as u32);
            }
        }
        self.thread(who.tid)?.wait.progress = done;
        if done < buffers.total() && !is_stream {
            Err(Stop::Again)
        } else {
            Ok(done as u32)
        }
    }

    fn read_some(
        &mut self,
        pid: Pid,
        number: u32,
        into: &mut [u8],
        position: Option<u64>,
    ) -> Result<usize, Errno> {
        let file = self.file_mut(pid, number)?;
        if let Some(ends) = file.ends() {
            return ends.read.map_or(Ok(0), |pipe| self.read_pipe(pipe, into));
        }
        let offset = position.unwrap_or(file.offset);
        let count = match &file.kind {
            Kind::Host(host) => host.file.read_at(into, offset)?,
            Kind::Bytes(content, _) => {
                let rest = content
                    .bytes()
                    .get(usize::try_from(offset).unwrap_or(usize::MAX)..)
                    .unwrap_or_default();
                let count = rest.len().min(into.len());
                into[..count].copy_from_slice(&rest[..count]);
                count
            }
            Kind::Device(Device::Null, _) | Kind::Output(_) => return Ok(0),
            Kind::Device(Device::Random, _) => {
                return getrandom::fill(into)
                    .map(|()| into.len())
                    .map_err(|_| Errno::IO);
            }
            Kind::Device(..) => {
                into.fill(0);
                return Ok(into.len());
            }
            Kind::Directory(_) => return Err(Errno::ISDIR),
            _ => return Err(Errno::NOTCONN),
        };
        if position.is_none() {
            file.offset += count as u64;
        }
        Ok(count)
    }

    pub(in super::super) fn write(
        &mut self,
        who: &mut Caller,
        number: u32,
        buffers: &Buffers,
        position: Option<u64>,
    ) -> Answer {
        self.write_with(who, number, buffers, position, 0, true)
    }

    pub(super) fn write_with(
        &mut self,
        who: &mut Caller,
        number: u32,
        buffers: &Buffers,
        position: Option<u64>,
        flags: u32,
        signals: bool,
    ) -> Answer {
        self.check_position(who.pid, number, position)?;
        let file = self.file(who.pid, number)?;
        if !file.writes() {
            Err(Errno::BADF)?;
        }
        let (flags, pipe) = (flags | file.flags, file.ends().and_then(|ends| ends.write));
        let mut done = self.thread(who.tid)?.wait.progress;
        if done == 0 && pipe.is_some_and(|pipe| self.would_split(pipe, buffers.total())) {
            return Err(self.stalled(who, flags));
        }
        for (address, length) in buffers.pieces(done) {
            let offset = position.map(|position| position + done);
            let count = match who
                .memory
                .bytes(address, length)
                .and_then(|from| self.write_some(who.pid, number, from, offset))
            {
                Ok(count) => count,
                Err(errno) => {
                    if errno == Errno::PIPE && signals {
                        self.raise(who.pid, signal::PIPE, who.pid);
                    }
                    return so_far(done, errno);
                }
            };
            done += count as u64;
            if count < length {
                self.thread(who.tid)?.wait.progress = done;
                return if pipe.is_some() {
                    so_far(done, self.stalled(who, flags))
                } else {
                    Ok(done as u32)
                };
            }
        }
        self.thread(who.tid)?.wait.progress = done;
        if done < buffers.total() {
            Err(Stop::Again)
        } else {
            Ok(done as u32)
        }
    }

    fn write_some(
        &mut self,
        pid: Pid,
        number: u32,
        bytes: &[u8],
        position: Option<u64>,
    ) -> Result<usize, Errno> {
        let file = self.file(pid, number)?;
        if let Some(ends) = file.ends() {
            return self.write_pipe(ends.write.ok_or(Errno::PIPE)?, bytes);
        }
        match file.kind {
            Kind::Host(_) => {
                let (end, count) =
                    self.write_host_file(pid, number, bytes, position.unwrap_or(file.offset))?;
                if position.is_none() {
                    self.file_mut(pid, number)?.offset = end;
                }
                return Ok(count);
            }
            Kind::Output(stream) => self.output.write(stream, bytes),
            Kind::Device(Device::Full, _) => return Err(Errno::NOSPC),
            Kind::Device(..) => {}
            _ => return Err(Errno::NOTCONN),
        }
        Ok(bytes.len())
    }

    pub(in super::super) fn seek(
        &mut self,
        who: &mut Caller,
        number: u32,
        distance: i64,
        result: u32,
        whence: u32,
    ) -> Result<u32, Errno> {
        self.check_position(who.pid, number, Some(0))?;
        let size = match whence {
            0 | 1 => 0,
            _ => self.stat_open(who.pid, number)?.size,
        };
        let file = self.file_mut(who.pid, number)?;
        let offset = match whence {
            0..=2 => [0, file.offset, size][whence as usize].checked_add_signed(distance),
            // SEEK_DATA and SEEK_HOLE, for a file without holes.
            3 | 4 if distance.cast_unsigned() >= size => return Err(Errno::NXIO),
            3 => Some(distance.cast_unsigned()),
            4 => Some(size),
            _ => None,
        };
        let offset = offset
            .filter(|offset| offset.cast_signed() >= 0)
            .ok_or(Errno::INVAL)?;
        match &mut file.kind {
            Kind::Directory(listing) if whence == 0 && offset == 0 => {
                *listing = Listing::new(listing.stat)
            }
            Kind::Directory(_) if distance != 0 => return Err(Errno::INVAL),
            Kind::Directory(_) | Kind::Device(..) => {}
            _ => file.offset = offset,
        }
        who.memory.put_long(result, file.offset)?;
        Ok(0)
    }
}
