//! The audit log: versioned JSON Lines, each record chained to the one before by SHA-256.

pub(crate) use fumehood_audit::{
    CommitIntent, Event, Intent, Log, Receipt, RecordedChange, RunResult, ToolIntent, ToolResult,
};
pub use fumehood_audit::{Reader, Record, Settings, Verified, default_path, verify};
