//! The only way to a backend: validate, approve, record, run, bound and clean the output, record.

mod alert;
mod attempt;
mod batch;
mod budget;
mod builder;
mod capture;
mod error;
mod file_calls;
mod files;
mod fork;
mod init;
mod input;
mod network;
mod options;
mod outcome;
mod paths;
mod records;
mod review;
mod scope;
mod sequence;
mod session;
mod tools;

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

pub use alert::{Alert, AlertKind, AlertSink};
pub use batch::{BatchOptions, Job};
pub use budget::Budget;
pub(crate) use builder::{DEFAULT_APPROVAL_TIMEOUT, DEFAULT_CONCURRENCY};
pub use builder::{DispatcherBuilder, OnViolation};
use error::SetupError;
pub use options::{Environment, RunOptions, SessionOptions};
pub use outcome::{Outcome, Report, Status};
use paths::PathPolicy;
pub use review::{Commit, CommitStatus};
pub use session::Session;
use tokio::sync::Semaphore;

use crate::{
    Approver, Error, Limits, Workspace, audit,
    backend::{Backend, Extensions, wasm::with_commands_last},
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
    concurrency: usize,
    running: Semaphore,
    policy: Policy,
    extensions: Arc<Extensions>,
    network: Option<Arc<fumehood_network::Policy>>,
}

/// The operator's plain settings, as the builder collects them.
struct Policy {
    limits: Limits,
    budget: Budget,
    approval_timeout: Duration,
    on_violation: OnViolation,
    paths: PathPolicy,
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
    /// Starts from the defaults. There is no default approver: [`ApproveAll`](crate::ApproveAll) has to be chosen.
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

    /// A session with settings of its own. If a commit to its work directory was cut short, that is undone now.
    pub fn session_with(&self, options: SessionOptions) -> Result<Session, Error> {
        let shared = &self.shared;
        let backend = match &options.backend {
            Some(name) => shared.backend(name)?,
            None => &shared.backends[0],
        };
        backend.check_state(options.stateful, options.keep_shell)?;
        shared.policy.paths.check_backend(backend)?;
        options.access.check_backend(backend)?;
        let network = options
            .network
            .map_or_else(|| Ok(shared.network.clone()), fumehood_network::Policy::new)?;
        backend.check_network(network.as_deref())?;
        let env = Vec::from_iter(options.env.0);
        builder::check_variables(&env)?;
        let extensions = shared
            .extensions
            .for_session(options.helpers, options.tools)?;
        if let Some(kind) = extensions
            .own_kinds()
            .find(|&kind| !backend.backend.takes(kind))
        {
            let backends = backend.name.to_string();
            return Err(SetupError::NotTaken { backends, kind }.into());
        }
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
                    refuse_inside(packages, "", path).map_err(|_| SetupError::WorkDirInPackages)?;
                }
                Workspace::supplied(path).map_err(|source| SetupError::WorkDir {
                    path: path.clone(),
                    source,
                })?
            }
            None => Workspace::default(),
        };
        let mut session = Session::new(
            shared.clone(),
            backend.clone(),
            options.access.apply(workspace, &shared.policy)?,
            limits,
            options.source,
        );
        session.is_stateful = options.stateful;
        session.keeps_shell = options.keep_shell;
        (session.access, session.env, session.extensions) = (options.access, env, extensions);
        session.network = network.map(fumehood_network::Access::new);
        session.recover()?;
        Ok(session)
    }

    /// The names that sessions can choose a backend by, the default first.
    pub fn backends(&self) -> impl Iterator<Item = &str> {
        self.shared.backends.iter().map(|named| &*named.name)
    }

    /// The default backend's description of itself, for a model's prompt. See also [`Session::describe`].
    pub async fn describe(&self) -> Result<String, Error> {
        let backend = &self.shared.backends[0].backend;
        let description = self
            .shared
            .describe(&**backend, &self.shared.extensions, self.limits());
        Ok(with_commands_last(
            &(description.await? + &network::describe(self.shared.network.as_deref())),
        ))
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
    fn check_state(&self, is_stateful: bool, keeps_shell: bool) -> Result<(), SetupError> {
        if is_stateful && !self.backend.can_keep_state() {
            return Err(SetupError::CannotKeepState(self.name.to_string()));
        }
        if keeps_shell && !self.backend.can_keep_shell() {
            return Err(SetupError::CannotKeepShell(self.name.to_string()));
        }
        Ok(())
    }
}

impl Shared {
    async fn describe(
        &self,
        backend: &dyn Backend,
        extensions: &Extensions,
        limits: &Limits,
    ) -> Result<String, Error> {
        let own = backend.describe(limits).await? + self.policy.paths.describe();
        let takes = |kind| backend.takes(kind);
        Ok(extensions.describe(takes, own).await)
    }

    fn backend(&self, name: &str) -> Result<&NamedBackend, SetupError> {
        let found = self.backends.iter().find(|named| *named.name == *name);
        found.ok_or_else(|| {
            let names: Vec<&str> = self.backends.iter().map(|named| &*named.name).collect();
            SetupError::NoSuchBackend {
                name: name.to_owned(),
                known: names.join(", "),
            }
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
