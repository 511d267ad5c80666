//! Runs a block on a thread of our own, and watches it from the caller's.
//!
//! So neither a guest nor a slow disk can hold up the caller's executor or another block, and the caller gets an
//! outcome even from a block that never comes back.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering::Relaxed, mpsc},
    time::{Duration, Instant},
};

use fumehood_types::{End, Finished, offload};
use tokio_util::sync::CancellationToken;

use super::{
    Bell, Blueprint, Idle, Job, Machine,
    scheduler::{SLICE, Scheduler, State},
    system::Pulse,
};
use crate::Error;

/// A block that should stop is abandoned if this many looks in a row find it in the same turn. Looks are counted, not
/// time, so that a host which was itself suspended raises no alarm.
const LOOKS: u32 = 30;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// The longest that dropping a run waits for the block to close its files.
const DROP_PATIENCE: Duration = Duration::from_millis(20);
/// The caller need not wait while more than this is given back.
const LARGE_BYTES: u64 = 64 << 20;

type Outcome = (Finished, Option<Idle>);

/// Runs a block in the session's `idle` machine, or in a new one, which comes back if a process lives on in it.
///
/// Dropping the future ends the block and the machine.
pub async fn run(blueprint: &Blueprint, idle: Option<Idle>, job: Job) -> Result<Outcome, Error> {
    if is_time_to_yield() {
        tokio::task::yield_now().await;
    }
    let (is_running, has_stopped) = mpsc::channel();
    let watch = Watch {
        pulse: Arc::default(),
        bell: job.bell.clone(),
        has_stopped: Some(has_stopped),
    };
    let (cancel, timeout) = (job.cancel.clone(), blueprint.limits.timeout);
    let (blueprint, pulse) = (blueprint.clone(), watch.pulse.clone());
    let work = offload(move || {
        let _until_the_end = is_running;
        run_block(&blueprint, idle, job, pulse)
    });
    let (pulse, bell) = (&watch.pulse, &watch.bell);
    tokio::select! {
        biased;
        outcome = work => outcome.map_err(Error::Thread)?,
        end = is_stuck(pulse, bell, &cancel, timeout) => {
            tracing::error!("a guest did not stop when it should have, and its thread is abandoned");
            let mut finished = Finished::new(end);
            finished.was_abandoned = true;
            Ok((finished, None))
        }
    }
}

/// Stops the block when the caller moves on.
struct Watch {
    pulse: Arc<Pulse>,
    bell: Arc<Bell>,
    has_stopped: Option<mpsc::Receiver<()>>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.pulse.is_dropped.store(true, Relaxed);
        self.bell.ring();
        let is_running = |it: &mpsc::Receiver<()>, patience| {
            it.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Timeout)
        };
        if let Some(has_stopped) =
            (self.has_stopped.take()).filter(|it| is_running(it, DROP_PATIENCE))
        {
            drop(offload(move || {
                if is_running(&has_stopped, LOOKS * BETWEEN_LOOKS) {
                    tracing::error!("a guest has still not stopped, and nobody waits for it");
                }
            }));
        }
    }
}

/// The watchdog. It returns, with the reason for stopping, only if the block should stop and does not.
async fn is_stuck(
    pulse: &Pulse,
    bell: &Bell,
    cancel: &CancellationToken,
    timeout: Duration,
) -> End {
    let end = tokio::select! {
        () = cancel.cancelled() => End::Cancelled,
        () = tokio::time::sleep(timeout) => End::Timeout,
    };
    let (mut beats, mut looks) = (pulse.beats.load(Relaxed), 0);
    while looks < LOOKS {
        bell.ring();
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let latest = pulse.beats.load(Relaxed);
        (beats, looks) = (latest, if latest == beats { looks + 1 } else { 0 });
    }
    end
}

/// A loop of short blocks must not keep the host's other tasks waiting, but yielding can cost a thread's waking.
fn is_time_to_yield() -> bool {
    thread_local!(static LAST: Cell<Option<Instant>> = const { Cell::new(None) });
    let is_due = LAST.get().is_none_or(|last| last.elapsed() >= 2 * SLICE);
    if is_due {
        LAST.set(Some(Instant::now()));
    }
    is_due
}

/// No guest input is known to panic the kernel; if one does, only its machine is lost.
fn run_block(
    blueprint: &Blueprint,
    idle: Option<Idle>,
    job: Job,
    pulse: Arc<Pulse>,
) -> Result<Outcome, Error> {
    let attempt = AssertUnwindSafe(|| {
        let (machine, asleep) = match idle.and_then(Idle::take) {
            Some(resting) => (resting.machine, resting.asleep),
            None => (Machine::new(blueprint), None),
        };
        let mut scheduler = Scheduler::new(machine, asleep, blueprint, job, pulse)?;
        let end = drive(&mut scheduler)?;
        let (mut finished, machine, asleep) = scheduler.finish(end);
        let idle = Idle::keep(machine, asleep, &mut finished)
            .map_err(discard)
            .ok();
        Ok((finished, idle))
    });
    let crashed = || Finished::new(End::Crashed("the sandbox met an internal error".into()));
    catch_unwind(attempt).unwrap_or_else(|_| Ok((crashed(), None)))
}

fn discard(machine: Box<Machine>) {
    if machine.processes.budget.used() > LARGE_BYTES {
        drop(offload(move || drop(machine)));
    }
}

fn drive(scheduler: &mut Scheduler) -> Result<End, Error> {
    loop {
        let state = scheduler.run_slice();
        if scheduler.snapshot.as_ref().is_some_and(|it| !it.is_empty()) {
            return Ok(End::Exited(0));
        }
        match state {
            State::Runnable => std::thread::yield_now(),
            State::Idle(until) => scheduler.bell.wait(until),
            State::Ended(end) => return scheduler.failure.take().map_or(Ok(end), Err),
        }
    }
}

/// Runs a command of our own on this thread. If a snapshot is wanted, it stops when the guest has offered one.
pub fn run_here(
    blueprint: &Blueprint,
    job: Job,
    wants_snapshot: bool,
) -> Result<(Finished, Vec<u8>), Error> {
    let mut scheduler = Scheduler::new(
        Machine::new(blueprint),
        None,
        blueprint,
        job,
        Arc::default(),
    )?;
    scheduler.snapshot = wants_snapshot.then(Vec::new);
    let end = drive(&mut scheduler)?;
    let snapshot = scheduler.snapshot.take().unwrap_or_default();
    Ok((scheduler.finish(end).0, snapshot))
}
