//! From the bundle of guests inside this binary to code that is ready to run.

mod bundle;
mod cache;
mod compile;
mod config;
mod packages;
mod rewrite;

use std::{
    fmt::Display,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use wasmtime::{Engine, Linker, Module, Result, error::Context, format_err};

use self::cache::{Cache, Manifest};
#[cfg(feature = "cli")]
pub use self::config::shrink_pool;
pub use self::{
    bundle::{Component, SHA256 as BUNDLE_SHA256, components},
    cache::Access,
    packages::{DIGEST_PATH as PACKAGES_DIGEST_PATH, with_packages},
    rewrite::{FUEL_EXPORT, FUEL_FOR_GROWTH},
};
use super::{
    ProgressCallback,
    kernel::fs::image::Image,
    machine::{self, Host},
};
use crate::backend::BackendError;

/// Everything that blocks share, none of which they can change.
pub struct Runtime {
    pub linker: Linker<Host>,
    pub image: Arc<Image>,
    /// The names of `programs`, in order.
    pub names: Arc<[String]>,
    pub programs: Vec<Program>,
}

/// A program is two modules, so that a snapshot is a new memory for code that is already compiled.
#[derive(Clone)]
pub struct Program {
    pub code: Arc<Compiled>,
    pub memory: Arc<Compiled>,
}

/// A compiled module, which is loaded when first run.
pub struct Compiled {
    file: File,
    module: OnceLock<Result<Module, String>>,
}

pub fn unavailable(cause: impl Display) -> BackendError {
    BackendError::Unavailable(format!("the wasm backend cannot run: {cause:#}"))
}

/// Not one of the host's blocking threads, which its runtime would wait for at shutdown.
async fn on_own_thread(
    name: &str,
    what: &str,
    work: impl FnOnce() -> Result<Arc<Runtime>> + Send + 'static,
) -> Result<Arc<Runtime>, BackendError> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().name(name.into());
    thread
        .spawn(move || _ = sender.send(work()))
        .map_err(unavailable)?;
    let stopped = |_| unavailable(format!("{what} stopped unexpectedly"));
    receiver.await.map_err(stopped)?.map_err(unavailable)
}

impl Compiled {
    fn open(cache: &Cache, name: &str) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            file: cache.file(name)?,
            module: OnceLock::new(),
        }))
    }

    #[expect(unsafe_code)]
    pub fn module(&self, engine: &Engine) -> Result<&Module> {
        let load = || {
            // SAFETY: the file is this engine's own output. The cache has checked that it is whole and
            // that only this user or root can write it, and replaces files without changing them.
            unsafe { Module::deserialize_open_file(engine, self.file.try_clone()?) }
        };
        let module = self
            .module
            .get_or_init(|| load().map_err(|error| format!("{error:#}")));
        module
            .as_ref()
            .map_err(|error| format_err!("cannot load compiled code: {error}"))
    }
}

impl Runtime {
    /// The process's runtime for a cache directory, compiling whatever that lacks.
    pub async fn get(
        directory: &Path,
        access: Access,
        progress: Option<ProgressCallback>,
    ) -> Result<Arc<Self>, BackendError> {
        static LOADED: Mutex<Vec<(PathBuf, Arc<Runtime>)>> = Mutex::new(Vec::new());
        let loaded = LOADED
            .lock()
            .iter()
            .find(|(path, _)| path == directory)
            .map(|(_, runtime)| runtime.clone());
        if let Some(runtime) = loaded.filter(|_| access == Access::Private) {
            return Ok(runtime);
        }
        let directory = directory.to_owned();
        on_own_thread("fumehood-prepare", "compiling the guests", move || {
            Self::load_or_compile(&directory, access, progress)
                .with_context(|| format!("with compiled code in {}", directory.display()))
                .inspect(|runtime| LOADED.lock().push((directory, runtime.clone())))
        })
        .await
    }

    fn load_or_compile(
        directory: &Path,
        access: Access,
        progress: Option<ProgressCallback>,
    ) -> Result<Arc<Self>> {
        let engine = config::engine()?;
        let cache = Cache::open(directory, access, &engine)?;
        let manifest = match cache.manifest() {
            Some(manifest) => manifest,
            None => {
                let _one_at_a_time = cache.lock()?;
                cache
                    .manifest()
                    .map_or_else(|| compile::all(&engine, &cache, progress), Ok)?
            }
        };
        Self::load(&engine, &cache, &manifest)
    }

    fn load(engine: &Engine, cache: &Cache, manifest: &Manifest) -> Result<Arc<Self>> {
        let programs = manifest.programs.values().map(|[code, memory]| {
            Ok(Program {
                code: Compiled::open(cache, code)?,
                memory: Compiled::open(cache, memory)?,
            })
        });
        Ok(Arc::new(Self {
            linker: machine::linker(engine)?,
            image: Arc::new(Image::new(Self::map(cache, &manifest.image)?)),
            names: manifest.programs.keys().cloned().collect(),
            programs: programs.collect::<Result<_>>()?,
        }))
    }

    #[expect(unsafe_code)]
    fn map(cache: &Cache, name: &str) -> Result<memmap2::Mmap> {
        // SAFETY: the cache never changes a file in place, and only this user or root could.
        Ok(unsafe { memmap2::Mmap::map(&cache.file(name)?)? })
    }

    /// The same programs with other files.
    pub fn with_image(&self, image: Arc<Image>) -> Self {
        Self {
            linker: self.linker.clone(),
            image,
            names: self.names.clone(),
            programs: self.programs.clone(),
        }
    }

    /// Starts `program` from another snapshot.
    fn with_memory(mut self, program: &str, cache: &Cache, memory: &str) -> Result<Self> {
        let index = self.names.iter().position(|name| name == program);
        self.programs[index.context("no such program")?].memory = Compiled::open(cache, memory)?;
        Ok(self)
    }
}
