//! A *machine* is one kernel with its processes, which take turns on one thread of the host.
//!
//! It is a single value, so it uses at most one core, and dropping it ends all of its processes. It serves one block,
//! or several if a *resident* lives in it: a notebook's Python, or a kept shell.

mod channel;
mod effects;
mod ending;
mod idle;
mod job;
mod processes;
mod runner;
mod scheduler;
mod seats;
mod system;
mod thread;
pub mod wasi;

use std::{collections::BTreeMap, sync::Arc};

use fumehood_kernel::{Kernel, MemoryBudget, Pid};
use parking_lot::Mutex;

pub use self::{
    idle::Idle,
    job::{Bell, Blueprint, Job, Resident},
    runner::{run, run_here},
    thread::{Host, linker},
};
use self::{processes::Processes, system::System};

struct Machine {
    /// Shared with the stores, whose calls it serves.
    system: Arc<Mutex<System>>,
    processes: Processes,
    residents: BTreeMap<Resident, Parked>,
}

/// A resident that is waiting for its next block.
#[derive(Clone, Copy)]
struct Parked {
    pid: Pid,
    /// Where a new thread can take over from the waiting one, or 0 if none can.
    entry: u64,
}

impl Machine {
    fn new(blueprint: &Blueprint) -> Self {
        let budget = Arc::new(MemoryBudget::new(blueprint.limits.memory));
        let kernel = Kernel::new(blueprint.kernel_setup(budget.clone()));
        Self::with(kernel, blueprint, budget)
    }

    fn with(kernel: Kernel, blueprint: &Blueprint, budget: Arc<MemoryBudget>) -> Self {
        let system = Arc::new(Mutex::new(System::new(kernel)));
        Self {
            processes: Processes::new(blueprint.runtime.clone(), system.clone(), budget),
            system,
            residents: BTreeMap::new(),
        }
    }
}
