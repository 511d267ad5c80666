//! The configuration file, which every front end reads the same way.

mod backends;
mod error;
mod helpers;
mod overrides;

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

pub use backends::WasmSection;
use error::{LoadError, ReadError};
pub use helpers::HelperSource;
use serde::Deserialize;

pub use crate::dispatch::Environment;
pub use crate::units::{parse_duration, parse_size};
use crate::{
    Approver, Budget, Dispatcher, DispatcherBuilder, Error, Limits, Mount, Network, OnViolation,
    SessionOptions, audit,
    dispatch::{DEFAULT_APPROVAL_TIMEOUT, DEFAULT_CONCURRENCY},
    text::{decode, is_hidden, visible},
    units,
    workspace::refuse_inside,
};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// An operator's settings. No setting approves a block: that takes a flag or an argument.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The name of the backend: `wasm`, `docker`, `azure` or `local`.
    pub backend: String,
    /// The work directory. `None` gives each session a temporary one.
    pub work_dir: Option<PathBuf>,
    /// Whether Python's variables last from block to block.
    pub stateful: bool,
    /// Whether the shell's directory, variables, functions and jobs last from block to block.
    pub keep_shell: bool,
    /// Whether writes to the work directory go to an overlay, until they are committed.
    pub review: bool,
    /// Further directories of the host's.
    pub mounts: Vec<Mount>,
    /// Lines in gitignore's syntax, for the paths of the work directory that blocks cannot see.
    pub hide: Vec<String>,
    /// Likewise for those that they cannot change.
    pub read_only: Vec<String>,
    /// Whether a backend may run blocks on the host.
    pub allow_host_execution: bool,
    /// The only sources whose blocks may run. `None` allows all.
    pub allowed_sources: Option<Vec<String>>,
    /// What follows an attempt to reach outside the sandbox.
    pub on_violation: OnViolation,
    /// Whether blocks may write only in the work directory, `/tmp` and their home.
    pub strict_paths: bool,
    /// Further paths in the sandbox that it is a violation to open.
    pub tripwires: Vec<PathBuf>,
    /// How many blocks run at once.
    pub concurrency: usize,
    /// How long the approver may stay silent.
    #[serde(deserialize_with = "units::duration")]
    pub approval_timeout: Duration,
    /// Names of the host's environment variables that blocks get too.
    pub pass_env: Vec<String>,
    /// Environment variables for blocks.
    pub env: Environment,
    /// A directory of installed Python packages, for blocks to import.
    pub packages: Option<PathBuf>,
    /// Modules that the wasm backend imports once, into a cached snapshot.
    pub preload: Vec<String>,
    /// Read-only Python modules for blocks, by name.
    pub helpers: BTreeMap<String, HelperSource>,
    /// The files of WASI commands for blocks to run, by name.
    pub commands: BTreeMap<String, PathBuf>,
    /// The destinations that blocks may reach.
    pub network: Network,
    /// The limits of each block.
    pub limits: Limits,
    /// The budget of each session.
    pub budget: Budget,
    /// The audit log.
    pub audit: audit::Settings,
    /// The wasm backend.
    pub wasm: WasmSection,
    /// The Docker backend.
    #[cfg(feature = "docker")]
    pub docker: crate::backend::docker::DockerOptions,
    /// The Azure backend.
    #[cfg(feature = "azure")]
    pub azure: crate::backend::azure::AzureOptions,
    /// The host backend.
    pub local: crate::backend::local::LocalOptions,
    /// The file that this was read from.
    #[serde(skip)]
    origin: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            backend: "wasm".into(),
            work_dir: None,
            stateful: false,
            keep_shell: false,
            review: false,
            mounts: Vec::new(),
            hide: Vec::new(),
            read_only: Vec::new(),
            commands: BTreeMap::new(),
            network: Network::new(),
            allow_host_execution: false,
            allowed_sources: None,
            on_violation: OnViolation::default(),
            strict_paths: false,
            tripwires: Vec::new(),
            concurrency: DEFAULT_CONCURRENCY,
            approval_timeout: DEFAULT_APPROVAL_TIMEOUT,
            pass_env: Vec::new(),
            env: Environment::default(),
            packages: None,
            preload: Vec::new(),
            helpers: BTreeMap::new(),
            limits: Limits::default(),
            budget: Budget::default(),
            audit: audit::Settings::default(),
            wasm: WasmSection::default(),
            #[cfg(feature = "docker")]
            docker: Default::default(),
            #[cfg(feature = "azure")]
            azure: Default::default(),
            local: Default::default(),
            origin: None,
        }
    }
}

