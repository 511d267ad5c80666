//! Clocks, sleep, randomness, identity and resource limits.

use std::time::{Duration, Instant, SystemTime};

use super::{
    Answer, Caller, Kernel, Stop,
    abi::{Errno, USER},
    memory::split,
};

/// The shim asks for no more at once, which bounds one call's work.
const MAX_RANDOM_BYTES: u32 = 1 << 16;
const TICKS_PER_SECOND: u128 = 100;

fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn monotonic_clock() -> Duration {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Duration::try_from(now).unwrap_or_default()
}

pub(super) fn random(who: &mut Caller, address: u32, length: u32) -> Result<u32, Errno> {
    if length > MAX_RANDOM_BYTES {
        return Err(Errno::INVAL);
    }
    getrandom::fill(who.memory.bytes(address, length as usize)?).map_err(|_| Errno::IO)?;
    Ok(0)
}

pub(super) fn name(who: &mut Caller, address: u32) -> Result<u32, Errno> {
    const FIELD: usize = 65;
    let fields = [
        "Linux",
        "fumehood",
        "6.1.0-fumehood",
        concat!("fumehood ", env!("CARGO_PKG_VERSION")),
        "wasm32",
        "",
    ];
    let record = who.memory.bytes(address, FIELD * fields.len())?;
    record.fill(0);
    for (slot, text) in record.chunks_mut(FIELD).zip(fields) {
        slot[..text.len()].copy_from_slice(text.as_bytes());
    }
    Ok(0)
}

impl Kernel {
    /// WASI's `clock_time_get`.
    pub(super) fn clock(
        &mut self,
        who: &mut Caller,
        clock: u32,
        address: u32,
    ) -> Result<u32, Errno> {
        let now = match clock {
            0 => wall_clock(),
            1 => monotonic_clock(),
            _ => self.process(who.pid)?.cpu,
        };
        who.memory.put_long(address, now.as_nanos() as u64)?;
        Ok(0)
    }

    pub(super) fn sleep(
        &mut self,
        who: &mut Caller,
        clock: u32,
        flags: u32,
        time: u32,
        left: u32,
    ) -> Answer {
        let time = who.memory.timeout(time)?.ok_or(Errno::FAULT)?;
        let absolute = flags & 1 != 0;
        let span = match (absolute, clock) {
            (false, _) => time,
            (true, 0) => time.saturating_sub(wall_clock()),
            (true, _) => time.saturating_sub(monotonic_clock()),
        };
        let until = self.deadline(who, Some(span))?;
        let remaining = until.map_or(span, |until| {
            until.saturating_duration_since(Instant::now())
        });
        if remaining.is_zero() {
            return Ok(0);
        }
        let stop = self.wait(who, until, Errno::INTR);
        if matches!(stop, Stop::Error(_)) && !absolute && left != 0 {
            who.memory.put_time(left, remaining)?;
        }
        Err(stop)
    }

    pub(super) fn times(&mut self, who: &mut Caller, address: u32) -> Result<u32, Errno> {
        let ticks = |time: Duration| (time.as_millis() * TICKS_PER_SECOND / 1000) as u32;
        let process = self.process(who.pid)?;
        if address != 0 {
            who.memory.put_words(
                address,
                &[ticks(process.cpu), 0, ticks(process.children_cpu), 0],
            )?;
        }
        Ok(ticks(monotonic_clock()) & i32::MAX.cast_unsigned())
    }

    pub(super) fn usage(
        &mut self,
        who: &mut Caller,
        whose: u32,
        address: u32,
    ) -> Result<u32, Errno> {
        let process = self.process(who.pid)?;
        let cpu = match whose.cast_signed() {
            -1 => process.children_cpu,
            0 | 1 => process.cpu,
            _ => return Err(Errno::INVAL),
        };
        put_usage(who, address, cpu)
    }

    pub(super) fn system_information(
        &mut self,
        who: &mut Caller,
        address: u32,
    ) -> Result<u32, Errno> {
        const UNIT: u64 = 4096;
        let units = |bytes: u64| u32::try_from(bytes / UNIT).unwrap_or(u32::MAX);
        let mut record = [0; 16];
        record[0] = monotonic_clock().as_secs() as u32;
        record[4] = units(self.limits.memory);
        record[5] = units(self.limits.memory.saturating_sub(self.memory.peak()));
        record[10] = self.processes.len() as u32;
        record[13] = UNIT as u32;
        who.memory.put_words(address, &record)?;
        Ok(0)
    }

    /// Only the limit on descriptors is enforced; the block's own limits stand in for the rest.
    pub(super) fn resource_limit(
        &mut self,
        who: &mut Caller,
        which: u32,
        new: u32,
        old: u32,
    ) -> Result<u32, Errno> {
        let limit = self
            .process(who.pid)?
            .limits
            .get_mut(which as usize)
            .ok_or(Errno::INVAL)?;
        let before = *limit;
        if new != 0 {
            let wanted = [who.memory.long(new)?, who.memory.long(new.wrapping_add(8))?];
            if wanted[0] > wanted[1] {
                return Err(Errno::INVAL);
            }
            if wanted[1] > before[1] {
                return Err(Errno::PERM);
            }
            *limit = wanted;
        }
        if old != 0 {
            who.memory
                .put_words(old, before.map(split).as_flattened())?;
        }
        Ok(0)
    }

    pub(super) fn set_priority(&mut self, who: &Caller, nice: i32) -> Result<u32, Errno> {
        let process = self.process(who.pid)?;
        process.nice = u32::try_from(nice.min(19))
            .ok()
            .filter(|&nice| nice >= process.nice)
            .ok_or(Errno::ACCES)?;
        Ok(0)
    }

    pub(super) fn set_identity(&mut self, ids: &[u32]) -> Result<u32, Errno> {
        match ids.iter().find(|&&id| id != USER && id != u32::MAX) {
            Some(&id) => Err(self.tried_to_change_user(id)),
            None => Ok(0),
        }
    }
}

pub(super) fn put_usage(who: &mut Caller, address: u32, cpu: Duration) -> Result<u32, Errno> {
    let mut record = [0; 18];
    record[0] = cpu.as_secs() as u32;
    record[1] = cpu.subsec_micros();
    record[4] = (who.memory.0.len() / 1024) as u32;
    who.memory.put_words(address, &record)?;
    Ok(0)
}
