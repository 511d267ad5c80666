//! Waiting for descriptors.

use std::time::Instant;

use super::{
    Kind,
    pipes::{ATOMIC_WRITE, CAPACITY},
};
use crate::backend::wasm::kernel::{Answer, Caller, Kernel, Pid, abi::Errno};

const IN: u32 = 0x1;
const OUT: u32 = 0x4;
const ERROR: u32 = 0x8;
const HUNG_UP: u32 = 0x10;
const INVALID: u32 = 0x20;
/// `POLLRDNORM` and `POLLWRNORM` are these shifted by 6.
const NORMAL_SHIFT: u32 = 6;

/// Bounds the work of one attempt: the most descriptors that a process can have.
const MAX_WATCHED: u32 = 4096;

impl Kernel {
    fn readiness(&self, pid: Pid, number: u32) -> u32 {
        let Ok(file) = self.file(pid, number) else {
            return INVALID;
        };
        let Some(ends) = file.ends() else {
            return match &file.kind {
                Kind::Socket(socket) => {
                    if socket.has_callers() {
                        IN
                    } else {
                        0
                    }
                }
                Kind::Output(_) => OUT,
                _ => IN | OUT,
            };
        };
        let mut events = 0;
        if let Some(pipe) = ends.read.and_then(|id| self.files.pipes.get(&id)) {
            let ended = pipe.writers == 0 && pipe.opens[1] > 0;
            events |= if !pipe.buffer.is_empty() || (ended && matches!(file.kind, Kind::Socket(_)))
            {
                IN
            } else {
                0
            };
            events |= if ended { HUNG_UP } else { 0 };
        }
        if let Some(pipe) = ends.write.and_then(|id| self.files.pipes.get(&id)) {
            events |= if pipe.buffer.len() + ATOMIC_WRITE <= CAPACITY {
                OUT
            } else {
                0
            };
            events |= if pipe.readers == 0 { ERROR } else { 0 };
        }
        events
    }

    /// Returns `ready` if there are any or the time is up, and otherwise waits.
    fn ready_or_wait(&mut self, who: &mut Caller, ready: u32, timeout: u32) -> Answer {
        let span = who.memory.timeout(timeout)?;
        let until = self.deadline(who, span)?;
        if ready > 0 || until.is_some_and(|until| until <= Instant::now()) {
            return Ok(ready);
        }
        Err(self.wait(who, until, Errno::INTR))
    }

    pub(in super::super) fn poll(
        &mut self,
        who: &mut Caller,
        list: u32,
        count: u32,
        timeout: u32,
        mask: u32,
    ) -> Answer {
        if count > MAX_WATCHED {
            Err(Errno::INVAL)?;
        }
        self.with_mask(who, mask, |kernel, who| {
            let mut ready = 0;
            for address in (0..count).map(|index| list.wrapping_add(index * 8)) {
                let [number, wanted] = who.memory.words(address)?;
                let wanted = wanted & 0xffff;
                let events = if number.cast_signed() < 0 {
                    0
                } else {
                    kernel.readiness(who.pid, number)
                };
                let events = (events | (events & (IN | OUT)) << NORMAL_SHIFT)
                    & (wanted | ERROR | HUNG_UP | INVALID);
                who.memory
                    .put_words(address, &[number, wanted | events << 16])?;
                ready += u32::from(events != 0);
            }
            kernel.ready_or_wait(who, ready, timeout)
        })
    }

    pub(in super::super) fn select(
        &mut self,
        who: &mut Caller,
        count: u32,
        sets: [u32; 3],
        timeout: u32,
        mask: u32,
    ) -> Answer {
        if count > MAX_WATCHED {
            Err(Errno::INVAL)?;
        }
        let mask = if mask == 0 { 0 } else { who.memory.word(mask)? };
        self.with_mask(who, mask, |kernel, who| {
            let (mut ready, mut results) = (0, Vec::new());
            for (address, wanted) in sets
                .into_iter()
                .zip([IN | HUNG_UP | ERROR, OUT | ERROR, 0])
                .filter(|set| set.0 != 0)
            {
                let asked = who.memory.bytes(address, count.div_ceil(8) as usize)?;
                let mut result = vec![0; asked.len()];
                for number in
                    (0..count as usize).filter(|number| asked[number / 8] >> (number % 8) & 1 != 0)
                {
                    match kernel.readiness(who.pid, number as u32) {
                        INVALID => Err(Errno::BADF)?,
                        events if events & wanted != 0 => {
                            result[number / 8] |= 1 << (number % 8);
                            ready += 1;
                        }
                        _ => {}
                    }
                }
                results.push((address, result));
            }
            let ready = kernel.ready_or_wait(who, ready, timeout)?;
            results
                .iter()
                .try_for_each(|(address, result)| who.memory.put(*address, result))?;
            Ok(ready)
        })
    }
}
