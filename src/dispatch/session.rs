//! One conversation's share of a dispatcher, and its life from start to close.

use std::{collections::HashSet, fmt, io, panic::AssertUnwindSafe, path::PathBuf, sync::Arc};

use futures_util::FutureExt;
use tracing::Instrument;

use super::{
    AlertKind, NamedBackend, OnViolation, Outcome, Report, RunOptions, Shared,
    attempt::{Attempt, Failure},
    budget::Spent,
    scope::Access,
};
use crate::{
    Block, Error, Limits, Request, Workspace,
    audit::{Event, Receipt},
    backend::{BackendError, Extensions, Sandbox, SessionSetup, wasm::with_commands_last},
    digest::random_name,
    text::quote,
};

const OPERATOR: &str = "operator";

/// Follows a backend's description of itself.
const STATEFUL: &str = "\nThis session is stateful, so its Python blocks are an exception: they run like the cells of one \
    notebook. Variables and imports last from block to block, a last expression is shown, top-level await, !commands and the \
    everyday %magics work, and display(x) returns images and HTML.";
const KEPT_SHELL: &str = "\nThis session keeps its shell, so its shell blocks are an exception: the directory, variables, \
    functions and background jobs last from block to block. Jobs make progress only while a block runs, so wait for them \
    inside one. `exit` and `set -e` end only their own block.";

/// A work directory and a place on one backend, where blocks run one at a time.
///
/// Files last from block to block. Dropping a session cleans up as [`Session::close`] does, but cannot
/// report a failure to.
pub struct Session {
    pub(super) shared: Arc<Shared>,
    pub(super) id: String,
    pub(super) backend: NamedBackend,
    /// Opened on first use. It is declared before the workspace so that it is dropped first.
    pub(super) sandbox: Option<Box<dyn Sandbox>>,
    /// Whether the backend's init command has succeeded in this sandbox.
    pub(super) is_initialised: bool,
    pub(super) is_stateful: bool,
    pub(super) keeps_shell: bool,
    pub(super) workspace: Arc<Workspace>,
    pub(super) access: Access,
    /// Its own variables, which follow the dispatcher's.
    pub(super) env: Vec<(String, String)>,
    pub(super) extensions: Arc<Extensions>,
    pub(super) network: Option<Arc<fumehood_network::Access>>,
    pub(super) limits: Limits,
    pub(super) source: Option<String>,
    /// How many blocks have been given a number, whether or not they ran.
    pub(super) numbered: u64,
    pub(super) spent: Spent,
    pub(super) halt: Option<String>,
    /// The hashes of denied blocks.
    pub(super) denied: HashSet<String>,
    /// The files that were last written on a model's word alone, the latest first.
    pub(super) unreviewed: Vec<String>,
    /// For the latest record that nothing has waited for.
    pub(super) unconfirmed: Option<Receipt>,
    pub(super) partial_report: Option<Report>,
}

impl Session {
    pub(super) fn new(
        shared: Arc<Shared>,
        backend: NamedBackend,
        workspace: Workspace,
        limits: Limits,
        source: Option<String>,
    ) -> Self {
        Self {
            extensions: shared.extensions.clone(),
            network: shared.network.clone().map(fumehood_network::Access::new),
            access: Access::default(),
            env: Vec::new(),
            shared,
            id: random_name(),
            backend,
            sandbox: None,
            is_initialised: false,
            is_stateful: false,
            keeps_shell: false,
            workspace: Arc::new(workspace),
            limits,
            source,
            numbered: 0,
            spent: Spent::default(),
            halt: None,
            denied: HashSet::new(),
            unreviewed: Vec::new(),
            unconfirmed: None,
            partial_report: None,
        }
    }

    /// The identifier in records and alerts.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name of the backend.
    pub fn backend(&self) -> &str {
        &self.backend.name
    }

    /// The limits of each block.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// How long the approver may stay silent.
    #[cfg(feature = "mcp")]
    pub(crate) fn approval_timeout(&self) -> std::time::Duration {
        self.shared.policy.approval_timeout
    }

