//! Clocks and timers.

use std::time::Duration;

constants! { i32:
    CLOCK_REALTIME = 0, CLOCK_MONOTONIC = 1, CLOCK_PROCESS_CPUTIME_ID = 2, CLOCK_THREAD_CPUTIME_ID = 3,
    CLOCK_MONOTONIC_RAW = 4, CLOCK_REALTIME_COARSE = 5, CLOCK_MONOTONIC_COARSE = 6, CLOCK_BOOTTIME = 7, CLOCK_TAI = 11,
}

constants! { u32: TIMER_ABSTIME = 1, ITIMER_REAL = 0, TICKS_PER_SECOND = 100 }

structures! {
    struct Timespec { seconds: i64, nanoseconds: i64 }
    struct Timeval { seconds: i64, microseconds: i64 }
    struct Itimerval { interval: Timeval, value: Timeval }
    struct Tms { user: u64, system: u64, children_user: u64, children_system: u64 }
}

/// In the unit of `times` and of `/proc`.
pub fn ticks(time: Duration) -> u64 {
    (time.as_millis() * u128::from(TICKS_PER_SECOND) / 1000) as u64
}
