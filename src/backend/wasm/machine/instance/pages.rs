//! Keeps the pool from filling up with written pages.
//!
//! The pool resets a slot by copying every page that was ever written in it, and keeps those pages for the next
//! instance. After one busy program, each short one in that slot would pay for all that it wrote. And the slots
//! that only a burst of processes needed would keep their pages for ever.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustix::mm::{Advice, madvise};

use super::Instance;

/// Some milliseconds of work, beside which faulting the pages in again costs little.
const BUSY_FUEL: u64 = 10_000_000;
/// Short programs add up too, if they write different pages.
const EVERY: u32 = 512;

/// This many more instances than usual are a burst.
const BURST: u32 = 8;
/// The usual number is an average over about this many ends.
const HISTORY: u32 = 1024;

static LIVE: AtomicU32 = AtomicU32::new(0);

pub(super) fn count_instance() {
    LIVE.fetch_add(1, Relaxed);
}

/// Counts an instance's end. A race only blurs the average.
fn ends_in_a_burst() -> bool {
    static SUM: AtomicU32 = AtomicU32::new(0);
    let (live, sum) = (LIVE.fetch_sub(1, Relaxed), SUM.load(Relaxed));
    SUM.store(sum - sum / HISTORY + live, Relaxed);
    live > sum / HISTORY + BURST
}

impl Drop for Instance {
    #[expect(unsafe_code)]
    fn drop(&mut self) {
        static ENDED: AtomicU32 = AtomicU32::new(1);
        if ends_in_a_burst()
            || self.fuel_burnt > BUSY_FUEL
            || ENDED.fetch_add(1, Relaxed).is_multiple_of(EVERY)
        {
            let memory = self.memory();
            // SAFETY: this is a private mapping, which we hold exclusively and which no guest code will read again.
            // It goes back to its first content, as the pool is about to make it, so a failure only costs time.
            let _ = unsafe {
                madvise(
                    memory.as_mut_ptr().cast(),
                    memory.len(),
                    Advice::LinuxDontNeed,
                )
            };
        }
    }
}