    /// The backend, to describe while the session is busy.
    #[cfg(feature = "mcp")]
    pub(crate) fn shared_backend(&self) -> Arc<dyn crate::backend::Backend> {
        self.backend.backend.clone()
    }

    /// Whether Python's variables last from block to block.
    pub fn is_stateful(&self) -> bool {
        self.is_stateful
    }

    /// Whether the shell's directory, variables, functions and jobs last from block to block.
    pub fn keeps_shell(&self) -> bool {
        self.keeps_shell
    }

    /// The operator's additions, to describe while the session is busy.
    #[cfg(feature = "mcp")]
    pub(crate) fn extensions(&self) -> Arc<Extensions> {
        self.extensions.clone()
    }

    /// Why the session is halted, if it is.
    pub fn halt(&self) -> Option<&str> {
        self.halt.as_deref()
    }

    /// The host's path to the work directory, which is made now if need be. A temporary one changes at restart.
    pub fn work_dir(&self) -> Result<PathBuf, Error> {
        self.workspace
            .host_path()
            .map_err(|error| Error::File(format!("cannot make the work directory: {error}")))
    }

    /// The session's directories, for a host that needs [`Workspace::host_path`] while a block runs.
    pub fn workspace(&self) -> Arc<Workspace> {
        self.workspace.clone()
    }

    /// The backend's description of itself, for a model's prompt.
    pub async fn describe(&self) -> Result<String, Error> {
        let description =
            (self
                .shared
                .describe(&*self.backend.backend, &self.extensions, &self.limits))
            .await?;
        Ok(with_commands_last(&(description + &self.state_note())))
    }

    pub(crate) fn state_note(&self) -> String {
        let notebook = if self.is_stateful { STATEFUL } else { "" };
        let shell = if self.keeps_shell { KEPT_SHELL } else { "" };
        [
            notebook,
            shell,
            &self.access.describe(),
            &super::network::describe(self.network_policy()),
        ]
        .concat()
    }

    /// Makes the backend ready now, which otherwise happens once the first block is approved.
    pub async fn start(&mut self) -> Result<(), Error> {
        let started = self.sandbox().await.map(drop);
        if started.is_err() {
            self.settle(None).await;
        }
        started
    }

    /// Runs one block, if it is approved.
    ///
    /// A block that fails, or is denied or rejected, is an [`Outcome`]. An error means that the backend or
    /// the audit log failed. Dropping the future cancels the block, and that is recorded.
    pub async fn run(&mut self, block: Block) -> Result<Outcome, Error> {
        self.run_with(block, &RunOptions::new()).await
    }

    /// [`Session::run`], with input, limits, cancellation, a source or streamed output.
    pub async fn run_with(&mut self, block: Block, options: &RunOptions) -> Result<Outcome, Error> {
        self.partial_report = None;
        let block = self.with_input(block, options);
        self.attempt(block, options).await.map_err(|failure| {
            let Failure { error, outcome } = *failure;
            self.cut_short(vec![outcome], Vec::new(), error)
        })
    }

    pub(super) async fn attempt(
        &mut self,
        block: Block,
        options: &RunOptions,
    ) -> Result<Outcome, Box<Failure>> {
        if let Some(why) = self.initialise(&block, options).await? {
            return Attempt::new(self, block, options).refuse(why).await;
        }
        let span = tracing::info_span!(
            "block",
            session = self.id,
            number = self.numbered + 1,
            backend = self.backend(),
            language = block.language().name(),
        );
        Attempt::new(self, block, options)
            .run()
            .instrument(span)
            .await
    }

    /// What the approver would be asked about `block` now, for hosts that must ask a person before they
    /// make the call. `None` if the block would be rejected unasked. Nothing is run or recorded.
    pub fn preview(&self, block: &Block, options: &RunOptions) -> Option<Request> {
        let block = &self.with_input(block.clone(), options);
        self.objection(block, options).is_none().then(|| {
            let hash = block.hash(self.backend());
            self.request(block, hash, self.numbered + 1, options)
        })
    }

    /// Lifts a halt. This is the operator's call: never offer it to a model.
    ///
    /// It blocks the thread until that is recorded. Async code calls [`Session::resume_async`].
    pub fn resume(&mut self) -> Result<(), Error> {
        if let Some(receipt) = self.record_resume(OPERATOR) {
            receipt.wait()?;
            self.lift_halt();
        }
        Ok(())
    }

