//! Giving sockets names, and finding the socket that has one.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    ops::RangeInclusive,
};

use super::{Family, Name, Socket, State, address::loopback_like};
use crate::{Errno, abi::socket::*, descriptors::Descriptors, files::File};

/// The ports that the kernel chooses from, as on Linux.
const FREE_PORTS: RangeInclusive<u16> = 32768..=60999;

/// A name, and what it stands for.
#[derive(Clone)]
pub struct Place {
    pub name: Name,
    /// The one spelling of the file that a path names. A socket loses it when another is bound there.
    pub file: Option<Vec<u8>>,
}

impl From<Name> for Place {
    fn from(name: Name) -> Self {
        Self { name, file: None }
    }
}

impl Place {
    /// The name that a socket which is bound here has for `peer`.
    pub(super) fn seen_from(&self, peer: &Name) -> Name {
        match (&self.name, peer) {
            (Name::Internet(own), Name::Internet(peer)) if own.ip().is_unspecified() => {
                Name::Internet((loopback_like(peer.ip()), own.port()).into())
            }
            (own, _) => own.clone(),
        }
    }
}

impl State {
    fn address(&self) -> Option<SocketAddr> {
        match self.bound.as_ref()?.name {
            Name::Internet(address) => Some(address),
            Name::Local(_) => None,
        }
    }

    /// Whether this socket, if it were bound to `own`, would be given what is sent to `host`.
    fn covers(&self, own: IpAddr, host: IpAddr) -> bool {
        let takes_both = own.is_ipv6() && !self.options.is_on((IPPROTO_IPV6, IPV6_V6ONLY));
        own == host || own.is_unspecified() && (own.is_ipv4() == host.is_ipv4() || takes_both)
    }

    /// Whether it is given what is sent to `place`.
    pub(super) fn is_at(&self, place: &Place) -> bool {
        match (&self.bound, &place.name) {
            (None, _) => false,
            (Some(_), Name::Internet(to)) => (self.address())
                .is_some_and(|own| own.port() == to.port() && self.covers(own.ip(), to.ip())),
            (Some(own), name) if name.path().is_some() => own.file == place.file,
            (Some(own), name) => own.name == *name,
        }
    }

    /// Whether this socket keeps `other` from having the address `wanted`.
    fn keeps_from(&self, other: &Self, wanted: SocketAddr) -> bool {
        let Some(own) = self.address().filter(|it| it.port() == wanted.port()) else {
            return false;
        };
        let both_have = |name| {
            [self, other]
                .iter()
                .all(|it| it.options.is_on((SOL_SOCKET, name)))
        };
        let may_share = both_have(SO_REUSEPORT) || both_have(SO_REUSEADDR) && !self.is_listening();
        !may_share && (self.covers(own.ip(), wanted.ip()) || other.covers(wanted.ip(), own.ip()))
    }
}

