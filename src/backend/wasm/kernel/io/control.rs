//! `fcntl` and `ioctl`.

use super::pipes::CAPACITY;
use crate::backend::wasm::kernel::{
    Answer, Caller, Kernel, Pid,
    abi::{Errno, flag::*},
};

impl Kernel {
    fn mark(&mut self, pid: Pid, number: u32, close_on_exec: bool) -> Result<u32, Errno> {
        self.process(pid)?
            .descriptors
            .0
            .get_mut(&number)
            .ok_or(Errno::BADF)?
            .close_on_exec = close_on_exec;
        Ok(0)
    }

    fn set_flags(&mut self, pid: Pid, number: u32, which: u32, flags: u32) -> Result<u32, Errno> {
        let file = self.file_mut(pid, number)?;
        file.flags = file.flags & !which | flags & which;
        Ok(0)
    }

    pub(in super::super) fn control(
        &mut self,
        who: &mut Caller,
        number: u32,
        command: u32,
        argument: u32,
    ) -> Answer {
        const DUPFD: u32 = 0;
        const GETFD: u32 = 1;
        const SETFD: u32 = 2;
        const GETFL: u32 = 3;
        const SETFL: u32 = 4;
        const GETLK: u32 = 12;
        const SETLK: u32 = 13;
        const SETLKW: u32 = 14;
        const DUPFD_CLOEXEC: u32 = 1030;
        const SETPIPE_SZ: u32 = 1031;
        const GETPIPE_SZ: u32 = 1032;
        let file = self.file(who.pid, number)?;
        Ok(match command {
            DUPFD | DUPFD_CLOEXEC => {
                self.duplicate(who.pid, number, argument, command == DUPFD_CLOEXEC)?
            }
            GETFD => self.descriptor(who.pid, number)?.close_on_exec.into(),
            SETFD => self.mark(who.pid, number, argument & 1 != 0)?,
            GETFL => file.flags,
            SETFL => self.set_flags(who.pid, number, O_APPEND | O_NONBLOCK, argument)?,
            GETLK => self.test_lock(who, number, argument)?,
            SETLK | SETLKW => self.lock_range(who, number, argument, command == SETLKW)?,
            SETPIPE_SZ if file.ends().is_some() && argument as usize > CAPACITY => {
                Err(Errno::PERM)?
            }
            SETPIPE_SZ | GETPIPE_SZ if file.ends().is_some() => CAPACITY as u32,
            _ => Err(Errno::INVAL)?,
        })
    }

    /// Nothing is a terminal.
    pub(in super::super) fn device_control(
        &mut self,
        who: &mut Caller,
        number: u32,
        request: u32,
        argument: u32,
    ) -> Result<u32, Errno> {
        const FIONREAD: u32 = 0x541b;
        const FIONBIO: u32 = 0x5421;
        const FIONCLEX: u32 = 0x5450;
        const FIOCLEX: u32 = 0x5451;
        let file = self.file(who.pid, number)?;
        match request {
            FIONREAD => {
                let waiting = match file.ends() {
                    Some(ends) => ends
                        .read
                        .and_then(|id| self.files.pipes.get(&id))
                        .map_or(0, |it| it.buffer.len() as u64),
                    None => self
                        .stat_open(who.pid, number)?
                        .size
                        .saturating_sub(file.offset),
                };
                who.memory
                    .put_words(argument, &[waiting as u32])
                    .map(|()| 0)
            }
            FIONBIO => self.set_flags(
                who.pid,
                number,
                O_NONBLOCK,
                if who.memory.word(argument)? == 0 {
                    0
                } else {
                    O_NONBLOCK
                },
            ),
            FIONCLEX | FIOCLEX => self.mark(who.pid, number, request == FIOCLEX),
            _ => Err(Errno::NOTTY),
        }
    }
}
