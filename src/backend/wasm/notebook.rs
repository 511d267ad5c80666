//! The Python of a stateful session, and the copy of it that a fork gets.

use std::{io, sync::Arc};

use super::{
    engine::{self, Runtime},
    kernel::{Cell, fs::Volumes},
    machine::{self, Job, Kept, Machine},
};
use crate::{
    artifact::ArtifactCollector,
    backend::{BackendError, End, Finished, SessionSetup, state::StateTracker},
    extension::ToolLine,
};

const COMMAND: [&str; 2] = ["/usr/bin/python3", "--fumehood-notebook"];

#[derive(Default)]
pub struct Notebook {
    /// Absent while a block runs, so that dropping the run drops the interpreter.
    kept: Option<Kept>,
    tracker: StateTracker,
}

impl Notebook {
    /// Runs the script that ends the job's command.
    pub async fn run(
        &mut self,
        runtime: Arc<Runtime>,
        mut job: Job,
        tools: Option<ToolLine>,
    ) -> Result<Finished, BackendError> {
        if let Some(kept) = &self.kept {
            tokio::select! {
                biased;
                woken = kept.wake() => woken.map_err(engine::unavailable)?,
                () = job.cancel.cancelled() => return Ok(Finished::new(End::Cancelled)),
                () = tokio::time::sleep(job.limits.timeout) => return Ok(Finished::new(End::Timeout)),
            }
        }
        let path = job.command.pop().unwrap_or_default();
        job.command = COMMAND.map(Into::into).into();
        let cell = Cell::new(path, ArtifactCollector::new(job.limits.max_artifacts));
        self.tracker.begin(self.kept.is_some());
        let machine = Machine::for_cell(runtime, job, cell, self.kept.take());
        let mut machine = machine.map_err(engine::unavailable)?;
        machine.connect_tools(tools);
        let run = machine::run(machine, Machine::finish_cell);
        let mut finished;
        (finished, self.kept) = run.await.map_err(engine::unavailable)?;
        self.tracker.end(self.kept.is_some(), &mut finished);
        Ok(finished)
    }

    /// Copies the files in `volumes` to a new session's workspace, and the interpreter that may have them open.
    pub async fn fork(
        &self,
        volumes: Arc<Volumes>,
        setup: &SessionSetup,
    ) -> io::Result<(Self, Volumes)> {
        let kept = self.kept.as_ref().map(Kept::share);
        let (workspace, limits) = (setup.workspace.clone(), setup.limits.clone());
        let copying = tokio::task::spawn_blocking(move || {
            volumes.workspace().copy_to(&workspace, &limits, |copies| {
                let new = volumes.copy(workspace.clone(), copies)?;
                let kept = kept.map(|kept| kept.copy(copies, [&volumes, &new], &limits));
                let kept = kept
                    .transpose()
                    .map_err(|error| io::Error::other(error.to_string()))?;
                Ok((kept, new))
            })
        });
        let (kept, volumes) = copying.await??;
        let tracker = self.tracker.clone();
        Ok((Self { kept, tracker }, volumes))
    }
}