impl Socket {
    /// The session's sockets that share their names with this one, which is among them.
    pub(super) fn alike<'a>(
        &self,
        descriptors: &'a Descriptors,
    ) -> impl Iterator<Item = &'a Self> + use<'a> {
        let (protocol, is_datagram) = (self.protocol(), self.is_datagram());
        let sockets = descriptors.open_files().filter_map(|it| it.kind::<Self>());
        sockets.filter(move |it| it.protocol() == protocol && it.is_datagram() == is_datagram)
    }

    /// The socket that is given what this one sends to `place`, among those that are `willing`.
    pub(super) fn find<'a>(
        &self,
        descriptors: &'a Descriptors,
        place: &Place,
        willing: impl Fn(&State) -> bool,
    ) -> Option<&'a Self> {
        let found = self.alike(descriptors).filter_map(|socket| {
            let state = socket.state.lock();
            let is_exact = state.address().is_some_and(|it| !it.ip().is_unspecified());
            (state.is_at(place) && willing(&state)).then_some((is_exact, socket))
        });
        found
            .max_by_key(|&(is_exact, _)| is_exact)
            .map(|(_, socket)| socket)
    }

    pub fn is_bound(&self) -> bool {
        self.state.lock().bound.is_some()
    }

    /// Checks that an IPv6 socket may use this name, which may be an IPv4 one.
    pub(super) fn check_version(&self, name: &Name) -> Result<(), Errno> {
        let is_only_ipv6 = self.state.lock().options.is_on((IPPROTO_IPV6, IPV6_V6ONLY));
        match name {
            Name::Internet(address) if address.is_ipv4() && is_only_ipv6 => Err(Errno::INVAL),
            _ => Ok(()),
        }
    }

    pub(super) fn check_port(
        &self,
        descriptors: &Descriptors,
        wanted: SocketAddr,
    ) -> Result<(), Errno> {
        let options = self.state.lock().options.clone();
        let own = State {
            options,
            ..State::default()
        };
        let mut others = self.alike(descriptors).filter(|it| it.inode != self.inode);
        let is_taken = others.any(|it| it.state.lock().keeps_from(&own, wanted));
        if is_taken {
            Err(Errno::ADDRINUSE)
        } else {
            Ok(())
        }
    }

    fn free_port(&self, descriptors: &Descriptors) -> Result<u16, Errno> {
        let used = self
            .alike(descriptors)
            .filter_map(|it| Some(it.state.lock().address()?.port()));
        let used: BTreeSet<_> = used.collect();
        // Inodes count up, so a port that was just given back is not given again at once.
        let start = FREE_PORTS.start() + (self.inode % FREE_PORTS.len() as u64) as u16;
        let mut ports = (start..=*FREE_PORTS.end()).chain(*FREE_PORTS.start()..start);
        ports
            .find(|port| !used.contains(port))
            .ok_or(Errno::ADDRINUSE)
    }

    /// Gives it a name. If that is a path, the caller has just made the file.
    pub fn bind(&self, descriptors: &Descriptors, mut place: Place) -> Result<(), Errno> {
        if self.is_bound() {
            return Err(Errno::INVAL);
        }
        if place.name.is_outside() {
            return Err(Errno::ADDRNOTAVAIL);
        }
        self.check_version(&place.name)?;
        match &mut place.name {
            Name::Internet(address) if address.port() == 0 => {
                address.set_port(self.free_port(descriptors)?)
            }
            Name::Internet(address) => self.check_port(descriptors, *address)?,
            Name::Local(text) if text.is_empty() => *text = format!("\0{:05x}", self.inode).into(),
            Name::Local(_) if place.file.is_some() => {
                for earlier in descriptors.open_files().filter_map(|it| it.kind::<Self>()) {
                    if let Some(earlier) = &mut earlier.state.lock().bound {
                        earlier.file.take_if(|it| Some(&*it) == place.file.as_ref());
                    }
                }
            }
            Name::Local(_) => {
                if self.find(descriptors, &place, |_| true).is_some() {
                    return Err(Errno::ADDRINUSE);
                }
            }
        }
        self.state.lock().bound = Some(place);
        Ok(())
    }

    /// Gives an internet socket a port, if it has none.
    pub(super) fn ensure_port(&self, descriptors: &Descriptors) -> Result<(), Errno> {
        if self.family == Family::Local || self.is_bound() {
            return Ok(());
        }
        self.bind(descriptors, self.family.unnamed().into())
    }

    /// Its name as `peer` sees it.
    pub(super) fn name_for(&self, peer: &Name) -> Result<Name, Errno> {
        let bound = self
            .state
            .lock()
            .bound
            .as_ref()
            .map(|it| it.seen_from(peer));
        match (bound.unwrap_or(self.family.unnamed()), peer) {
            (Name::Internet(own), Name::Internet(peer)) if own.is_ipv4() != peer.is_ipv4() => {
                Err(Errno::INVAL)
            }
            (name, _) => Ok(name),
        }
    }
}
