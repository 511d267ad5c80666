//! A machine between two blocks.
//!
//! It keeps its mappings, so that the next block starts at once. But the host can have only so many, so beyond
//! [`MAX_AWAKE`] the longest idle notebooks go to *sleep*: they keep only the pages that differ from a new Python's.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
};

use fumehood_kernel::{CopyError, MemoryBudget};
use fumehood_types::Finished;
use fumehood_workspace::Copies;
use parking_lot::Mutex;

use super::{
    Blueprint, Machine, Parked, Resident,
    processes::{Lack, Processes},
    seats::{IDLE, Share},
    thread::{Entry, Locals},
};
use crate::{Error, memory::Saved};

const MAX_AWAKE: usize = 256;

/// The machines that could sleep, the longest idle first.
static AWAKE: Mutex<VecDeque<Weak<Mutex<Option<Resting>>>>> = Mutex::new(VecDeque::new());

/// A session's hold on its idle machine. A clone holds the same machine.
#[derive(Clone)]
pub struct Idle {
    resting: Arc<Mutex<Option<Resting>>>,
    residents: Vec<Resident>,
}

pub(super) struct Resting {
    pub machine: Machine,
    pub asleep: Option<Asleep>,
    _seats: Share,
}

/// A notebook's interpreter without its memory and its thread.
#[derive(Clone)]
pub struct Asleep {
    pub(super) parked: Parked,
    program: usize,
    memory: Arc<Saved>,
}

impl Asleep {
    /// `None` if the interpreter has threads, whose stacks cannot be saved.
    fn of(processes: &Processes, parked: Parked) -> Option<Self> {
        let process = processes.table.get(&parked.pid)?;
        let threads = processes.threads.values().filter(|it| it.pid == parked.pid);
        (threads.count() == 1).then(|| Self {
            parked,
            program: process.program,
            memory: Arc::new(Saved::of(&process.space.lock())),
        })
    }

    pub(super) fn wake(&self, processes: &mut Processes) -> Result<(), Lack> {
        let (stack, locals) = (self.parked.entry, Locals::default());
        processes.restore(
            self.parked.pid,
            self.program,
            &self.memory,
            Entry::Thread { stack, locals },
        )
    }
}

impl Resting {
    fn notebook(&self) -> Option<Parked> {
        self.machine.residents.get(&Resident::Notebook).copied()
    }

    fn sleep(&mut self) {
        if let Some(parked) = self.notebook() {
            self.asleep = Asleep::of(&self.machine.processes, parked);
            self.machine.processes.remove(parked.pid);
        }
    }
}

impl Idle {
    /// Keeps a machine that has residents or jobs, if the host has room for it.
    pub(super) fn keep(
        mut machine: Machine,
        asleep: Option<Asleep>,
        finished: &mut Finished,
    ) -> Result<Self, Box<Machine>> {
        if machine.system.lock().kernel.live_processes().is_empty() {
            return Err(Box::new(machine));
        }
        let in_use = machine.processes.seats_in_use();
        machine.processes.seats.set(0);
        let can_sleep = in_use == 1 && machine.residents.contains_key(&Resident::Notebook);
        let mut seats = Share::of(&IDLE);
        if !can_sleep && !seats.ask_for(in_use) {
            let advice = "The host has no room for threads or jobs that outlive their block; let them end before it does.";
            finished.advice.push(advice.into());
            return Err(Box::new(machine));
        }
        let idle = Self::new(machine, asleep, seats);
        if can_sleep {
            idle.join_the_awake();
        }
        Ok(idle)
    }

    fn new(machine: Machine, asleep: Option<Asleep>, seats: Share) -> Self {
        let residents = machine.residents.keys().copied().collect();
        let resting = Arc::new(Mutex::new(Some(Resting {
            machine,
            asleep,
            _seats: seats,
        })));
        Self { resting, residents }
    }

    fn join_the_awake(&self) {
        let mut awake = AWAKE.lock();
        awake.retain(|other| other.strong_count() > 0);
        awake.push_back(Arc::downgrade(&self.resting));
        let oldest = (awake.len() > MAX_AWAKE)
            .then(|| awake.pop_front()?.upgrade())
            .flatten();
        drop(awake);
        if let Some(oldest) = oldest {
            oldest.lock().iter_mut().for_each(Resting::sleep);
        }
    }

    /// Whether this resident lives in the machine.
    pub fn has(&self, resident: Resident) -> bool {
        self.residents.contains(&resident)
    }

    pub(super) fn take(self) -> Option<Resting> {
        self.resting.lock().take()
    }

    /// A machine for a forked session, with a copy of the notebook if there is one. A kept shell is not copied.
    ///
    /// The volumes in `blueprint` hold `copies` of the original's files. This may take as long as the memory is large.
    pub fn copy(&self, blueprint: &Blueprint, copies: &Copies) -> Result<Option<Self>, Error> {
        let resting = self.resting.lock();
        let Some((original, parked)) = resting.as_ref().and_then(|it| Some((it, it.notebook()?)))
        else {
            return Ok(None);
        };
        if !original.machine.processes.table.contains_key(&parked.pid) && original.asleep.is_none()
        {
            return Err(CopyError::NoProcess(parked.pid).into());
        }
        let asleep =
            (original.asleep.clone()).or_else(|| Asleep::of(&original.machine.processes, parked));
        let asleep = asleep.ok_or(Error::CopyThreads)?;
        let budget = Arc::new(MemoryBudget::new(blueprint.limits.memory));
        let setup = blueprint.kernel_setup(budget.clone());
        let kernel = (original.machine.system.lock().kernel).copy(parked.pid, setup, copies)?;
        let mut machine = Machine::with(kernel, blueprint, budget);
        machine.residents.insert(Resident::Notebook, parked);
        Ok(Some(Self::new(machine, Some(asleep), Share::of(&IDLE))))
    }
}
