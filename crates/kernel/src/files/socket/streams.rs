//! How stream sockets listen, connect and accept.

use std::{collections::VecDeque, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;

use super::{Connection, Family, Name, Place, Role, Socket, State, reached_for_network};
use crate::{
    Errno, Line, Outside,
    abi::socket::SOMAXCONN,
    files::{Context, File},
    services::Services,
};

type Listed = (Arc<dyn Outside>, SocketAddr);

/// Who carries a connection to `name`, unless that is the session's own. Any other destination is a violation.
fn outside_for(services: &Services, name: &Name) -> Result<Option<Listed>, Errno> {
    let outside = services.outside.lock().clone();
    let words = match (outside, name) {
        (Some(outside), &Name::Internet(address)) => match outside.check(address) {
            Ok(()) => return Ok(Some((outside, address))),
            Err(words) => words,
        },
        _ => name.to_string(),
    };
    match name.is_outside() {
        true => Err(reached_for_network(
            services,
            format_args!("connect to {words}"),
        )),
        false => Ok(None),
    }
}

impl Socket {
    pub fn listen(&self, context: &Context) -> Result<(), Errno> {
        if self.is_datagram() {
            return Err(Errno::OPNOTSUPP);
        }
        match self.state.lock().role {
            Role::Idle => {}
            Role::Listening(_) => return Ok(()),
            _ => return Err(Errno::INVAL),
        }
        self.ensure_port(context.descriptors)?;
        match self.own_name() {
            Name::Internet(address) => self.check_port(context.descriptors, address)?,
            Name::Local(_) if !self.is_bound() => return Err(Errno::INVAL),
            Name::Local(_) => {}
        }
        self.state.lock().role = Role::Listening(VecDeque::new());
        Ok(())
    }

    /// Fails with `EAGAIN` while the listener has all the callers that it can hold, or the host is still connecting.
    pub fn connect_stream(
        &self,
        context: &Context,
        to: &Place,
        may_wait: bool,
    ) -> Result<(), Errno> {
        let outside = outside_for(context.services, &to.name)?;
        if self.connected(Connection::is_awaited) == Ok(true) {
            return Err(if may_wait {
                Errno::AGAIN
            } else {
                Errno::ALREADY
            });
        }
        let was_connecting = std::mem::take(&mut self.state.lock().is_connecting);
        if was_connecting && let Some(errno) = self.take_error() {
            self.state.lock().role = Role::Idle;
            return Err(errno);
        }
        match self.state.lock().role {
            Role::Idle => {}
            Role::Connected(_) if was_connecting => return Ok(()),
            _ => return Err(Errno::ISCONN),
        }
        self.check_version(&to.name)?;
        if let Some((outside, address)) = outside {
            self.ensure_port(context.descriptors)?;
            let [ours, connection] = Connection::to_host(
                context.services,
                [self.name_for(&to.name)?, to.name.clone()],
            )?;
            let mut state = self.state.lock();
            (state.role, state.is_connecting) = (Role::Connected(ours), true);
            outside.call(
                address,
                Line {
                    connection,
                    services: context.services.clone(),
                },
            );
            return Err(if may_wait {
                Errno::AGAIN
            } else {
                Errno::INPROGRESS
            });
        }
        let called = self.call(context, to);
        if may_wait || self.family == Family::Local {
            return called;
        }
        // The outcome is known already, but programs expect to hear of it later, as from a real network.
        match called {
            Ok(()) => {}
            Err(Errno::CONNREFUSED | Errno::AGAIN) => self.fail_later(Errno::CONNREFUSED),
            Err(errno) => return Err(errno),
        }
        self.state.lock().is_connecting = true;
        Err(Errno::INPROGRESS)
    }

    fn call(&self, context: &Context, to: &Place) -> Result<(), Errno> {
        let listener = self.find(context.descriptors, to, State::is_listening);
        let listener = listener.ok_or(Errno::CONNREFUSED)?;
        self.ensure_port(context.descriptors)?;
        let theirs = if self.family == Family::Local {
            listener.own_name()
        } else {
            to.name.clone()
        };
        let names = [self.name_for(&to.name)?, theirs];
        let mut state = listener.state.lock();
        let ours = match &mut state.role {
            Role::Listening(callers) if callers.len() < SOMAXCONN => {
                let [ours, theirs] = Connection::pair(context.services, names)?;
                callers.push_back(theirs);
                ours
            }
            _ => return Err(Errno::AGAIN),
        };
        state.changes += 1;
        drop(state);
        self.state.lock().role = Role::Connected(ours);
        Ok(())
    }

    /// The socket for the connection that has waited longest. Fails with `EAGAIN` if there is none.
    pub fn accept(&self, services: &Services) -> Result<Self, Errno> {
        let mut state = self.state.lock();
        let connection = match &mut state.role {
            Role::Listening(callers) => {
                callers.shrink_to(callers.len().next_power_of_two() * 2);
                callers.pop_front().ok_or(Errno::AGAIN)?
            }
            _ if self.is_datagram() => return Err(Errno::OPNOTSUPP),
            _ => return Err(Errno::INVAL),
        };
        let accepted = State {
            bound: Some(connection.own_name().into()),
            role: Role::Connected(connection),
            options: state.options.clone(),
            ..State::default()
        };
        Ok(Self {
            family: self.family,
            inode: services.new_id(),
            mailbox: None,
            state: Mutex::new(accepted),
        })
    }

    pub fn read_stream(&self, into: &mut [u8], only_looks: bool) -> Result<usize, Errno> {
        let read = self.connected(|it| it.read(into, only_looks));
        read.map_err(|errno| self.take_error().unwrap_or(errno))?
    }
}
