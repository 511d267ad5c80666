//! Why a dispatcher or a session cannot be set up as it was asked for.

use std::path::PathBuf;

use crate::{
    Error,
    extension::Extension,
    text::quote,
    workspace::{OpenError, ScopeError},
};

#[derive(Debug, thiserror::Error)]
pub(super) enum SetupError {
    #[error("two backends are named {}", quote(.0))]
    SameName(String),
    #[error("the dispatcher has no backend named {}; it has {known}", quote(.name))]
    NoSuchBackend { name: String, known: String },
    #[error(
        "the {0} backend runs code on this machine with no isolation, and needs the operator's \
         authorisation: --allow-host-execution, or allow_host_execution in the API"
    )]
    HostNotAllowed(String),
    #[error("the {backends} backend cannot take {kind}; the wasm backend can")]
    NotTaken { backends: String, kind: Extension },
    #[error(
        "the {0} backend, as it is set up, cannot keep Python's state; turn stateful mode off or choose another"
    )]
    CannotKeepState(String),
    #[error(
        "the {0} backend cannot keep a shell and hold its jobs still between blocks; turn keep_shell off or choose another"
    )]
    CannotKeepShell(String),
    #[error(
        "the {backend} backend cannot see which paths a block uses, so it cannot enforce {setting}; the wasm backend can"
    )]
    CannotWatchPaths {
        backend: String,
        setting: &'static str,
    },
    #[error("the {backend} backend cannot enforce {setting}; the wasm backend can")]
    CannotScope {
        backend: String,
        setting: &'static str,
    },
    #[error("the {backend} backend cannot keep to a list of destinations; {instead}")]
    CannotListDestinations {
        backend: String,
        instead: &'static str,
    },
    #[error(
        "review mode needs a work directory to review the changes to: --work-dir, or work_dir in the API"
    )]
    NothingToReview,
    #[error("cannot mount {} at {}: {why}", host.display(), guest.display())]
    Mount {
        host: PathBuf,
        guest: PathBuf,
        why: String,
    },
    #[error("{0}")]
    Scope(ScopeError),
    #[error("the tripwire {} must be an absolute path below the root, without `..`", quote(.0))]
    Tripwire(String),
    #[error("{0} must be more than zero")]
    Zero(&'static str),
    #[error("the environment variable {} needs a name without `=`, and cannot hold a NUL byte", quote(.0))]
    Variable(String),
    #[error("the work directory is inside the packages directory, which blocks must not change")]
    WorkDirInPackages,
    #[error("cannot use {} as the work directory: {source}", path.display())]
    WorkDir { path: PathBuf, source: OpenError },
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::Config(error.to_string())
    }
}
