//! Signals. The kernel carries out default actions itself; the shim fetches and runs handlers.

use std::time::{Duration, Instant};

use super::{INIT, Pid, Status, Tid};
use crate::backend::wasm::kernel::{
    Answer, Caller, Kernel,
    abi::{Errno, USER, signal},
    memory::{join, split},
};

const DEFAULT: u32 = 0;
const IGNORE: u32 = 1;
const SA_NOCLDWAIT: u32 = 2;
const SA_NODEFER: u32 = 0x4000_0000;
const SA_RESETHAND: u32 = 0x8000_0000;

const UNBLOCKABLE: u64 = bit(signal::KILL) | bit(signal::STOP);
const STOPPING: u64 = bit(signal::STOP) | bit(signal::TSTP) | bit(signal::TTIN) | bit(signal::TTOU);
const HARMLESS: u64 = bit(signal::CHLD) | bit(signal::CONT) | bit(signal::URG) | bit(signal::WINCH);

const fn bit(signal: u8) -> u64 {
    1 << (signal - 1)
}

fn lowest(set: u64) -> Option<u8> {
    (set != 0).then(|| set.trailing_zeros() as u8 + 1)
}

fn valid(number: u32) -> Result<u8, Errno> {
    u8::try_from(number)
        .ok()
        .filter(|number| (1..=signal::LAST).contains(number))
        .ok_or(Errno::INVAL)
}

#[derive(Clone, Copy, Default)]
struct Action {
    handler: u32,
    flags: u32,
    mask: u64,
}

#[derive(Clone)]
pub struct Signals {
    actions: [Action; signal::LAST as usize],
    pub pending: u64,
    last_sender: Pid,
    /// When `SIGALRM` is next due, and the interval after that.
    pub(super) timer: Option<(Instant, Duration)>,
}

impl Default for Signals {
    fn default() -> Self {
        Self {
            actions: [Action::default(); _],
            pending: 0,
            last_sender: 0,
            timer: None,
        }
    }
}

impl Signals {
    fn action(&mut self, signal: u8) -> &mut Action {
        &mut self.actions[usize::from(signal - 1)]
    }

    pub(in super::super) fn inherited(&self) -> Self {
        Self {
            actions: self.actions,
            ..Self::default()
        }
    }

    pub(super) fn forget_handlers(&mut self) {
        for action in self
            .actions
            .iter_mut()
            .filter(|action| action.handler != IGNORE)
        {
            *action = Action::default();
        }
    }

    pub(super) fn wants_dead_children(&self) -> bool {
        let action = self.actions[usize::from(signal::CHLD - 1)];
        action.handler != IGNORE && action.flags & SA_NOCLDWAIT == 0
    }

    pub(super) fn timer_fires(&mut self, now: Instant) -> bool {
        let Some((_, interval)) = self.timer.filter(|&(due, _)| due <= now) else {
            return false;
        };
        self.timer = now
            .checked_add(interval)
            .filter(|_| !interval.is_zero())
            .map(|due| (due, interval));
        true
    }
}

impl Kernel {
    pub(in super::super) fn raise(&mut self, pid: Pid, number: u8, sender: Pid) {
        let Some(process) = self
            .processes
            .get_mut(&pid)
            .filter(|process| process.status.is_none())
        else {
            return;
        };
        process.signals.pending |= bit(number);
        process.signals.last_sender = sender;
        if number == signal::CONT {
            process.signals.pending &= !STOPPING;
            if std::mem::take(&mut process.stopped) {
                process.unreported = Some(number);
            }
        }
        self.act_on_pending(pid);
        self.wake();
    }

