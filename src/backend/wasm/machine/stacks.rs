//! Counts the host's stacks, on which guests' threads run, against the block's memory.
//!
//! wasmtime does not say how deep a stack is. But a call wakes its waker just before it suspends, still
//! on its own stack, so the waker can look.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Wake, Waker},
};

use crate::backend::wasm::kernel::memory::{Charge, MemoryBudget};

/// Depth is counted in whole units of this size.
const UNIT_BYTES: usize = 64 << 10;

#[derive(Default)]
struct LastAddress(AtomicUsize);

impl Wake for LastAddress {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let marker = 0_u8;
        self.0.store((&raw const marker).addr(), Relaxed);
    }
}

/// One call's stack. What it has used stays resident until the call ends.
#[derive(Default)]
pub struct Stack {
    highest: usize,
    charge: Option<Charge>,
}

pub struct Gauge {
    pub waker: Waker,
    address: Arc<LastAddress>,
    budget: Arc<MemoryBudget>,
}

impl Gauge {
    pub fn new(budget: Arc<MemoryBudget>) -> Self {
        let address = Arc::<LastAddress>::default();
        Self {
            waker: address.clone().into(),
            address,
            budget,
        }
    }

    /// Counts the stack of the call that has just suspended. Returns whether the budget had room.
    pub fn count(&self, stack: &mut Stack) -> bool {
        let address = self.address.0.swap(0, Relaxed);
        stack.highest = stack.highest.max(address);
        let depth = (stack.highest - address) / UNIT_BYTES * UNIT_BYTES;
        if address == 0 || depth == 0 {
            return true;
        }
        let charge = stack.charge.get_or_insert_with(|| self.budget.charge());
        charge.raise_to(depth as u64)
    }
}
