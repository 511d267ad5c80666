//! The memories and the threads behind the kernel's processes.

use std::{collections::BTreeMap, io, ops::Range, sync::Arc, time::Instant};

use fumehood_kernel::{Errno, MemoryBudget, Pid, Tid};
use parking_lot::Mutex;

use super::{
    seats::{RUNNING, Share},
    system::{Pause, System},
    thread::{self, Entry, Host, Life},
    wasi,
};
use crate::{
    Error, Runtime,
    guests::Code,
    memory::{Fork, Refusal, Saved, SharedPages, Space, Stack},
};

/// Why a process, a thread or a mapping cannot be had.
pub enum Lack {
    /// The block's limit on memory.
    Memory,
    /// The block's share of the host.
    Seat,
    Host(Error),
}

impl From<Refusal> for Lack {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Limit => Self::Memory,
            Refusal::Host(error) => error.into(),
        }
    }
}

impl From<io::Error> for Lack {
    fn from(error: io::Error) -> Self {
        Self::Host(Error::Map(error))
    }
}

#[derive(Clone)]
pub struct Process {
    pub program: usize,
    pub space: Arc<Mutex<Space>>,
}

pub struct Thread {
    pub pid: Pid,
    pub pause: Pause,
    pub refusal: Option<Errno>,
    pub life: Life,
    /// Until the first turn, when wasmtime takes it.
    pub stack: Option<Stack>,
}

impl Thread {
    pub fn wakes_at(&self) -> Option<Instant> {
        match self.pause {
            Pause::Waiting { until, .. } => until,
            Pause::Ready | Pause::Gone => None,
        }
    }

    pub fn can_run(&self, current_epoch: u64, now: Instant) -> bool {
        match self.pause {
            Pause::Ready => true,
            Pause::Waiting { epoch, until } => {
                epoch != current_epoch || until.is_some_and(|it| it <= now)
            }
            Pause::Gone => false,
        }
    }
}

/// A fork that is under way. None of the machine's threads runs until it is done.
pub struct Forking {
    pub parent: Pid,
    pub child: Pid,
    work: Fork,
}

pub struct Processes {
    runtime: Arc<Runtime>,
    system: Arc<Mutex<System>>,
    pub budget: Arc<MemoryBudget>,
    pub threads: BTreeMap<Tid, Thread>,
    pub table: BTreeMap<Pid, Process>,
    pub forking: Option<Forking>,
    pub seats: Share,
}

impl Processes {
    pub fn new(
        runtime: Arc<Runtime>,
        system: Arc<Mutex<System>>,
        budget: Arc<MemoryBudget>,
    ) -> Self {
        Self {
            runtime,
            system,
            budget,
            threads: BTreeMap::new(),
            table: BTreeMap::new(),
            forking: None,
            seats: Share::of(&RUNNING),
        }
    }

    pub fn seats_in_use(&self) -> usize {
        let mappings = self.table.values().map(|it| it.space.lock().shared_count());
        self.threads.len() + mappings.sum::<usize>()
    }

    fn take_seats(&mut self, more: usize) -> Result<(), Lack> {
        let count = self.seats_in_use() + more;
        self.seats.ask_for(count).then_some(()).ok_or(Lack::Seat)
    }

    fn process(&self, pid: Pid) -> Result<Process, Lack> {
        let process = self.table.get(&pid).cloned();
        Ok(process.ok_or(io::Error::from(io::ErrorKind::NotFound))?)
    }

    /// Replaces whatever the process was running with a program.
    pub fn start(&mut self, pid: Pid, program: usize) -> Result<(), Lack> {
        self.remove(pid);
        self.take_seats(1)?;
        let first = &self.runtime.programs[program].memory;
        if self.budget.room() < Space::price(first, &self.budget) as u64 {
            self.recount();
        }
        let space = Space::new(first, self.budget.clone())?;
        self.add(pid, program, space, Entry::Start)
    }

