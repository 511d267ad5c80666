//! What is known about one process.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fumehood_types::Limits;

use super::{INIT, Pid, Tid, signals::Signals};
use crate::{Charge, Errno, WORKSPACE, abi::process::*};

/// How much of its arguments a process keeps for others to see.
const MAX_COMMAND_LINE: usize = 4096;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// By itself, with this code.
    Exited(u8),
    /// By this signal.
    Signalled(u8),
}

impl Status {
    /// As a shell reports it.
    pub fn code(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => signal.saturating_add(128),
        }
    }
}

/// A process that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiveProcess {
    /// Its number.
    pub pid: Pid,
    /// Its parent's number, which is 1 for an orphan and for a process that the host started.
    pub parent: Pid,
    /// The process that the host started and from which it descends. That may be itself, and may have ended.
    pub origin: Pid,
    /// The block, counted from 1, in which the origin forked it or its ancestor. An origin has the one that started it.
    pub block: u64,
    /// Whether that is the block that began last.
    pub is_new: bool,
}

/// A program's arguments and environment, until it has read them.
pub struct StartStrings {
    /// How many arguments, and how many variables.
    pub counts: [u64; 2],
    /// All of them, each ended by a NUL.
    pub text: Vec<u8>,
    _charge: Option<Charge>,
}

/// What `execve` puts in a process.
pub struct NewProgram {
    /// Which of the kernel's programs it is.
    pub index: usize,
    pub executable: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
    pub environment: Vec<Vec<u8>>,
    /// Pays for the strings.
    pub charge: Option<Charge>,
}

#[derive(Clone)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    /// Absolute, with no links in it. Empty once the directory has been removed.
    pub directory: Vec<u8>,
    pub umask: u32,
    pub signals: Signals,
    pub limits: [Rlimit; RLIMIT_COUNT],
    pub nice: u32,
    pub cpu: Duration,
    pub children_cpu: Duration,
    /// Bytes of memory, as the scheduler last told them.
    pub resident: u64,
    pub born: Instant,
    /// The file that named its program.
    pub executable: Vec<u8>,
    /// The start of its arguments, each ended by a NUL.
    pub command_line: Arc<[u8]>,
    pub start_strings: Option<Arc<StartStrings>>,
    pub stopped: bool,
    pub status: Option<Status>,
    /// As in [`LiveProcess`].
    pub(super) origin: Pid,
    pub(super) block: u64,
    /// The thread that runs this process's code until it has a program of its own.
    pub(super) lender: Option<Tid>,
    /// A stop or a continuation that the parent has not collected, as its signal.
    pub(super) unreported: Option<u8>,
}

impl Process {
    pub(super) fn new(pid: Pid, block: u64, allowed: &Limits) -> Self {
        let limit = |soft, hard| Rlimit { soft, hard };
        let descriptors = |most: u32| allowed.descriptors.min(most).into();
        let mut limits = [limit(u64::MAX, u64::MAX); RLIMIT_COUNT];
        limits[RLIMIT_STACK].soft = 8 << 20;
        limits[RLIMIT_CORE].soft = 0;
        limits[RLIMIT_NPROC] = limit(allowed.processes.into(), allowed.processes.into());
        limits[RLIMIT_NOFILE] = limit(descriptors(1024), descriptors(4096));
        Self {
            pid,
            parent: INIT,
            group: pid,
            session: pid,
            directory: WORKSPACE.to_vec(),
            umask: 0o022,
            signals: Signals::default(),
            limits,
            nice: 0,
            cpu: Duration::ZERO,
            children_cpu: Duration::ZERO,
            resident: 0,
            born: Instant::now(),
            executable: Vec::new(),
            command_line: Arc::default(),
            start_strings: None,
            stopped: false,
            status: None,
            origin: pid,
            block,
            lender: None,
            unreported: None,
        }
    }

    pub(super) fn child(&self, pid: Pid, block: u64) -> Self {
        Self {
            pid,
            parent: self.pid,
            signals: self.signals.inherited(),
            cpu: Duration::ZERO,
            children_cpu: Duration::ZERO,
            born: Instant::now(),
            start_strings: None,
            block: if self.origin == self.pid {
                block
            } else {
                self.block
            },
            lender: None,
            unreported: None,
            ..self.clone()
        }
    }

    pub(super) fn load(&mut self, program: NewProgram) {
        let (arguments, environment) = (&program.arguments, &program.environment);
        let length = |strings: &[Vec<u8>]| strings.iter().map(|it| it.len() + 1).sum::<usize>();
        let mut text = Vec::with_capacity(length(arguments) + length(environment));
        for string in arguments.iter().chain(environment) {
            text.extend_from_slice(string);
            text.push(0);
        }
        self.signals.forget_handlers();
        self.executable = program.executable;
        self.command_line = text[..length(arguments).min(MAX_COMMAND_LINE)].into();
        self.start_strings = Some(Arc::new(StartStrings {
            counts: [arguments.len() as u64, environment.len() as u64],
            text,
            _charge: program.charge,
        }));
    }

    /// Whether it runs on its parent's thread and in its parent's memory, as after `vfork`.
    pub fn is_borrowing(&self) -> bool {
        self.lender.is_some()
    }

    /// One more than the highest descriptor that it may have.
    pub fn descriptor_limit(&self) -> u32 {
        u32::try_from(self.limits[RLIMIT_NOFILE].soft).unwrap_or(u32::MAX)
    }

    /// Returns the limit that it had. Only that on descriptors is enforced; the block's limits stand in for the rest.
    pub fn change_limit(&mut self, resource: usize, new: Option<Rlimit>) -> Result<Rlimit, Errno> {
        let limit = self.limits.get_mut(resource).ok_or(Errno::INVAL)?;
        match new {
            None => Ok(*limit),
            Some(new) if new.soft > new.hard => Err(Errno::INVAL),
            Some(new) if new.hard > limit.hard => Err(Errno::PERM),
            Some(new) => Ok(std::mem::replace(limit, new)),
        }
    }

    /// A process can only become nicer.
    pub fn set_nice(&mut self, nice: i32) -> Result<(), Errno> {
        let nice = u32::try_from(nice.min(19)).ok();
        self.nice = nice.filter(|&it| it >= self.nice).ok_or(Errno::ACCES)?;
        Ok(())
    }
}
