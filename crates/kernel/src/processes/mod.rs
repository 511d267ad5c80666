//! The owner of processes and threads: their birth, their groups and their death.

mod children;
mod process;
mod signals;
mod threads;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use self::threads::Thread;
pub use self::{
    children::{ChildEvent, Children},
    process::{LiveProcess, NewProgram, Process, Status},
    signals::{Recipients, Timer, valid_signal},
};
use crate::{CopyError, Effect, Errno, abi::signal, services::Services};

/// The number of a process.
pub type Pid = u32;
/// The number of a thread. A process's first thread has the process's own.
pub type Tid = u32;

const FIRST_PID: Pid = 100;
/// The parent of orphans and of the processes that the host starts. It does not run.
pub const INIT: Pid = 1;

pub struct Processes {
    services: Arc<Services>,
    table: BTreeMap<Pid, Process>,
    threads: BTreeMap<Tid, Thread>,
    last_id: Pid,
    /// How many blocks have begun.
    block: u64,
    effects: VecDeque<Effect>,
    /// Processes that have ended, but whose files are still open.
    ended: Vec<Pid>,
}

impl Processes {
    pub fn new(services: Arc<Services>) -> Self {
        Self {
            services,
            table: BTreeMap::new(),
            threads: BTreeMap::new(),
            last_id: FIRST_PID - 1,
            block: 0,
            effects: VecDeque::new(),
            ended: Vec::new(),
        }
    }

    /// Takes a copy of one process and its threads from another kernel.
    pub fn copy_from(&mut self, original: &Self, pid: Pid) -> Result<(), CopyError> {
        let process = original.get(pid).ok().filter(|it| it.status.is_none());
        let mut process = process.ok_or(CopyError::NoProcess(pid))?.clone();
        (process.parent, process.start_strings) = (INIT, None);
        self.table.insert(pid, process);
        let threads = original.threads.iter().filter(|(_, it)| it.pid == pid);
        self.threads = threads.map(|(&tid, it)| (tid, it.clone())).collect();
        (self.last_id, self.block) = (original.last_id, original.block);
        Ok(())
    }

    pub fn begin_block(&mut self) {
        self.block += 1;
    }

    pub fn get(&self, pid: Pid) -> Result<&Process, Errno> {
        self.table.get(&pid).ok_or(Errno::SRCH)
    }

    pub fn get_mut(&mut self, pid: Pid) -> Result<&mut Process, Errno> {
        self.table.get_mut(&pid).ok_or(Errno::SRCH)
    }

