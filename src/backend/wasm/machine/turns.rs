//! A thread's turn: running its code, taking its calls to the kernel, and doing what the kernel asks.

use std::time::Instant;

use wasmtime::{PoolConcurrencyLimitError, Result, Trap};

use super::{
    Machine, SLICE,
    instance::{Instance, Pause},
};
use crate::backend::wasm::kernel::{
    Call, Effect, Pid, Reply, Status, Tid,
    abi::{Errno, signal},
};

/// A thread, as the scheduler sees it.
pub(super) struct Task {
    pub pid: Pid,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    /// In its own code.
    Running,
    /// Has a call to make.
    Calling(Call),
    /// Its call could not finish when the kernel was at this epoch.
    Waiting {
        call: Call,
        epoch: u64,
        until: Option<Instant>,
    },
    /// Has the reply to its call, but could not go on at once.
    Answered(i64),
    /// Needs an instance of this program, for which the pool had no slot.
    Queued { program: usize, retry: Instant },
}

impl Task {
    /// Makes a waiting call again, in a kernel whose epochs are not those that it knows.
    pub(super) fn look_again(&mut self) {
        if let State::Waiting { call, .. } = self.state {
            self.state = State::Calling(call);
        }
    }

    pub(super) fn wakes_at(&self) -> Option<Instant> {
        match self.state {
            State::Waiting { until, .. } => until,
            State::Queued { retry, .. } => Some(retry),
            State::Running | State::Calling(_) | State::Answered(_) => None,
        }
    }
}

/// The signal that Linux would end a process with, and the trap in words.
fn explain(error: &wasmtime::Error) -> (u8, String) {
    let (signal, words) = match error.downcast_ref() {
        Some(Trap::StackOverflow) => (
            signal::SEGV,
            "its stack overflowed, most likely from runaway recursion",
        ),
        Some(Trap::MemoryOutOfBounds) => (
            signal::SEGV,
            "it used memory that it does not have, or recursed too deeply",
        ),
        Some(Trap::UnreachableCodeReached) => (signal::ILL, "it aborted"),
        _ => return (signal::SEGV, error.root_cause().to_string()),
    };
    (signal, words.into())
}

impl Machine {
    /// The next thread after the cursor that can do something.
    pub(super) fn next_runnable(&mut self, now: Instant) -> Option<Tid> {
        let epoch = self.kernel.epoch();
        let in_order = self
            .tasks
            .range(self.cursor + 1..)
            .chain(self.tasks.range(..=self.cursor));
        let (&tid, _) = in_order
            .filter(|(_, task)| !self.kernel.is_stopped(task.pid))
            .find(|(_, task)| match task.state {
                State::Running | State::Calling(_) | State::Answered(_) => true,
                State::Waiting { epoch: seen, .. } if seen != epoch => true,
                _ => task.wakes_at().is_some_and(|time| time <= now),
            })?;
        self.cursor = tid;
        Some(tid)
    }

    pub(super) fn give_turn(&mut self, tid: Tid, started: Instant) {
        let mut now = started;
        while now - started < SLICE && self.fuel_used <= self.fuel {
            let Some(&Task { pid, state }) = self.tasks.get(&tid) else {
                return;
            };
            let reply = match state {
                State::Queued { program, .. } => return self.start_program(pid, program),
                State::Running => 0,
                State::Answered(reply) => reply,
                State::Calling(call) | State::Waiting { call, .. } => {
                    match self.make_call(pid, tid, call) {
                        Some(reply) if self.copying.is_some() || self.kernel.is_stopped(pid) => {
                            return self.set_state(tid, State::Answered(reply));
                        }
                        Some(reply) => reply,
                        None => return,
                    }
                }
            };
            let Some(instance) = self.instances.get_mut(&pid) else {
                return;
            };
            let pause = instance.resume(tid, reply);
            self.fuel_used = self.fuel_used.saturating_add(instance.take_fuel_used());
            let before = std::mem::replace(&mut now, Instant::now());
            self.kernel.charge(pid, now - before);
            match pause {
                Pause::Call(call) => self.set_state(tid, State::Calling(call)),
                Pause::Turn => {
                    // Only at the end of a turn, so that the thread gets on even if the shim puts the signal off.
                    if now - started >= SLICE && self.kernel.handler_is_due(tid) {
                        instance.interrupt(tid);
                    }
                    self.set_state(tid, State::Running);
                }
                // A program takes its stack when it first runs. The first process is no fork, so it can start again.
                Pause::Trap(error)
                    if error.is::<PoolConcurrencyLimitError>()
                        && pid == self.first
                        && self.tasks.len() == 1 =>
                {
                    let program = instance.program;
                    return self.queue(pid, program);
                }
                Pause::Trap(error) => return self.fail(pid, &error),
            }
        }
    }

    fn set_state(&mut self, tid: Tid, state: State) {
        self.tasks.entry(tid).and_modify(|task| task.state = state);
    }