    /// [`Session::resume`], without blocking the thread.
    pub async fn resume_async(&mut self) -> Result<(), Error> {
        self.resume_by(OPERATOR).await
    }

    /// Clears the backend's state and all files but those in a work directory that the operator supplied.
    /// Changes that await review, a halt and the budget stay as they are.
    pub async fn restart(&mut self) -> Result<(), Error> {
        let session = &self.id;
        self.shared.log.append(&Event::Restart { session }).await?;
        let clear = if self.is_in_review() {
            Workspace::clear_scratch
        } else {
            Workspace::clear
        };
        self.release(clear).await?;
        let Some(path) = self.workspace.supplied_path() else {
            return Ok(());
        };
        let reopened = self.on_disk(|it| it.reopen().map_err(io::Error::other));
        reopened.await.map_err(|error| {
            let path = path.display();
            Error::File(format!("cannot use {path} as the work directory: {error}"))
        })
    }

    /// Goes on in another of the dispatcher's backends, with the same work directory. `/tmp` and any other
    /// state are left behind; a halt and the budget are not.
    pub async fn carry_to(&mut self, backend: &str) -> Result<(), Error> {
        let next = self.shared.backend(backend)?.clone();
        next.check_state(self.is_stateful, self.keeps_shell)?;
        self.access.check_backend(&next)?;
        next.check_network(self.network_policy())?;
        self.shared
            .log
            .append(&Event::Carry {
                session: &self.id,
                from: &self.backend.name,
                to: &next.name,
            })
            .await?;
        self.release(Workspace::clear_scratch).await?;
        self.backend = next;
        Ok(())
    }

    /// Releases the backend's resources and removes the temporary directories, with any changes that await review.
    pub async fn close(mut self) -> Result<(), Error> {
        let released = self.release(Workspace::clear).await;
        self.settle_before_closing().await;
        released
    }

    async fn release(&mut self, clear: fn(&Workspace) -> io::Result<()>) -> Result<(), Error> {
        self.is_initialised = false;
        let closed = match self.sandbox.take() {
            Some(sandbox) => guarded(sandbox.close()).await,
            None => Ok(()),
        };
        self.workspace.renew_quota();
        if self.workspace.has_temporary_files() {
            self.on_disk(clear).await.map_err(|error| {
                Error::File(format!("cannot remove the session's files: {error}"))
            })?;
        }
        closed.map_err(|error| self.backend_failed(error))
    }

    /// The session's sandbox, opened now if need be.
    pub(super) async fn sandbox(&mut self) -> Result<&mut Box<dyn Sandbox>, Error> {
        let sandbox = match self.sandbox.take() {
            Some(sandbox) => sandbox,
            None => {
                let setup = self.setup();
                let opened = guarded(self.backend.backend.open(setup)).await;
                opened.map_err(|error| self.backend_failed(error))?
            }
        };
        Ok(self.sandbox.insert(sandbox))
    }

    pub(super) fn setup(&self) -> SessionSetup {
        let mut env = self.shared.policy.env.clone();
        let placeholders = self
            .network_policy()
            .into_iter()
            .flat_map(|it| it.placeholders());
        for (name, value) in self.env.iter().cloned().chain(placeholders) {
            env.retain(|it| it.0 != name);
            env.push((name, value));
        }
        SessionSetup {
            id: self.id.clone(),
            workspace: self.workspace.clone(),
            limits: self.limits.clone(),
            env,
            network: self.network.as_ref().map(|it| it.policy.clone()),
            stop_on_violation: self.shared.policy.on_violation == OnViolation::Halt,
            strict_paths: self.shared.policy.paths.is_strict,
            tripwires: self.shared.policy.paths.tripwires.clone(),
            host_paths: self.shared.policy.paths.host_paths.clone(),
            stateful: self.is_stateful,
            keep_shell: self.keeps_shell,
            extensions: self.extensions.clone(),
        }
    }

