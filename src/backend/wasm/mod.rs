//! Runs blocks in this process, in WebAssembly builds of CPython, bash and the usual tools.
//!
//! `fumehood_engine` compiles and schedules our guests, and `fumehood_kernel` is the Linux that they see.

mod additions;
mod advice;
mod channel;
mod describe;
mod launch;
mod network;
mod packages;
mod packs;
mod sandbox;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use etcetera::BaseStrategy;
use fumehood_engine::{Access, Bundle, Guests, Layout, ProgressCallback, Runtime};
pub use fumehood_engine::{Component, Pack, Progress};
use fumehood_types::offload;
use tokio::sync::OnceCell;

pub(crate) use self::describe::with_commands_last;
use super::{Backend, BackendError, BlockSetting, Extension, Extensions, Sandbox, SessionSetup};
use crate::{Language, Limits};

/// The guests, as `build.rs` found them.
static BUNDLE: Bundle = Bundle {
    bytes: include_bytes!(env!("FUMEHOOD_BUNDLE_PATH")),
    sha256: env!("FUMEHOOD_BUNDLE_SHA256"),
};

fn unavailable(cause: impl fmt::Display) -> BackendError {
    BackendError::Unavailable(format!("the wasm backend cannot run: {cause}"))
}

/// The in-process backend, and the default. Its compiled code is shared by every value in the process.
#[derive(Clone)]
pub struct Wasm {
    cache_dir: Option<PathBuf>,
    pack_dirs: Option<Vec<PathBuf>>,
    guests: Arc<OnceCell<Guests>>,
    on_progress: Option<ProgressCallback>,
    additions: Arc<additions::Additions>,
}

impl Wasm {
    /// A backend that keeps compiled code in `$FUMEHOOD_CACHE_DIR`, or else in the user's cache directory.
    pub fn new() -> Self {
        Self {
            cache_dir: default_cache_dir(),
            pack_dirs: packs::of_variable(),
            guests: Arc::default(),
            on_progress: None,
            additions: Arc::default(),
        }
    }

    /// Keeps compiled code in `path`. A directory that was prepared earlier may be read-only.
    pub fn cache_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(path.into());
        self
    }

    /// Looks for packs in these directories alone. Otherwise it looks in those of `$FUMEHOOD_PACKS`, or else where
    /// wheels and `scripts/packs` install them.
    pub fn pack_dirs(mut self, directories: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.pack_dirs = Some(directories.into_iter().map(Into::into).collect());
        (self.guests, self.additions) = Default::default();
        self
    }

    /// Names the directory of a pack that came as a wheel. The Python package calls this as it loads.
    #[doc(hidden)]
    pub fn add_wheel_pack(directory: PathBuf) {
        packs::add_wheel(directory);
    }

    /// Names the compiled code that came in the wheel.
    #[doc(hidden)]
    pub fn add_wheel_code(directory: PathBuf) {
        fumehood_engine::seed_caches_from(directory);
    }

    /// The packs that blocks get. A backend looks for them once.
    pub async fn packs(&self) -> Result<&[Pack], BackendError> {
        Ok(self.guests().await?.packs())
    }

    async fn guests(&self) -> Result<&Guests, BackendError> {
        let find = || async {
            let usual = || packs::of_wheels().into_iter().chain(packs::of_user());
            let directories = self.pack_dirs.clone().unwrap_or_else(|| usual().collect());
            let finding = offload(move || Guests::find(BUNDLE, &directories));
            finding.await.map_err(unavailable)?.map_err(unavailable)
        };
        self.guests.get_or_try_init(find).await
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
        self.load(Access::Shared).await?;
        Ok(self.directory()?.to_owned())
    }

    /// The third-party software in the guests.
    pub fn components() -> Result<Vec<Component>, BackendError> {
        BUNDLE.components().map_err(unavailable)
    }

    fn directory(&self) -> Result<&Path, BackendError> {
        let problem = "there is no directory for compiled code; set FUMEHOOD_CACHE_DIR or HOME";
        self.cache_dir
            .as_deref()
            .ok_or_else(|| unavailable(problem))
    }

    /// [`Wasm::prepare`], for a dispatcher's packages and preloaded imports.
    #[cfg(feature = "cli")]
    pub(crate) async fn prepare_for(&self, extensions: Extensions) -> Result<(), BackendError> {
        self.runtime_with(&Arc::new(extensions)).await.map(drop)
    }

    /// What the operator should know if blocks run more slowly in this process than they could.
    pub fn warning() -> Option<&'static str> {
        Layout::of_process().warning()
    }

    async fn runtime_with(&self, with: &Arc<Extensions>) -> Result<Arc<Runtime>, BackendError> {
        let (base, progress) = (self.runtime().await?, self.on_progress.clone());
        (self
            .additions
            .apply(base, self.directory()?, progress, with))
        .await
    }

    async fn runtime(&self) -> Result<Arc<Runtime>, BackendError> {
        self.load(Access::Private).await
    }

    async fn load(&self, access: Access) -> Result<Arc<Runtime>, BackendError> {
        let guests = self.guests().await?;
        let loading = Runtime::get(guests, self.directory()?, access, self.on_progress.clone());
        loading.await.map_err(unavailable)
    }
}

fn default_cache_dir() -> Option<PathBuf> {
    let chosen = std::env::var_os("FUMEHOOD_CACHE_DIR").filter(|value| !value.is_empty());
    let usual = || {
        Some(
            etcetera::choose_base_strategy()
                .ok()?
                .cache_dir()
                .join("fumehood"),
        )
    };
    chosen.map(PathBuf::from).or_else(usual)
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
        let is_shell = matches!(language, Language::Bash | Language::Sh);
        language == Language::Python || (is_shell && cfg!(feature = "shell"))
    }

    fn can_keep_state(&self) -> bool {
        true
    }

    fn can_keep_shell(&self) -> bool {
        true
    }

    fn watches_paths(&self) -> bool {
        true
    }

    fn scopes_access(&self) -> bool {
        true
    }

    fn network_refusal(&self) -> Option<&'static str> {
        None
    }

    fn heeds(&self, _: BlockSetting) -> bool {
        true
    }

    fn has_own_root(&self) -> bool {
        true
    }

    fn can_fork(&self) -> bool {
        true
    }

    fn takes(&self, _: Extension) -> bool {
        true
    }

    fn protected_paths(&self) -> Vec<PathBuf> {
        // A wheel's pack lies beside the code that loads it, which no setting of ours protects either.
        let packs = (self.pack_dirs.clone()).unwrap_or_else(|| Vec::from_iter(packs::of_user()));
        self.cache_dir.iter().cloned().chain(packs).collect()
    }

    async fn check(&self) -> Result<String, BackendError> {
        let mut ready = format!(
            "ready, with compiled code in {}",
            self.prepare().await?.display()
        );
        for Pack { name, path, .. } in self.packs().await? {
            ready += &format!(" and the {name} pack in {}", path.display());
        }
        Ok(match Self::warning() {
            Some(warning) => format!("{ready}; but {warning}"),
            None => ready,
        })
    }

    async fn describe(&self, limits: &Limits) -> Result<String, BackendError> {
        Ok(describe::describe(
            &*self.runtime().await?,
            &Self::components()?,
            limits,
        ))
    }

    async fn open(&self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        let runtime = self.runtime_with(&setup.extensions).await?;
        let runtime = additions::with_mount_points(runtime, &setup.workspace);
        let runtime = setup
            .network
            .as_deref()
            .into_iter()
            .fold(runtime, network::with_files);
        Ok(Box::new(sandbox::WasmSandbox::new(runtime, setup)))
    }
}
