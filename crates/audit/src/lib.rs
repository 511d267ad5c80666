//! The audit log: versioned JSON Lines, each record chained to the one before by SHA-256.

#![allow(missing_docs, reason = "most of what is public here is so only for the other crates")]

mod chain;
mod event;
mod reader;
mod segments;
mod tail;
mod writer;

use std::{env, path::PathBuf};

pub use event::{Event, Intent, RunResult, ToolIntent, ToolResult};
pub use reader::{Reader, Record, Verified, verify};
use serde::Deserialize;
pub use writer::Log;

use fumehood_types::{Error, units};

/// Where the log is kept, and how. Start from [`Settings::default`] and change fields.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The log file. `None` stands for [`default_path`].
    pub path: Option<PathBuf>,
    /// The size in bytes at which the file is renamed and a new one begun.
    #[serde(deserialize_with = "units::size")]
    pub rotate_at: u64,
    /// Bytes of a block's output that are recorded.
    #[serde(deserialize_with = "units::size")]
    pub max_output: u64,
    /// Whether each record is forced to disk, to survive a power cut as well as a killed process.
    pub sync: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            path: None,
            rotate_at: 64 << 20,
            max_output: 16 << 10,
            sync: false,
        }
    }
}

impl Settings {
    /// The log file that these settings mean.
    pub fn resolved_path(&self) -> Result<PathBuf, Error> {
        self.path.clone().map_or_else(default_path, Ok)
    }
}

/// `fumehood/audit.jsonl` in the user's state directory: `$XDG_STATE_HOME`, or else `~/.local/state`.
pub fn default_path() -> Result<PathBuf, Error> {
    env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|state| state.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".local/state")))
        .map(|state| state.join("fumehood/audit.jsonl"))
        .ok_or_else(|| {
            Error::Audit("there is no home directory for the audit log; name a file for it".into())
        })
}
