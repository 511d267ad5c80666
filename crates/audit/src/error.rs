//! Why a log could not be opened, written or read.

use std::{io, path::PathBuf};

use fumehood_types::Error;

use crate::chain::VERSION;

/// Why a log could not be opened for writing.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// A setting is out of its range.
    #[error("the audit log's max_output must be at most 4 MiB, and its rotate_at at least 1 KiB")]
    Settings,
    /// No file was named, and the default one has no place.
    #[error("there is no home directory for the audit log; name a file for it")]
    NoHome(#[source] etcetera::HomeDirError),
    /// The file cannot take records.
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// Why a record is not in the log.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the audit log {}: {source}", path.display())]
pub struct WriteError {
    pub(crate) path: PathBuf,
    pub(crate) source: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("cannot read the audit log {}: {source}", path.display())]
    File { path: PathBuf, source: Fault },
    #[error("line {line} of {} {source}", path.display())]
    Line {
        path: PathBuf,
        line: u64,
        source: BadLine,
    },
}

/// What is wrong with one of a log's files, or with the way to it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("another process keeps it locked")]
    Locked,
    #[error("its last line {0}; move the file aside, or name another")]
    LastLine(#[source] BadLine),
    #[error("it continues {name}: {source}")]
    Predecessor { name: String, source: Box<Fault> },
    #[error("there is no number left for a rotated file")]
    NoNumberLeft,
    #[error("the record is too large")]
    TooLarge,
    #[error("the record cannot be put as JSON: {0}")]
    Encoding(#[from] serde_json::Error),
    #[error("too many records are waiting for the disk")]
    Backlog,
    #[error("there is no thread to write it")]
    NoWriter,
}

/// Why a line is not the next record. The text goes on from the line's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadLine {
    #[error("is not an audit record")]
    NotARecord(#[source] Option<serde_json::Error>),
    #[error("has format version {0}, and this release reads version {VERSION}")]
    Version(u32),
    #[error("does not match its hash")]
    Hash,
    #[error("is too long for a record")]
    TooLong,
    #[error("does not follow from the record before it: records were removed, moved or changed")]
    Gap,
}

impl From<serde_json::Error> for BadLine {
    fn from(error: serde_json::Error) -> Self {
        Self::NotARecord(Some(error))
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Settings => Self::Config(error.to_string()),
            _ => Self::Audit(error.to_string()),
        }
    }
}

impl From<WriteError> for Error {
    fn from(error: WriteError) -> Self {
        Self::Audit(error.to_string())
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::File { .. } => Self::Audit(error.to_string()),
            ReadError::Line { .. } => Self::BrokenChain(error.to_string()),
        }
    }
}
