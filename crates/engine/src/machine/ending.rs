//! When a block is over, and what outlives it.

use std::time::{Duration, Instant};

use fumehood_kernel::{LiveProcess, Pid, Status, abi::signal};
use fumehood_types::{End, Finished};
use tokio_util::sync::CancellationToken;

use super::{
    Machine, Parked, Resident, effects::Queued, idle::Asleep, scheduler::Scheduler, system::System,
};

/// How long background processes get, after the first has ended, to finish what they are writing.
const GRACE: Duration = Duration::from_secs(1);
/// How long an interrupted resident has to end its block, before it is killed.
const PATIENCE: Duration = Duration::from_millis(35);
/// Its least number of slices for that, so that a busy host does not cost a session its state.
const LEAST_SLICES: u32 = 10;
/// bash would swallow `SIGINT` while it waits for a command.
const SHELL_INTERRUPT: u8 = signal::LAST;

/// A resident that has been asked to stop its block.
pub struct Interruption {
    cause: End,
    until: Instant,
    pub slices: u32,
}

/// Kills the processes that `is_doomed` picks, and returns whether there was one.
fn kill(system: &mut System, is_doomed: impl Fn(&LiveProcess) -> bool) -> bool {
    let doomed: Vec<_> = system
        .kernel
        .live_processes()
        .into_iter()
        .filter(is_doomed)
        .collect();
    for process in &doomed {
        system
            .kernel
            .end(process.pid, Status::Signalled(signal::KILL));
    }
    !doomed.is_empty()
}

impl Scheduler {
    /// How the block ends, if it ends now.
    pub(super) fn end(&mut self, system: &mut System, now: Instant) -> Option<End> {
        if system.is_dropped() || self.failure.is_some() {
            return Some(End::Cancelled);
        }
        if system.has_violation() {
            return Some(End::Violation);
        }
        if system.is_out_of_fuel() {
            return Some(End::OutOfFuel);
        }
        if self.is_out_of_memory {
            return Some(End::OutOfMemory);
        }
        let stop = match self.deadline {
            _ if system.cancel.is_cancelled() => Some(End::Cancelled),
            Some(deadline) if deadline <= now => Some(End::Timeout),
            _ => None,
        };
        if stop == Some(End::Timeout) && self.was_queued {
            let advice =
                "The block spent time waiting for the host to have room for it; try again.";
            system.kernel.advise(advice.into());
        }
        let status = system.kernel.status(self.first);
        if self.resident.is_some()
            && self.queued.is_none()
            && (status.is_none() || self.interruption.is_some())
        {
            return self.end_of_residents_block(system, stop, now);
        }
        let Some(status) = status else { return stop };
        let is_left = |it: &LiveProcess| it.origin == self.first;
        if !self.keeps_jobs && system.kernel.live_processes().iter().any(is_left) {
            if now < *self.grace_ends.get_or_insert(now + GRACE) && stop.is_none() {
                return None;
            }
            let advice = "Background processes were stopped when the block ended; use `wait` to let them finish.";
            system.kernel.advise(advice.into());
        }
        Some(self.exit(status.code()))
    }

    fn exit(&mut self, code: u8) -> End {
        match self.crash.take() {
            _ if code != 0 && self.machine.processes.budget.was_refused() => End::OutOfMemory,
            Some(reason) => End::Crashed(reason),
            None => End::Exited(code),
        }
    }

    /// `stop` is why an ordinary block would end now.
    fn end_of_residents_block(
        &mut self,
        system: &mut System,
        stop: Option<End>,
        now: Instant,
    ) -> Option<End> {
        if let Some(&(code, _)) = self.handover.ended.get() {
            return Some(
                self.interruption
                    .take()
                    .map_or_else(|| self.exit(code), |it| it.cause),
            );
        }
        if let Some(interruption) = &self.interruption {
            let is_late = now >= interruption.until && interruption.slices >= LEAST_SLICES;
            let has_died = system.kernel.status(self.first).is_some();
            return (is_late || has_died).then(|| interruption.cause.clone());
        }
        let (until, first) = (now + PATIENCE, self.first);
        self.interruption = Some(Interruption {
            cause: stop?,
            until,
            slices: 0,
        });
        (self.deadline, system.cancel) = (Some(until), CancellationToken::new());
        // As Ctrl-C, but the resident need not wait for its children to heed it.
        let is_shell = self.resident == Some(Resident::Shell);
        system.kernel.signal(
            first,
            if is_shell {
                SHELL_INTERRUPT
            } else {
                signal::INT
            },
        );
        kill(system, |it| {
            it.origin == first && it.pid != first && it.is_new
        });
        self.apply_effects(system, first);
        None
    }

    /// The block's result, its machine, and the resident in that which is still asleep.
    pub(super) fn finish(mut self, end: End) -> (Finished, Machine, Option<Asleep>) {
        let system = self.machine.system.clone();
        let mut system = system.lock();
        let asleep = match self.queued.take() {
            Some(Queued::Waking(asleep)) => Some(asleep),
            _ => None,
        };
        self.settle_residents(&mut system, &end, asleep.as_ref());
        let report = system.kernel.end_block();
        let mut finished = Finished::new(end);
        finished.fuel_used = system.fuel_used;
        finished.peak_memory_bytes = self.machine.processes.budget.peak();
        (finished.files, finished.files_truncated) = (report.files, report.files_truncated);
        finished.deleted = report.deleted;
        (finished.violations, finished.advice) = (report.violations, report.advice);
        (finished, self.machine, asleep)
    }

    /// Ends every process that may not outlive the block. If that is all of them, their memories are left for later.
    fn settle_residents(&mut self, system: &mut System, end: &End, asleep: Option<&Asleep>) {
        let (first, residents) = (self.first, &mut self.machine.residents);
        if let Some((resident, &(_, entry))) = self.resident.zip(self.handover.ended.get()) {
            residents.insert(resident, Parked { pid: first, entry });
        }
        residents.extend(asleep.map(|asleep| (Resident::Notebook, asleep.parked)));
        let may_last = *end != End::Violation && !system.is_dropped();
        residents.retain(|_, parked| may_last && system.kernel.status(parked.pid).is_none());
        let is_resident = |pid: Pid| residents.values().any(|it| it.pid == pid);
        if self.keeps_jobs && may_last {
            // A lost resident takes all its jobs with it, and a block that was stopped takes its own.
            let is_lost = self.resident.is_some() && !is_resident(first);
            let was_stopped = !matches!(end, End::Exited(_));
            kill(system, |it| {
                it.origin == first && !is_resident(it.pid) && (is_lost || was_stopped && it.is_new)
            });
        } else {
            if kill(system, |it| is_resident(it.origin) && it.pid != it.origin) {
                let advice = "Child processes were stopped when the block ended; wait for them to let them finish.";
                system.kernel.advise(advice.into());
            }
            kill(system, |it| !is_resident(it.pid));
        }
        if let Some(notebook) = residents.get(&Resident::Notebook) {
            system.kernel.drop_signals(notebook.pid);
        }
        if !system.kernel.live_processes().is_empty() && asleep.is_none() {
            self.apply_effects(system, first);
        }
        system.kernel.forget_status(first);
    }
}
