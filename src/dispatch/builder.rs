//! Collects an operator's choices, and checks them before anything runs.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use serde::Deserialize;
use tokio::sync::Semaphore;

use super::{
    AlertSink, Budget, Dispatcher, NamedBackend, PathPolicy, Policy, SetupError, Shared,
    alert::to_standard_error,
};
use crate::{
    Approver, Error, Limits, Network, Tool, audit,
    backend::{Backend, Extensions, wasm::Wasm},
    extension::{Command, Helper},
    workspace::remove_leftovers,
};

pub(super) const AUDIT_LOG: &str = "the audit log";
pub(crate) const DEFAULT_CONCURRENCY: usize = 64;
pub(crate) const DEFAULT_APPROVAL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// What follows an attempt to reach outside the sandbox. Either way it fails and the operator is alerted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnViolation {
    /// The block ends, and the session waits for the operator.
    #[default]
    Halt,
    /// The block sees an error and goes on.
    Deny,
}

/// Makes a [`Dispatcher`]. Start with [`Dispatcher::builder`].
#[must_use]
pub struct DispatcherBuilder {
    approver: Arc<dyn Approver>,
    backends: Vec<NamedBackend>,
    allow_host_execution: bool,
    alerts: Arc<dyn AlertSink>,
    audit: audit::Settings,
    concurrency: usize,
    policy: Policy,
    extensions: Extensions,
    commands: Vec<(String, PathBuf)>,
    network: Network,
}

impl DispatcherBuilder {
    pub(super) fn new(approver: Arc<dyn Approver>) -> Self {
        Self {
            approver,
            backends: Vec::new(),
            allow_host_execution: false,
            alerts: Arc::new(to_standard_error),
            audit: audit::Settings::default(),
            concurrency: DEFAULT_CONCURRENCY,
            extensions: Extensions::default(),
            commands: Vec::new(),
            network: Network::new(),
            policy: Policy {
                limits: Limits::default(),
                budget: Budget::default(),
                approval_timeout: DEFAULT_APPROVAL_TIMEOUT,
                on_violation: OnViolation::Halt,
                paths: PathPolicy::default(),
                allowed_sources: None,
                env: Vec::new(),
                protected: Vec::new(),
            },
        }
    }

    /// Adds a backend under its own name. The first one added is the default; with none, it is wasm.
    pub fn backend(self, backend: impl Backend + 'static) -> Self {
        self.named_backend(backend.name(), Arc::new(backend))
    }

    /// Adds a backend under a name of the host's choosing, so that two of one kind can be told apart.
    pub fn named_backend(mut self, name: &str, backend: Arc<dyn Backend>) -> Self {
        let name = name.into();
        self.backends.push(NamedBackend { name, backend });
        self
    }

    /// Authorises a backend that runs blocks on the host, with no isolation.
    pub fn allow_host_execution(mut self, allow: bool) -> Self {
        self.allow_host_execution = allow;
        self
    }

