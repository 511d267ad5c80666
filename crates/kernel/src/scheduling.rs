//! What the kernel and the scheduler, which holds the guests' instances, say to each other.

use std::{fs::File, sync::Arc, time::Instant};

use crate::{Errno, Pid, Tid};

/// One system call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Its number in Linux's generic 64-bit table, or one of our own from 1000 on.
    pub number: u64,
    /// Its arguments, of which it may use fewer.
    pub args: [u64; 6],
}

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The result shifted left by one bit, and in the lowest bit whether a signal handler is due.
    Done(i64),
    /// Make the call again when [`crate::Kernel::epoch`] has moved, or at this time.
    Wait(Option<Instant>),
    /// Part of the work is done; make the call again after giving others a turn.
    Again,
    /// The thread is no more.
    Gone,
}

impl Errno {
    /// What [`Reply::Done`] holds for a call that failed with this error.
    pub fn reply(self) -> i64 {
        -i64::from(self.0) << 1
    }
}

/// Work that the kernel needs of the scheduler.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Replace a process's instance with a new one.
    Start {
        /// The process.
        pid: Pid,
        /// An index into [`crate::Setup::programs`].
        program: usize,
    },
    /// Copy the caller's memory into a new instance.
    Fork {
        /// The new process.
        child: Pid,
        /// The start and the end of a range that need not be copied.
        unused: [u64; 2],
    },
    /// Run a new thread over the caller's memory.
    Thread {
        /// The new thread.
        tid: Tid,
        /// The top of its stack.
        stack: u64,
        /// Its thread pointer.
        pointer: u64,
        /// The addresses of its thread-local words.
        words: [u64; 2],
    },
    /// A thread has ended.
    EndThread {
        /// Its process.
        pid: Pid,
        /// The thread.
        tid: Tid,
    },
    /// A process has ended.
    EndProcess {
        /// The process.
        pid: Pid,
    },
    /// The caller offers its memory as a snapshot.
    Snapshot,
    /// Put a file's pages in a process's memory, shared with whoever else maps them.
    MapShared {
        /// The process.
        pid: Pid,
        /// Where the pages go.
        address: u64,
        /// How many bytes they hold.
        length: u64,
        /// The file.
        file: Arc<File>,
        /// Where in the file they begin.
        offset: u64,
    },
    /// Put private pages back in place of shared ones.
    UnmapShared {
        /// The process.
        pid: Pid,
        /// Where the pages are.
        address: u64,
        /// How many bytes they hold.
        length: u64,
    },
}
