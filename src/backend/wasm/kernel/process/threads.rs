//! Threads, futexes, and what a thread remembers while its call waits.

use std::time::{Duration, Instant};

use super::{Pid, Tid};
use crate::backend::wasm::kernel::{Answer, Caller, Effect, Kernel, Stop, abi::Errno};

#[derive(Clone)]
pub struct Thread {
    pub(super) pid: Pid,
    /// The signals that it blocks.
    pub(super) mask: u64,
    /// The mask to go back to once a call that set one of its own has had its signal handled.
    pub(super) mask_to_restore: Option<u64>,
    pub(super) lent_to: Option<Pid>,
    pub clear_at_exit: u32,
    pub wait: Wait,
}

/// The state of a call between its attempts.
#[derive(Clone, Default)]
pub struct Wait {
    deadline: Option<Option<Instant>>,
    /// How far the call has come, by its own measure.
    pub progress: u64,
    futex: Futex,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Futex {
    #[default]
    None,
    Waiting(u32),
    Woken,
}

impl Thread {
    pub(super) fn new(pid: Pid, mask: u64) -> Self {
        Self {
            pid,
            mask,
            mask_to_restore: None,
            lent_to: None,
            clear_at_exit: 0,
            wait: Wait::default(),
        }
    }
}

impl Kernel {
    pub(in super::super) fn thread(&mut self, tid: Tid) -> Result<&mut Thread, Errno> {
        self.threads.get_mut(&tid).ok_or(Errno::SRCH)
    }

    /// The process and thread on which the calls of `tid` act.
    pub(in super::super) fn acting_as(&self, mut tid: Tid) -> Option<(Pid, Tid)> {
        loop {
            let thread = self.threads.get(&tid)?;
            match thread.lent_to {
                Some(child) => tid = child,
                None => return Some((thread.pid, tid)),
            }
        }
    }

    /// When the current call times out, counted from its first attempt.
    pub(in super::super) fn deadline(
        &mut self,
        who: &Caller,
        span: Option<Duration>,
    ) -> Result<Option<Instant>, Errno> {
        let wait = &mut self.thread(who.tid)?.wait;
        Ok(*wait
            .deadline
            .get_or_insert_with(|| Instant::now().checked_add(span?)))
    }

    /// Waits, unless a signal handler is due: then the call fails with `interrupted`.
    pub(in super::super) fn wait(
        &self,
        who: &Caller,
        until: Option<Instant>,
        interrupted: Errno,
    ) -> Stop {
        if self.handler_is_due(who.tid) {
            interrupted.into()
        } else {
            Stop::Wait(until)
        }
    }

    pub(in super::super) fn yield_turn(&mut self, who: &Caller) -> Answer {
        match std::mem::replace(&mut self.thread(who.tid)?.wait.progress, 1) {
            0 => Err(Stop::Again),
            _ => Ok(0),
        }
    }

    pub(in super::super) fn start_thread(
        &mut self,
        who: &mut Caller,
        args: [u32; 6],
    ) -> Result<Tid, Errno> {
        let [
            stack,
            tid_address,
            pointer,
            clear_at_exit,
            first_word,
            second_word,
        ] = args;
        if self.process(who.pid)?.lender.is_some() {
            return Err(Errno::AGAIN);
        }
        let tid = self.new_id()?;
        who.memory.put_words(tid_address, &[tid])?;
        let mask = self.thread(who.tid)?.mask;
        self.threads.insert(
            tid,
            Thread {
                clear_at_exit,
                ..Thread::new(who.pid, mask)
            },
        );
        self.effects.push_back(Effect::Thread {
            tid,
            stack,
            pointer,
            words: [first_word, second_word],
        });
        Ok(tid)
    }

    pub(in super::super) fn exit_thread(&mut self, who: &mut Caller, code: u32) -> Answer {
        if self
            .threads
            .values()
            .filter(|thread| thread.pid == who.pid)
            .count()
            == 1
        {
            return self.exit(who, code);
        }
        if let Some(thread) = self.threads.remove(&who.tid)
            && who.memory.put_words(thread.clear_at_exit, &[0]).is_ok()
        {
            self.wake_futex(who.pid, thread.clear_at_exit, u32::MAX);
        }
        self.effects.push_back(Effect::EndThread {
            pid: who.pid,
            tid: who.tid,
        });
        Err(Stop::Gone)
    }

    pub(in super::super) fn futex(
        &mut self,
        who: &mut Caller,
        address: u32,
        op: u32,
        value: u32,
        timeout: u32,
    ) -> Answer {
        const UNINTERRUPTIBLE: u32 = 0x1000;
        // A borrowed thread shares its lender's memory, and so its futexes.
        let mut owner = who.pid;
        while let Some(lender) = self.process(owner)?.lender {
            owner = self.thread(lender)?.pid;
        }
        match op & 0x7f {
            0 => {}
            1 => return Ok(self.wake_futex(owner, address, value)),
            // A requeue may wake its waiters instead, since any wake may be spurious.
            3 => return Ok(self.wake_futex(owner, address, u32::MAX)),
            _ => Err(Errno::NOSYS)?,
        }
        let state = std::mem::replace(
            &mut self.thread(who.tid)?.wait.futex,
            Futex::Waiting(address),
        );
        if state == Futex::Woken {
            return Ok(0);
        }
        if who.memory.word(address)? != value {
            Err(Errno::AGAIN)?;
        }
        let span = who.memory.timeout(timeout)?;
        let until = self.deadline(who, span)?;
        if until.is_some_and(|until| until <= Instant::now()) {
            Err(Errno::TIMEDOUT)?;
        }
        Err(if op & UNINTERRUPTIBLE == 0 {
            self.wait(who, until, Errno::INTR)
        } else {
            Stop::Wait(until)
        })
    }

    fn wake_futex(&mut self, pid: Pid, address: u32, most: u32) -> u32 {
        let waiters = self
            .threads
            .values_mut()
            .filter(|it| it.pid == pid && it.wait.futex == Futex::Waiting(address));
        let mut woken = 0;
        for thread in waiters.take(most as usize) {
            thread.wait.futex = Futex::Woken;
            woken += 1;
        }
        self.wake();
        woken
    }
}
