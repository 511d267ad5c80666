//! A further directory of the host's that blocks see.

use std::{
    path::{Component, Path, PathBuf},
    str::FromStr,
};

use serde::Deserialize;

use crate::{Error, text::quote};

/// The sandbox has its own files in these, or gives them a meaning.
const TAKEN: [&str; 11] = [
    "/bin",
    "/dev",
    "/etc",
    "/lib",
    "/mnt/data",
    "/proc",
    "/sys",
    "/usr",
    "/var/run",
    "/var/tmp",
    "/workspace",
];
/// These can hold a mount, but must stay what they are.
const NEEDED: [&str; 2] = ["/home/user", "/tmp"];

/// A directory of the host's, and the path at which blocks see it. As text it is `HOST:GUEST`, then `:rw` or `:ro`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct Mount {
    /// The host's directory.
    pub host: PathBuf,
    /// Its absolute path in the sandbox.
    pub guest: PathBuf,
    /// Whether blocks may change it.
    pub writable: bool,
}

impl Mount {
    /// A mount that blocks can only read.
    pub fn read_only(host: impl Into<PathBuf>, guest: impl Into<PathBuf>) -> Self {
        Self {
            host: host.into(),
            guest: guest.into(),
            writable: false,
        }
    }

    /// A mount that blocks can change.
    pub fn writable(host: impl Into<PathBuf>, guest: impl Into<PathBuf>) -> Self {
        Self {
            writable: true,
            ..Self::read_only(host, guest)
        }
    }

    /// Why the sandbox cannot have a mount at its path.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        let guest = &self.guest;
        let covers = |it: &&str| Path::new(it).starts_with(guest);
        if !guest.is_absolute() || guest.components().any(|it| it == Component::ParentDir) {
            Some("its path in the sandbox must be absolute, without `..`")
        } else if TAKEN.iter().chain(&NEEDED).any(covers)
            || TAKEN.iter().any(|it| guest.starts_with(it))
        {
            Some("the sandbox needs that path itself; choose one such as /data or /mnt/NAME")
        } else {
            None
        }
    }
}

impl FromStr for Mount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let writable = text.strip_suffix(":rw");
        match writable
            .or(text.strip_suffix(":ro"))
            .unwrap_or(text)
            .rsplit_once(':')
        {
            Some((host, guest)) if !host.is_empty() && guest.starts_with('/') => Ok(Self {
                writable: writable.is_some(),
                ..Self::read_only(host, guest)
            }),
            _ => Err(Error::Config(format!(
                "the mount {} must be HOST:GUEST or HOST:GUEST:rw, where GUEST is an absolute path",
                quote(text)
            ))),
        }
    }
}

impl TryFrom<String> for Mount {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
