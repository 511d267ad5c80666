//! The audit log: versioned JSON Lines, each record chained to the one before by SHA-256.

#![allow(
    missing_docs,
    reason = "most of what is public here is so only for the other crates"
)]

mod appender;
mod chain;
mod error;
mod event;
mod log;
mod queue;
mod reader;
mod receipt;
mod segments;
mod tail;

use std::path::PathBuf;

pub use error::{OpenError, WriteError};
use etcetera::BaseStrategy;
pub use event::{
    CommitIntent, Event, Intent, Passage, RecordedChange, RunResult, ToolIntent, ToolResult,
};
use fumehood_types::{Error, units};
pub use log::Log;
pub use reader::{Reader, Record, Verified, verify};
pub use receipt::Receipt;
use serde::Deserialize;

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
        Ok(self.file()?)
    }

    fn file(&self) -> Result<PathBuf, OpenError> {
        if let Some(path) = &self.path {
            return Ok(path.clone());
        }
        let user = etcetera::choose_base_strategy().map_err(OpenError::NoHome)?;
        let state = user.state_dir().unwrap_or_else(|| user.data_dir());
        Ok(state.join("fumehood/audit.jsonl"))
    }
}

/// `fumehood/audit.jsonl` in the user's state directory: `$XDG_STATE_HOME`, or else `~/.local/state`.
pub fn default_path() -> Result<PathBuf, Error> {
    Settings::default().resolved_path()
}
