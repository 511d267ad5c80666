//! Gives a machine's threads their turns, for one block.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use fumehood_kernel::{Block, Pid, Tid};
use fumehood_types::End;
use parking_lot::MutexGuard;

use super::{
    Bell, Blueprint, Job, Machine, Resident,
    channel::{Handover, ResidentChannel},
    effects::Queued,
    ending::Interruption,
    idle::Asleep,
    system::{Pause, Pulse, System, Turn},
};
use crate::{
    Error,
    memory::{lend, page_faults},
    traps::Shield,
};

/// How long a thread's turn is, and how long a block runs before it lets the host's other threads have the core.
pub const SLICE: Duration = Duration::from_millis(1);

pub struct Scheduler {
    pub(super) machine: Machine,
    /// The process that runs the block.
    pub(super) first: Pid,
    pub(super) resident: Option<Resident>,
    pub(super) keeps_jobs: bool,
    pub(super) handover: Arc<Handover>,
    pub(super) bell: Arc<Bell>,
    /// The thread that had the last turn.
    cursor: Tid,
    /// Set while that thread has paused only for the scheduler to serve it: the time of its first such pause.
    served_since: Option<Instant>,
    pub(super) deadline: Option<Instant>,
    /// Set when the first process ends.
    pub(super) grace_ends: Option<Instant>,
    pub(super) interruption: Option<Interruption>,
    /// Set while the first process waits for a seat.
    pub(super) queued: Option<Queued>,
    pub(super) was_queued: bool,
    /// Why the first process trapped.
    pub(super) crash: Option<String>,
    /// Why the host could not start the first process.
    pub(super) failure: Option<Error>,
    /// Whether the limit on memory has cost a process its life, or left every process waiting.
    pub(super) is_out_of_memory: bool,
    /// `Some` while a snapshot is wanted, and filled when the guest offers it.
    pub(super) snapshot: Option<Vec<u8>>,
}

/// Where a slice left the block.
pub enum State {
    Runnable,
    /// Nothing can run before this time, unless the bell rings.
    Idle(Option<Instant>),
    Ended(End),
}

impl Scheduler {
    /// Gives the block to its resident, or starts its command. `asleep` is a resident of `machine` that needs waking.
    pub(super) fn new(
        mut machine: Machine,
        asleep: Option<Asleep>,
        blueprint: &Blueprint,
        job: Job,
        pulse: Arc<Pulse>,
    ) -> Result<Self, Error> {
        let (resident, path) = job.resident.unzip();
        let parked = resident.and_then(|it| machine.residents.remove(&it));
        let handover = Arc::<Handover>::default();
        let channel = ResidentChannel {
            handover: handover.clone(),
            path: path.unwrap_or_default(),
            is_path_taken: false,
            parked: machine.residents.values().map(|it| it.pid).collect(),
            next: job.channel,
        };
        let mut system = machine.system.lock();
        (system.fuel_used, system.fuel_limit) = (0, blueprint.limits.fuel_budget());
        (system.cancel, system.pulse) = (job.cancel, pulse);
        system.stop_on_violation = blueprint.stop_on_violation;
        system.kernel.begin_block(Block {
            output: job.output,
            channel: Some(Box::new(channel)),
            outside: job.outside,
            scripts: job.scripts,
        });
        let first = match parked {
            Some(parked) => parked.pid,
            None => system
                .kernel
                .start(&job.directory, job.command, job.environment)?,
        };
        drop(system);
        if resident.is_some() {
            handover.resident.get_or_init(|| first);
        }
        let in_use = machine.processes.seats_in_use();
        machine.processes.seats.set(in_use);
        Ok(Self {
            machine,
            first,
            resident,
            keeps_jobs: blueprint.keeps_jobs,
            handover,
            bell: job.bell,
            cursor: 0,
            served_since: None,
            deadline: Instant::now().checked_add(blueprint.limits.timeout),
            grace_ends: None,
            interruption: None,
            queued: asleep.map(Queued::Waking),
            was_queued: false,
            crash: None,
            failure: None,
            is_out_of_memory: false,
            snapshot: None,
        })
    }

