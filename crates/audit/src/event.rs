//! What the records say. Fields may be added within a format version, but never changed or removed.

use std::{net::SocketAddr, ops::Not};

use serde::Serialize;
use serde_json::Value;

use fumehood_types::{Artifact, Language, digest::sha256};

#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    Intent(Intent<'a>),
    Result(RunResult<'a>),
    ToolCall(ToolIntent<'a>),
    ToolResult(ToolResult<'a>),
    Alert {
        session: &'a str,
        kind: &'a str,
        message: &'a str,
    },
    Upload {
        session: &'a str,
        source: Option<&'a str>,
        name: &'a str,
        bytes: usize,
        sha256: &'a str,
    },
    /// A read of a file outside the work directory, or of any by a framework's file tool.
    Download {
        session: &'a str,
        source: Option<&'a str>,
        name: &'a str,
        offset: u64,
        bytes: usize,
        sha256: &'a str,
    },
    /// What such a tool does beside reading and writing whole files.
    File {
        session: &'a str,
        source: Option<&'a str>,
        operation: &'a str,
        name: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        argument: Option<&'a str>,
    },
    Restart {
        session: &'a str,
    },
    Resume {
        session: &'a str,
        by: &'a str,
    },
    Carry {
        session: &'a str,
        from: &'a str,
        to: &'a str,
    },
    Fork {
        session: &'a str,
        from: &'a str,
    },
    Commit(CommitIntent<'a>),
    /// How an approved commit ended.
    CommitResult {
        session: &'a str,
        commit_hash: &'a str,
        status: &'a str,
        error: Option<&'a str>,
    },
    /// The session found a commit to its work directory that a kill had cut short, and undid it.
    CommitUndone {
        session: &'a str,
    },
    Discard {
        session: &'a str,
    },
    /// The host is about to look a listed destination up and connect to it.
    Connection {
        #[serde(flatten)]
        passage: Passage<'a>,
        host: &'a str,
        port: u16,
    },
    ConnectionResult {
        #[serde(flatten)]
        passage: Passage<'a>,
        address: Option<SocketAddr>,
        sent: u64,
        received: u64,
        error: Option<&'a str>,
    },
    /// The URL has no query, since that may hold a token.
    Request {
        #[serde(flatten)]
        passage: Passage<'a>,
        connection: u64,
        method: &'a str,
        url: &'a str,
        secrets: &'a [String],
        refusal: Option<&'a str>,
    },
    RequestResult {
        #[serde(flatten)]
        passage: Passage<'a>,
        status: Option<u16>,
        sent: u64,
        received: u64,
    },
    /// The first record after a rotation.
    Continued {
        from: &'a str,
    },
    /// Stands in for a record whose writer died before finishing it.
    Recovered {
        bytes: usize,
        sha256: &'a str,
        text: &'a str,
    },
}

/// A block and the decision on it, written before anything of it runs.
#[derive(Debug, Serialize)]
pub struct Intent<'a> {
    pub session: &'a str,
    pub block: u64,
    pub source: Option<&'a str>,
    pub backend: &'a str,
    pub host_execution: bool,
    pub runtime: Option<&'a str>,
    #[serde(skip_serializing_if = "Not::not")]
    pub stateful: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub keep_shell: bool,
    /// The session's review mode, mounts and globs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// The destinations that it may reach, and where each secret may go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Value>,
    pub language: Language,
    pub filename: Option<&'a str>,
    pub code: &'a str,
    pub block_hash: &'a str,
    pub decision: &'a str,
    pub decider_kind: &'a str,
    pub decider: &'a str,
    pub reason: Option<&'a str>,
    pub pid: u32,
    pub timeout_ms: u128,
}

/// How a block ended.
#[derive(Debug, Serialize)]
pub struct RunResult<'a> {
    pub session: &'a str,
    pub block: u64,
    pub backend: &'a str,
    pub host_execution: bool,
    pub status: &'a str,
    pub exit_code: Option<u8>,
    pub output: &'a str,
    pub truncated: bool,
    pub duration_ms: f64,
    pub fuel_used: u64,
    pub peak_memory_bytes: u64,
    pub files: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub deleted: &'a [String],
    #[serde(skip_serializing_if = "Not::not")]
    pub files_truncated: bool,
    pub violations: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<ArtifactDigest<'a>>,
    #[serde(skip_serializing_if = "Not::not")]
    pub state_lost: bool,
}

/// Enough to recognise an artifact by.
#[derive(Debug, Serialize)]
pub struct ArtifactDigest<'a> {
    media_type: &'a str,
    bytes: usize,
    sha256: String,
}

impl<'a> From<&'a Artifact> for ArtifactDigest<'a> {
    fn from(artifact: &'a Artifact) -> Self {
        Self {
            media_type: &artifact.media_type,
            bytes: artifact.data.len(),
            sha256: sha256(&artifact.data),
        }
    }
}

/// A block's call of a host tool and the decision on it, written before the tool runs.
#[derive(Debug, Serialize)]
pub struct ToolIntent<'a> {
    pub session: &'a str,
    pub block: u64,
    pub call: u64,
    pub tool: &'a str,
    pub arguments: &'a str,
    pub arguments_sha256: &'a str,
    pub decision: &'a str,
    pub decider_kind: &'a str,
    pub decider: &'a str,
    pub reason: Option<&'a str>,
}

/// How an approved call of a host tool ended.
#[derive(Debug, Serialize)]
pub struct ToolResult<'a> {
    pub session: &'a str,
    pub block: u64,
    pub call: u64,
    pub tool: &'a str,
    pub status: &'a str,
    pub result: &'a str,
    pub bytes: usize,
    pub duration_ms: f64,
}

/// The changes that are put up for a commit and the decision on them, written before any is made.
#[derive(Debug, Serialize)]
pub struct CommitIntent<'a> {
    pub session: &'a str,
    pub source: Option<&'a str>,
    pub work_dir: &'a str,
    pub commit_hash: &'a str,
    pub count: usize,
    pub changes: Vec<RecordedChange<'a>>,
    pub diff: &'a str,
    pub diff_sha256: &'a str,
    pub decision: &'a str,
    pub decider_kind: &'a str,
    pub decider: &'a str,
    pub reason: Option<&'a str>,
}

#[derive(Debug, Serialize)]
pub struct RecordedChange<'a> {
    pub path: &'a str,
    pub kind: &'a str,
}

/// Which of a block's connections and requests a record is about.
#[derive(Debug, Serialize)]
pub struct Passage<'a> {
    pub session: &'a str,
    pub block: u64,
    pub number: u64,
}
