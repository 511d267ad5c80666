//! Why settings cannot be read.

use std::{io, path::PathBuf};

use crate::{
    Error,
    text::{quote, visible},
};

#[derive(Debug, thiserror::Error)]
pub(super) enum LoadError {
    #[error("cannot use the configuration file {}: {source}", path.display())]
    File { path: PathBuf, source: ReadError },
    #[error("cannot read the helper module {}: {source}", path.display())]
    Helper { path: PathBuf, source: ReadError },
    #[error("cannot use the settings: {}", visible(&.0.to_string().trim().replace('\n', " ")))]
    Overrides(#[source] ReadError),
    #[error("this build has no backend named {}; it has {known}", quote(.name))]
    NoSuchBackend { name: String, known: String },
}

/// What is wrong with one file or text.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of 1 MiB")]
    TooLarge,
    /// It is not text, or not settings. The parser's own error is not kept, since it quotes what may be a secret.
    #[error(transparent)]
    Content(#[from] Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Shape(#[from] toml::de::Error),
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        Self::Config(error.to_string())
    }
}
