//! Bounds what all machines together map in the host, which has only so many mappings, and each one's share of that.
//!
//! A thread, and a shared mapping in a process, takes one *seat*.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// For the machines that are running a block.
pub static RUNNING: Hall = Hall::new(4096);
/// For those that are between blocks and cannot sleep.
pub static IDLE: Hall = Hall::new(2048);

/// A machine with no more than this can have the last seats.
const MODEST: usize = 8;

pub struct Hall {
    size: usize,
    taken: AtomicUsize,
}

impl Hall {
    const fn new(size: usize) -> Self {
        let taken = AtomicUsize::new(0);
        Self { size, taken }
    }
}

/// One machine's seats.
pub struct Share {
    hall: &'static Hall,
    held: usize,
}

impl Share {
    pub fn of(hall: &'static Hall) -> Self {
        Self { hall, held: 0 }
    }

    /// Makes it `count`, unless that is over a quarter of the hall, or would eat into the quarter that is kept for
    /// modest machines.
    pub fn ask_for(&mut self, count: usize) -> bool {
        let Some(more) = count.checked_sub(self.held).filter(|&more| more > 0) else {
            self.set(count);
            return true;
        };
        let quarter = self.hall.size / 4;
        let open = self.hall.size - if count > MODEST { quarter } else { 0 };
        let take = |taken| Some(taken + more).filter(|&after| after <= open);
        let is_granted =
            count <= quarter && self.hall.taken.fetch_update(Relaxed, Relaxed, take).is_ok();
        self.held += if is_granted { more } else { 0 };
        is_granted
    }

    /// Makes it `count` without asking, for what exists already.
    pub fn set(&mut self, count: usize) {
        self.hall
            .taken
            .fetch_add(count.saturating_sub(self.held), Relaxed);
        self.hall
            .taken
            .fetch_sub(self.held.saturating_sub(count), Relaxed);
        self.held = count;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_machines_leave_room_for_modest_ones() {
        static HALL: Hall = Hall::new(4096);
        let take_all = |most: usize| {
            let mut share = Share::of(&HALL);
            while share.held < most && share.ask_for(share.held + 1) {}
            share
        };
        let greedy: Vec<_> = (0..8).map(|_| take_all(usize::MAX)).collect();
        let held: Vec<_> = greedy.iter().map(|share| share.held).collect();
        assert_eq!(held, [1024, 1024, 1024, 8, 8, 8, 8, 8]);
        let modest: Vec<_> = (0..1000).map(|_| take_all(1)).collect();
        assert_eq!(modest.iter().map(|share| share.held).sum::<usize>(), 984);
        drop((greedy, modest));
        assert_eq!(HALL.taken.load(Relaxed), 0);
    }
}
