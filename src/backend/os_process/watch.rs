//! Decides when a native block must be stopped, and tells afterwards which files it changed.
//!
//! An ordinary directory has no quota, so the disk limits are kept by looking.

use std::{sync::Arc, time::Duration};

use bytesize::ByteSize;
use cap_std::fs::Dir;
use fumehood_workspace::Usage;
use rustix::fs::Mode;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    off_thread,
    tree::{Snapshot, open_dir},
    work_dir_error,
};
use crate::{
    Limits, Workspace,
    backend::{BackendError, End, Finished},
};

/// The shortest pause between two looks at the work directory.
const PAUSE: Duration = Duration::from_millis(200);

/// The exit code of a process that was sent `SIGKILL`.
const KILLED: u8 = 137;

/// Why a block was stopped.
#[derive(Clone, Copy)]
pub(crate) enum Stop {
    Timeout,
    Cancelled,
    DiskFull,
}

impl From<Stop> for End {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Timeout => Self::Timeout,
            Stop::Cancelled => Self::Cancelled,
            Stop::DiskFull => Self::Exited(KILLED),
        }
    }
}

/// The watch over one block.
pub(crate) struct Watch {
    /// Opened for itself, so that its mode can be put back whatever the block makes of it.
    dir: Arc<Dir>,
    mode: Mode,
    workspace: Arc<Workspace>,
    limits: Limits,
    before: Snapshot,
    ceiling: Usage,
}

impl Watch {
    pub async fn begin(workspace: &Arc<Workspace>, limits: &Limits) -> Result<Self, BackendError> {
        let dir = workspace.dir().map_err(work_dir_error)?;
        let dir = Arc::new(open_dir(&dir, ".".as_ref()).map_err(work_dir_error)?);
        let status = rustix::fs::fstat(&*dir).map_err(|error| work_dir_error(error.into()))?;
        let before = snapshot(&dir).await?;
        let allowed = workspace.disk().observe(before.usage, limits);
        // A session that is already over its limit may still run a block that tidies up.
        let ceiling = Usage {
            bytes: allowed.bytes.max(before.usage.bytes),
            files: allowed.files.max(before.usage.files),
        };
        Ok(Self {
            dir,
            mode: Mode::from_raw_mode(status.st_mode),
            workspace: workspace.clone(),
            limits: limits.clone(),
            before,
            ceiling,
        })
    }

    /// Resolves when the block must stop. The clock starts at the first poll.
    pub async fn stop(&self, cancel: &CancellationToken) -> Stop {
        tokio::select! {
            () = cancel.cancelled() => Stop::Cancelled,
            () = sleep(self.limits.timeout) => Stop::Timeout,
            () = self.disk_full() => Stop::DiskFull,
        }
    }

    async fn disk_full(&self) {
        let mut pause = PAUSE;
        loop {
            sleep(pause).await;
            let started = Instant::now();
            if snapshot(&self.dir).await.is_ok_and(|now| self.over(&now)) {
                return;
            }
            // Looking takes at most a fifth of a core, however large the tree.
            pause = PAUSE.max(started.elapsed() * 4);
        }
    }

    fn over(&self, now: &Snapshot) -> bool {
        now.usage.bytes > self.ceiling.bytes || now.usage.files > self.ceiling.files
    }

    /// The report on a block whose processes are gone.
    pub async fn finish(&self, end: End) -> Result<Finished, BackendError> {
        // This fails only on somebody else's directory, whose mode the block cannot have changed either.
        let _ = rustix::fs::fchmod(&*self.dir, self.mode);
        let after = snapshot(&self.dir).await?;
        self.workspace.disk().observe(after.usage, &self.limits);
        let mut finished = Finished::new(end);
        finished.files = after.changed_since(&self.before);
        finished.deleted = after.deleted_since(&self.before);
        if self.over(&after) {
            // A block that passed the limit between two looks fails like one that was caught.
            if finished.end == End::Exited(0) {
                finished.end = Stop::DiskFull.into();
            }
            finished.advice.push(format!(
                "The block passed the disk limit of {} and {} files. Delete files or write less.",
                ByteSize(self.limits.disk),
                self.limits.files
            ));
        }
        Ok(finished)
    }
}

async fn snapshot(dir: &Arc<Dir>) -> Result<Snapshot, BackendError> {
    let dir = Arc::clone(dir);
    off_thread(move || Snapshot::of(&dir)).await
}
