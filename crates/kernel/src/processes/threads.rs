//! Threads, futexes, and what a thread remembers while its call waits.

use std::time::{Duration, Instant};

use super::{Pid, Processes, Tid};
use crate::{Effect, Errno, Pointer};

#[derive(Clone)]
pub struct Thread {
    pub(super) pid: Pid,
    /// The signals that it blocks.
    pub(super) mask: u64,
    /// The mask to go back to once a call that set one of its own has had its signal handled.
    pub(super) mask_to_restore: Option<u64>,
    pub(super) lent_to: Option<Pid>,
    /// A word to clear, and a futex to wake, when it exits.
    pub clear_at_exit: Pointer<u32>,
    pub call: CallState,
}

/// The state of a call between its attempts.
#[derive(Clone, Default)]
pub struct CallState {
    deadline: Option<Option<Instant>>,
    /// How far the call has come, by its own measure.
    pub progress: u64,
    /// Whether its last attempt ended in a wait.
    pub is_waiting: bool,
    futex: Futex,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Futex {
    #[default]
    None,
    Waiting(u64),
    Woken,
}

impl Thread {
    pub(super) fn new(pid: Pid, mask: u64) -> Self {
        Self {
            pid,
            mask,
            mask_to_restore: None,
            lent_to: None,
            clear_at_exit: Pointer::NULL,
            call: CallState::default(),
        }
    }
}

impl CallState {
    /// When the call times out, counted from its first attempt.
    pub fn deadline(&mut self, span: Option<Duration>) -> Option<Instant> {
        *(self.deadline).get_or_insert_with(|| Instant::now().checked_add(span?))
    }

    /// Waits on the futex at `address`. Returns whether an earlier attempt has been woken from it.
    pub fn wait_on_futex(&mut self, address: u64) -> bool {
        std::mem::replace(&mut self.futex, Futex::Waiting(address)) == Futex::Woken
    }
}

impl Processes {
    pub(super) fn thread(&self, tid: Tid) -> Result<&Thread, Errno> {
        self.threads.get(&tid).ok_or(Errno::SRCH)
    }

    pub fn thread_mut(&mut self, tid: Tid) -> Result<&mut Thread, Errno> {
        self.threads.get_mut(&tid).ok_or(Errno::SRCH)
    }

    pub fn has_thread(&self, tid: Tid) -> bool {
        self.threads.contains_key(&tid)
    }

    pub fn is_waiting(&self, tid: Tid) -> bool {
        self.threads.get(&tid).is_some_and(|it| it.call.is_waiting)
    }

    pub fn threads_of(&self, pid: Pid) -> impl Iterator<Item = Tid> {
        let own = self.threads.iter().filter(move |(_, it)| it.pid == pid);
        own.map(|(&tid, _)| tid)
    }

    /// The process and thread on which the calls of `tid` act.
    pub fn acting_as(&self, mut tid: Tid) -> Option<(Pid, Tid)> {
        loop {
            let thread = self.threads.get(&tid)?;
            match thread.lent_to {
                Some(child) => tid = child,
                None => return Some((thread.pid, tid)),
            }
        }
    }

    /// The process in whose memory `pid` runs, which is itself unless it borrows a thread.
    pub fn memory_owner(&self, mut pid: Pid) -> Result<Pid, Errno> {
        while let Some(lender) = self.get(pid)?.lender {
            pid = self.thread(lender)?.pid;
        }
        Ok(pid)
    }

    pub fn finish_call(&mut self, tid: Tid) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.call = CallState::default();
        }
    }

    /// A new thread beside `creator`.
    pub fn add_thread(&mut self, creator: Tid, clear_at_exit: Pointer<u32>) -> Result<Tid, Errno> {
        let &Thread { pid, mask, .. } = self.thread(creator)?;
        if self.get(pid)?.is_borrowing() {
            return Err(Errno::AGAIN);
        }
        let tid = self.new_id()?;
        let thread = Thread {
            clear_at_exit,
            ..Thread::new(pid, mask)
        };
        self.threads.insert(tid, thread);
        Ok(tid)
    }

    /// Ends a thread that is not its process's last. Returns the word to clear.
    pub fn end_thread(&mut self, tid: Tid) -> Result<Pointer<u32>, Errno> {
        let thread = self.threads.remove(&tid).ok_or(Errno::SRCH)?;
        let pid = thread.pid;
        self.push_effect(Effect::EndThread { pid, tid });
        Ok(thread.clear_at_exit)
    }

    /// Returns how many threads of `pid` it woke.
    pub fn wake_futex(&mut self, pid: Pid, address: u64, most: u32) -> u32 {
        let waits = |it: &&mut Thread| it.pid == pid && it.call.futex == Futex::Waiting(address);
        let mut woken = 0;
        for thread in self.threads.values_mut().filter(waits).take(most as usize) {
            thread.call.futex = Futex::Woken;
            woken += 1;
        }
        self.services.wake();
        woken
    }
}