    /// Carries out each pending signal that is not blocked and has no handler.
    pub(super) fn act_on_pending(&mut self, pid: Pid) {
        // A borrowed thread must reach its exec or exit, or the lender could not go on.
        let ready = |process: &&mut super::Process| {
            process.signals.pending != 0 && process.lender.is_none()
        };
        let Some(process) = self.processes.get_mut(&pid).filter(ready) else {
            return;
        };
        let threads = self.threads.values().filter(|thread| thread.pid == pid);
        let mut due = process.signals.pending
            & !threads.fold(!UNBLOCKABLE, |blocked, thread| blocked & thread.mask);
        let mut parent_to_tell = None;
        while let Some(number) = lowest(due) {
            due &= !bit(number);
            match process.signals.action(number).handler {
                IGNORE => {}
                DEFAULT if HARMLESS & bit(number) != 0 => {}
                DEFAULT if STOPPING & bit(number) != 0 => {
                    (process.stopped, process.unreported) = (true, Some(number));
                    parent_to_tell = Some(process.parent);
                }
                DEFAULT => return self.end(pid, Status::Signalled(number)),
                _ => continue,
            }
            process.signals.pending &= !bit(number);
        }
        if let Some(parent) = parent_to_tell {
            self.raise(parent, signal::CHLD, pid);
        }
    }

    /// The signal whose handler this thread should run. The first thread has first pick.
    fn due_signal(&self, tid: Tid) -> Option<u8> {
        let thread = self
            .threads
            .get(&tid)
            .filter(|thread| thread.lent_to.is_none())?;
        let process = self
            .processes
            .get(&thread.pid)
            .filter(|process| process.lender.is_none())?;
        let mut due = process.signals.pending & !thread.mask;
        if due != 0 && tid != thread.pid {
            due &= self
                .threads
                .get(&thread.pid)
                .map_or(u64::MAX, |first| first.mask);
        }
        lowest(due)
    }

    pub fn handler_is_due(&self, tid: Tid) -> bool {
        self.due_signal(tid).is_some()
    }

    pub(in super::super) fn take_signal(
        &mut self,
        who: &mut Caller,
        address: u32,
    ) -> Result<u32, Errno> {
        let Some(number) = self.due_signal(who.tid) else {
            return Ok(0);
        };
        let signals = &mut self.process(who.pid)?.signals;
        signals.pending &= !bit(number);
        let (action, sender) = (*signals.action(number), signals.last_sender);
        if action.flags & SA_RESETHAND != 0 {
            *signals.action(number) = Action::default();
        }
        let thread = self.thread(who.tid)?;
        let [low, high] = split(thread.mask_to_restore.take().unwrap_or(thread.mask));
        thread.mask |= action.mask
            | if action.flags & SA_NODEFER == 0 {
                bit(number)
            } else {
                0
            };
        who.memory.put_words(
            address,
            &[
                number.into(),
                sender,
                action.handler,
                action.flags,
                low,
                high,
            ],
        )?;
        Ok(1)
    }

    pub(in super::super) fn set_action(
        &mut self,
        who: &mut Caller,
        number: u32,
        new: u32,
        old: u32,
    ) -> Result<u32, Errno> {
        let number = valid(number)?;
        let signals = &mut self.process(who.pid)?.signals;
        let before = *signals.action(number);
        if new != 0 {
            let [handler, flags, _restorer, low, high] = who.memory.words(new)?;
            if bit(number) & UNBLOCKABLE != 0 {
                return Err(Errno::INVAL);
            }
            *signals.action(number) = Action {
                handler,
                flags,
                mask: join(low, high) & !UNBLOCKABLE,
            };
            if handler == IGNORE {
                signals.pending &= !bit(number);
            }
            self.act_on_pending(who.pid);
        }
        if old != 0 {
            let [low, high] = split(before.mask);
            who.memory
                .put_words(old, &[before.handler, before.flags, 0, low, high])?;
        }
        Ok(0)
    }

    pub(in super::super) fn set_mask(
        &mut self,
        who: &mut Caller,
        how: u32,
        new: u32,
        old: u32,
    ) -> Result<u32, Errno> {
        let thread = self.thread(who.tid)?;
        let before = thread.mask;
        if new != 0 {
            let set = who.memory.long(new)?;
            thread.mask = [before | set, before & !set, set]
                .get(how as usize)
                .ok_or(Errno::INVAL)?
                & !UNBLOCKABLE;
            self.act_on_pending(who.pid);
        }
        if old != 0 {
            who.memory.put_long(old, before)?;
        }
        Ok(0)
    }

