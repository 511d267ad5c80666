//! One memory's part of the block's limit.

use std::sync::Arc;

use fumehood_kernel::MemoryBudget;

/// Unlike the kernel's charges, it can also go down.
pub struct Account {
    pub budget: Arc<MemoryBudget>,
    bytes: usize,
}

impl Account {
    pub fn new(budget: Arc<MemoryBudget>) -> Self {
        Self { budget, bytes: 0 }
    }

    /// Whether the budget would allow `bytes` in all. Asking does not count as a refusal.
    pub fn allows(&self, bytes: usize) -> bool {
        bytes.saturating_sub(self.bytes) as u64 <= self.budget.room()
    }

    /// Makes it `bytes`. Returns whether the budget had room.
    pub fn set(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes {
            self.budget.give_back((self.bytes - bytes) as u64);
        } else if !self.budget.take((bytes - self.bytes) as u64) {
            return false;
        }
        self.bytes = bytes;
        true
    }

    /// Empties `from` and makes `to` hold `bytes`, or does neither if the budget has no room for that.
    pub fn transfer(from: &mut Self, to: &mut Self, bytes: usize) -> bool {
        if !from.allows(bytes.saturating_sub(to.bytes)) {
            from.budget.note_refusal();
            return false;
        }
        from.set(0) && to.set(bytes)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.set(0);
    }
}
