//! What the dispatcher asks of a place that runs blocks.

#[cfg(feature = "azure")]
pub mod azure;
#[cfg(feature = "docker")]
pub mod docker;
pub mod local;
mod native;
mod state;
pub mod wasm;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

pub use crate::dispatch::Approved;
pub use crate::extension::{Extension, Extensions};
use crate::{Artifact, Language, Limits, Workspace, extension::ToolLine};

/// A place that runs blocks. One backend serves many sessions.
#[async_trait]
pub trait Backend: fmt::Debug + Send + Sync {
    /// The name in prompts and records: `wasm`, `docker`, `azure` or `local`.
    fn name(&self) -> &'static str;

    /// Whether blocks in `language` can run here.
    fn supports(&self, language: Language) -> bool;

    /// Whether blocks run on the host with no isolation. That needs the operator's authorisation, and is
    /// marked in every prompt and record.
    fn runs_on_host(&self) -> bool {
        false
    }

    /// Whether it heeds [`SessionSetup::stateful`].
    fn can_keep_state(&self) -> bool {
        false
    }

    /// Whether its sandboxes implement [`Sandbox::fork`].
    fn can_fork(&self) -> bool {
        false
    }

    /// Whether blocks here get this kind of addition from [`SessionSetup::extensions`].
    fn takes(&self, _extension: Extension) -> bool {
        false
    }

    /// Host directories that a block must never be able to write, such as a cache of compiled code.
    fn protected_paths(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }

    /// A shell command of the operator's that the dispatcher runs, like any block, before a sandbox's first.
    fn init_command(&self) -> Option<&str> {
        None
    }

    /// Whether a session could open now. Either way, the text is for the operator. No block runs.
    async fn check(&self) -> Result<String, BackendError> {
        self.describe(&Limits::default()).await
    }

    /// A short description for a model's prompt: versions, modules, commands and limits.
    async fn describe(&self, limits: &Limits) -> Result<String, BackendError>;

    /// Makes ready for one session's blocks. Nothing of a block runs here.
    async fn open(&self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError>;
}

/// What a backend learns of a new session.
#[derive(Clone)]
#[non_exhaustive]
pub struct SessionSetup {
    /// The session's identifier: letters, digits and hyphens.
    pub id: String,
    /// The session's directories.
    pub workspace: Arc<Workspace>,
    /// The limits of each block.
    pub limits: Limits,
    /// Environment variables that the operator listed.
    pub env: Vec<(String, String)>,
    /// Whether a violation ends the block. Otherwise the access is refused and the block goes on.
    pub stop_on_violation: bool,
    /// Whether Python blocks are the cells of one notebook.
    pub stateful: bool,
    /// The packages and helper modules that the operator added.
    pub extensions: Arc<Extensions>,
}

impl fmt::Debug for SessionSetup {
    /// Leaves out the environment, whose values may be secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionSetup")
            .field("id", &self.id)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

/// One session's share of a backend. A restart closes it and opens another. Dropping it must also clean up.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// What runs the blocks, for the record: a digest of the guests or of the image.
    fn runtime(&self) -> String;

    /// Runs one block to its end. Dropping the future must stop the block.
    ///
    /// A block with a file name has already been written to the work directory under that name.
    async fn run(&mut self, approved: Approved, run: RunContext) -> Result<Finished, BackendError>;

    /// An independent copy for a new session, whose workspace this fills. A failure leaves this one as it was.
    async fn fork(&mut self, _setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        Err(BackendError::Unavailable(
            "its backend cannot copy one".into(),
        ))
    }

    /// Releases whatever the session holds.
    async fn close(self: Box<Self>) -> Result<(), BackendError>;
}

/// A running block's links to the dispatcher.
#[derive(Clone)]
#[non_exhaustive]
pub struct RunContext {
    /// Takes the block's output as it is written.
    pub output: Arc<dyn OutputSink>,
    /// Fires when the block must stop as [`End::Cancelled`].
    pub cancel: CancellationToken,
    pub(crate) tools: Option<ToolLine>,
}

/// Takes a block's raw output. It never blocks and keeps a bounded amount.
pub trait OutputSink: Send + Sync {
    /// Takes the next bytes of a stream; they may end in mid-character.
    fn write(&self, stream: Stream, bytes: &[u8]);
}

/// One of a block's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// How a run ended, and what it used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The way it ended.
    pub end: End,
    /// Fuel burnt; 0 where the backend has none.
    pub fuel_used: u64,
    /// The most memory held at once; 0 where unknown.
    pub peak_memory_bytes: u64,
    /// Paths in the work directory that the block created or changed, sorted.
    pub files: Vec<String>,
    /// Attempts to reach outside the sandbox, each a sentence that names what was touched.
    pub violations: Vec<String>,
    /// Sentences that tell the model what to do about something that cannot work here.
    pub advice: Vec<String>,
    /// What a block of a stateful session displayed, within [`Limits::max_artifacts`].
    pub artifacts: Vec<Artifact>,
    /// Whether a stateful session's variables were lost, in this block or unreported before it.
    pub state_lost: bool,
}

impl Finished {
    /// A run that ended as `end`, with nothing else to report.
    pub fn new(end: End) -> Self {
        Self {
            end,
            fuel_used: 0,
            peak_memory_bytes: 0,
            files: Vec::new(),
            violations: Vec::new(),
            advice: Vec::new(),
            artifacts: Vec::new(),
            state_lost: false,
        }
    }
}

/// The ways in which a run ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// By itself, with this code; 128 plus the number if a signal ended it.
    Exited(u8),
    /// At the time limit.
    Timeout,
    /// At the fuel limit.
    OutOfFuel,
    /// On request.
    Cancelled,
    /// At an attempt to reach outside the sandbox, listed in [`Finished::violations`].
    Violation,
    /// In a trap, explained in these words.
    Crashed(String),
    /// In failure, after being refused memory.
    OutOfMemory,
}

/// The sandbox itself failed, as opposed to the block in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackendError {
    /// The backend cannot be reached or started. The text names it, the cause and the remedy.
    #[error("{0}")]
    Unavailable(String),
}
