//! Processes: their birth, groups and death.

mod exec;
mod signals;
mod threads;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use self::signals::Signals;
pub(super) use self::threads::{Thread, Wait};
use super::{
    Answer, Caller, Effect, Kernel, Stop,
    abi::{Errno, USER, signal},
    io::Descriptors,
    memory::Charge,
    system::put_usage,
};

pub type Pid = u32;
/// A process's first thread has the process's own number.
pub type Tid = u32;

pub(super) const FIRST_PID: Pid = 100;
/// The parent of the block's first process and of orphans. It does not run.
const INIT: Pid = 1;

const RLIMIT_STACK: usize = 3;
const RLIMIT_CORE: usize = 4;
const RLIMIT_NPROC: usize = 6;
pub(super) const RLIMIT_NOFILE: usize = 7;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(u8),
    Signalled(u8),
}

impl Status {
    /// As a shell reports it.
    pub fn code(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => 128 + signal,
        }
    }
}

#[derive(Clone)]
pub(super) struct Process {
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    /// Absolute, with no links in it.
    pub directory: Vec<u8>,
    pub umask: u32,
    pub descriptors: Descriptors,
    pub signals: Signals,
    /// Soft and hard, by resource.
    pub limits: [[u64; 2]; 16],
    pub nice: u32,
    pub cpu: Duration,
    pub children_cpu: Duration,
    /// Arguments and environment, until the program has read them.
    start: [Vec<Vec<u8>>; 2],
    start_charge: Option<Arc<Charge>>,
    /// The thread that runs this process's code until it has a program of its own.
    lender: Option<Tid>,
    stopped: bool,
    /// A stop or a continuation that the parent has not collected, as its signal.
    unreported: Option<u8>,
    status: Option<Status>,
}

impl Kernel {
    /// Starts the block's first process, with standard input empty and its output going to the sink.
    pub fn start(
        &mut self,
        command: Vec<Vec<u8>>,
        environment: Vec<Vec<u8>>,
    ) -> Result<Pid, Errno> {
        let pid = self.new_id()?;
        let mut limits = [[u64::MAX; 2]; 16];
        limits[RLIMIT_STACK][0] = 8 << 20;
        limits[RLIMIT_CORE][0] = 0;
        limits[RLIMIT_NPROC] = [self.limits.processes.into(); 2];
        limits[RLIMIT_NOFILE] = [1024, 4096].map(|most| self.limits.descriptors.min(most).into());
        let process = Process {
            parent: INIT,
            group: pid,
            session: pid,
            directory: super::fs::WORKSPACE.to_vec(),
            umask: 0o022,
            descriptors: Descriptors::default(),
            signals: Signals::default(),
            limits,
            nice: 0,
            cpu: Duration::ZERO,
            children_cpu: Duration::ZERO,
            start: Default::default(),
            start_charge: None,
            lender: None,
            stopped: false,
            unreported: None,
            status: None,
        };
        self.processes.insert(pid, process);
        self.threads.insert(pid, Thread::new(pid, 0));
        self.open_standard_streams(pid)?;
        let path = command.first().cloned().unwrap_or_default();
        self.load_program(pid, pid, path, command, environment)?;
        Ok(pid)
    }

    pub fn status(&self, pid: Pid) -> Option<Status> {
        self.processes.get(&pid)?.status
    }

    pub fn is_stopped(&self, pid: Pid) -> bool {
        self.processes
            .get(&pid)
            .is_some_and(|process| process.stopped)
    }

    pub(super) fn process(&mut self, pid: Pid) -> Result<&mut Process, Errno> {
        self.processes.get_mut(&pid).ok_or(Errno::SRCH)
    }

