//! The driver of a session that keeps a notebook or a shell, reached over the streams of its exec.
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
            driver::{Driver, Duties, Work},
        },
    },
};

pub(super) struct AttachedDriver {
    line: Driver,
    exec: String,
    user: Option<String>,
    stop_at_network: bool,
}

impl Container {
    pub fn has_driver(&self) -> bool {
        self.driver.lock().is_some()
    }

    pub fn has_shell(&self) -> bool {
        (self.driver.lock().as_ref()).is_some_and(|driver| driver.line.has_shell())
    }

    pub async fn start_driver(
        &mut self,
        process: Process,
        duties: Duties,
        limits: &Limits,
    ) -> Result<(), BackendError> {
        let user = process.config.user.clone();
        let (exec, StartExecResults::Attached { output, input }) =
            self.exec(process.config).await?
        else {
            return Err(self.daemon.cannot("start a driver", "it gave no streams"));
        };
        let output = output.scan((), |(), frame| {
            ready(frame.ok().map(|frame| match frame {
                LogOutput::StdErr { message } => (Stream::Stderr, message.into()),
                other => (Stream::Stdout, other.into_bytes().into()),
            }))
        });
        let line = Driver::start((input, output.boxed()), &process.stdin, duties, limits).await?;
        let stop_at_network = process.stop_at_network;
        self.keep(AttachedDriver {
            line,
            exec,
            user,
            stop_at_network,
        })
        .await
    }

    async fn keep(&mut self, driver: AttachedDriver) -> Result<(), BackendError> {
        let frozen = self.daemon.api.pause_container(&self.lease.name).await;
        frozen.map_err(self.daemon.failed("freeze a container"))?;
        *self.driver.get_mut() = Some(driver);
        Ok(())
    }

    /// [`Container::run`] by way of the driver. If that does not survive, no process is left.
    pub async fn run_in_driver(
        &mut self,
        work: Work<'_>,
        output: &dyn OutputSink,
        stop: impl Future<Output = Stop>,
    ) -> Result<(Report, ArtifactCollector), BackendError> {
        let Some(mut driver) = self.driver.get_mut().take() else {
            return Err(self
                .daemon
                .cannot("run a block", "the session has no driver"));
        };
        let thawed = self.daemon.api.unpause_container(&self.lease.name).await;
        thawed.map_err(self.daemon.failed("thaw a container"))?;
        let (before, stop_at_network) = (self.counts, driver.stop_at_network);
        let stop = async {
            tokio::select! {
                stop = stop => stop.into(),
                () = self.network_tried(before), if stop_at_network => End::Violation,
            }
        };
        let ran = driver.line.run(work, output, stop).await;
        if ran.is_alive && self.look().await.is_some() {
            self.keep(driver).await?;
        } else {
            drop(driver.line);
            self.clear(driver.user, &driver.exec).await?;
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
