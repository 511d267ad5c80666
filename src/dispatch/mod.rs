//! The only way to a backend: validate, approve, record, run, bound and clean the output, record.

mod alert;
mod approver;
mod attempt;
mod budget;
mod builder;
mod capture;
mod files;
mod fork;
mod gate;
mod highlight;
mod init;
mod options;
mod outcome;
mod request;
mod sequence;
mod session;
mod terminal;
mod tools;

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

pub use alert::{Alert, AlertKind, AlertSink};
pub use approver::{
    ApproveAll, Approver, ApproverError, Decider, DeciderKind, Decision, approve_with,
    approve_with_async,
};
pub use budget::Budget;
pub(crate) use builder::{DEFAULT_APPROVAL_TIMEOUT, DEFAULT_CONCURRENCY};
pub use builder::{DispatcherBuilder, OnViolation};
pub use gate::Approved;
pub use options::{RunOptions, SessionOptions};
pub use outcome::{Outcome, Report, Status};
pub use request::Request;
pub use session::Session;
pub use terminal::TerminalApprover;
use tokio::sync::Semaphore;

use crate::{
    Error, Limits, Workspace, audit,
    backend::{Backend, Extensions},
    text::quote,
    workspace::refuse_inside,
};

/// Stands in front of the backends, so that nothing runs unapproved or unrecorded.
///
/// Clones are cheap and share the audit log and the concurrency limit.
#[derive(Clone)]
pub struct Dispatcher {
    shared: Arc<Shared>,
}

struct Shared {
    /// Never empty. The first serves sessions that name none.
    backends: Vec<NamedBackend>,
    approver: Arc<dyn Approver>,
    alerts: Arc<dyn AlertSink>,
    log: audit::Log,
    running: Semaphore,
    policy: Policy,
    extensions: Arc<Extensions>,
}

/// The operator's plain settings, as the builder collects them.
struct Policy {
    limits: Limits,
    budget: Budget,
    approval_timeout: Duration,
    on_violation: OnViolation,
    allowed_sources: Option<Vec<String>>,
    env: Vec<(String, String)>,
    /// What no work directory may contain, and what to call it.
    protected: Vec<(&'static str, PathBuf)>,
}

#[derive(Clone)]
struct NamedBackend {
    name: Arc<str>,
    backend: Arc<dyn Backend>,
}

impl Dispatcher {
    /// Starts from the defaults. There is no default approver: [`ApproveAll`] has to be chosen.
    pub fn builder(approver: impl Approver + 'static) -> DispatcherBuilder {
        DispatcherBuilder::new(Arc::new(approver))
    }

    /// A session on the first backend, with a temporary work directory. It costs nothing until it is used.
    pub fn session(&self) -> Session {
        Session::new(
            self.shared.clone(),
            self.shared.backends[0].clone(),
            Workspace::default(),
            self.shared.policy.limits.clone(),
            None,
        )
    }

    /// A session with its own backend, work directory, limits or source.
    pub fn session_with(&self, options: SessionOptions) -> Result<Session, Error> {
        let shared = &self.shared;
        let backend = match &options.backend {
            Some(name) => shared.backend(name)?,
            None => &shared.backends[0],
        };
        backend.check_state(options.stateful, options.keep_shell)?;
        let limits = options
            .limits
            .unwrap_or_else(|| shared.policy.limits.clone());
        limits.check()?;
        let workspace = match &options.work_dir {
            Some(path) => {
                for (what, protected) in &shared.policy.protected {
                    refuse_inside(path, what, protected)?;
                }
                if let Some(packages) = shared.extensions.packages() {
                    refuse_inside(packages, "", path).map_err(|_| {
                        let why = "the work directory is inside the packages directory, which blocks must not change";
                        Error::Config(why.into())
                    })?;
                }
                Workspace::supplied(path).map_err(|error| {
                    let path = path.display();
                    Error::Config(format!("cannot use {path} as the work directory: {error}"))
                })?
            }
            None => Workspace::default(),
        };
        let mut session = Session::new(
            shared.clone(),
            backend.clone(),
            workspace,
            limits,
            options.source,
        );
        session.is_stateful = options.stateful;
        session.keeps_shell = options.keep_shell;
        Ok(session)
    }

    /// The names that sessions can choose a backend by, the default first.
    pub fn backends(&self) -> impl Iterator<Item = &str> {
        self.shared.backends.iter().map(|named| &*named.name)
    }

    /// The default backend's description of itself, for a model's prompt. See also [`Session::describe`].
    pub async fn describe(&self) -> Result<String, Error> {
        let backend = &self.shared.backends[0].backend;
        self.shared.describe(&**backend, self.limits()).await
    }

    /// The limits of a session that sets none.
    pub fn limits(&self) -> &Limits {
        &self.shared.policy.limits
    }

    /// The real path of the audit log.
    pub fn audit_log(&self) -> &std::path::Path {
        self.shared.log.path()
    }
}

impl NamedBackend {
    fn check_state(&self, is_stateful: bool, keeps_shell: bool) -> Result<(), Error> {
        if is_stateful && !self.backend.can_keep_state() {
            return Err(Error::Config(format!(
                "the {} backend, as it is set up, cannot keep Python's state; turn stateful mode off or choose another",
                self.name
            )));
        }
        if keeps_shell && !self.backend.can_keep_shell() {
            return Err(Error::Config(format!(
                "the {} backend cannot keep a shell and hold its jobs still between blocks; turn keep_shell off or choose another",
                self.name
            )));
        }
        Ok(())
    }
}

impl Shared {
    async fn describe(&self, backend: &dyn Backend, limits: &Limits) -> Result<String, Error> {
        let own = backend.describe(limits).await?;
        Ok(self.extensions.describe(backend, own))
    }

    fn backend(&self, name: &str) -> Result<&NamedBackend, Error> {
        let found = self.backends.iter().find(|named| *named.name == *name);
        found.ok_or_else(|| {
            let names: Vec<&str> = self.backends.iter().map(|named| &*named.name).collect();
            Error::Config(format!(
                "the dispatcher has no backend named {}; it has {}",
                quote(name),
                names.join(", ")
            ))
        })
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatcher")
            .field("backends", &self.backends().collect::<Vec<_>>())
            .field("audit_log", &self.audit_log())
            .finish_non_exhaustive()
    }
}
