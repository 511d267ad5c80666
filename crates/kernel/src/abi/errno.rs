//! Error numbers.

use std::{fmt, io};

/// An error that the guest sees, by Linux's number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub u16);

/// A name after the number is the host's error that means the same.
macro_rules! errors {
    ($($name:ident = $value:literal $(: $host:ident)?),* $(,)?) => {
        impl Errno { $(pub const $name: Self = Self($value);)* }

        /// The host's numbers may differ from Linux's, and its message may hold a host path.
        impl From<rustix::io::Errno> for Errno {
            fn from(error: rustix::io::Errno) -> Self {
                match error {
                    $($(rustix::io::Errno::$host => Self::$name,)?)*
                    rustix::io::Errno::MFILE => Self::HOST_NFILE,
                    _ => Self::IO,
                }
            }
        }

        impl From<Errno> for io::Error {
            fn from(errno: Errno) -> Self {
                match errno {
                    $($(Errno::$name => rustix::io::Errno::$host.into(),)?)*
                    _ => Self::other(errno),
                }
            }
        }

        impl fmt::Display for Errno {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($value => f.write_str(concat!("E", stringify!($name))),)*
                    number => write!(f, "error {number}"),
                }
            }
        }
    };
}

errors! {
    PERM = 1: PERM, NOENT = 2: NOENT, SRCH = 3, INTR = 4, IO = 5, NXIO = 6: NXIO, TOOBIG = 7, NOEXEC = 8, BADF = 9,
    CHILD = 10, AGAIN = 11, NOMEM = 12: NOMEM, ACCES = 13: ACCESS, FAULT = 14, BUSY = 16: BUSY, EXIST = 17: EXIST,
    XDEV = 18: XDEV, NODEV = 19, NOTDIR = 20: NOTDIR, ISDIR = 21: ISDIR, INVAL = 22: INVAL, NFILE = 23,
    MFILE = 24, NOTTY = 25, FBIG = 27: FBIG, NOSPC = 28: NOSPC, SPIPE = 29, ROFS = 30: ROFS,
    MLINK = 31: MLINK, PIPE = 32, RANGE = 34, NAMETOOLONG = 36: NAMETOOLONG, NOLCK = 37, NOSYS = 38,
    NOTEMPTY = 39: NOTEMPTY, LOOP = 40: LOOP, NOTSOCK = 88, DESTADDRREQ = 89, MSGSIZE = 90, PROTOTYPE = 91,
    NOPROTOOPT = 92, PROTONOSUPPORT = 93, SOCKTNOSUPPORT = 94, OPNOTSUPP = 95: OPNOTSUPP, AFNOSUPPORT = 97,
    ADDRINUSE = 98, ADDRNOTAVAIL = 99, NETUNREACH = 101, CONNABORTED = 103, CONNRESET = 104, NOBUFS = 105,
    ISCONN = 106, NOTCONN = 107, TIMEDOUT = 110, CONNREFUSED = 111, ALREADY = 114, INPROGRESS = 115,
    DQUOT = 122: DQUOT,
    // The shim makes the call again after the handler, or turns this into `EINTR`.
    RESTART = 512,
    // The host itself is out of descriptors. The guest sees `ENFILE`, and the block's result says why.
    HOST_NFILE = 513: NFILE,
}

impl fmt::Debug for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Errno {}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        match rustix::io::Errno::from_io_error(&error) {
            Some(errno) => errno.into(),
            // cap-std's refusal to leave a directory has no number.
            None if error.kind() == io::ErrorKind::PermissionDenied => Self::ACCES,
            None => Self::IO,
        }
    }
}
