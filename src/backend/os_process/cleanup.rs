//! Async clean-up from `Drop`, where the caller's runtime may be absent or shutting down.

use std::{thread, time::Duration};

/// How long a drop may hold up its thread.
const PATIENCE: Duration = Duration::from_secs(5);

/// Runs `work` on a runtime of its own and waits for it, so that it is done before the process exits.
///
/// `work` must make its own connections: those of another runtime may have nobody to drive them.
pub(crate) fn finish_in_drop(what: &str, work: impl Future<Output = Result<(), String>> + Send) {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| error.to_string())?;
        let result = runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await });
        runtime.shutdown_background();
        result.map_err(|_| "no answer in time".to_owned())?
    };
    let result = thread::scope(|scope| {
        thread::Builder::new()
            .spawn_scoped(scope, run)
            .map_err(|error| error.to_string())?
            .join()
            .map_err(|_| "the clean-up panicked".to_owned())?
    });
    if let Err(error) = result {
        tracing::warn!(%error, "could not remove {what}");
    }
}
