//! Runs blocks in this process, in WebAssembly builds of CPython, bash and the usual tools.
//!
//! `engine` compiles and caches our guests, `kernel` is the Linux that they see, and `machine`
//! runs one block's processes against one kernel.

mod advice;
mod describe;
mod engine;
mod extended;
pub(crate) mod kernel;
mod machine;
mod notebook;
mod sandbox;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;

pub use self::engine::Component;
use self::engine::{Access, Runtime};
use super::{Backend, BackendError, Extension, Extensions, Sandbox, SessionSetup};
use crate::{Language, Limits};

type ProgressCallback = Arc<dyn Fn(&Progress) + Send + Sync>;

/// The in-process backend, and the default. Its compiled code is shared by every value in the process.
#[derive(Clone)]
pub struct Wasm {
    cache_dir: Option<PathBuf>,
    on_progress: Option<ProgressCallback>,
    extended: Arc<extended::Extended>,
}

/// How far the one-time compilation of the guests has come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done now.
    pub step: String,
    /// Units of work finished.
    pub done: usize,
    /// Units of work in all.
    pub total: usize,
}

impl Wasm {
    /// A backend that keeps compiled code in `$FUMEHOOD_CACHE_DIR`, or else in the user's cache directory.
    pub fn new() -> Self {
        Self {
            cache_dir: default_cache_dir(),
            on_progress: None,
            extended: Arc::default(),
        }
    }

    /// Keeps compiled code in `path`. A directory that was prepared earlier may be read-only.
    pub fn cache_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(path.into());
        self
    }

    /// Calls `callback` while the guests are compiled, which happens only if the cache lacks them.
    pub fn on_progress(mut self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Arc::new(callback));
        self
    }

    /// Fills the cache now, so that the first session need not, and returns its directory.
    pub async fn prepare(&self) -> Result<PathBuf, BackendError> {
        self.runtime().await?;
        Ok(self.directory()?.to_owned())
    }

    /// Fills a cache that any user may read, for an image whose process will not be able to write it.
    pub async fn prepare_shared(&self) -> Result<PathBuf, BackendError> {
        Runtime::get(self.directory()?, Access::Shared, self.on_progress.clone()).await?;
        Ok(self.directory()?.to_owned())
    }

    /// The third-party software in the guests.
    pub fn components() -> Result<Vec<Component>, BackendError> {
        engine::components().map_err(engine::unavailable)
    }

    fn directory(&self) -> Result<&Path, BackendError> {
        let problem = "there is no directory for compiled code; set FUMEHOOD_CACHE_DIR or HOME";
        self.cache_dir
            .as_deref()
            .ok_or_else(|| engine::unavailable(problem))
    }

    /// [`Wasm::prepare`], for a dispatcher's packages and preloaded imports.
    #[cfg(feature = "cli")]
    pub(crate) async fn prepare_for(&self, extensions: Extensions) -> Result<(), BackendError> {
        self.extended_runtime(&Arc::new(extensions)).await.map(drop)
    }

    /// Says that this process will have one session, before it has started any.
    #[cfg(feature = "cli")]
    pub(crate) fn expect_one_session(limits: &Limits, stateful: bool) {
        /// For signal handlers, which run on stacks of their own.
        const SPARE: u32 = 16;
        // A stateful session's interpreter keeps its threads while a shell block runs.
        let at_once = limits.processes.saturating_mul(1 + u32::from(stateful));
        engine::shrink_pool(at_once.saturating_add(SPARE));
    }

    async fn extended_runtime(&self, with: &Arc<Extensions>) -> Result<Arc<Runtime>, BackendError> {
        let (base, progress) = (self.runtime().await?, self.on_progress.clone());
        (self.extended.get(base, self.directory()?, progress, with)).await
    }

    async fn runtime(&self) -> Result<Arc<Runtime>, BackendError> {
        Runtime::get(self.directory()?, Access::Private, self.on_progress.clone()).await
    }
}

fn default_cache_dir() -> Option<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let user_cache =
        || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("FUMEHOOD_CACHE_DIR").or_else(|| Some(user_cache()?.join("fumehood")))
}

impl Default for Wasm {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Wasm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wasm")
            .field("cache_dir", &self.cache_dir)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Backend for Wasm {
    fn name(&self) -> &'static str {
        "wasm"
    }

    fn supports(&self, language: Language) -> bool {
        match language {
            Language::Python => true,
            Language::Bash | Language::Sh => cfg!(feature = "shell"),
            _ => false,
        }
    }

    fn can_keep_state(&self) -> bool {
        true
    }

    fn can_fork(&self) -> bool {
        true
    }

    fn takes(&self, _: Extension) -> bool {
        true
    }

    fn protected_paths(&self) -> Vec<PathBuf> {
        self.cache_dir.iter().cloned().collect()
    }

    async fn check(&self) -> Result<String, BackendError> {
        Ok(format!(
            "ready, with compiled code in {}",
            self.prepare().await?.display()
        ))
    }

    async fn describe(&self, limits: &Limits) -> Result<String, BackendError> {
        Ok(describe::describe(
            &self.runtime().await?.image,
            &Self::components()?,
            limits,
        ))
    }

    async fn open(&self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        let runtime = self.extended_runtime(&setup.extensions).await?;
        Ok(Box::new(sandbox::WasmSandbox::new(runtime, setup)))
    }
}