    /// Gives out turns for about [`SLICE`].
    pub(super) fn run_slice(&mut self) -> State {
        let (started, _shield) = (Instant::now(), Shield::raise());
        let system = self.machine.system.clone();
        let mut system = system.lock();
        if let Some(interruption) = &mut self.interruption {
            interruption.slices += 1;
        }
        loop {
            system.pulse.beats.fetch_add(1, Relaxed);
            if self.bell.take_ring() {
                system.kernel.wake();
            }
            let now = Instant::now();
            // A timer could end a process that is being copied.
            let is_forking = self.machine.processes.forking.is_some();
            let next_timer = (!is_forking)
                .then(|| system.kernel.run_timers(now))
                .flatten();
            self.leave_queue(&mut system);
            self.apply_effects(&mut system, self.first);
            if let Some(end) = self.end(&mut system, now) {
                return State::Ended(end);
            }
            if now - started >= SLICE {
                return State::Runnable;
            }
            if is_forking {
                self.step_fork(&mut system);
            } else if let Some(tid) = self
                .next_runnable(&system, now)
                .filter(|_| self.queued.is_none())
            {
                self.give_turn(&mut system, tid, now);
            } else if let Some(state) = self.idle(&system, next_timer, now) {
                return state;
            }
        }
    }

    /// How long to wait, now that no thread can run. `None` if waiting is of no use, and the block should end.
    fn idle(
        &mut self,
        system: &System,
        next_timer: Option<Instant>,
        now: Instant,
    ) -> Option<State> {
        let threads = self.machine.processes.threads.values();
        let unstopped = threads.filter(|thread| !system.kernel.is_stopped(thread.pid));
        let retry = self.queued.as_ref().map(|_| now + SLICE);
        let wake = unstopped
            .filter_map(|it| it.wakes_at())
            .chain(next_timer)
            .chain(retry)
            .min();
        if let Some(grace_ends) = self.grace_ends
            && (wake.is_none_or(|wake| wake > grace_ends) || !system.kernel.output_is_open())
        {
            self.grace_ends = Some(now);
            return None;
        }
        // As when a pool waits for a worker that memory did not allow.
        if wake.is_none() && !self.bell.may_ring() && self.machine.processes.budget.was_refused() {
            self.is_out_of_memory = true;
            return None;
        }
        Some(State::Idle(wake.into_iter().chain(self.deadline).min()))
    }

    /// The next thread that can do something. One that was only served goes on, as a parent does after a fork on Linux.
    fn next_runnable(&mut self, system: &System, now: Instant) -> Option<Tid> {
        let (epoch, threads) = (system.kernel.epoch(), &self.machine.processes.threads);
        let next = self.cursor + Tid::from(self.served_since.is_none());
        let mut in_order = threads.range(next..).chain(threads.range(..next));
        let (&tid, _) =
            in_order.find(|(_, it)| it.can_run(epoch, now) && !system.kernel.is_stopped(it.pid))?;
        self.served_since.take_if(|_| tid != self.cursor);
        self.cursor = tid;
        Some(tid)
    }

    fn give_turn(
        &mut self,
        system: &mut MutexGuard<System>,
        tid: Tid,
        started: Instant,
    ) -> Option<()> {
        let processes = &mut self.machine.processes;
        let thread = processes.threads.get_mut(&tid)?;
        let (pid, space) = (thread.pid, processes.table.get(&thread.pid)?.space.clone());
        let (size, faults_before) = {
            let space = space.lock();
            (space.size(), space.pays_for_writes().then(page_faults))
        };
        system.turn = Turn::new(started + SLICE, size, thread.refusal.take());
        let trap = loop {
            let poll = || {
                thread
                    .life
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
            };
            match MutexGuard::unlocked(system, || lend(&space, thread.stack.take(), poll)) {
                Poll::Ready(trap) => break Some(trap),
                // Otherwise wasmtime has yielded by itself, at a point where no other thread may run.
                Poll::Pending if system.turn.pause.is_some() => break None,
                Poll::Pending => {}
            }
        };
        thread.pause = system.turn.pause.unwrap_or(Pause::Gone);
        let ended = Instant::now();
        system.kernel.charge(pid, ended - started);
        let is_served = matches!(thread.pause, Pause::Ready) && !system.effects.is_empty();
        self.served_since = Some(self.served_since.unwrap_or(ended))
            .filter(|&since| is_served && ended - since < SLICE);
        let fits = {
            let mut space = space.lock();
            system.kernel.set_resident(pid, space.size() as u64);
            faults_before
                .is_none_or(|before| space.note_faults(page_faults().saturating_sub(before)))
        };
        // The process's memory must go with the process, since an `exec` may need the room.
        drop(space);
        if let Some(trap) = trap {
            self.fail(system, pid, &trap);
        }
        if let Some(refusal) = self.apply_effects(system, pid) {
            self.machine.processes.threads.get_mut(&tid)?.refusal = Some(refusal);
        }
        if !fits {
            self.enforce_limit(system, pid);
        }
        Some(())
    }
}
