//! The requests of `ioctl` that a terminal answers.

use zerocopy::IntoBytes;

use super::{End, Owner, State};
use crate::{
    Address, Errno, Memory, Pid,
    abi::{signal, terminal::*},
    files::Context,
};

impl State {
    /// Its owner, which must be the caller's session.
    fn owned_by(&mut self, session: Pid) -> Result<&mut Owner, Errno> {
        self.owner
            .as_mut()
            .filter(|it| it.session == session)
            .ok_or(Errno::NOTTY)
    }
}

impl End {
    pub(super) fn answer(
        &self,
        context: &mut Context,
        memory: &mut Memory,
        request: u32,
        argument: Address,
    ) -> Result<(), Errno> {
        if request == TIOCSCTTY {
            return self
                .terminal
                .take_control(context.processes, context.descriptors, context.pid);
        }
        let (state, number) = (&mut *self.terminal.state.lock(), argument.cast::<u32>());
        let session = context.processes.get(context.pid)?.session;
        match request {
            _ if !state.has_master => Err(Errno::IO),
            TCGETS => memory.write(argument.cast(), state.discipline.settings()),
            TIOCGWINSZ => memory.write(argument.cast(), state.size),
            TIOCGPTN if self.is_master => memory.write(number, self.terminal.number),
            TIOCGPGRP if self.is_master => {
                memory.write(number, state.owner.map_or(0, |it| it.foreground))
            }
            TIOCGPGRP => memory.write(number, state.owned_by(session)?.foreground),
            TIOCGSID if self.is_master => {
                memory.write(number, state.owner.ok_or(Errno::NOTTY)?.session)
            }
            TIOCGSID => memory.write(number, state.owned_by(session)?.session),
            // What is written reaches the other end at once, so there is nothing to count or to wait for.
            TIOCOUTQ => memory.write(number, 0),
            TCSBRK => Ok(()),
            _ => {
                self.change(state, context, memory, request, argument)?;
                state.changes += 1;
                context.services.wake();
                Ok(())
            }
        }
    }

    fn change(
        &self,
        state: &mut State,
        context: &mut Context,
        memory: &Memory,
        request: u32,
        argument: Address,
    ) -> Result<(), Errno> {
        let session = context.processes.get(context.pid)?.session;
        match (request, argument.get() as u32) {
            (TCSETS | TCSETSW | TCSETSF, _) => {
                state.discipline.set_settings(memory.read(argument.cast())?);
                if request == TCSETSF {
                    state.discipline.discard_input();
                }
            }
            (TIOCSWINSZ, _) => {
                let old = std::mem::replace(&mut state.size, memory.read(argument.cast())?);
                if old.as_bytes() != state.size.as_bytes() {
                    state.signal_foreground(context.processes, signal::WINCH);
                }
            }
            (TIOCSPTLCK, _) if self.is_master => {
                state.is_unlocked = memory.read(argument.cast::<u32>())? == 0
            }
            (TIOCSPGRP, _) => {
                let (owner, group) = (state.owned_by(session)?, memory.read(argument.cast())?);
                if !context
                    .processes
                    .iter()
                    .any(|it| it.group == group && it.session == session)
                {
                    return Err(Errno::PERM);
                }
                owner.foreground = group;
            }
            (TIOCNOTTY, _) => {
                state.owned_by(session)?;
                state.owner.take_if(|_| session == context.pid);
            }
            (TCFLSH, TCIFLUSH | TCIOFLUSH) if self.is_master => state.discipline.output.clear(),
            (TCFLSH, TCIFLUSH | TCIOFLUSH) => state.discipline.discard_input(),
            (TCXONC, action @ (TCOOFF | TCOON)) if !self.is_master => {
                state.discipline.is_paused = action == TCOOFF
            }
            (TCFLSH, TCOFLUSH) | (TCXONC, TCOOFF | TCOON | TCIOFF | TCION) => {}
            (TCFLSH | TCXONC, _) => return Err(Errno::INVAL),
            _ => return Err(Errno::NOTTY),
        }
        Ok(())
    }
}
