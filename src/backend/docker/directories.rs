//! The directories that a container has to itself, beside the work directory.
//!
//! A writable root could not be bounded, as few storage drivers have quotas. So the places where programs usually
//! write are each a `tmpfs` of a fixed size.

use std::{collections::HashMap, path::Path};

use parking_lot::Mutex;

use super::{DockerOptions, container::vacant_among, daemon::Daemon, orphans};
use crate::{Limits, backend::BackendError};

/// Where models expect the work directory, apart from `/workspace`.
const WORK_DIR_ALIAS: &str = "/mnt/data";

/// Given only where the image has nothing, since many keep their programs here.
const IF_VACANT: [&str; 3] = ["/app", "/data", "/opt"];

/// An image has only the logs of its own build here.
const LOGS: &str = "/var/log";

/// Which of [`IF_VACANT`] each image leaves vacant, by its digest.
#[derive(Debug, Default)]
pub(super) struct Vacancies(Mutex<HashMap<String, Vec<&'static str>>>);

/// What one session's container gets. A mount of the operator's takes precedence over each.
pub(super) struct Directories {
    pub work_dir_alias: Option<&'static str>,
    pub private: Vec<&'static str>,
}

impl Vacancies {
    pub async fn directories(
        &self,
        daemon: &Daemon,
        options: &DockerOptions,
        digest: &str,
        session: &str,
    ) -> Result<Directories, BackendError> {
        let known = self.0.lock().get(digest).cloned();
        let vacant = match known {
            Some(vacant) => vacant,
            None => vacant_among(daemon, digest, orphans::label(session), &IF_VACANT).await?,
        };
        self.0.lock().insert(digest.to_owned(), vacant.clone());
        let is_free = |path: &&str| {
            let mut targets = options.mounts.iter().map(|it| Path::new(&it.target));
            !targets.any(|target| target.starts_with(path) || Path::new(path).starts_with(target))
        };
        Ok(Directories {
            work_dir_alias: Some(WORK_DIR_ALIAS).filter(is_free),
            private: vacant.into_iter().chain([LOGS]).filter(is_free).collect(),
        })
    }
}

/// `/tmp` is held in memory, so it must leave room for the block.
pub(super) fn tmp_size(limits: &Limits) -> u64 {
    limits.disk.min(limits.memory / 2)
}

/// The size of each of [`Directories::private`]. Together they take at most half as much as `/tmp`.
pub(super) fn private_size(limits: &Limits) -> u64 {
    tmp_size(limits) / 8
}
