//! What a handler is given, and the ways in which it can decline to return a value.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    Address, Channel, Errno, Memory, Pid, Pointer, Tid,
    abi::file::{AtFlags, Fd, OpenFlags},
    descriptors::{Descriptors, OpenFile},
    files::{Context, File},
    processes::{Process, Processes},
    services::Services,
    tree::{Node, Tree, View},
};

/// Why a call did not return a value.
pub enum Stop {
    Error(Errno),
    /// It is to be made again when something has changed, or at this time.
    Wait(Option<Instant>),
    /// It is to be made again after others' turns.
    Again,
    /// Its thread is no more.
    Gone,
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Self::Error(errno)
    }
}

/// The thread that makes a call, with its memory and the kernel's parts.
pub struct Caller<'a> {
    pub pid: Pid,
    pub tid: Tid,
    pub memory: Memory<'a>,
    pub processes: &'a mut Processes,
    pub descriptors: &'a mut Descriptors,
    pub tree: &'a Tree,
    pub services: &'a Arc<Services>,
    pub programs: &'a [String],
    pub channel: &'a mut Option<Box<dyn Channel>>,
}

impl<'a> Caller<'a> {
    pub fn process(&self) -> Result<&Process, Errno> {
        self.processes.get(self.pid)
    }

    pub fn process_mut(&mut self) -> Result<&mut Process, Errno> {
        self.processes.get_mut(self.pid)
    }

    pub fn view(&self) -> View<'_> {
        View {
            pid: self.pid,
            processes: self.processes,
            descriptors: self.descriptors,
            services: self.services,
        }
    }

    /// What a file may use, and the memory that it reads or writes.
    pub fn context(&mut self) -> (Context<'_>, &mut Memory<'a>) {
        let context = Context {
            pid: self.pid,
            processes: self.processes,
            descriptors: self.descriptors,
            services: self.services,
        };
        (context, &mut self.memory)
    }

    pub fn file(&self, fd: Fd) -> Result<Arc<OpenFile>, Errno> {
        self.descriptors.get(self.pid, fd).cloned()
    }

    /// Checks, before anything is created, that `count` files could be installed.
    pub fn check_room(&self, count: usize) -> Result<(), Errno> {
        self.descriptors.check_room(self.process()?, count)
    }

    /// Gives a descriptor to a file that has no name.
    pub fn install(&mut self, file: impl File, flags: OpenFlags) -> Result<Fd, Errno> {
        let process = self.processes.get(self.pid)?;
        (self.descriptors).install(process, Box::new(file), flags, Vec::new())
    }

    pub fn open(
        &mut self,
        at: Fd,
        path: &[u8],
        flags: OpenFlags,
        permissions: u32,
    ) -> Result<Fd, Errno> {
        let opened = self.tree.open(&self.view(), at, path, flags, permissions)?;
        let process = self.processes.get(self.pid)?;
        (self.descriptors).install(process, opened.file, opened.flags, opened.path)
    }

    /// What an `at` call names, which must exist.
    pub fn find(&self, at: Fd, path: Address, flags: AtFlags) -> Result<Node, Errno> {
        let path = self.memory.path(path)?;
        self.tree.find(&self.view(), at, Some(&path), flags)
    }

    /// What a descriptor refers to.
    pub fn find_open(&self, fd: Fd) -> Result<Node, Errno> {
        self.descriptors.get(self.pid, fd)?;
        self.tree.find(&self.view(), fd, None, AtFlags::empty())
    }

    /// How far the call has come, by its own measure. It starts at 0 and lasts between attempts.
    pub fn progress(&mut self) -> Result<&mut u64, Errno> {
        Ok(&mut self.processes.thread_mut(self.tid)?.call.progress)
    }

    /// When the call times out, counted from its first attempt.
    pub fn deadline(&mut self, span: Option<Duration>) -> Result<Option<Instant>, Errno> {
        Ok(self.processes.thread_mut(self.tid)?.call.deadline(span))
    }

    /// Waits, unless a signal handler is due: then the call fails with `interrupted`.
    pub fn wait(&self, until: Option<Instant>, interrupted: Errno) -> Stop {
        if self.processes.handler_is_due(self.tid) {
            interrupted.into()
        } else {
            Stop::Wait(until)
        }
    }

    /// Runs one attempt of a call under another signal mask, if the pointer is not null, as `ppoll` does.
    pub fn with_mask<T>(
        &mut self,
        mask: Pointer<u64>,
        attempt: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let Some(mask) = self.memory.read_optional(mask)? else {
            return attempt(self);
        };
        self.processes.set_mask_for_call(self.tid, mask)?;
        let answer = attempt(self);
        if !matches!(answer, Err(Stop::Wait(_) | Stop::Error(Errno::INTR))) {
            self.processes.restore_mask(self.tid)?;
        }
        answer
    }
}
