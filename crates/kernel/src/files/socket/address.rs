//! Sockets' addresses, and which of them are the session's own.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use zerocopy::{FromBytes, IntoBytes};

use crate::{Errno, abi::socket::*, services::quoted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Local = AF_UNIX as isize,
    Ipv4 = AF_INET as isize,
    Ipv6 = AF_INET6 as isize,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Name {
    /// An IPv4 address is held as one, even if an IPv6 socket gave it.
    Internet(SocketAddr),
    /// A path as the program gave it, an abstract name with the NUL before it, or nothing.
    Local(Vec<u8>),
}

impl Family {
    pub fn from_number(number: u32) -> Result<Self, Errno> {
        let mut families = [Self::Local, Self::Ipv4, Self::Ipv6].into_iter();
        families
            .find(|&it| it as u32 == number)
            .ok_or(Errno::AFNOSUPPORT)
    }

    /// The name of a socket that has not been bound.
    pub fn unnamed(self) -> Name {
        match self {
            Self::Local => Name::Local(Vec::new()),
            Self::Ipv4 => Name::Internet((Ipv4Addr::UNSPECIFIED, 0).into()),
            Self::Ipv6 => Name::Internet((Ipv6Addr::UNSPECIFIED, 0).into()),
        }
    }

    /// Reads a `sockaddr` that was given to a socket of this family.
    pub fn decode(self, bytes: &[u8]) -> Result<Name, Errno> {
        let (given, rest) = u16::read_from_prefix(bytes).map_err(|_| Errno::INVAL)?;
        let (host, port): (IpAddr, _) = match (self, given) {
            (Self::Local, AF_UNIX) if rest.len() <= UNIX_PATH_MAX => {
                let end = rest
                    .iter()
                    .position(|&byte| byte == 0)
                    .filter(|&end| end > 0);
                return Ok(Name::Local(rest[..end.unwrap_or(rest.len())].to_vec()));
            }
            (Self::Local, _) => return Err(Errno::INVAL),
            (Self::Ipv4, AF_INET) => {
                let (address, _) =
                    Ipv4Address::read_from_prefix(bytes).map_err(|_| Errno::INVAL)?;
                (address.host.into(), address.port)
            }
            (Self::Ipv6, AF_INET6) => {
                let (address, _) =
                    Ipv6Address::read_from_prefix(bytes).map_err(|_| Errno::INVAL)?;
                (address.host.into(), address.port)
            }
            _ => return Err(Errno::AFNOSUPPORT),
        };
        Ok(Name::Internet(
            (host.to_canonical(), u16::from_be_bytes(port)).into(),
        ))
    }

    /// The `sockaddr` that a socket of this family shows for a name.
    pub fn encode(self, name: &Name) -> Vec<u8> {
        let family = self as u16;
        let (host, port) = match name {
            Name::Local(text) => {
                let end: &[u8] = if name.path().is_some() { &[0] } else { &[] };
                return [family.as_bytes(), text, end].concat();
            }
            Name::Internet(address) => (address.ip(), address.port().to_be_bytes()),
        };
        let host = match host {
            IpAddr::V4(host) if self == Self::Ipv4 => {
                let (host, padding) = (host.octets(), [0; 8]);
                return Ipv4Address {
                    family,
                    port,
                    host,
                    padding,
                }
                .as_bytes()
                .to_vec();
            }
            IpAddr::V4(host) => host.to_ipv6_mapped().octets(),
            IpAddr::V6(host) => host.octets(),
        };
        let (flow, scope) = (0, 0_u32);
        [
            Ipv6Address {
                family,
                port,
                flow,
                host,
            }
            .as_bytes(),
            scope.as_bytes(),
        ]
        .concat()
    }
}

/// The loopback address of the same version as `host`.
pub fn loopback_like(host: IpAddr) -> IpAddr {
    match host {
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
    }
}

impl Name {
    /// The path, if it names a file.
    pub fn path(&self) -> Option<&[u8]> {
        match self {
            Self::Local(text) if text.first().is_some_and(|&byte| byte != 0) => Some(text),
            _ => None,
        }
    }

    /// Whether it lies beyond the session's loopback.
    pub fn is_outside(&self) -> bool {
        matches!(self, Self::Internet(it) if !it.ip().is_loopback() && !it.ip().is_unspecified())
    }

    /// As a destination, the address of every interface means the loopback.
    pub fn into_destination(self) -> Self {
        match self {
            Self::Internet(it) if it.ip().is_unspecified() => {
                Self::Internet((loopback_like(it.ip()), it.port()).into())
            }
            name => name,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Internet(address) => write!(f, "{} port {}", address.ip(), address.port()),
            Self::Local(text) => f.write_str(&quoted(text)),
        }
    }
}
