//! The part of Linux that guests need: processes, signals, descriptors, pipes and a file system.
//!
//! One kernel serves one block. It is plain synchronous code that knows nothing of WebAssembly: a
//! call is a number, six words and a slice of memory. A call that cannot finish says so, and the
//! scheduler makes it again after something has changed.

pub mod abi;
mod dispatch;
pub mod fs;
mod io;
pub mod memory;
mod notebook;
mod process;
mod system;
#[cfg(test)]
mod tests;
mod tools;
#[cfg(any(test, fuzzing))]
pub mod trial;
mod violation;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use self::{
    abi::Errno,
    fs::FileSystem,
    io::Files,
    memory::{Memory, MemoryBudget},
    process::{Process, Thread},
};
pub use self::{
    notebook::{Cell, KeptProcess},
    process::{Pid, Status, Tid},
};
use crate::{Limits, backend::OutputSink};

/// One system call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub number: u32,
    pub args: [u32; 6],
}

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The result in the low half, and in the high half whether a signal handler is due.
    Done(i64),
    /// Make the call again when [`Kernel::epoch`] has moved, or at this time.
    Wait(Option<Instant>),
    /// Part of the work is done; make the call again after giving others a turn.
    Again,
    /// The thread is no more.
    Gone,
}

/// Work that the kernel needs of whoever holds the instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Replace the process's instance with a new one of this program.
    Start { pid: Pid, program: usize },
    /// Copy the caller's memory, but for the unused range, into a new instance.
    Fork { child: Pid, unused: [u32; 2] },
    /// Run a new thread in the caller's instance. `words` are the addresses of its thread-local words.
    Thread {
        tid: Tid,
        stack: u32,
        pointer: u32,
        words: [u32; 2],
    },
    /// The thread has ended.
    EndThread { pid: Pid, tid: Tid },
    /// The process has ended.
    EndProcess { pid: Pid },
    /// The caller offers its memory as a snapshot.
    Snapshot,
}

/// Why a call did not return a value.
enum Stop {
    Error(Errno),
    Wait(Option<Instant>),
    Again,
    Gone,
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Self::Error(errno)
    }
}

type Answer = Result<u32, Stop>;

/// Who is calling.
struct Caller<'a> {
    pid: Pid,
    tid: Tid,
    memory: Memory<'a>,
}

/// What a kernel is given for its block.
pub struct Setup {
    pub fs: FileSystem,
    /// The names that executable files may give, in the order that [`Effect::Start`] counts them.
    pub programs: Arc<[String]>,
    pub limits: Limits,
    pub memory: Arc<MemoryBudget>,
    pub output: Arc<dyn OutputSink>,
}

pub struct Kernel {
    /// Set if the first process is a stateful session's interpreter.
    pub cell: Option<Cell>,
    fs: FileSystem,
    files: Files,
    processes: BTreeMap<Pid, Process>,
    threads: BTreeMap<Tid, Thread>,
    last_pid: Pid,
    programs: Arc<[String]>,
    limits: Limits,
    memory: Arc<MemoryBudget>,
    output: Arc<dyn OutputSink>,
    tools: Option<tools::Tools>,
    effects: VecDeque<Effect>,
    epoch: u64,
    violations: Vec<String>,
    advice: Vec<String>,
}

/// What a block leaves to tell.
pub struct Report {
    pub files: Vec<String>,
    pub violations: Vec<String>,
    pub advice: Vec<String>,
}

impl Kernel {
    pub fn new(setup: Setup) -> Self {
        Self {
            cell: None,
            fs: setup.fs,
            files: Files::default(),
            processes: BTreeMap::new(),
            threads: BTreeMap::new(),
            last_pid: process::FIRST_PID - 1,
            programs: setup.programs,
            limits: setup.limits,
            memory: setup.memory,
            output: setup.output,
            tools: None,
            effects: VecDeque::new(),
            epoch: 0,
            violations: Vec::new(),
            advice: Vec::new(),
        }
    }

    /// Makes, or makes again, a call for the thread `tid`.
    pub fn call(&mut self, tid: Tid, memory: &mut [u8], call: Call) -> Reply {
        let Some((pid, acting)) = self.acting_as(tid) else {
            return Reply::Gone;
        };
        let value = match self.dispatch(
            &mut Caller {
                pid,
                tid: acting,
                memory: Memory(memory),
            },
            call,
        ) {
            Ok(value) => value,
            Err(Stop::Error(errno)) => (-i32::from(errno.0)).cast_unsigned(),
            Err(Stop::Wait(until)) => return Reply::Wait(until),
            Err(Stop::Again) => return Reply::Again,
            Err(Stop::Gone) => return Reply::Gone,
        };
        if let Some(thread) = self.threads.get_mut(&acting) {
            thread.wait = process::Wait::default();
        }
        // The call may have ended its own process, as a write to a closed pipe does.
        if !self.threads.contains_key(&tid) {
            return Reply::Gone;
        }
        Reply::Done(i64::from(self.handler_is_due(tid)) << 32 | i64::from(value))
    }

    pub fn take_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Moves whenever something happens that a waiting call may be waiting for.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    fn wake(&mut self) {
        self.epoch += 1;
    }

    /// Counts time that a process spent running.
    pub fn charge(&mut self, pid: Pid, time: Duration) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.cpu += time;
        }
    }

    /// Tells the model, once, about a limit that its block met.
    pub fn advise(&mut self, sentence: String) {
        if !self.advice.contains(&sentence) {
            self.advice.push(sentence);
        }
    }

    /// Ends the block's hold on its files, and tells what it did.
    pub fn report(&mut self) -> Report {
        self.close_all();
        Report {
            files: self.fs.changed_files(),
            violations: std::mem::take(&mut self.violations),
            advice: std::mem::take(&mut self.advice),
        }
    }
}
