//! Failures that leave nothing to run or no way to run it. A block that fails is an `Outcome` instead.

/// Why a call could not be served. The text names the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input cannot be read as a reply or a script, or is too large.
    #[error("{0}")]
    Input(String),
    /// A language was named that no backend knows.
    #[error("{0}")]
    UnknownLanguage(String),
    /// A reply holds nothing to run.
    #[error("{0}")]
    NoRunnableBlock(String),
    /// A setting is wrong, or unsafe together with another.
    #[error("{0}")]
    Config(String),
    /// The backend cannot be reached or has failed. The session is halted.
    #[error("{0}")]
    Unavailable(String),
    /// The audit log cannot be written or read.
    #[error("{0}")]
    Audit(String),
    /// The audit log was read, and its hash chain does not hold.
    #[error("{0}")]
    BrokenChain(String),
    /// An upload, a download, a listing or a clean-up failed.
    #[error("{0}")]
    File(String),
    /// The session waits for its operator.
    #[error("{0}")]
    Halted(String),
    /// A session cannot be copied. It goes on as it was.
    #[error("{0}")]
    Fork(String),
}

impl Error {
    /// A stable name for the kind of failure, as printed under `--json`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Input(_) => "input",
            Self::UnknownLanguage(_) => "unknown_language",
            Self::NoRunnableBlock(_) => "no_runnable_block",
            Self::Config(_) => "config",
            Self::Unavailable(_) => "backend_unavailable",
            Self::Audit(_) => "audit",
            Self::BrokenChain(_) => "broken_chain",
            Self::File(_) => "file",
            Self::Halted(_) => "halted",
            Self::Fork(_) => "fork",
        }
    }
}

/// The sandbox itself failed, as opposed to the block in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackendError {
    /// The backend cannot be reached or started. The text names it, the cause and the remedy.
    #[error("{0}")]
    Unavailable(String),
}

impl From<BackendError> for Error {
    fn from(error: BackendError) -> Self {
        Self::Unavailable(error.to_string())
    }
}
