//! The backends that a configuration can name, each made from its own section.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;

use super::{Config, LoadError};
use crate::{
    Error,
    backend::{self, Backend, wasm::Wasm},
};

/// The `[wasm]` section.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WasmSection {
    /// Where compiled code is kept.
    pub cache_dir: Option<PathBuf>,
    /// The only directories in which packs are looked for.
    pub pack_dirs: Option<Vec<PathBuf>>,
}

impl WasmSection {
    /// The wasm backend with these settings.
    pub fn backend(&self) -> Wasm {
        let mut wasm = Wasm::new();
        if let Some(dir) = &self.cache_dir {
            wasm = wasm.cache_dir(dir);
        }
        if let Some(dirs) = &self.pack_dirs {
            wasm = wasm.pack_dirs(dirs);
        }
        wasm
    }
}

impl Config {
    /// The backends of this build.
    pub const BACKENDS: &[&str] = &[
        "wasm",
        #[cfg(feature = "docker")]
        "docker",
        #[cfg(feature = "azure")]
        "azure",
        "local",
    ];

    /// Makes the backend called `name`. Nothing is started or contacted yet.
    pub fn make_backend(&self, name: &str) -> Result<Arc<dyn Backend>, Error> {
        match name {
            "wasm" => Ok(Arc::new(self.wasm.backend())),
            #[cfg(feature = "docker")]
            "docker" => Ok(Arc::new(backend::docker::Docker::new(self.docker.clone())?)),
            #[cfg(feature = "azure")]
            "azure" => Ok(Arc::new(backend::azure::Azure::new(self.azure.clone())?)),
            "local" => Ok(Arc::new(backend::local::Local::new(self.local.clone()))),
            _ => Err(LoadError::NoSuchBackend {
                name: name.to_owned(),
                known: Self::BACKENDS.join(", "),
            }
            .into()),
        }
    }
}
