//! The backends that a configuration can name, each made from its own section.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;

use super::Config;
use crate::{Error, backend::Backend, text::quote};

/// The `[wasm]` section.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WasmSection {
    /// Where compiled code is kept.
    pub cache_dir: Option<PathBuf>,
}

impl Config {
    /// The backends of this build.
    pub const BACKENDS: &[&str] = &[];

    /// Makes the backend called `name`. Nothing is started or contacted yet.
    pub fn make_backend(&self, name: &str) -> Result<Arc<dyn Backend>, Error> {
        Err(Error::Config(format!(
            "this build has no backend named {}; it has {}",
            quote(name),
            Self::BACKENDS.join(", ")
        )))
    }
}
