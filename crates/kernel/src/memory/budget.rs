//! The memory limit, shared by the guests' linear memories and what the host holds for them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use crate::Errno;

/// One kernel's memory limit, and how much of it is in use.
#[derive(Debug)]
pub struct MemoryBudget {
    limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
    refused: AtomicBool,
}

impl MemoryBudget {
    /// A budget of `limit` bytes.
    pub fn new(limit: u64) -> Self {
        Self {
            limit,
            used: 0.into(),
            peak: 0.into(),
            refused: false.into(),
        }
    }

    /// Takes `bytes`, or notes that they were refused. A block runs on one thread at a time.
    pub fn take(&self, bytes: u64) -> bool {
        let used = self.used.load(Relaxed).saturating_add(bytes);
        if used > self.limit {
            self.note_refusal();
            return false;
        }
        self.used.store(used, Relaxed);
        self.peak.fetch_max(used, Relaxed);
        true
    }

    /// A charge of nothing so far.
    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge {
            budget: self.clone(),
            bytes: 0,
        }
    }

    /// Starts the peak and the refusals afresh, for memory that outlives a block.
    pub fn begin_block(&self) {
        self.peak.store(self.used.load(Relaxed), Relaxed);
        self.refused.store(false, Relaxed);
    }

    /// Returns bytes that were taken.
    pub fn give_back(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    /// Notes that memory was refused for some other reason than the limit.
    pub fn note_refusal(&self) {
        self.refused.store(true, Relaxed);
    }

    /// Whether memory has been refused in this block.
    pub fn was_refused(&self) -> bool {
        self.refused.load(Relaxed)
    }

    /// The most bytes that may be in use.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The bytes in use.
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The bytes that may still be taken.
    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.used())
    }

    /// The most bytes in use at once in this block.
    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }
}

/// A part of a budget, which goes back when this is dropped.
pub struct Charge {
    budget: Arc<MemoryBudget>,
    bytes: u64,
}

impl Charge {
    /// Makes it at least `bytes`. Returns whether the budget had room.
    pub fn raise_to(&mut self, bytes: u64) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let granted = self.budget.take(more);
        self.bytes += if granted { more } else { 0 };
        granted
    }

    /// Makes it at most `bytes`.
    pub fn lower_to(&mut self, bytes: u64) {
        let less = self.bytes.saturating_sub(bytes);
        self.budget.give_back(less);
        self.bytes -= less;
    }

    /// Takes `bytes` of `budget`, or fails with `ENOMEM`.
    pub fn of(budget: &Arc<MemoryBudget>, bytes: u64) -> Result<Self, Errno> {
        let mut charge = budget.charge();
        charge.raise_to(bytes).then_some(charge).ok_or(Errno::NOMEM)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.give_back(self.bytes);
    }
}