impl Config {
    /// Reads a TOML file. Relative paths in it start from the file's directory.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let path = path.to_owned();
        Ok(Self::read(&path).map_err(|source| LoadError::File { path, source })?)
    }

    fn read(path: &Path) -> Result<Self, ReadError> {
        Ok(Self::parse(&read_text(path)?)?.anchored_at(path)?)
    }

    /// Notes that the settings are those of the file at `path`, where their relative paths start.
    fn anchored_at(mut self, path: &Path) -> std::io::Result<Self> {
        let origin = std::path::absolute(path)?;
        let base = origin.parent().unwrap_or(&origin);
        for path in self.paths_mut() {
            *path = match (path.strip_prefix("~"), etcetera::home_dir()) {
                (Ok(rest), Ok(home)) => home.join(rest),
                _ => base.join(&path),
            };
        }
        self.origin = Some(origin);
        Ok(self)
    }

    /// Reads TOML text. An unknown key is an error.
    pub fn parse(text: &str) -> Result<Self, Error> {
        toml::from_str(text).map_err(|error| Error::Config(explain(text, &error)))
    }

    fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [
            &mut self.work_dir,
            &mut self.audit.path,
            &mut self.wasm.cache_dir,
            &mut self.local.virtual_env,
            &mut self.packages,
        ]
        .into_iter()
        .flatten()
        .chain(self.wasm.pack_dirs.iter_mut().flatten())
        .chain(self.mounts.iter_mut().map(|it| &mut it.host))
        .chain(self.commands.values_mut())
        .chain(&mut self.network.certificates)
        .chain(self.helpers.values_mut().filter_map(HelperSource::path_mut))
    }

    /// A dispatcher's builder with these settings and the configured backend.
    pub fn builder(&self, approver: impl Approver + 'static) -> Result<DispatcherBuilder, Error> {
        let backend = self.make_backend(&self.backend)?;
        let builder = self.builder_without_backend(approver)?;
        Ok(builder.named_backend(&self.backend, backend))
    }

    /// [`Config::builder`], for a host that adds its own backends.
    pub fn builder_without_backend(
        &self,
        approver: impl Approver + 'static,
    ) -> Result<DispatcherBuilder, Error> {
        if let Some(work_dir) = &self.work_dir {
            // Sessions check this too, but by then the log would have been made in the wrong place.
            refuse_inside(work_dir, "the audit log", &self.audit.resolved_path()?)?;
        }
        let mut builder = Dispatcher::builder(approver)
            .allow_host_execution(self.allow_host_execution)
            .on_violation(self.on_violation)
            .strict_paths(self.strict_paths)
            .concurrency(self.concurrency)
            .approval_timeout(self.approval_timeout)
            .limits(self.limits.clone())
            .budget(self.budget.clone())
            .preload(&self.preload)
            .network(self.network.clone())
            .audit(self.audit.clone());
        for path in &self.tripwires {
            builder = builder.tripwire(path);
        }
        if let Some(directory) = &self.packages {
            builder = builder.packages(directory);
        }
        for (name, source) in &self.helpers {
            builder = source.add_to(builder, name)?;
        }
        for (name, path) in &self.commands {
            builder = builder.command(name, path);
        }
        if let Some(sources) = &self.allowed_sources {
            builder = builder.allowed_sources(sources);
        }
        if let Some(origin) = &self.origin {
            builder = builder.protect("the configuration file", origin);
        }
        let passed =
            (self.pass_env.iter()).filter_map(|name| Some((name.clone(), env::var(name).ok()?)));
        for (name, value) in passed.chain(self.env.0.clone()) {
            builder = builder.env(name, value);
        }
        Ok(builder)
    }

    /// The options of a session with these settings.
    pub fn session_options(&self) -> SessionOptions {
        let options = SessionOptions::new()
            .stateful(self.stateful)
            .keep_shell(self.keep_shell)
            .review(self.review);
        self.add_directories(options)
    }

    fn add_directories(&self, options: SessionOptions) -> SessionOptions {
        let options = self
            .mounts
            .iter()
            .cloned()
            .fold(options, SessionOptions::mount);
        let options = self.hide.iter().fold(options, SessionOptions::hide);
        let options = self
            .read_only
            .iter()
            .fold(options, SessionOptions::read_only);
        match &self.work_dir {
            Some(path) => options.work_dir(path),
            None => options,
        }
    }
}

fn read_text(path: &Path) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    let file = File::open(path)?;
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    Ok(decode(&bytes)?)
}

/// The parser's own message quotes the line, which may hold a secret. This names it, and what is hard to see.
fn explain(text: &str, error: &toml::de::Error) -> String {
    let start = error.span().map_or(0, |span| span.start);
    let index = text.bytes().take(start).filter(|&b| b == b'\n').count();
    let line = text.lines().nth(index).unwrap_or_default();
    let hint = match line.chars().find(|&c| is_hidden(c)) {
        Some(c) => format!(" (it holds the invisible character U+{:04X})", u32::from(c)),
        None if line.starts_with("```") => " (remove the Markdown fence)".to_owned(),
        None => String::new(),
    };
    format!(
        "line {}{hint}: {}",
        index + 1,
        visible(error.message().trim())
    )
}
