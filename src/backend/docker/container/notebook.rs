//! A stateful session's notebook, reached over the streams of its exec.
//!
//! Its container is frozen between blocks, so that nothing runs there outside a block's limits, whatever a
//! block has done to the driver.

use bollard::{container::LogOutput, exec::StartExecResults};
use futures_util::{StreamExt, future::ready};

use super::{Container, Process, Report, seccomp};
use crate::{
    Limits,
    artifact::ArtifactCollector,
    backend::{
        BackendError, End, OutputSink, Stream,
        os_process::{
            Stop,
            notebook::{Notebook, Work},
        },
    },
};

pub(super) struct ContainerNotebook {
    line: Notebook,
    exec: String,
    user: Option<String>,
    stop_at_network: bool,
}

impl Container {
    pub fn has_notebook(&self) -> bool {
        self.notebook.lock().is_some()
    }

    pub async fn start_notebook(
        &mut self,
        driver: Process,
        limits: &Limits,
    ) -> Result<(), BackendError> {
        let user = driver.config.user.clone();
        let (exec, StartExecResults::Attached { output, input }) = self.exec(driver.config).await?
        else {
            return Err(self.daemon.cannot("start a notebook", "it gave no streams"));
        };
        let output = output.scan((), |(), frame| {
            ready(frame.ok().map(|frame| match frame {
                LogOutput::StdErr { message } => (Stream::Stderr, message.into()),
                other => (Stream::Stdout, other.into_bytes().into()),
            }))
        });
        let line = Notebook::start((input, output.boxed()), &driver.stdin, limits, true).await?;
        let stop_at_network = driver.stop_at_network;
        self.keep(ContainerNotebook {
            line,
            exec,
            user,
            stop_at_network,
        })
        .await
    }

    async fn keep(&mut self, notebook: ContainerNotebook) -> Result<(), BackendError> {
        let frozen = self.daemon.api.pause_container(&self.lease.name).await;
        frozen.map_err(self.daemon.failed("freeze a container"))?;
        *self.notebook.get_mut() = Some(notebook);
        Ok(())
    }

    /// [`Container::run`] by way of the notebook's driver. If the notebook does not survive, no process is left.
    pub async fn run_in_notebook(
        &mut self,
        work: Work<'_>,
        output: &dyn OutputSink,
        stop: impl Future<Output = Stop>,
    ) -> Result<(Report, ArtifactCollector), BackendError> {
        let Some(mut notebook) = self.notebook.get_mut().take() else {
            return Err(self
                .daemon
                .cannot("run a block", "the session has no notebook"));
        };
        let thawed = self.daemon.api.unpause_container(&self.lease.name).await;
        thawed.map_err(self.daemon.failed("thaw a container"))?;
        let (before, stop_at_network) = (self.counts, notebook.stop_at_network);
        let stop = async {
            tokio::select! {
                stop = stop => stop.into(),
                () = self.network_tried(before), if stop_at_network => End::Violation,
            }
        };
        let ran = notebook.line.run(work, output, stop).await;
        if ran.is_alive && self.look().await.is_some() {
            self.keep(notebook).await?;
        } else {
            drop(notebook.line);
            self.clear(notebook.user, &notebook.exec).await?;
        }

        let report = Report {
            tried_network: self.counts.unrouted > before.unrouted,
            forbidden_call: ran.end == End::Exited(seccomp::KILLED),
            end: match ran.end {
                End::Exited(1..) | End::Crashed(_) if self.counts.oom_kills > before.oom_kills => {
                    End::OutOfMemory
                }
                end => end,
            },
        };
        Ok((report, ran.artifacts))
    }
}