    /// The reply, if the thread can go on with it now.
    fn make_call(&mut self, pid: Pid, tid: Tid, call: Call) -> Option<i64> {
        let reply = self
            .kernel
            .call(tid, self.instances.get_mut(&pid)?.memory(), call);
        let epoch = self.kernel.epoch();
        match reply {
            Reply::Wait(until) => self.set_state(tid, State::Waiting { call, epoch, until }),
            Reply::Again => self.set_state(tid, State::Calling(call)),
            Reply::Done(_) | Reply::Gone => {}
        }
        let refusal = self.apply_effects(pid);
        let Reply::Done(value) = reply else {
            return None;
        };
        if self.stop_on_violation && self.kernel.has_violation() {
            return None;
        }
        Some(refusal.map_or(value, |errno| (-i32::from(errno.0)).cast_unsigned().into()))
    }

    /// Does what the kernel has asked for. Returns the error of a fork or thread that `caller` could not be given.
    pub(super) fn apply_effects(&mut self, caller: Pid) -> Option<Errno> {
        let mut refusal = None;
        while let Some(effect) = self.kernel.take_effect() {
            match effect {
                Effect::Start { pid, program } => self.start_program(pid, program),
                Effect::Fork { child, unused } => {
                    if let Err(error) = self.fork(caller, child, unused) {
                        self.kernel.forget(child);
                        refusal = Some(if self.note_full_pool(&error) {
                            Errno::AGAIN
                        } else {
                            Errno::NOMEM
                        });
                    }
                }
                Effect::Thread {
                    tid,
                    stack,
                    pointer,
                    words,
                } => {
                    self.instances
                        .entry(caller)
                        .and_modify(|instance| instance.start_thread(tid, stack, pointer, words));
                    refusal = refusal.or(self.add_thread(caller, tid).err());
                }
                Effect::EndThread { pid, tid } => {
                    self.instances
                        .entry(pid)
                        .and_modify(|instance| instance.end_thread(tid));
                    self.tasks.remove(&tid);
                }
                Effect::EndProcess { pid } => self.remove_process(pid),
                Effect::Snapshot => {
                    if let (Some(snapshot), Some(instance)) =
                        (&mut self.snapshot, self.instances.get_mut(&caller))
                    {
                        *snapshot = instance.memory().to_vec();
                    }
                }
            }
        }
        refusal
    }

    fn remove_process(&mut self, pid: Pid) {
        self.tasks.retain(|_, task| task.pid != pid);
        self.instances.remove(&pid);
    }

    pub(super) fn new_instance(&self, program: usize) -> Result<Instance> {
        Instance::new(&self.runtime, program, self.memory.clone())
    }

    pub(super) fn add_process(&mut self, pid: Pid, instance: Instance) {
        self.instances.insert(pid, instance);
        self.tasks.insert(
            pid,
            Task {
                pid,
                state: State::Running,
            },
        );
    }

    fn start_program(&mut self, pid: Pid, program: usize) {
        self.remove_process(pid);
        match self.new_instance(program) {
            Ok(mut instance) => {
                instance.start(pid);
                self.add_process(pid, instance);
            }
            // Only a block that holds no slot may wait for one, or two could wait for each other.
            Err(error) if self.instances.is_empty() && error.is::<PoolConcurrencyLimitError>() => {
                self.queue(pid, program);
            }
            Err(_) if pid != self.first && self.memory.was_refused() => {
                self.kernel.advise(
                    "A program was killed because there was no memory left to start it. A process keeps the most \
                     memory that it ever used, until it ends or the session is restarted."
                        .into(),
                );
                self.kernel.end(pid, Status::Signalled(signal::KILL));
            }
            Err(error) => self.fail(pid, &error),
        }
    }

    fn queue(&mut self, pid: Pid, program: usize) {
        self.remove_process(pid);
        self.was_queued = true;
        let retry = Instant::now() + SLICE;
        let state = State::Queued { program, retry };
        self.tasks.insert(pid, Task { pid, state });
    }

    /// Runs a new thread to its first pause, since only then is it known to have got a stack.
    fn add_thread(&mut self, pid: Pid, tid: Tid) -> Result<(), Errno> {
        let instance = self.instances.get_mut(&pid).ok_or(Errno::SRCH)?;
        let state = match instance.resume(tid, 0) {
            Pause::Call(call) => State::Calling(call),
            Pause::Turn => State::Running,
            Pause::Trap(error) => {
                instance.end_thread(tid);
                self.kernel.forget(tid);
                self.note_full_pool(&error);
                return Err(Errno::AGAIN);
            }
        };
        self.tasks.insert(tid, Task { pid, state });
        Ok(())
    }

    fn note_full_pool(&mut self, error: &wasmtime::Error) -> bool {
        let full = error.is::<PoolConcurrencyLimitError>();
        if full {
            self.kernel.advise(
                "The host had no room for another process or thread; try again, with fewer at once.".into(),
            );
        }
        full
    }

    /// Ends a process that trapped or could not start.
    fn fail(&mut self, pid: Pid, error: &wasmtime::Error) {
        self.note_full_pool(error);
        let (signal, reason) = explain(error);
        if pid == self.first {
            self.crash = Some(reason);
        }
        self.kernel.end(pid, Status::Signalled(signal));
    }
}