    /// Runs one attempt of a call under the mask at `address`, as `ppoll` and `sigsuspend` do.
    pub(in super::super) fn with_mask(
        &mut self,
        who: &mut Caller,
        address: u32,
        attempt: impl FnOnce(&mut Self, &mut Caller) -> Answer,
    ) -> Answer {
        use crate::backend::wasm::kernel::Stop;
        if address == 0 {
            return attempt(self, who);
        }
        let mask = who.memory.long(address)? & !UNBLOCKABLE;
        let thread = self.thread(who.tid)?;
        thread.mask_to_restore.get_or_insert(thread.mask);
        thread.mask = mask;
        self.act_on_pending(who.pid);
        let answer = attempt(self, who);
        if !matches!(answer, Err(Stop::Wait(_) | Stop::Error(Errno::INTR))) {
            let thread = self.thread(who.tid)?;
            thread.mask = thread.mask_to_restore.take().unwrap_or(thread.mask);
        }
        answer
    }

    pub(in super::super) fn wait_for_signal(
        &mut self,
        who: &mut Caller,
        set: u32,
        info: u32,
        timeout: u32,
    ) -> Answer {
        let set = who.memory.long(set)?;
        let signals = &mut self.process(who.pid)?.signals;
        if let Some(number) = lowest(signals.pending & set) {
            signals.pending &= !bit(number);
            if info != 0 {
                who.memory
                    .put_words(info, &[number.into(), 0, 0, signals.last_sender, USER, 0])?;
            }
            return Ok(number.into());
        }
        let span = who.memory.timeout(timeout)?;
        match self.deadline(who, span)? {
            Some(until) if until <= Instant::now() => Err(Errno::AGAIN.into()),
            until => Err(self.wait(who, until, Errno::INTR)),
        }
    }

    pub(in super::super) fn kill(
        &mut self,
        who: &Caller,
        target: i32,
        number: u32,
    ) -> Result<u32, Errno> {
        let number = if number == 0 {
            None
        } else {
            Some(valid(number)?)
        };
        let own_group = self.process(who.pid)?.group;
        let chosen = self
            .processes
            .iter()
            .filter(|&(&pid, process)| match target {
                0 => process.group == own_group,
                -1 => pid != who.pid,
                ..-1 => process.group == target.unsigned_abs(),
                1.. => pid == target.unsigned_abs(),
            });
        let pids: Vec<_> = chosen.map(|(&pid, _)| pid).collect();
        if pids.is_empty() {
            return Err(if target.cast_unsigned() == INIT {
                Errno::PERM
            } else {
                Errno::SRCH
            });
        }
        for (pid, number) in pids.into_iter().filter_map(|pid| Some((pid, number?))) {
            self.raise(pid, number, who.pid);
        }
        Ok(0)
    }

    /// Signals are pending for a whole process, so this chooses only the process.
    pub(in super::super) fn kill_thread(
        &mut self,
        who: &Caller,
        tid: Tid,
        number: u32,
    ) -> Result<u32, Errno> {
        // A borrowed thread still knows itself by its lender's number.
        let (pid, _) = self.acting_as(tid).ok_or(Errno::SRCH)?;
        self.kill(who, pid.cast_signed(), number)
    }

    /// `setitimer` and `getitimer`, for the wall clock only.
    pub(in super::super) fn timer(
        &mut self,
        who: &mut Caller,
        which: u32,
        new: u32,
        old: u32,
    ) -> Result<u32, Errno> {
        if which != 0 {
            return Err(Errno::INVAL);
        }
        let now = Instant::now();
        let timer = &mut self.process(who.pid)?.signals.timer;
        let before = timer
            .map(|(due, interval)| [interval, due.saturating_duration_since(now)])
            .unwrap_or_default();
        if new != 0 {
            let [interval_seconds, interval_micros, seconds, micros] = who.memory.words(new)?;
            if (interval_seconds | seconds).cast_signed() < 0
                || interval_micros.max(micros) >= 1_000_000
            {
                return Err(Errno::INVAL);
            }
            let first = Duration::new(seconds.into(), micros * 1000);
            let interval = Duration::new(interval_seconds.into(), interval_micros * 1000);
            *timer = now
                .checked_add(first)
                .filter(|_| !first.is_zero())
                .map(|due| (due, interval));
        }
        if old != 0 {
            who.memory.put_words(
                old,
                before
                    .map(|time| [time.as_secs() as u32, time.subsec_micros()])
                    .as_flattened(),
            )?;
        }
        Ok(0)
    }
}
