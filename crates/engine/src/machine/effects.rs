//! Does what the kernel asks of the scheduler, and tells it when a process cannot go on.

use std::ops::Range;

use fumehood_kernel::{Effect, Errno, Pid, Status, abi::signal};
use wasmtime::Trap;

use super::{
    idle::Asleep,
    processes::Lack,
    scheduler::Scheduler,
    system::System,
    thread::{Entry, Locals},
};
use crate::memory::SharedPages;

const NO_SEAT: &str = "The host had no room for another process, thread or shared mapping; try again, with fewer at once.";
const NO_MEMORY_TO_START: &str = "A program was killed because there was no memory left to start it. A process keeps the \
    most memory that it ever used, until it ends or the session is restarted.";

/// What a block needs a seat for before anything of it can run.
pub enum Queued {
    Starting { program: usize },
    Waking(Asleep),
}

/// A guest's range, which the memory checks.
fn range(address: u64, length: u64) -> Range<usize> {
    address as usize..address.saturating_add(length) as usize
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

impl Scheduler {
    /// Returns the error of a fork or a thread that `caller` could not be given.
    pub(super) fn apply_effects(&mut self, system: &mut System, caller: Pid) -> Option<Errno> {
        let mut refusal = None;
        // A copy's mappings wait until its process has a memory.
        while self.queued.is_none() {
            system.collect_effects();
            let Some(effect) = system.effects.pop_front() else {
                break;
            };
            refusal = refusal.or(self.apply(system, caller, effect).err());
        }
        refusal
    }

    fn apply(&mut self, system: &mut System, caller: Pid, effect: Effect) -> Result<(), Errno> {
        let processes = &mut self.machine.processes;
        match effect {
            Effect::Start { pid, program } => self.start(system, pid, program),
            Effect::Fork { child, unused } => {
                let unused = unused[0] as usize..unused[1] as usize;
                let forked = processes.fork(caller, child, unused, system.turn.stack_pointer);
                forked.map_err(|lack| take_back(system, child, &lack))?;
                self.step_fork(system);
            }
            Effect::Thread {
                tid,
                stack,
                pointer,
                words,
            } => {
                let locals = Locals {
                    addresses: words,
                    values: [pointer, 0],
                };
                let started = processes.start_thread(caller, tid, Entry::Thread { stack, locals });
                started.map_err(|lack| take_back(system, tid, &lack))?;
            }
            Effect::EndThread { tid, .. } => _ = processes.threads.remove(&tid),
            Effect::EndProcess { pid } => processes.remove(pid),
            Effect::Snapshot => {
                if let (Some(snapshot), Some(process)) =
                    (&mut self.snapshot, processes.table.get(&caller))
                {
                    *snapshot = process.space.lock().bytes().to_vec();
                }
            }
            Effect::MapShared {
                pid,
                address,
                length,
                file,
                offset,
            } => {
                let range = range(address, length);
                let mapped = processes.map_shared(
                    pid,
                    SharedPages {
                        range,
                        file,
                        offset,
                    },
                );
                self.after_mapping(system, pid, mapped);
            }
            Effect::UnmapShared {
                pid,
                address,
                length,
            } => {
                let unmapped = processes.unmap_shared(pid, range(address, length));
                self.after_mapping(system, pid, unmapped);
            }
        }
        Ok(())
    }

    /// A process that lacks a mapping which the kernel has promised it would lose its writes, so it ends.
    fn after_mapping(&mut self, system: &mut System, pid: Pid, result: Result<(), Lack>) {
        let Some(process) = self.machine.processes.table.get(&pid) else {
            return;
        };
        let fits = process.space.lock().pay();
        match result {
            Err(lack) => kill(system, pid, &lack),
            Ok(()) if !fits => self.enforce_limit(system, pid),
            Ok(()) => {}
        }
    }

    fn start(&mut self, system: &mut System, pid: Pid, program: usize) {
        match self.machine.processes.start(pid, program) {
            Ok(()) => {}
            Err(Lack::Seat) if pid == self.first => self.queue(Queued::Starting { program }),
            Err(Lack::Host(error)) if pid == self.first => self.failure = Some(error),
            Err(lack) => {
                if pid != self.first && matches!(lack, Lack::Memory) {
                    system.kernel.advise(NO_MEMORY_TO_START.into());
                }
                kill(system, pid, &lack);
            }
        }
    }

    fn queue(&mut self, queued: Queued) {
        (self.queued, self.was_queued) = (Some(queued), true);
    }

    /// Tries again for the seat that the block waits for.
    pub(super) fn leave_queue(&mut self, system: &mut System) {
        match self.queued.take() {
            None => {}
            Some(Queued::Starting { program }) => self.start(system, self.first, program),
            Some(Queued::Waking(asleep)) => match asleep.wake(&mut self.machine.processes) {
                Ok(()) => {}
                Err(Lack::Seat) => self.queue(Queued::Waking(asleep)),
                Err(Lack::Host(error)) => self.failure = Some(error),
                Err(lack) => kill(system, asleep.parked.pid, &lack),
            },
        }
    }

    pub(super) fn step_fork(&mut self, system: &mut System) {
        if let Err((pids, lack)) = self.machine.processes.step_fork() {
            pids.into_iter().for_each(|pid| kill(system, pid, &lack));
        }
    }

    /// Ends the block if a process has written to more shared pages than the limit allows. To end only that process
    /// would leave a pool waiting for it.
    pub(super) fn enforce_limit(&mut self, system: &mut System, pid: Pid) {
        let processes = &self.machine.processes;
        processes.recount();
        if (processes.table.get(&pid)).is_some_and(|process| !process.space.lock().pay()) {
            self.is_out_of_memory = true;
            kill(system, pid, &Lack::Memory);
        }
    }

    /// Ends a process that trapped.
    pub(super) fn fail(&mut self, system: &mut System, pid: Pid, error: &wasmtime::Error) {
        let (signal, reason) = explain(error);
        if pid == self.first {
            self.crash = Some(reason);
        }
        system.kernel.end(pid, Status::Signalled(signal));
        self.machine.processes.remove(pid);
    }
}

fn advise(system: &mut System, lack: &Lack) {
    match lack {
        Lack::Memory => {}
        Lack::Seat => system.kernel.advise(NO_SEAT.into()),
        Lack::Host(error) => system.kernel.advise(format!(
            "A process or thread failed for a fault of the host's: {error}."
        )),
    }
}

fn kill(system: &mut System, pid: Pid, lack: &Lack) {
    advise(system, lack);
    system.kernel.end(pid, Status::Signalled(signal::KILL));
}

/// Has the kernel forget a new process or thread, and gives the error for the call that made it.
fn take_back(system: &mut System, id: Pid, lack: &Lack) -> Errno {
    advise(system, lack);
    system.kernel.forget(id);
    match lack {
        Lack::Memory => Errno::NOMEM,
        Lack::Seat | Lack::Host(_) => Errno::AGAIN,
    }
}
