//! The `[helpers]` section: a module's name, and its file or its source.

use std::path::PathBuf;

use serde::Deserialize;

use super::{LoadError, read_text};
use crate::DispatcherBuilder;

/// Where a helper module's text comes from.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a file's path, or a table with `source`"
)]
#[non_exhaustive]
pub enum HelperSource {
    /// A file, which is read when the dispatcher is made.
    File(PathBuf),
    /// The text itself.
    Text {
        /// Python source.
        source: String,
    },
}

impl HelperSource {
    pub(super) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Text { .. } => None,
        }
    }

    pub(super) fn text(&self) -> Result<String, LoadError> {
        match self {
            Self::Text { source } => Ok(source.clone()),
            Self::File(path) => read_text(path).map_err(|source| LoadError::Helper {
                path: path.clone(),
                source,
            }),
        }
    }

    pub(super) fn add_to(
        &self,
        builder: DispatcherBuilder,
        name: &str,
    ) -> Result<DispatcherBuilder, LoadError> {
        let builder = builder.helper(name, self.text()?);
        Ok(match self {
            Self::Text { .. } => builder,
            Self::File(path) => builder.protect("the helper module", path),
        })
    }
}
