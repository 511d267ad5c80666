//! Pseudo-terminals. The master is the keyboard and the screen, and the slave is what programs take for a terminal.
//! Both ends are memory in the kernel: no terminal of the host's is ever opened.

mod control;
mod discipline;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;

use self::discipline::{CAPACITY, Discipline};
use super::{Context, File, Patience};
use crate::{
    Address, Charge, CopyError, Errno, Memory, Pid,
    abi::{file::OpenFlags, mode, poll::PollEvents, signal, terminal::*},
    descriptors::{Copier, Descriptors},
    processes::{INIT, Processes, Recipients},
    tree::{Stat, View},
};

/// What a terminal counts against the memory limit: its two queues, and the lengths of its lines.
const CHARGE: u64 = 4 * CAPACITY as u64;

pub struct Terminal {
    /// Its name in `/dev/pts`.
    pub number: u32,
    /// That of its slave.
    pub stat: Stat,
    state: Mutex<State>,
    _charge: Charge,
}

#[derive(Clone, Default)]
struct State {
    discipline: Discipline,
    size: WindowSize,
    has_master: bool,
    slaves: usize,
    has_had_slave: bool,
    is_unlocked: bool,
    owner: Option<Owner>,
    /// How often either end has been read or written.
    changes: u64,
}

/// The session whose controlling terminal it is.
#[derive(Clone, Copy)]
struct Owner {
    session: Pid,
    foreground: Pid,
}

/// One end of a terminal, as an open file.
pub struct End {
    terminal: Arc<Terminal>,
    is_master: bool,
    /// That of the name by which it was opened.
    stat: Stat,
}

/// The terminals whose master is open.
pub fn terminals(descriptors: &Descriptors) -> impl Iterator<Item = &Arc<Terminal>> {
    let ends = descriptors.open_files().filter_map(|it| it.kind::<End>());
    ends.filter(|it| it.is_master).map(|it| &it.terminal)
}

fn controlling(descriptors: &Descriptors, session: Pid) -> Option<&Arc<Terminal>> {
    terminals(descriptors).find(|it| {
        it.state
            .lock()
            .owner
            .is_some_and(|it| it.session == session)
    })
}

fn is_alive(processes: &Processes, pid: Pid) -> bool {
    processes.get(pid).is_ok_and(|it| it.status.is_none())
}

/// Opens `/dev/ptmx`, which makes a terminal.
pub fn open_master(view: &View, stat: Stat) -> Result<Box<dyn File>, Errno> {
    let used: BTreeSet<_> = terminals(view.descriptors).map(|it| it.number).collect();
    let terminal = Arc::new(Terminal {
        number: (0..u32::MAX)
            .find(|it| !used.contains(it))
            .ok_or(Errno::NOSPC)?,
        stat: Stat::in_memory(mode::DEVICE | 0o620, view.services.new_id(), 0),
        state: Mutex::default(),
        _charge: Charge::of(&view.services.memory, CHARGE)?,
    });
    Ok(Box::new(End::new(terminal, true, stat)))
}

/// Opens `/dev/tty`.
pub fn open_controlling(view: &View, stat: Stat) -> Result<Box<dyn File>, Errno> {
    let terminal = controlling(view.descriptors, view.processes.get(view.pid)?.session);
    view.services.wake();
    Ok(Box::new(End::new(
        terminal.ok_or(Errno::NXIO)?.clone(),
        false,
        stat,
    )))
}

impl Terminal {
    pub fn open_slave(
        self: &Arc<Self>,
        view: &View,
        flags: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        if !self.state.lock().is_unlocked {
            return Err(Errno::IO);
        }
        // A block leads a session only by our doing, and must not be hung up on for opening a terminal.
        if !flags.contains(OpenFlags::NOCTTY) && view.processes.get(view.pid)?.parent != INIT {
            _ = self.take_control(view.processes, view.descriptors, view.pid);
        }
        view.services.wake();
        Ok(Box::new(End::new(self.clone(), false, self.stat)))
    }

    /// Makes it the controlling terminal of the session that `pid` leads.
    fn take_control(
        &self,
        processes: &Processes,
        descriptors: &Descriptors,
        pid: Pid,
    ) -> Result<(), Errno> {
        let process = processes.get(pid)?;
        let present = controlling(descriptors, process.session).map(|it| it.number);
        let mut state = self.state.lock();
        let is_free = state
            .owner
            .is_none_or(|it| !is_alive(processes, it.session));
        if process.session == pid && present.is_none() && is_free {
            state.owner = Some(Owner {
                session: pid,
                foreground: process.group,
            });
        } else if process.session != pid || present != Some(self.number) {
            return Err(Errno::PERM);
        }
        Ok(())
    }
}

impl State {
    fn signal_foreground(&self, processes: &mut Processes, number: u8) {
        if let Some(owner) = self.owner {
            // The group may have ended.
            _ = processes.send(Recipients::Group(owner.foreground), Some(number), 0);
        }
    }

