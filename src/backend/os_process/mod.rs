//! What the backends that run blocks as processes of an operating system have in common: Docker, Azure and local.

#[cfg(any(feature = "docker", feature = "azure"))]
mod cleanup;
pub(super) mod driver;
pub(super) mod helpers;
mod launch;
pub(super) mod tree;
mod watch;

use std::{error::Error, io};

#[cfg(any(feature = "docker", feature = "azure"))]
pub(super) use cleanup::finish_in_drop;
pub(super) use launch::Launch;
pub(super) use watch::{Stop, Watch};

use super::BackendError;

/// An error with all its causes, since HTTP clients put the useful words last.
pub(super) fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

pub(super) fn work_dir_error(error: io::Error) -> BackendError {
    BackendError::Unavailable(format!(
        "the work directory cannot be used: {}",
        with_causes(&error)
    ))
}

/// Runs file system work off the async executor.
pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, BackendError> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|stopped| Err(io::Error::other(stopped)))
        .map_err(work_dir_error)
}
