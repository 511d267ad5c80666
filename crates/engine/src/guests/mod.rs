//! From a bundle of guests to programs that are ready to run.

mod bundle;
mod cache;
mod commands;
mod compile;
mod pack;
mod packages;
mod program;
mod sealed;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use fumehood_kernel::Image;
use fumehood_types::offload;
use parking_lot::Mutex;

pub(crate) use self::program::Code;
pub use self::{
    bundle::{Bundle, Component},
    cache::{Access, seed_caches_from},
    pack::{Guests, Pack},
    packages::{Packages, SITE_PACKAGES},
    sealed::{ENVIRONMENT, environment},
};
use self::{
    cache::{Cache, Manifest},
    program::{GuestCode, Program, first_memory},
};
use crate::Error;

/// Is told how the compilation goes.
pub type ProgressCallback = Arc<dyn Fn(&Progress) + Send + Sync>;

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

fn report(callback: Option<&ProgressCallback>, step: impl Into<String>, done: usize, total: usize) {
    if let Some(callback) = callback {
        let step = step.into();
        callback(&Progress { step, done, total });
    }
}

/// Everything that blocks share, none of which they can change.
#[derive(Clone)]
pub struct Runtime {
    /// The read-only files.
    pub image: Arc<Image>,
    /// What it was made from.
    pub guests: Guests,
    /// The names of `programs`, in order.
    pub(crate) names: Arc<[String]>,
    pub(crate) programs: Vec<Program>,
}

/// The place of one cache directory's runtime. Whoever holds `loading` fills it, so that a burst loads it only once.
#[derive(Default)]
struct Slot {
    runtime: std::sync::OnceLock<Arc<Runtime>>,
    loading: Mutex<()>,
}

impl Slot {
    fn of(guests: &Guests, directory: &Path) -> Arc<Self> {
        static SLOTS: Mutex<Vec<(String, PathBuf, Arc<Slot>)>> = Mutex::new(Vec::new());
        let mut slots = SLOTS.lock();
        if let Some((.., slot)) = slots
            .iter()
            .find(|it| it.0 == guests.key && it.1 == directory)
        {
            return slot.clone();
        }
        let slot = Arc::<Self>::default();
        slots.push((guests.key.clone(), directory.into(), slot.clone()));
        slot
    }
}

impl Runtime {
    /// The process's runtime for a cache directory, compiling whatever that lacks.
    pub async fn get(
        guests: &Guests,
        directory: &Path,
        access: Access,
        progress: Option<ProgressCallback>,
    ) -> Result<Arc<Self>, Error> {
        let slot = Slot::of(guests, directory);
        let loaded = move |slot: &Slot| {
            slot.runtime
                .get()
                .filter(|_| access == Access::Private)
                .cloned()
        };
        if let Some(runtime) = loaded(&slot) {
            return Ok(runtime);
        }
        let (guests, directory) = (guests.clone(), directory.to_owned());
        let loading = offload(move || {
            let _one_at_a_time = slot.loading.lock();
            if let Some(runtime) = loaded(&slot) {
                return Ok(runtime);
            }
            let cache = Cache::open(&directory, access, &guests)?;
            let manifest =
                cache.manifest_or(|| compile::all(&guests, &cache, progress.as_ref()))?;
            let runtime = Self::load(&guests, &cache, &manifest)?;
            Ok(slot.runtime.get_or_init(|| runtime).clone())
        });
        loading.await.map_err(Error::Thread)?
    }

    fn load(guests: &Guests, cache: &Cache, manifest: &Manifest) -> Result<Arc<Self>, Error> {
        let programs =
            (manifest.code.values().zip(manifest.memories.values())).map(|(code, memory)| {
                Ok(Program {
                    code: Code::Guest(Arc::new(GuestCode::new(cache.file(code)?))),
                    memory: first_memory(cache, memory)?,
                })
            });
        Ok(Arc::new(Self {
            image: Arc::new(Image::new(cache.map(&cache.file(&manifest.image)?)?)),
            guests: guests.clone(),
            names: manifest.code.keys().cloned().collect(),
            programs: programs.collect::<Result<_, Error>>()?,
        }))
    }

    /// The same programs, with a further layer of files over the image.
    pub fn with_layer(&self, layer: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            image: self.image.under(layer),
            ..self.clone()
        }
    }
}