    /// A number for a new process or thread, if the block may have another. The unreaped dead count.
    fn new_id(&mut self) -> Result<Pid, Errno> {
        let dead = self
            .processes
            .values()
            .filter(|process| process.status.is_some())
            .count();
        let limit = self.limits.processes;
        if self.threads.len() + dead >= limit as usize {
            self.advise(format!(
                "The block reached its limit of {limit} processes and threads; run fewer at once."
            ));
            return Err(Errno::AGAIN);
        }
        self.last_pid = self
            .last_pid
            .checked_add(1)
            .filter(|&pid| pid.cast_signed() > 0)
            .ok_or(Errno::AGAIN)?;
        Ok(self.last_pid)
    }

    fn new_child(&mut self, who: &Caller, lender: Option<Tid>) -> Result<Pid, Errno> {
        let pid = self.new_id()?;
        let copies = self.process(who.pid)?.descriptors.numbers().count();
        self.check_copies(copies).map_err(|_| Errno::AGAIN)?;
        let mask = self.thread(who.tid)?.mask;
        let parent = self.process(who.pid)?.clone();
        let child = Process {
            parent: who.pid,
            signals: parent.signals.inherited(),
            cpu: Duration::ZERO,
            children_cpu: Duration::ZERO,
            start: Default::default(),
            start_charge: None,
            lender,
            unreported: None,
            ..parent
        };
        self.files.share_all(&child.descriptors);
        self.processes.insert(pid, child);
        self.threads.insert(pid, Thread::new(pid, mask));
        Ok(pid)
    }

    pub(super) fn fork(&mut self, who: &Caller, unused: [u32; 2]) -> Result<Pid, Errno> {
        let child = self.new_child(who, None)?;
        self.effects.push_back(Effect::Fork { child, unused });
        Ok(child)
    }

    /// Takes back a process or thread for which there turned out to be no room.
    pub fn forget(&mut self, id: Tid) {
        self.threads.remove(&id);
        let _ = self.close_range(id, 0, u32::MAX, 0);
        self.processes.remove(&id);
    }

    /// As `vfork`: the calling thread's next calls act on the child.
    pub(super) fn begin_child(&mut self, who: &Caller) -> Result<Pid, Errno> {
        let child = self.new_child(who, Some(who.tid))?;
        self.thread(who.tid)?.lent_to = Some(child);
        Ok(child)
    }

    /// Gives a borrowed thread back. Returns whether the process had one.
    fn return_thread(&mut self, pid: Pid) -> bool {
        let lender = self
            .processes
            .get_mut(&pid)
            .and_then(|process| process.lender.take());
        if let Some(thread) = lender.and_then(|tid| self.threads.get_mut(&tid)) {
            thread.lent_to = None;
        }
        lender.is_some()
    }

    pub(super) fn exit(&mut self, who: &Caller, code: u32) -> Answer {
        let borrowed = self.return_thread(who.pid);
        self.end(who.pid, Status::Exited(code as u8));
        if borrowed { Ok(0) } else { Err(Stop::Gone) }
    }

    /// Ends a process at once.
    pub fn end(&mut self, pid: Pid, status: Status) {
        let Some(process) = self
            .processes
            .get_mut(&pid)
            .filter(|process| process.status.is_none())
        else {
            return;
        };
        process.status = Some(status);
        process.signals.timer = None;
        (process.start, process.start_charge) = Default::default();
        let parent = process.parent;
        self.return_thread(pid);
        self.end_threads(pid);
        let _ = self.close_range(pid, 0, u32::MAX, 0);
        self.effects.push_back(Effect::EndProcess { pid });

        self.processes
            .retain(|_, child| child.parent != pid || child.status.is_none());
        for child in self
            .processes
            .values_mut()
            .filter(|child| child.parent == pid)
        {
            child.parent = INIT;
        }
        let collected = self
            .processes
            .get(&parent)
            .is_some_and(|parent| parent.signals.wants_dead_children());
        if !collected && pid != FIRST_PID {
            self.processes.remove(&pid);
        }
        self.raise(parent, signal::CHLD, pid);
        self.wake();
    }

