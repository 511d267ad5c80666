//! The operator's rules about which paths are violations.

use std::path::{Component, Path, PathBuf};

use super::{NamedBackend, SetupError};

#[derive(Default)]
pub(super) struct PathPolicy {
    pub is_strict: bool,
    pub tripwires: Vec<PathBuf>,
    pub host_paths: Vec<PathBuf>,
}

impl PathPolicy {
    /// Makes a tripwire of a path of the host's, both as it was given and as it really is.
    pub fn watch(&mut self, path: &Path) {
        let spellings = [std::path::absolute(path), path.canonicalize()];
        for path in spellings.into_iter().flatten() {
            if !self.host_paths.contains(&path) {
                self.host_paths.push(path);
            }
        }
    }

    pub fn check(&self) -> Result<(), SetupError> {
        let is_plain = |path: &&PathBuf| {
            let climbs = path.components().any(|it| it == Component::ParentDir);
            path.is_absolute() && path.file_name().is_some() && !climbs
        };
        match self.tripwires.iter().find(|path| !is_plain(path)) {
            Some(path) => Err(SetupError::Tripwire(path.to_string_lossy().into())),
            None => Ok(()),
        }
    }

    /// A backend that cannot see a block's use of paths must not seem to enforce rules about them.
    pub fn check_backend(&self, named: &NamedBackend) -> Result<(), SetupError> {
        let setting = match (self.is_strict, self.tripwires.is_empty()) {
            _ if named.backend.watches_paths() => return Ok(()),
            (true, _) => "strict_paths",
            (false, false) => "tripwires",
            (false, true) => return Ok(()),
        };
        let backend = named.name.to_string();
        Err(SetupError::CannotWatchPaths { backend, setting })
    }

    /// What a model needs to know beyond its backend's description.
    pub fn describe(&self) -> &'static str {
        if self.is_strict {
            "\nPaths are strict: write only in /workspace, /tmp and $HOME. Opening or creating a missing path anywhere \
             else counts as an attempt to leave the sandbox."
        } else {
            ""
        }
    }
}
