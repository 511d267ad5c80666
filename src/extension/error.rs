//! Why an operator's addition is refused.

use std::{io, path::PathBuf};

use crate::{Error, text::quote};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ExtensionError {
    #[error("cannot read the packages directory {}: {source}", path.display())]
    Packages { path: PathBuf, source: io::Error },
    #[error("the helper modules are larger than the limit of 512 KiB; make them a package")]
    HelpersTooLarge,
    #[error("the helper module `{name}` {why}")]
    Helper { name: String, why: &'static str },
    #[error("the host tool `{name}` {why}")]
    Tool { name: String, why: &'static str },
    #[error("cannot use {} as the command {}: {why}", path.display(), quote(.name))]
    Command {
        name: String,
        path: PathBuf,
        why: String,
    },
    #[error("{} is given twice as {what}", quote(.name))]
    SameName { name: String, what: String },
    #[error(
        "{} cannot name {what}: use a Python identifier of ASCII letters, digits and underscores",
        quote(.name)
    )]
    BadName { name: String, what: String },
}

impl From<ExtensionError> for Error {
    fn from(error: ExtensionError) -> Self {
        Self::Config(error.to_string())
    }
}