    /// Removes a process's threads, and with them any child that was borrowing one.
    fn end_threads(&mut self, pid: Pid) {
        let ended: Vec<_> = self
            .threads
            .extract_if(.., |_, thread| thread.pid == pid)
            .collect();
        for borrower in ended.into_iter().filter_map(|(_, thread)| thread.lent_to) {
            self.end(borrower, Status::Signalled(signal::KILL));
        }
    }

    pub(super) fn wait_for_child(
        &mut self,
        who: &mut Caller,
        by: u32,
        id: u32,
        info: u32,
        options: u32,
        usage: u32,
    ) -> Answer {
        const NO_HANG: u32 = 1;
        const STOPPED: u32 = 2;
        const EXITED: u32 = 4;
        const CONTINUED: u32 = 8;
        const LEAVE: u32 = 0x100_0000;
        if by > 2 || options & (STOPPED | EXITED | CONTINUED) == 0 {
            Err(Errno::INVAL)?;
        }
        let group = if id == 0 {
            self.process(who.pid)?.group
        } else {
            id
        };
        let chosen = |&(&pid, child): &(&Pid, &Process)| {
            child.parent == who.pid && [true, pid == id, child.group == group][by as usize]
        };
        let mut children = self.processes.iter().filter(chosen).peekable();
        children.peek().ok_or(Errno::CHILD)?;
        // Each with its `si_code` and `si_status`.
        let event = children.find_map(|(&pid, child)| match (child.status, child.unreported) {
            (Some(Status::Exited(code)), _) if options & EXITED != 0 => Some((pid, 1, code)),
            (Some(Status::Signalled(number)), _) if options & EXITED != 0 => Some((pid, 2, number)),
            (None, Some(signal::CONT)) => {
                (options & CONTINUED != 0).then_some((pid, 6, signal::CONT))
            }
            (None, Some(number)) if options & STOPPED != 0 => Some((pid, 5, number)),
            _ => None,
        });
        let Some((pid, code, status)) = event else {
            if options & NO_HANG == 0 {
                return Err(self.wait(who, None, Errno::RESTART));
            }
            return Ok(who.memory.put_words(info, &[0; 6]).map(|()| 0)?);
        };
        who.memory.put_words(
            info,
            &[signal::CHLD.into(), 0, code, pid, USER, status.into()],
        )?;
        let child = self.process(pid)?;
        let cpu = child.cpu + child.children_cpu;
        if options & LEAVE == 0 {
            child.unreported = None;
            if child.status.is_some() {
                self.processes.remove(&pid);
                self.process(who.pid)?.children_cpu += cpu;
            }
        }
        Ok(if usage == 0 {
            0
        } else {
            put_usage(who, usage, cpu)?
        })
    }

    pub(super) fn set_group(&mut self, who: &Caller, pid: Pid, group: Pid) -> Result<u32, Errno> {
        if group.cast_signed() < 0 {
            return Err(Errno::INVAL);
        }
        let pid = if pid == 0 { who.pid } else { pid };
        let process = self.process(pid)?;
        if pid != who.pid && process.parent != who.pid {
            return Err(Errno::SRCH);
        }
        process.group = if group == 0 { pid } else { group };
        Ok(0)
    }

    pub(super) fn start_session(&mut self, who: &Caller) -> Result<Pid, Errno> {
        let process = self.process(who.pid)?;
        if process.group == who.pid {
            return Err(Errno::PERM);
        }
        (process.group, process.session) = (who.pid, who.pid);
        Ok(who.pid)
    }

    /// Fires the timers that are due, and returns when the next one is.
    pub fn run_timers(&mut self, now: Instant) -> Option<Instant> {
        let due: Vec<_> = self
            .processes
            .iter_mut()
            .filter_map(|(&pid, it)| it.signals.timer_fires(now).then_some(pid))
            .collect();
        for pid in due {
            self.raise(pid, signal::ALRM, 0);
        }
        self.processes
            .values()
            .filter_map(|process| Some(process.signals.timer?.0))
            .min()
    }
}
