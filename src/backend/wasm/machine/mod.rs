//! One block's processes, taking turns on one thread against one kernel.
//!
//! A block is a single value: it can use at most one core, needs no locks, and ends with all its
//! processes when it is dropped.

mod cell;
mod executor;
mod fibers;
mod fork;
mod host;
mod instance;
mod kept;
mod stacks;
mod turns;

use std::{
    collections::BTreeMap,
    mem::take,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;
use wasmtime::{Result, bail, format_err};

use self::{cell::Interruption, fork::Copying, instance::Instance, turns::Task};
pub use self::{
    executor::run,
    host::{Host, linker},
    kept::Kept,
};
use super::{
    engine::Runtime,
    kernel::{self, Kernel, Pid, Tid, fs::FileSystem, memory::MemoryBudget},
};
use crate::{
    Limits,
    backend::{End, Finished, OutputSink},
    extension::ToolLine,
};

/// How long a block keeps the thread that runs it, and a guest's thread its turn.
const SLICE: Duration = Duration::from_millis(1);
/// How long background processes get, after the first has ended, to finish what they are writing.
const GRACE: Duration = Duration::from_secs(1);

/// A command to run, and what it may use.
pub struct Job {
    pub command: Vec<Vec<u8>>,
    pub environment: Vec<Vec<u8>>,
    pub fs: FileSystem,
    pub limits: Limits,
    pub stop_on_violation: bool,
    pub output: Arc<dyn OutputSink>,
    pub cancel: CancellationToken,
}

pub struct Machine {
    runtime: Arc<Runtime>,
    kernel: Kernel,
    instances: BTreeMap<Pid, Instance>,
    tasks: BTreeMap<Tid, Task>,
    copying: Option<Copying>,
    /// The thread that had the last turn.
    cursor: Tid,
    first: Pid,
    memory: Arc<MemoryBudget>,
    fuel: u64,
    fuel_used: u64,
    deadline: Option<Instant>,
    /// Set when the first process ends.
    grace_ends: Option<Instant>,
    was_queued: bool,
    stop_on_violation: bool,
    cancel: CancellationToken,
    /// Why the first process trapped.
    crash: Option<String>,
    /// `Some` while a snapshot is wanted, and filled when the guest offers it.
    snapshot: Option<Vec<u8>>,
    interruption: Option<Interruption>,
}

/// Where a slice left the block.
enum State {
    Runnable,
    /// Nothing can run before this time.
    Idle(Option<Instant>),
    Ended(End),
}

impl Machine {
    pub fn new(runtime: Arc<Runtime>, mut job: Job) -> Result<Self> {
        let memory = Arc::new(MemoryBudget::new(job.limits.memory));
        let (command, environment) = (take(&mut job.command), take(&mut job.environment));
        let mut machine = Self::without_processes(runtime, job, memory);
        machine.first = machine.kernel.start(command, environment).map_err(|errno| {
            format_err!("its interpreter is missing, or the limits allow it no process or descriptors ({errno:?})")
        })?;
        Ok(machine)
    }

    fn without_processes(runtime: Arc<Runtime>, job: Job, memory: Arc<MemoryBudget>) -> Self {
        let (fuel, deadline) = (
            job.limits.fuel_budget(),
            Instant::now().checked_add(job.limits.timeout),
        );
        let kernel = Kernel::new(kernel::Setup {
            fs: job.fs,
            programs: runtime.names.clone(),
            limits: job.limits,
            memory: memory.clone(),
            output: job.output,
        });
        Self {
            runtime,
            kernel,
            instances: BTreeMap::new(),
            tasks: BTreeMap::new(),
            copying: None,
            cursor: 0,
            first: 0,
            memory,
            fuel,
            fuel_used: 0,
            deadline,
            grace_ends: None,
            was_queued: false,
            stop_on_violation: job.stop_on_violation,
            cancel: job.cancel,
            crash: None,
            snapshot: None,
            interruption: None,
        }
    }

    /// Lets the block call the host's tools, if there are any.
    pub(crate) fn connect_tools(&mut self, line: Option<ToolLine>) {
        self.kernel.connect_tools(line);
    }

    /// Gives out turns for about [`SLICE`].
    fn run_slice(&mut self) -> State {
        let started = Instant::now();
        if let Some(interruption) = &mut self.interruption {
            interruption.slices += 1;
        }
        self.apply_effects(self.first);
        loop {
            self.kernel.collect_tool_replies();
            let now = Instant::now();
            // A timer could end a process that is being copied.
            let next_timer = match self.copying {
                None => self.kernel.run_timers(now),
                Some(_) => None,
            };
            self.apply_effects(self.first);
            if let Some(end) = self.end(now) {
                return State::Ended(end);
            }
            if now - started >= SLICE {
                return State::Runnable;
            }
            if self.copying.is_some() {
                self.copy_step();
                continue;
            }
            if let Some(tid) = self.next_runnable(now) {
                self.give_turn(tid, now);
                continue;
            }
            let wake = self
                .tasks
                .values()
                .filter(|task| !self.kernel.is_stopped(task.pid))
                .filter_map(Task::wakes_at)
                .chain(next_timer)
                .min();
            if let Some(grace_ends) = self.grace_ends
                && (wake.is_none_or(|wake| wake > grace_ends) || !self.kernel.output_is_open())
            {
                self.grace_ends = Some(now);
                continue;
            }
            return State::Idle(wake.into_iter().chain(self.deadline).min());
        }
    }

    fn end(&mut self, now: Instant) -> Option<End> {
        if self.stop_on_violation && self.kernel.has_violation() {
            return Some(End::Violation);
        }
        if self.fuel_used > self.fuel {
            return Some(End::OutOfFuel);
        }
        let interruption = match self.deadline {
            _ if self.cancel.is_cancelled() => Some(End::Cancelled),
            Some(deadline) if deadline <= now => Some(End::Timeout),
            _ => None,
        };
        if self.kernel.cell.is_some()
            && (self.interruption.is_some() || self.instances.contains_key(&self.first))
        {
            return self.end_of_cell(interruption, now);
        }
        let Some(status) = self.kernel.status(self.first) else {
            if interruption == Some(End::Timeout) && self.was_queued {
                self.kernel.advise(
                    "The block spent time waiting for the host to have room for it; try again."
                        .into(),
                );
            }
            return interruption;
        };
        if !self.tasks.is_empty() {
            if now < *self.grace_ends.get_or_insert(now + GRACE) && interruption.is_none() {
                return None;
            }
            self.kernel.advise("Background processes were stopped when the block ended; use `wait` to let them finish.".into());
        }
        Some(match self.crash.take() {
            _ if status.code() != 0 && self.memory.was_refused() => End::OutOfMemory,
            Some(reason) => End::Crashed(reason),
            None => End::Exited(status.code()),
        })
    }

    pub fn finish(&mut self, end: End) -> Finished {
        let report = self.kernel.report();
        let mut finished = Finished::new(end);
        finished.fuel_used = self.fuel_used.min(self.fuel);
        finished.peak_memory_bytes = self.memory.peak();
        (finished.files, finished.violations) = (report.files, report.violations);
        finished.advice = report.advice;
        finished
    }

    /// Runs on this thread until the command ends, which it must do with code 0.
    pub fn run_to_success(mut self) -> Result<()> {
        loop {
            match self.run_slice() {
                State::Runnable => {}
                State::Idle(_) => std::thread::sleep(SLICE),
                State::Ended(End::Exited(0)) => return Ok(()),
                State::Ended(end) => bail!("{:?}", self.finish(end)),
            }
        }
    }

    /// Runs on this thread until the guest offers its memory as a snapshot.
    pub fn run_to_snapshot(mut self) -> Result<Vec<u8>> {
        self.snapshot = Some(Vec::new());
        loop {
            let state = self.run_slice();
            if let Some(memory) = self.snapshot.take_if(|memory| !memory.is_empty()) {
                return Ok(memory);
            }
            match state {
                State::Runnable => {}
                State::Idle(_) => std::thread::sleep(SLICE),
                State::Ended(end) => bail!("{:?}", self.finish(end)),
            }
        }
    }
}
