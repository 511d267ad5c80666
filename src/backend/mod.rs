//! What the dispatcher asks of a place that runs blocks.

#[cfg(feature = "azure")]
pub mod azure;
#[cfg(feature = "docker")]
pub mod docker;
pub mod local;
mod os_process;
mod state;
pub mod wasm;

use std::{
    fmt, io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use fumehood_types::file_call::{FileAnswer, FileCall};
pub use fumehood_types::{BackendError, End, Finished, OutputSink, Stream};
pub use fumehood_workspace::FilePart;
use tokio_util::sync::CancellationToken;

pub use crate::approval::Approved;
pub use crate::extension::{Extension, Extensions};
use crate::{Language, Limits, Workspace, extension::ToolLine};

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

    /// Whether it heeds [`SessionSetup::keep_shell`].
    fn can_keep_shell(&self) -> bool {
        false
    }

    /// Whether its sandboxes implement [`Sandbox::fork`].
    fn can_fork(&self) -> bool {
        false
    }

    /// Whether its sandboxes have files outside the work directory, and implement [`Sandbox::write_file`] and
    /// [`Sandbox::read_file`].
    fn has_own_root(&self) -> bool {
        false
    }

    /// Whether it heeds [`SessionSetup::strict_paths`] and [`SessionSetup::tripwires`].
    fn watches_paths(&self) -> bool {
        false
    }

    /// Whether blocks reach the host's files only through [`SessionSetup::workspace`], with its review mode, mounts and
    /// globs.
    #[doc(hidden)]
    fn scopes_access(&self) -> bool {
        false
    }

    /// Where to limit its network instead, unless it keeps blocks to the operator's list of destinations.
    #[doc(hidden)]
    fn network_refusal(&self) -> Option<&'static str> {
        Some("limit the network where its blocks run, with a firewall for example")
    }

    /// Whether it heeds this setting for one block. Otherwise a block that has it is rejected.
    fn heeds(&self, _setting: BlockSetting) -> bool {
        false
    }

    /// Whether blocks here get this kind of addition from [`SessionSetup::extensions`].
    fn takes(&self, _extension: Extension) -> bool {
        false
    }

    /// Host directories that a block must never be able to write, such as a cache of compiled code.
    fn protected_paths(&self) -> Vec<PathBuf> {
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

/// What a call may set for one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BlockSetting {
    /// The standard input, arguments, variables and directory in [`Block::input`](crate::Block::input).
    Input,
    /// The same for a notebook's cell, or a block of a kept shell.
    InputToResident,
    /// The timeout in [`RunContext::limits`].
    Timeout,
    /// The limits there on memory, processes, descriptors and artifacts.
    Resources,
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
    /// Whether blocks may write only in the work directory, `/tmp` and their home.
    pub strict_paths: bool,
    /// Paths in the sandbox that the operator has made it a violation to open.
    pub tripwires: Vec<PathBuf>,
    /// Paths of the host's, such as its audit log, that a block has no reason to name.
    pub host_paths: Vec<PathBuf>,
    /// Whether Python blocks are the cells of one notebook.
    pub stateful: bool,
    /// Whether shell blocks run in one shell, whose background jobs must stand still between blocks.
    pub keep_shell: bool,
    /// The packages and helper modules that the operator added.
    pub extensions: Arc<Extensions>,
    pub(crate) network: Option<Arc<fumehood_network::Policy>>,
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

    /// Creates or replaces a file outside the work directory, with any directories above it, within the limits
    /// that a block would have. A failure leaves an earlier file whole. `path` is absolute and has no `..`.
    async fn write_file(&mut self, _path: &Path, _contents: Vec<u8>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Reads as much of `range` as there is in a regular file outside the work directory.
    async fn read_file(&mut self, _path: &Path, _range: Range<u64>) -> io::Result<FilePart> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Serves a framework's file tool, for a backend that [scopes access](Backend::scopes_access).
    #[doc(hidden)]
    async fn serve_file_call(&mut self, _call: FileCall) -> io::Result<FileAnswer> {
        Err(io::ErrorKind::Unsupported.into())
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
    /// The block's limits, which are the session's unless the call set others.
    pub limits: Limits,
    pub(crate) tools: Option<ToolLine>,
    pub(crate) gateway: Option<Arc<fumehood_network::Gateway>>,
}