    /// Sets the limits of each block.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.policy.limits = limits;
        self
    }

    /// Sets the budget of each session.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.policy.budget = budget;
        self
    }

    /// Sets how many blocks run at once. Others wait their turn, which does not count as running time.
    pub fn concurrency(mut self, blocks: usize) -> Self {
        self.concurrency = blocks;
        self
    }

    /// Sets how long the approver may stay silent before that counts as a denial.
    pub fn approval_timeout(mut self, timeout: Duration) -> Self {
        self.policy.approval_timeout = timeout;
        self
    }

    /// Sets what follows an attempt to reach outside the sandbox.
    pub fn on_violation(mut self, response: OnViolation) -> Self {
        self.policy.on_violation = response;
        self
    }

    /// Lets blocks write only in the work directory, `/tmp` and their home, and makes it a violation to open or create
    /// a missing path elsewhere. By default the whole root is the session's own. Only the wasm backend takes this.
    pub fn strict_paths(mut self, strict: bool) -> Self {
        self.policy.paths.is_strict = strict;
        self
    }

    /// Makes it a violation to open this path of the sandbox, or one below it. It must be absolute, and a `*` in it
    /// stands for any one name. Only the wasm backend takes this.
    pub fn tripwire(mut self, path: impl Into<PathBuf>) -> Self {
        self.policy.paths.tripwires.push(path.into());
        self
    }

    /// Rejects every block whose source is not one of these, or is not named.
    pub fn allowed_sources(mut self, sources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.policy.allowed_sources = Some(sources.into_iter().map(Into::into).collect());
        self
    }

    /// Gives blocks an environment variable. They get none of the host's otherwise.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.policy.env.retain(|(other, _)| *other != name);
        self.policy.env.push((name, value.into()));
        self
    }

    /// Gives blocks the Python packages that are installed in `directory`, read-only.
    pub fn packages(mut self, directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        self.extensions.packages = Some(std::path::absolute(&directory).unwrap_or(directory));
        self
    }

    /// Has the wasm backend import these modules once, into a cached snapshot from which blocks start.
    pub fn preload(mut self, modules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        (self.extensions.preload).extend(modules.into_iter().map(Into::into));
        self
    }

    /// Gives blocks a read-only Python module. Its source is evaluated only where blocks run.
    pub fn helper(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        let (name, source) = (name.into(), source.into());
        self.extensions.helpers.push(Helper { name, source });
        self
    }

    /// Lets blocks on the wasm backend call a function of the host's.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.extensions.tools.push(tool);
        self
    }

    /// Puts the WASI preview 1 command in the file at `path` on the search path of blocks on the wasm backend.
    pub fn command(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.commands.push((name.into(), path.clone()));
        // A block that could replace it would have its own code compiled.
        self.protect("the command", path)
    }

    /// Lets blocks reach the destinations that `network` lists. The wasm and Docker backends take this.
    pub fn network(mut self, network: Network) -> Self {
        self.network = network;
        self
    }

    /// Sets the audit log's file, in place of [`audit::default_path`].
    pub fn audit_log(mut self, path: impl Into<PathBuf>) -> Self {
        self.audit.path = Some(path.into());
        self
    }

    /// Sets everything about the audit log, its file included.
    pub fn audit(mut self, settings: audit::Settings) -> Self {
        self.audit = settings;
        self
    }

    /// Sends alerts to `sink` instead of standard error. They also go to `tracing` and the audit log.
    pub fn alerts(mut self, sink: impl AlertSink + 'static) -> Self {
        self.alerts = Arc::new(sink);
        self
    }

    /// Refuses any work directory that contains `path`, which `what` names in the message. On the wasm backend the
    /// path is a tripwire too.
    pub fn protect(mut self, what: &'static str, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let absolute = std::path::absolute(&path).unwrap_or(path);
        self.policy.protected.push((what, absolute));
        self
    }

    /// Checks the settings, opens the audit log, and removes the temporary directories of killed hosts.
    ///
    /// This uses the disk on the calling thread, but waits for no other process.
    pub fn build(mut self) -> Result<Dispatcher, Error> {
        if self.backends.is_empty() {
            self = self.backend(Wasm::new());
        }
        for (name, path) in &self.commands {
            self.extensions.commands.push(Command::read(name, path)?);
        }
        self.check_backends()?;
        if let Some(path) = self.network.certificates.clone() {
            self = self.protect("the file of certificates", path);
        }
        let network = fumehood_network::Policy::new(std::mem::take(&mut self.network))?;
        self.backends[0].check_network(network.as_deref())?;
        self.policy.limits.check()?;
        self.check_policy()?;
        self.extensions.check()?;
        for (_, path) in &self.policy.protected {
            self.policy.paths.watch(path);
        }
        if let Some(directory) = self.extensions.packages.clone() {
            self = self.protect("the packages directory", directory);
        }
        let log = audit::Log::open(&self.audit)?;
        let log_path = self.audit.resolved_path()?;
        self.policy.paths.watch(&log_path);
        self = self.protect(AUDIT_LOG, log_path);
        for named in self.backends.clone() {
            for path in named.backend.protected_paths() {
                self = self.protect("the backend's own directory", path);
            }
        }
        remove_leftovers();
        let shared = Arc::new(Shared {
            backends: self.backends,
            approver: self.approver,
            alerts: self.alerts,
            log,
            concurrency: self.concurrency,
            running: Semaphore::new(self.concurrency.min(Semaphore::MAX_PERMITS)),
            policy: self.policy,
            extensions: Arc::new(self.extensions),
            network,
        });
        Ok(Dispatcher { shared })
    }

    fn check_backends(&self) -> Result<(), SetupError> {
        for (index, NamedBackend { name, backend }) in self.backends.iter().enumerate() {
            if self.backends[..index].iter().any(|b| b.name == *name) {
                return Err(SetupError::SameName(name.to_string()));
            }
            if backend.runs_on_host() && !self.allow_host_execution {
                return Err(SetupError::HostNotAllowed(name.to_string()));
            }
        }
        let backends = || self.backends.iter().map(|named| &named.backend);
        let mut kinds = self.extensions.kinds();
        if let Some(kind) = kinds.find(|&kind| !backends().any(|it| it.takes(kind))) {
            let names: Vec<_> = backends().map(|it| it.name()).collect();
            let backends = names.join(" or ");
            return Err(SetupError::NotTaken { backends, kind });
        }
        Ok(())
    }

    fn check_policy(&self) -> Result<(), SetupError> {
        self.policy.budget.check()?;
        self.policy.paths.check()?;
        self.policy.paths.check_backend(&self.backends[0])?;
        if self.concurrency == 0 || self.policy.approval_timeout.is_zero() {
            return Err(SetupError::Zero("concurrency and approval_timeout"));
        }
        check_variables(&self.policy.env)
    }
}

pub(super) fn check_variables(variables: &[(String, String)]) -> Result<(), SetupError> {
    for (name, value) in variables {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            // What follows an `=` may be a secret that was put in the wrong place.
            let name = name.split('=').next().unwrap_or_default();
            return Err(SetupError::Variable(name.to_owned()));
        }
    }
    Ok(())
}

impl fmt::Debug for DispatcherBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DispatcherBuilder").finish_non_exhaustive()
    }
}
