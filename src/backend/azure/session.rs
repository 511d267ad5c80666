//! One session: files up, the block, files down.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::timeout;

use super::{
    block::{LONGEST_RUN, Runner},
    client::Client,
    mirror::{Mirror, Notes},
    remote::Remote,
};
use crate::{
    Block, Language,
    backend::{
        Approved, BackendError, End, Finished, OutputSink, RunContext, Sandbox, SessionSetup,
    },
};

/// How long past a block's time the pool's answer is awaited. It covers the pauses between attempts.
const ANSWER_GRACE: Duration = Duration::from_secs(120);

/// How long a cancellation waits for the session to be deleted.
const DELETE_PATIENCE: Duration = Duration::from_secs(2);

const VARIABLES_LOST: &str = "The remote session was replaced before this block, so earlier variables are gone. Files were kept.";
const ABANDONED: &str =
    "The remote session was abandoned, with whatever this block had printed or written there.";
const REPLACED: &str = "The next block gets a new remote session, with the same work directory.";
const NOT_DELETED: &str = "The old remote session could not be deleted, so the block may run on there until the pool ends it.";

pub(super) struct AzureSession {
    client: Arc<Client>,
    setup: SessionSetup,
    /// Absent while a block runs, so that dropping the run deletes the session.
    remote: Option<Remote>,
    mirror: Mirror,
    has_variables: bool,
}

impl AzureSession {
    pub async fn open(client: Arc<Client>, setup: SessionSetup) -> Result<Self, BackendError> {
        let remote = Remote::new(Arc::clone(&client));
        // Allocates the session, so that a pool that is down or full is known before a block is sent.
        if let Err(error) = remote.list().await {
            remote.forget();
            return Err(error);
        }
        Ok(Self {
            mirror: Mirror::new(Arc::clone(&setup.workspace), setup.limits.clone()),
            remote: Some(remote),
            has_variables: false,
            client,
            setup,
        })
    }

    async fn take_remote(&mut self) -> Result<Remote, BackendError> {
        // The older API cannot delete a file, but a new session does not have it.
        if self.client.options.legacy() && self.mirror.has_deletions().await? {
            self.remote = None;
        }
        Ok(self.remote.take().unwrap_or_else(|| {
            self.mirror.reset();
            Remote::new(Arc::clone(&self.client))
        }))
    }

    /// Gives `None` if the block's time passed with no answer, so that it may be running still.
    async fn attempt(
        &mut self,
        remote: &Remote,
        block: &Block,
        output: &dyn OutputSink,
    ) -> Result<Option<Finished>, BackendError> {
        let mut notes = Notes::default();
        self.mirror.push(remote, &mut notes).await?;

        let (options, setup) = (&self.client.options, &self.setup);
        let runner = Runner {
            remote,
            setup,
            output,
        };
        let mut state_lost = false;
        let keeps_variables = options.keep_variables || setup.stateful;
        let answer = if keeps_variables && block.language() == Language::Python {
            if !runner.prepare_kernel().await? && self.has_variables {
                notes.0.push(VARIABLES_LOST.to_owned());
                state_lost = true;
            }
            self.has_variables = true;
            // The older API takes no timeout, so there ours is the only one.
            let grace = if options.legacy() {
                Duration::ZERO
            } else {
                ANSWER_GRACE
            };
            timeout(runner.timeout() + grace, runner.in_kernel(block)).await
        } else {
            let file = block.filename().filter(|name| self.mirror.has(name));
            timeout(
                runner.timeout() + ANSWER_GRACE,
                runner.in_process(block, file),
            )
            .await
        };
        let Ok(finished) = answer else {
            return Ok(None);
        };
        let mut finished = finished?;
        finished.state_lost = state_lost;

        self.mirror.pull(remote, &mut finished, &mut notes).await?;
        finished.advice.append(&mut notes.0);
        if finished.end == End::Timeout && setup.limits.timeout > LONGEST_RUN {
            let note = format!(
                "In this pool a block can run for {} s at most.",
                LONGEST_RUN.as_secs()
            );
            finished.advice.push(note);
        }
        Ok(Some(finished))
    }
}

#[async_trait]
impl Sandbox for AzureSession {
    fn runtime(&self) -> String {
        let version = self.client.options.api_version.as_str();
        format!("{} {version}", self.client.endpoint)
    }

    async fn run(&mut self, approved: Approved, run: RunContext) -> Result<Finished, BackendError> {
        let block = approved.into_block();
        self.setup.limits = run.limits;
        let remote = self.take_remote().await?;
        let abandoned = |end| {
            let mut finished = Finished::new(end);
            finished.advice.push(ABANDONED.to_owned());
            finished
        };
        let mut finished = tokio::select! {
            biased;
            () = run.cancel.cancelled() => abandoned(End::Cancelled),
            finished = self.attempt(&remote, &block, &*run.output) => match finished? {
                // Nothing says that the service stops a cell when it stops waiting, and a process can leave its group.
                Some(mut finished) if finished.end == End::Timeout => {
                    finished.advice.push(REPLACED.to_owned());
                    finished
                }
                Some(finished) => {
                    self.remote = Some(remote);
                    return Ok(finished);
                }
                None => abandoned(End::Timeout),
            },
        };
        // The service cannot stop an execution, so the session goes, and the next block gets a new one.
        let is_deleted = matches!(timeout(DELETE_PATIENCE, remote.delete()).await, Ok(Ok(())));
        if !is_deleted || self.client.options.legacy() {
            tracing::warn!("could not delete the remote session of a stopped block");
            finished.advice.push(NOT_DELETED.to_owned());
        }
        finished.state_lost = self.has_variables;
        Ok(finished)
    }

    async fn close(self: Box<Self>) -> Result<(), BackendError> {
        match self.remote {
            Some(remote) => remote.delete().await,
            None => Ok(()),
        }
    }
}