    /// Every process, the dead whose status nobody has collected included.
    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.table.values()
    }

    pub fn live(&self) -> impl Iterator<Item = LiveProcess> {
        let live = self.iter().filter(|process| process.status.is_none());
        live.map(|process| LiveProcess {
            pid: process.pid,
            parent: process.parent,
            origin: process.origin,
            block: process.block,
            is_new: process.block == self.block,
        })
    }

    pub fn working_directories(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        self.table.values_mut().map(|it| &mut it.directory)
    }

    pub fn push_effect(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    pub fn take_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn take_ended(&mut self) -> Option<Pid> {
        self.ended.pop()
    }

    /// A number for a new process or thread, if there may be another. The dead count until they are collected.
    fn new_id(&mut self) -> Result<Pid, Errno> {
        let dead = self.iter().filter(|it| it.status.is_some()).count();
        let limit = self.services.limits.processes;
        if self.threads.len() + dead >= limit as usize {
            self.services.advise(format!(
                "The block reached its limit of {limit} processes and threads; run fewer at once."
            ));
            return Err(Errno::AGAIN);
        }
        let next = self.last_id.checked_add(1);
        self.last_id = next.filter(|id| id.cast_signed() > 0).ok_or(Errno::AGAIN)?;
        Ok(self.last_id)
    }

    /// A process for the host, which has no program yet.
    pub fn start(&mut self) -> Result<Pid, Errno> {
        let pid = self.new_id()?;
        let process = Process::new(pid, self.block, &self.services.limits);
        self.table.insert(pid, process);
        self.threads.insert(pid, Thread::new(pid, 0));
        Ok(pid)
    }

    /// A child of the process that has the thread `tid`.
    pub fn fork(&mut self, tid: Tid) -> Result<Pid, Errno> {
        let &Thread {
            pid: parent, mask, ..
        } = self.thread(tid)?;
        let pid = self.new_id()?;
        let child = self.get(parent)?.child(pid, self.block);
        self.table.insert(pid, child);
        self.threads.insert(pid, Thread::new(pid, mask));
        Ok(pid)
    }

    /// As `vfork`: the next calls of the thread `tid` act on `child`, until that runs a program or exits.
    pub fn lend_thread(&mut self, tid: Tid, child: Pid) -> Result<(), Errno> {
        self.get_mut(child)?.lender = Some(tid);
        self.thread_mut(tid)?.lent_to = Some(child);
        Ok(())
    }

    fn return_thread(&mut self, pid: Pid) {
        let lender = self.table.get_mut(&pid).and_then(|it| it.lender.take());
        if let Some(thread) = lender.and_then(|tid| self.threads.get_mut(&tid)) {
            thread.lent_to = None;
        }
    }

    /// Removes a process or a thread without a trace.
    pub fn forget(&mut self, id: Tid) {
        self.threads.remove(&id);
        self.table.remove(&id);
    }

    /// Replaces the program of the process that has the thread `tid`.
    pub fn execute(&mut self, tid: Tid, program: NewProgram) -> Result<(), Errno> {
        let &Thread { pid, mask, .. } = self.thread(tid)?;
        self.return_thread(pid);
        self.end_threads(pid);
        self.threads.insert(pid, Thread::new(pid, mask));
        self.push_effect(Effect::Start {
            pid,
            program: program.index,
        });
        self.get_mut(pid)?.load(program);
        self.act_on_pending(pid);
        Ok(())
    }

    /// Ends a process at once.
    pub fn end(&mut self, pid: Pid, status: Status) {
        let Some(process) = self.table.get_mut(&pid).filter(|it| it.status.is_none()) else {
            return;
        };
        process.status = Some(status);
        (process.signals.timer, process.start_strings) = (None, None);
        let (parent, is_the_hosts) = (process.parent, process.origin == pid);
        self.return_thread(pid);
        self.end_threads(pid);
        self.ended.push(pid);
        self.push_effect(Effect::EndProcess { pid });

        (self.table).retain(|_, child| child.parent != pid || child.status.is_none());
        for orphan in self.table.values_mut().filter(|it| it.parent == pid) {
            orphan.parent = INIT;
        }
        let is_awaited = (self.get(parent)).is_ok_and(|it| it.signals.wants_dead_children());
        if !is_awaited && !is_the_hosts {
            self.table.remove(&pid);
        }
        self.raise(parent, signal::CHLD, pid);
        self.services.wake();
    }

    /// Removes a process's threads, and with them any child that was borrowing one.
    fn end_threads(&mut self, pid: Pid) {
        let ended = self.threads.extract_if(.., |_, thread| thread.pid == pid);
        let borrowers: Vec<_> = ended.filter_map(|(_, thread)| thread.lent_to).collect();
        for borrower in borrowers {
            self.end(borrower, Status::Signalled(signal::KILL));
        }
    }

    /// Puts `pid`, which is `caller` or its child, in a group.
    pub fn set_group(&mut self, caller: Pid, pid: Pid, group: Pid) -> Result<(), Errno> {
        let process = self.get_mut(pid)?;
        if pid != caller && process.parent != caller {
            return Err(Errno::SRCH);
        }
        process.group = group;
        Ok(())
    }

    pub fn start_session(&mut self, pid: Pid) -> Result<(), Errno> {
        let process = self.get_mut(pid)?;
        if process.group == pid {
            return Err(Errno::PERM);
        }
        (process.group, process.session) = (pid, pid);
        Ok(())
    }
}
