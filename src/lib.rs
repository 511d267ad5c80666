//! Runs the code blocks that language models write: sandboxed, approved and recorded.
//!
//! A [`Dispatcher`] holds an [`Approver`], an audit log and one or more backends. Each conversation gets a
//! [`Session`], which runs a [`Block`] and returns an [`Outcome`], or runs a whole reply and returns a
//! [`Report`].
//!
//! ```no_run
//! use fumehood::{Block, Dispatcher, Language, TerminalApprover};
//!
//! # async fn example() -> Result<(), fumehood::Error> {
//! let dispatcher = Dispatcher::builder(TerminalApprover).build()?;
//! let mut session = dispatcher.session();
//! let outcome = session.run(Block::new(Language::Python, "print(6 * 7)")).await?;
//! assert_eq!(outcome.stdout, "42\n");
//! session.close().await
//! # }
//! ```
//!
//! The async functions need a tokio runtime with its time and I/O drivers enabled.

mod approval;
pub mod audit;
pub mod backend;
mod block;
#[cfg(feature = "cli")]
pub mod cli;
pub mod config;
mod dispatch;
mod extension;
#[cfg(feature = "mcp")]
mod mcp;
pub mod text;

pub use approval::{
    ApproveAll, Approver, ApproverError, Decider, DeciderKind, Decision, Request, TerminalApprover,
    approve_with, approve_with_async,
};
/// For implementing [`Approver`] and [`backend::Backend`].
pub use async_trait::async_trait;
pub use block::{Block, Input, Reply, Stdin};
pub use config::Config;
pub use dispatch::{
    Alert, AlertKind, AlertSink, BatchOptions, Budget, Commit, CommitStatus, Dispatcher,
    DispatcherBuilder, Job, OnViolation, Outcome, Report, RunOptions, Session, SessionOptions,
    Status,
};
pub use extension::{Mount, Tool, ToolCall};
pub use fumehood_network::{Allowance, Network, NetworkError, Rule};
pub use fumehood_types::{Artifact, Error, Language, Limits, Stream};
use fumehood_types::{artifact, digest, units};
use fumehood_workspace as workspace;
pub use tokio_util::sync::CancellationToken;
pub use workspace::{Change, ChangeKind, FileEntry, Workspace};