    /// Brings back a process that was saved, at `entry`.
    pub fn restore(
        &mut self,
        pid: Pid,
        program: usize,
        saved: &Saved,
        entry: Entry,
    ) -> Result<(), Lack> {
        self.take_seats(1)?;
        self.add(pid, program, saved.restore(self.budget.clone())?, entry)
    }

    fn add(&mut self, pid: Pid, program: usize, space: Space, entry: Entry) -> Result<(), Lack> {
        let thread = self.new_thread(pid, pid, program, entry)?;
        let space = Arc::new(Mutex::new(space));
        self.table.insert(pid, Process { program, space });
        self.threads.insert(pid, thread);
        Ok(())
    }

    pub fn start_thread(&mut self, pid: Pid, tid: Tid, entry: Entry) -> Result<(), Lack> {
        self.take_seats(1)?;
        let thread = self.new_thread(pid, tid, self.process(pid)?.program, entry)?;
        self.threads.insert(tid, thread);
        Ok(())
    }

    fn new_thread(&self, pid: Pid, tid: Tid, program: usize, entry: Entry) -> Result<Thread, Lack> {
        let (system, budget) = (self.system.clone(), self.budget.clone());
        let life = match &self.runtime.programs[program].code {
            Code::Guest(code) => thread::start(
                code.linked().map_err(Lack::Host)?,
                Host::new(pid, tid, system, budget),
                entry,
            ),
            Code::Wasi(code) => wasi::start(code.clone(), pid, system, budget),
        };
        Ok(Thread {
            pid,
            pause: Pause::Ready,
            refusal: None,
            stack: Some(Stack::new()?),
            life,
        })
    }

    /// Starts a fork, which [`Processes::step_fork`] finishes, even if this fails.
    pub fn fork(
        &mut self,
        parent: Pid,
        child: Pid,
        unused: Range<usize>,
        stack: u64,
    ) -> Result<(), Lack> {
        let Process { program, space } = self.process(parent)?;
        let mappings = space.lock().shared_count();
        self.take_seats(1 + mappings)?;
        let (work, space) = Fork::begin(&mut space.lock(), unused);
        self.forking = Some(Forking {
            parent,
            child,
            work,
        });
        self.add(child, program, space?, Entry::Forked { stack })
    }

    /// Does a part of the fork that is under way. If that fails, neither process can go on.
    pub fn step_fork(&mut self) -> Result<(), ([Pid; 2], Lack)> {
        let Some(mut forking) = self.forking.take() else {
            return Ok(());
        };
        let pids = [forking.parent, forking.child];
        let [parent, child] = pids.map(|pid| self.table.get(&pid).map(|it| it.space.lock()));
        let (mut child, lack) = (child, |error: io::Error| (pids, error.into()));
        let mut parent = parent.ok_or_else(|| lack(io::ErrorKind::NotFound.into()))?;
        if !forking
            .work
            .step(&mut parent, child.as_deref_mut())
            .map_err(lack)?
        {
            self.forking = Some(forking);
        }
        Ok(())
    }

    pub fn map_shared(&mut self, pid: Pid, pages: SharedPages) -> Result<(), Lack> {
        self.take_seats(1)?;
        Ok(self.process(pid)?.space.lock().map_shared(pages)?)
    }

    pub fn unmap_shared(&mut self, pid: Pid, range: Range<usize>) -> Result<(), Lack> {
        Ok(self.process(pid)?.space.lock().unmap_shared(range)?)
    }

    pub fn remove(&mut self, pid: Pid) {
        self.threads.retain(|_, thread| thread.pid != pid);
        self.table.remove(&pid);
        self.seats.set(self.seats_in_use());
    }

    /// Replaces the estimates of what forked processes have written with counts, which are no higher.
    pub fn recount(&self) {
        self.table.values().for_each(|it| it.space.lock().recount());
    }
}
