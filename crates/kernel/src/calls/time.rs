//! Clocks, sleep and alarms.

use std::time::{Duration, Instant, SystemTime};

use super::{Caller, Stop};
use crate::{Errno, Memory, Pointer, abi::time::*, processes::Timer};

const NANOSECONDS_PER_MICROSECOND: i64 = 1000;

fn span_of(seconds: i64, nanoseconds: i64) -> Result<Duration, Errno> {
    match (seconds, nanoseconds) {
        (0.., 0..1_000_000_000) => Ok(Duration::new(seconds.cast_unsigned(), nanoseconds as u32)),
        _ => Err(Errno::INVAL),
    }
}

/// A timeout, which is `None` for a null pointer.
pub fn read_span(memory: &Memory, at: Pointer<Timespec>) -> Result<Option<Duration>, Errno> {
    let time = memory.read_optional(at)?;
    time.map(|it| span_of(it.seconds, it.nanoseconds))
        .transpose()
}

fn timespec(span: Duration) -> Timespec {
    Timespec {
        seconds: span.as_secs().cast_signed(),
        nanoseconds: span.subsec_nanos().into(),
    }
}

pub fn timeval(span: Duration) -> Timeval {
    Timeval {
        seconds: span.as_secs().cast_signed(),
        microseconds: span.subsec_micros().into(),
    }
}

pub fn monotonic_clock() -> Duration {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Duration::try_from(now).unwrap_or_default()
}

fn now(caller: &Caller, clock: i32) -> Result<Duration, Errno> {
    match clock {
        CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_TAI => {
            Ok(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
        }
        CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME => {
            Ok(monotonic_clock())
        }
        // A negative number names the processor time of some process or thread.
        CLOCK_PROCESS_CPUTIME_ID | CLOCK_THREAD_CPUTIME_ID | ..0 => Ok(caller.process()?.cpu),
        _ => Err(Errno::INVAL),
    }
}

pub fn read_clock(caller: &mut Caller, clock: i32, into: Pointer<Timespec>) -> Result<(), Errno> {
    caller.memory.write(into, timespec(now(caller, clock)?))
}

pub fn resolution(caller: &mut Caller, clock: i32, into: Pointer<Timespec>) -> Result<(), Errno> {
    now(caller, clock)?;
    (caller.memory).write_optional(into, timespec(Duration::from_nanos(1)))
}

pub fn sleep(
    caller: &mut Caller,
    time: Pointer<Timespec>,
    left: Pointer<Timespec>,
) -> Result<(), Stop> {
    sleep_on(caller, CLOCK_MONOTONIC, 0, time, left)
}

pub fn sleep_on(
    caller: &mut Caller,
    clock: i32,
    flags: u32,
    time: Pointer<Timespec>,
    left: Pointer<Timespec>,
) -> Result<(), Stop> {
    let time = read_span(&caller.memory, time)?.ok_or(Errno::FAULT)?;
    let is_absolute = flags & TIMER_ABSTIME != 0;
    let span = if is_absolute {
        time.saturating_sub(now(caller, clock)?)
    } else {
        time
    };
    let until = caller.deadline(Some(span))?;
    let remaining = until.map_or(span, |it| it.saturating_duration_since(Instant::now()));
    if remaining.is_zero() {
        return Ok(());
    }
    let stop = caller.wait(until, Errno::INTR);
    if matches!(stop, Stop::Error(_)) && !is_absolute {
        caller.memory.write_optional(left, timespec(remaining))?;
    }
    Err(stop)
}

pub fn set_timer(
    caller: &mut Caller,
    which: u32,
    new: Pointer<Itimerval>,
    old: Pointer<Itimerval>,
) -> Result<(), Errno> {
    if which != ITIMER_REAL {
        return Err(Errno::INVAL);
    }
    let now = Instant::now();
    let before = caller.process()?.signals.timer.map(|timer| Itimerval {
        interval: timeval(timer.interval),
        value: timeval(timer.due.saturating_duration_since(now)),
    });
    if let Some(Itimerval { interval, value }) = caller.memory.read_optional(new)? {
        let [interval, wait] = [interval, value].map(|it| {
            span_of(
                it.seconds,
                it.microseconds.saturating_mul(NANOSECONDS_PER_MICROSECOND),
            )
        });
        caller.process_mut()?.signals.timer = Timer::new(now, wait?, interval?);
    }
    caller
        .memory
        .write_optional(old, before.unwrap_or_default())
}

pub fn read_timer(caller: &mut Caller, which: u32, into: Pointer<Itimerval>) -> Result<(), Errno> {
    set_timer(caller, which, Pointer::NULL, into)
}

pub fn ticks(time: Duration) -> u64 {
    (time.as_millis() * u128::from(TICKS_PER_SECOND) / 1000) as u64
}

pub fn processor_times(caller: &mut Caller, into: Pointer<Tms>) -> Result<u64, Errno> {
    let process = caller.process()?;
    let times = Tms {
        user: ticks(process.cpu),
        children_user: ticks(process.children_cpu),
        ..Tms::default()
    };
    caller.memory.write_optional(into, times)?;
    Ok(ticks(monotonic_clock()))
}
