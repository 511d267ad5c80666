//! Signals and alarms. The kernel carries out default actions itself; the shim fetches and runs handlers.

use std::time::{Duration, Instant};

use super::{INIT, Pid, Process, Processes, Status, Tid};
use crate::{Errno, abi::signal::*};

const UNBLOCKABLE: u64 = bit(KILL) | bit(STOP);
const STOPPING: u64 = bit(STOP) | bit(TSTP) | bit(TTIN) | bit(TTOU);
const HARMLESS: u64 = bit(CHLD) | bit(CONT) | bit(URG) | bit(WINCH);

const fn bit(signal: u8) -> u64 {
    1 << (signal - 1)
}

fn lowest(set: u64) -> Option<u8> {
    (set != 0).then(|| set.trailing_zeros() as u8 + 1)
}

pub fn valid_signal(number: u32) -> Result<u8, Errno> {
    let number = u8::try_from(number).ok();
    number
        .filter(|it| (1..=LAST).contains(it))
        .ok_or(Errno::INVAL)
}

/// The processes that a signal is sent to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recipients {
    One(Pid),
    Group(Pid),
    AllOthers,
}

/// When `SIGALRM` is next due, and how often after that.
#[derive(Clone, Copy)]
pub struct Timer {
    pub due: Instant,
    pub interval: Duration,
}

impl Timer {
    /// `None`, which is a timer that is off, if `wait` is zero.
    pub fn new(now: Instant, wait: Duration, interval: Duration) -> Option<Self> {
        let due = now.checked_add(wait).filter(|_| !wait.is_zero())?;
        Some(Self { due, interval })
    }
}

/// One process's signals. They are pending for the whole process, never for one thread.
#[derive(Clone)]
pub struct Signals {
    actions: [SigAction; LAST as usize],
    pub pending: u64,
    last_sender: Pid,
    pub timer: Option<Timer>,
}

impl Default for Signals {
    fn default() -> Self {
        Self {
            actions: [SigAction::default(); _],
            pending: 0,
            last_sender: 0,
            timer: None,
        }
    }
}

impl Signals {
    pub fn action(&self, signal: u8) -> SigAction {
        self.actions[usize::from(signal - 1)]
    }

    fn set_action(&mut self, signal: u8, action: SigAction) {
        self.actions[usize::from(signal - 1)] = action;
    }

    /// The same actions, with nothing pending and no alarm.
    pub fn inherited(&self) -> Self {
        Self {
            actions: self.actions,
            ..Self::default()
        }
    }

    pub(super) fn forget_handlers(&mut self) {
        for action in self.actions.iter_mut().filter(|it| it.handler != SIG_IGN) {
            *action = SigAction::default();
        }
    }

    pub(super) fn wants_dead_children(&self) -> bool {
        let action = self.action(CHLD);
        action.handler != SIG_IGN && action.flags & SA_NOCLDWAIT == 0
    }

    /// Takes a pending signal that is in `set`, and says who sent it.
    pub fn take_one_of(&mut self, set: u64) -> Option<(u8, Pid)> {
        let number = lowest(self.pending & set)?;
        self.pending &= !bit(number);
        Some((number, self.last_sender))
    }

    fn timer_fires(&mut self, now: Instant) -> bool {
        let Some(Timer { interval, .. }) = self.timer.filter(|timer| timer.due <= now) else {
            return false;
        };
        self.timer = Timer::new(now, interval, interval);
        true
    }
}

impl Processes {
    pub fn raise(&mut self, pid: Pid, number: u8, sender: Pid) {
        let Some(process) = self.table.get_mut(&pid).filter(|it| it.status.is_none()) else {
            return;
        };
        process.signals.pending |= bit(number);
        process.signals.last_sender = sender;
        if number == CONT {
            process.signals.pending &= !STOPPING;
            if std::mem::take(&mut process.stopped) {
                process.unreported = Some(number);
            }
        }
        self.act_on_pending(pid);
        self.services.wake();
    }

    /// Sends a signal, or with none only checks that there is someone to send it to.
    pub fn send(&mut self, to: Recipients, number: Option<u8>, sender: Pid) -> Result<(), Errno> {
        let chosen = self.iter().filter(|process| match to {
            Recipients::One(pid) => process.pid == pid,
            Recipients::Group(group) => process.group == group,
            Recipients::AllOthers => process.pid != sender,
        });
        let pids: Vec<_> = chosen.map(|process| process.pid).collect();
        match number {
            _ if to == Recipients::One(INIT) => return Err(Errno::PERM),
            _ if pids.is_empty() => return Err(Errno::SRCH),
            Some(number) => pids
                .into_iter()
                .for_each(|it| self.raise(it, number, sender)),
            None => {}
        }
        Ok(())
    }