    /// Stops a background job that reads its terminal, so that it takes no keys that are meant for another.
    fn check_foreground(&self, context: &mut Context) -> Result<(), Errno> {
        let process = context.processes.get(context.pid)?;
        let (session, group) = (process.session, process.group);
        if self
            .owner
            .is_none_or(|it| it.session != session || it.foreground == group)
        {
            return Ok(());
        }
        if !process.stopped && process.signals.action(signal::TTIN).handler == signal::SIG_DFL {
            context
                .processes
                .send(Recipients::Group(group), Some(signal::TTIN), 0)?;
        }
        Err(if context.processes.get(context.pid)?.stopped {
            Errno::AGAIN
        } else {
            Errno::IO
        })
    }

    fn type_keys(&mut self, processes: &mut Processes, keys: &[u8]) -> usize {
        let (mut count, mut signals) = (0, BTreeSet::new());
        while count < keys.len() && self.discipline.takes_keys() {
            signals.extend(self.discipline.press(keys[count]));
            count += 1;
        }
        for number in signals {
            self.signal_foreground(processes, number);
        }
        count
    }

    fn has_lost_slaves(&self) -> bool {
        self.has_had_slave && self.slaves == 0
    }
}

impl End {
    fn new(terminal: Arc<Terminal>, is_master: bool, stat: Stat) -> Self {
        let mut state = terminal.state.lock();
        state.has_master |= is_master;
        state.has_had_slave |= !is_master;
        state.slaves += usize::from(!is_master);
        drop(state);
        Self {
            terminal,
            is_master,
            stat,
        }
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut state = self.terminal.state.lock();
        state.has_master &= !self.is_master;
        state.slaves -= usize::from(!self.is_master);
    }
}

impl File for End {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(self.stat)
    }

    fn copy(&self, copier: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        let terminal = copier.shared(&self.terminal, |copier| {
            let state = State {
                has_master: false,
                slaves: 0,
                ..self.terminal.state.lock().clone()
            };
            Ok(Terminal {
                state: Mutex::new(state),
                _charge: copier.charge(CHARGE)?,
                ..*self.terminal
            })
        })?;
        Ok(Box::new(Self::new(terminal, self.is_master, self.stat)))
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn read(&self, context: &mut Context, into: &mut [u8], _: u64) -> Result<usize, Errno> {
        let state = &mut *self.terminal.state.lock();
        let count = if self.is_master {
            match discipline::take(&mut state.discipline.output, into, usize::MAX) {
                0 if state.has_lost_slaves() => return Err(Errno::IO),
                0 => return Err(Errno::AGAIN),
                count => count,
            }
        } else if state.has_master {
            state.check_foreground(context)?;
            state.discipline.read(into)?
        } else {
            0
        };
        state.changes += 1;
        Ok(count)
    }

    fn write(&self, context: &mut Context, bytes: &[u8], _: u64) -> Result<usize, Errno> {
        let mut state = self.terminal.state.lock();
        let count = match (self.is_master, state.has_master) {
            (true, _) if state.has_lost_slaves() && !state.discipline.takes_keys() => {
                return Err(Errno::IO);
            }
            (true, _) => state.type_keys(context.processes, bytes),
            (false, true) => state.discipline.write(bytes),
            (false, false) => return Err(Errno::IO),
        };
        state.changes += u64::from(count > 0);
        Ok(count)
    }

    fn patience(&self, wanted: PollEvents) -> Option<Patience> {
        let discipline = &self.terminal.state.lock().discipline;
        let [tenths, least] = [VTIME, VMIN].map(|index| discipline.settings().characters[index]);
        let is_timed =
            !self.is_master && wanted == PollEvents::IN && !discipline.is_canonical() && least == 0;
        is_timed.then_some(Patience {
            span: Duration::from_millis(100) * tenths.into(),
            outcome: Ok(0),
        })
    }

    fn readiness(&self) -> PollEvents {
        let (state, mut events) = (self.terminal.state.lock(), PollEvents::empty());
        if self.is_master {
            events.set(PollEvents::IN, !state.discipline.output.is_empty());
            events.set(PollEvents::OUT, state.discipline.takes_keys());
            events.set(PollEvents::HUP, state.has_lost_slaves());
        } else if state.has_master {
            events.set(PollEvents::IN, state.discipline.has_input(usize::MAX));
            events.set(PollEvents::OUT, state.discipline.takes_output());
        } else {
            events = PollEvents::IN | PollEvents::OUT | PollEvents::ERR | PollEvents::HUP;
        }
        events
    }

    fn changes(&self) -> u64 {
        self.terminal.state.lock().changes
    }

    fn unread(&self) -> Option<usize> {
        let discipline = &self.terminal.state.lock().discipline;
        Some(if self.is_master {
            discipline.output.len()
        } else {
            discipline.unread()
        })
    }

    fn control(
        &self,
        context: &mut Context,
        memory: &mut Memory,
        request: u32,
        argument: Address,
    ) -> Result<u64, Errno> {
        self.answer(context, memory, request, argument).map(|()| 0)
    }

    /// Closing the master hangs up on the session's leader, or if that has ended, on what it left in the foreground.
    fn closed(&self, context: &mut Context) {
        let mut state = self.terminal.state.lock();
        let Some(Owner { session, .. }) = state.owner.filter(|_| self.is_master) else {
            return;
        };
        let has_leader = is_alive(context.processes, session);
        for number in [signal::HUP, signal::CONT] {
            if has_leader {
                context.processes.raise(session, number, 0);
            } else {
                state.signal_foreground(context.processes, number);
            }
        }
        state.owner = None;
    }
}