    /// Halts and alerts. Nothing is tried again, here or on another backend.
    pub(super) fn backend_failed(&mut self, error: BackendError) -> Error {
        let message = error.to_string();
        self.sandbox = None;
        self.is_initialised = false;
        self.halt_for(format!("The backend failed: {message}"));
        self.alert(AlertKind::BackendUnavailable, &message);
        error.into()
    }

    /// The first cause is kept, so that a later one cannot hide a violation from whoever resumes.
    pub(super) fn halt_for(&mut self, cause: String) {
        self.halt.get_or_insert(cause);
    }

    pub(super) async fn resume_by(&mut self, by: &str) -> Result<(), Error> {
        if let Some(receipt) = self.record_resume(by) {
            receipt.await?;
            self.lift_halt();
        }
        Ok(())
    }

    fn record_resume(&self, by: &str) -> Option<Receipt> {
        let (session, log) = (&self.id, &self.shared.log);
        (self.halt.is_some()).then(|| log.append(&Event::Resume { session, by }))
    }

    fn lift_halt(&mut self) {
        self.halt = None;
        self.spent.failures_in_a_row = 0;
    }

    pub(super) fn alert(&mut self, kind: AlertKind, message: &str) {
        self.unconfirmed = Some(self.shared.alert(&self.id, kind, message));
    }

    pub(super) fn source_of<'a>(&'a self, options: &'a RunOptions) -> Option<&'a str> {
        options.source.as_deref().or(self.source.as_deref())
    }

    /// Why `block` must be rejected without asking, and the alert that this calls for.
    pub(super) fn objection(
        &self,
        block: &Block,
        options: &RunOptions,
    ) -> Option<(String, Option<AlertKind>)> {
        let policy = &self.shared.policy;
        let source = self.source_of(options);
        if let Some(allowed) = &policy.allowed_sources
            && !options.is_operators
            && !allowed.iter().any(|name| Some(name.as_str()) == source)
        {
            let source = source.map_or("an unnamed source".into(), quote);
            let why = format!("The operator does not allow code from {source}.");
            return Some((why, Some(AlertKind::Denial)));
        }
        if let Some(why) = policy.budget.exhausted_by(&self.spent) {
            let why = why + " No more blocks can run in it.";
            return Some((why, Some(AlertKind::BudgetExhausted)));
        }
        self.flaw_in(block).map(|why| (why, None))
    }

    pub(super) fn flaw_in(&self, block: &Block) -> Option<String> {
        let (language, backend) = (block.language(), self.backend());
        if !self.backend.backend.supports(language) {
            return Some(format!("The {backend} backend does not run {language}."));
        }
        (block.flaw().map(str::to_owned)).or_else(|| self.flaw_in_input(block))
    }

    pub(super) fn request(
        &self,
        block: &Block,
        hash: String,
        number: u64,
        options: &RunOptions,
    ) -> Request {
        let (position, total) = options.place.unwrap_or((1, 1));
        Request {
            block: block.clone(),
            denied_before: self.denied.contains(&hash),
            hash,
            session: self.id.clone(),
            number,
            position,
            total,
            backend: self.backend().to_owned(),
            host_execution: self.backend.backend.runs_on_host(),
            keep_shell: self.keeps_shell,
            source: self.source_of(options).map(str::to_owned),
            halt: self.halt.clone(),
            tool_call: None,
            changes: None,
            network: self
                .network_policy()
                .map(|it| it.listed())
                .unwrap_or_default(),
            secrets: self
                .network_policy()
                .map(|it| it.secrets())
                .unwrap_or_default(),
            writable_mounts: (self.access.mounts.iter().filter(|it| it.writable).cloned())
                .collect(),
            unreviewed: self.unreviewed.clone(),
            context: options.context.clone(),
        }
    }
}

/// A backend that panics has failed like any other.
pub(super) async fn guarded<T>(
    call: impl Future<Output = Result<T, BackendError>>,
) -> Result<T, BackendError> {
    let result = AssertUnwindSafe(call).catch_unwind().await;
    result.unwrap_or_else(|_| Err(BackendError::Unavailable("the backend panicked".into())))
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id)
            .field("backend", &self.backend())
            .field("halt", &self.halt)
            .finish_non_exhaustive()
    }
}