    /// Carries out each pending signal that is not blocked and has no handler.
    pub(super) fn act_on_pending(&mut self, pid: Pid) {
        // A borrowed thread must reach its exec or exit, or the lender could not go on.
        let is_ready = |it: &&mut Process| it.signals.pending != 0 && !it.is_borrowing();
        let Some(process) = self.table.get_mut(&pid).filter(is_ready) else {
            return;
        };
        let threads = self.threads.values().filter(|thread| thread.pid == pid);
        let blocked = threads.fold(!UNBLOCKABLE, |blocked, thread| blocked & thread.mask);
        let mut due = process.signals.pending & !blocked;
        let mut parent_to_tell = None;
        while let Some(number) = lowest(due) {
            due &= !bit(number);
            match process.signals.action(number).handler {
                SIG_IGN => {}
                SIG_DFL if HARMLESS & bit(number) != 0 => {}
                SIG_DFL if STOPPING & bit(number) != 0 => {
                    (process.stopped, process.unreported) = (true, Some(number));
                    parent_to_tell = Some(process.parent);
                }
                SIG_DFL => return self.end(pid, Status::Signalled(number)),
                _ => continue,
            }
            process.signals.pending &= !bit(number);
        }
        if let Some(parent) = parent_to_tell {
            self.raise(parent, CHLD, pid);
        }
    }

    /// The signal whose handler this thread should run. The first thread has first pick.
    fn due_signal(&self, tid: Tid) -> Option<u8> {
        let thread = self.threads.get(&tid).filter(|it| it.lent_to.is_none())?;
        let process = (self.table.get(&thread.pid)).filter(|it| !it.is_borrowing())?;
        let mut due = process.signals.pending & !thread.mask;
        if due != 0 && tid != thread.pid {
            due &= self.thread(thread.pid).map_or(u64::MAX, |first| first.mask);
        }
        lowest(due)
    }

    pub fn handler_is_due(&self, tid: Tid) -> bool {
        self.due_signal(tid).is_some()
    }

    /// Takes the signal whose handler the thread should run, and gives the thread that handler's mask.
    pub fn take_delivery(&mut self, tid: Tid) -> Option<Delivery> {
        let number = self.due_signal(tid)?;
        let thread = self.threads.get_mut(&tid)?;
        let signals = &mut self.table.get_mut(&thread.pid)?.signals;
        signals.pending &= !bit(number);
        let action = signals.action(number);
        if action.flags & SA_RESETHAND != 0 {
            signals.set_action(number, SigAction::default());
        }
        let old_mask = thread.mask_to_restore.take().unwrap_or(thread.mask);
        thread.mask |= action.mask;
        if action.flags & SA_NODEFER == 0 {
            thread.mask |= bit(number);
        }
        Some(Delivery {
            signal: number.into(),
            sender: signals.last_sender,
            handler: action.handler,
            flags: action.flags,
            old_mask,
        })
    }

    pub fn set_action(&mut self, pid: Pid, number: u8, action: SigAction) -> Result<(), Errno> {
        if bit(number) & UNBLOCKABLE != 0 {
            return Err(Errno::INVAL);
        }
        let signals = &mut self.get_mut(pid)?.signals;
        let mask = action.mask & !UNBLOCKABLE;
        signals.set_action(number, SigAction { mask, ..action });
        if action.handler == SIG_IGN {
            signals.pending &= !bit(number);
        }
        self.act_on_pending(pid);
        Ok(())
    }

    pub fn mask(&self, tid: Tid) -> Result<u64, Errno> {
        Ok(self.thread(tid)?.mask)
    }

    pub fn set_mask(&mut self, tid: Tid, mask: u64) -> Result<(), Errno> {
        let thread = self.thread_mut(tid)?;
        thread.mask = mask & !UNBLOCKABLE;
        let pid = thread.pid;
        self.act_on_pending(pid);
        Ok(())
    }

    /// Sets a mask that lasts until [`Processes::restore_mask`], or until a handler has run.
    pub fn set_mask_for_call(&mut self, tid: Tid, mask: u64) -> Result<(), Errno> {
        let thread = self.thread_mut(tid)?;
        thread.mask_to_restore.get_or_insert(thread.mask);
        self.set_mask(tid, mask)
    }

    pub fn restore_mask(&mut self, tid: Tid) -> Result<(), Errno> {
        let thread = self.thread_mut(tid)?;
        thread.mask = thread.mask_to_restore.take().unwrap_or(thread.mask);
        Ok(())
    }

    /// Fires the timers that are due, and returns when the next one is.
    pub fn run_timers(&mut self, now: Instant) -> Option<Instant> {
        let fires = |it: &mut Process| it.signals.timer_fires(now).then_some(it.pid);
        let due: Vec<_> = self.table.values_mut().filter_map(fires).collect();
        for pid in due {
            self.raise(pid, ALRM, 0);
        }
        self.iter()
            .filter_map(|it| Some(it.signals.timer?.due))
            .min()
    }
}
