//! How datagram sockets connect, send and receive.

use std::sync::{Arc, Weak};

use super::{Datagram, Family, Mailbox, Name, Place, Role, Socket, State, reached_for_network};
use crate::{Errno, files::Context};

/// The most bytes in a UDP datagram over IPv4 and IPv6.
const MAX_OVER_IPV4: usize = 65_507;
const MAX_OVER_IPV6: usize = 65_527;

impl State {
    /// The mailbox that a connected local socket sends to, while that is open.
    pub(super) fn peers_mailbox(&self) -> Option<Arc<Mailbox>> {
        match &self.role {
            Role::Addressed(_, mailbox) => mailbox.upgrade(),
            _ => None,
        }
    }

    fn hears(&self, sender: &Name) -> bool {
        !matches!(&self.role, Role::Addressed(peer @ Name::Internet(_), _) if peer != sender)
    }
}

impl Socket {
    /// Sets or drops its destination. This sends nothing, and programs do it only to learn their own address, so a
    /// destination beyond the loopback is judged at the first send.
    pub fn set_destination(&self, context: &Context, to: Option<Place>) -> Result<(), Errno> {
        let role = match to {
            None => Role::Idle,
            Some(to) if self.family == Family::Local => {
                let mailbox = self
                    .mailbox_at(context, &to, &to.name)
                    .ok_or(Errno::CONNREFUSED)?;
                Role::Addressed(to.name, Arc::downgrade(&mailbox))
            }
            Some(to) => {
                self.check_version(&to.name)?;
                self.ensure_port(context.descriptors)?;
                Role::Addressed(to.name, Weak::new())
            }
        };
        self.state.lock().role = role;
        Ok(())
    }

    fn mailbox_at(&self, context: &Context, place: &Place, sender: &Name) -> Option<Arc<Mailbox>> {
        let receiver = self.find(context.descriptors, place, |it| it.hears(sender))?;
        receiver.mailbox.clone()
    }

    /// Sends one datagram, to the socket's own destination unless it is given another.
    pub fn send(&self, context: &Context, bytes: &[u8], to: Option<Place>) -> Result<(), Errno> {
        let (destination, is_given) = (self.peer_name().ok(), to.is_some());
        let missing = if self.family == Family::Local {
            Errno::NOTCONN
        } else {
            Errno::DESTADDRREQ
        };
        let to = to
            .or_else(|| destination.clone().map(Place::from))
            .ok_or(missing)?;
        if to.name.is_outside() {
            return Err(reached_for_network(
                context.services,
                format_args!("send to {}", to.name),
            ));
        }
        if self.state.lock().is_shut[1] {
            return Err(Errno::PIPE);
        }
        self.take_error().map_or(Ok(()), Err)?;
        self.check_version(&to.name)?;
        self.ensure_port(context.descriptors)?;
        let datagram = Datagram {
            sender: self.name_for(&to.name)?,
            bytes: bytes.to_vec(),
        };
        let mailbox = if self.family == Family::Local && !is_given {
            self.state.lock().peers_mailbox()
        } else {
            self.mailbox_at(context, &to, &datagram.sender)
        };
        let Name::Internet(address) = to.name else {
            return mailbox
                .ok_or(Errno::CONNREFUSED)?
                .put(context.services, datagram);
        };
        if bytes.len()
            > if address.is_ipv4() {
                MAX_OVER_IPV4
            } else {
                MAX_OVER_IPV6
            }
        {
            return Err(Errno::MSGSIZE);
        }
        match mailbox {
            _ if address.port() == 0 => return Err(Errno::INVAL),
            // UDP drops what the receiver has no room for.
            Some(mailbox) if mailbox.is_full() => {}
            Some(mailbox) => mailbox.put(context.services, datagram)?,
            None if destination == Some(to.name) => self.fail_later(Errno::CONNREFUSED),
            None => {}
        }
        Ok(())
    }

    /// Fails with `EAGAIN` if nothing has arrived.
    pub fn receive(&self, only_looks: bool) -> Result<Datagram, Errno> {
        self.take_error().map_or(Ok(()), Err)?;
        match self.mailbox.as_ref().and_then(|it| it.take(only_looks)) {
            Some(datagram) => Ok(datagram),
            None if self.state.lock().is_shut[0] => Ok(Datagram {
                sender: self.family.unnamed(),
                bytes: Vec::new(),
            }),
            None => Err(Errno::AGAIN),
        }
    }
}
