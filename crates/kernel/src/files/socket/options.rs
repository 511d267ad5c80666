//! The options that a program can set on a socket. Most tune a real network, so they are only kept to be read back.

use std::time::Duration;

use zerocopy::{FromBytes, IntoBytes};

use crate::{Errno, abi::socket::*};

/// A level and a name.
pub type OptionName = (u32, u32);

const INTEGER: usize = 4;
const LINGER: usize = 8;
const TIME: usize = 16;

/// Each option, with its size and the value that it starts with.
const KNOWN: [(OptionName, usize, u32); 31] = [
    ((SOL_SOCKET, SO_REUSEADDR), INTEGER, 0),
    ((SOL_SOCKET, SO_REUSEPORT), INTEGER, 0),
    ((SOL_SOCKET, SO_LINGER), LINGER, 0),
    ((SOL_SOCKET, SO_RCVTIMEO), TIME, 0),
    ((SOL_SOCKET, SO_SNDTIMEO), TIME, 0),
    ((SOL_SOCKET, SO_DONTROUTE), INTEGER, 0),
    ((SOL_SOCKET, SO_BROADCAST), INTEGER, 0),
    ((SOL_SOCKET, SO_SNDBUF), INTEGER, 212_992),
    ((SOL_SOCKET, SO_RCVBUF), INTEGER, 212_992),
    ((SOL_SOCKET, SO_KEEPALIVE), INTEGER, 0),
    ((SOL_SOCKET, SO_OOBINLINE), INTEGER, 0),
    ((SOL_SOCKET, SO_PRIORITY), INTEGER, 0),
    ((IPPROTO_IP, IP_TOS), INTEGER, 0),
    ((IPPROTO_IP, IP_TTL), INTEGER, 64),
    ((IPPROTO_IP, IP_MULTICAST_TTL), INTEGER, 1),
    ((IPPROTO_IP, IP_MULTICAST_LOOP), INTEGER, 1),
    ((IPPROTO_IPV6, IPV6_V6ONLY), INTEGER, 0),
    ((IPPROTO_IPV6, IPV6_UNICAST_HOPS), INTEGER, 64),
    ((IPPROTO_IPV6, IPV6_MULTICAST_HOPS), INTEGER, 1),
    ((IPPROTO_IPV6, IPV6_TCLASS), INTEGER, 0),
    ((IPPROTO_TCP, TCP_NODELAY), INTEGER, 0),
    ((IPPROTO_TCP, TCP_MAXSEG), INTEGER, 536),
    ((IPPROTO_TCP, TCP_CORK), INTEGER, 0),
    ((IPPROTO_TCP, TCP_KEEPIDLE), INTEGER, 7200),
    ((IPPROTO_TCP, TCP_KEEPINTVL), INTEGER, 75),
    ((IPPROTO_TCP, TCP_KEEPCNT), INTEGER, 9),
    ((IPPROTO_TCP, TCP_DEFER_ACCEPT), INTEGER, 0),
    ((IPPROTO_TCP, TCP_QUICKACK), INTEGER, 1),
    ((IPPROTO_TCP, TCP_USER_TIMEOUT), INTEGER, 0),
    ((IPPROTO_TCP, TCP_FASTOPEN), INTEGER, 0),
    ((IPPROTO_TCP, TCP_NOTSENT_LOWAT), INTEGER, 0),
];

/// The values, in the order of [`KNOWN`].
#[derive(Clone)]
pub struct Options([[u64; 2]; KNOWN.len()]);

impl Default for Options {
    fn default() -> Self {
        Self(KNOWN.map(|(_, _, first)| [first.into(), 0]))
    }
}

/// An option's place and size.
fn find(name: OptionName) -> Result<(usize, usize), Errno> {
    let index = KNOWN.iter().position(|known| known.0 == name);
    index
        .map(|index| (index, KNOWN[index].1))
        .ok_or(Errno::NOPROTOOPT)
}

impl Options {
    pub fn get(&self, name: OptionName) -> Result<&[u8], Errno> {
        let (index, size) = find(name)?;
        Ok(&self.0[index].as_bytes()[..size])
    }

    pub fn set(&mut self, name: OptionName, value: &[u8]) -> Result<(), Errno> {
        let (index, size) = find(name)?;
        let mut bytes = [0; TIME];
        bytes[..size].copy_from_slice(value.get(..size).ok_or(Errno::INVAL)?);
        self.0[index] = FromBytes::read_from_bytes(&bytes).map_err(|_| Errno::INVAL)?;
        Ok(())
    }

    fn words(&self, name: OptionName) -> [u64; 2] {
        find(name).map_or([0; 2], |(index, _)| self.0[index])
    }

    pub fn is_on(&self, name: OptionName) -> bool {
        self.words(name) != [0; 2]
    }

    /// `SO_RCVTIMEO` or `SO_SNDTIMEO`, if it is set.
    pub fn timeout(&self, name: u32) -> Option<Duration> {
        let [seconds, microseconds] = self.words((SOL_SOCKET, name));
        let span = Duration::from_secs(seconds).checked_add(Duration::from_micros(microseconds));
        span.filter(|it| !it.is_zero())
    }

    /// Whether `SO_LINGER` is on with no time to linger, which makes closing a reset.
    pub fn resets_on_close(&self) -> bool {
        let [linger, _] = self.words((SOL_SOCKET, SO_LINGER));
        linger as u32 != 0 && linger >> 32 == 0
    }
}
