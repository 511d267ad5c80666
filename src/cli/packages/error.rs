//! Why packages were not added.

use std::{io, path::PathBuf};

use crate::{Error, text::quote};

const ELSEWHERE: &str = "The packs have numpy, pandas, SciPy and others (`scripts/packs data`, `scripts/packs science`). \
                         Any other package with native code, or with no wheel, needs the docker backend and an image that \
                         has it (--backend docker --image IMAGE), or the azure backend";

#[derive(Debug, thiserror::Error)]
pub(super) enum AddError {
    #[error(
        "{} is not a package's name with optional extras and versions, such as sympy or 'tabulate>=0.9'. \
         For wheels on disk, set PIP_FIND_LINKS to their directory",
        quote(.0)
    )]
    NotAName(String),
    #[error("cannot write in {}: {source}", path.display())]
    Directory { path: PathBuf, source: io::Error },
    #[error("cannot use {}: {source}", path.display())]
    Record { path: PathBuf, source: RecordError },
    #[error("{} is in the way, and this command did not put it there; nothing was added", .0.display())]
    InTheWay(PathBuf),
    #[error("{wheel} now has the SHA-256 {found}, but {recorded} is recorded; nothing was added")]
    ChangedWheel {
        wheel: String,
        found: String,
        recorded: String,
    },
    #[error("cannot run python3, for its pip: {0}")]
    NoPython(#[source] io::Error),
    #[error("python3 has no pip; install it")]
    NoPip,
    #[error("pip found no pure-Python wheel of {}, so nothing was added. {ELSEWHERE}. pip said:\n{said}", quote(.name))]
    NoWheel { name: String, said: String },
    #[error("pip failed, so nothing was added. {ELSEWHERE}. pip said:\n{said}")]
    Pip { said: String },
    #[error("pip did not report each wheel's SHA-256; use pip 23.2 or later")]
    NoDigests,
    #[error(transparent)]
    Guests(#[from] crate::backend::BackendError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RecordError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("a later fumehood wrote it")]
    Version,
}

impl From<AddError> for Error {
    fn from(error: AddError) -> Self {
        let message = error.to_string();
        match error {
            AddError::NotAName(_)
            | AddError::ChangedWheel { .. }
            | AddError::NoPip
            | AddError::NoWheel { .. }
            | AddError::Pip { .. } => Self::Input(message),
            AddError::Record { .. }
            | AddError::InTheWay(_)
            | AddError::NoPython(_)
            | AddError::NoDigests => Self::Config(message),
            AddError::Guests(_) => Self::Unavailable(message),
            AddError::Directory { .. } | AddError::Io(_) | AddError::Json(_) => Self::File(message),
        }
    }
}
