//! One running container, and the processes of blocks in it.

mod driver;
mod spawner;
mod transfer;
mod vacancy;

use std::{pin::pin, time::Duration};

use bollard::{
    container::LogOutput,
    exec::StartExecResults,
    models::{ContainerCreateBody, ExecConfig},
    query_parameters::{AttachContainerOptions, CreateContainerOptions},
};
use futures_util::{
    FutureExt, StreamExt,
    future::{OptionFuture, join, maybe_done},
};
use tokio::{
    io::AsyncWriteExt,
    time::{sleep, timeout},
};

pub(super) use self::{spawner::SPAWNED, transfer::Courier, vacancy::vacant_among};
use super::{
    daemon::Daemon,
    engine::dropped_limit,
    keeper::{Counts, Keeper},
    seccomp,
    spec::{KEEPER_USER, strings},
};
use crate::{
    backend::{
        BackendError, End, OutputSink, Stream,
        os_process::{Stop, finish_in_drop},
    },
    text::quote,
};

/// How often the counts are read while a block runs.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// The pause before asking again about something that is about to happen.
const MOMENT: Duration = Duration::from_millis(10);

const LOOKS_FOR_THE_KILLED: usize = 5;

/// How long a block's processes may take to die before the whole container goes instead.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

/// How long the engine may take to deliver the last output and the exit code.
const DRAIN: Duration = Duration::from_secs(5);

/// Removes a container when dropped, unless that has been done.
struct Lease {
    host: String,
    name: String,
    /// The process that is to remove it, if any: a forked child must leave it alone.
    owner: Option<u32>,
}

impl Lease {
    /// Names a container that is about to be created.
    fn new(daemon: &Daemon) -> Self {
        Self {
            host: daemon.host.clone(),
            name: format!("fumehood-{}", crate::digest::random_name()),
            owner: Some(std::process::id()),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.owner == Some(std::process::id()) {
            finish_in_drop("a container", async {
                let removal = async { Daemon::connect(&self.host).await?.remove(&self.name).await };
                removal.await.map_err(|error| error.to_string())
            });
        }
    }
}

/// A block's process, as it is to be started.
pub(super) struct Process {
    pub config: ExecConfig,
    pub stdin: String,
    /// Whether a packet with no route ends it.
    pub stop_at_network: bool,
}

/// What became of a block.
pub(super) struct Report {
    pub end: End,
    pub tried_network: bool,
    pub forbidden_call: bool,
}

pub(super) struct Container {
    daemon: Daemon,
    lease: Lease,
    // Only ever used through `&mut`; the mutex makes the container `Sync`.
    keeper: parking_lot::Mutex<Keeper>,
    counts: Counts,
    /// Present while the container is frozen.
    driver: parking_lot::Mutex<Option<driver::AttachedDriver>>,
    spawner: parking_lot::Mutex<Option<spawner::Spawner>>,
    can_hide_spawner: bool,
}

impl Container {
    pub async fn start(daemon: &Daemon, spec: ContainerCreateBody) -> Result<Self, BackendError> {
        let api = &daemon.api;
        let lease = Lease::new(daemon);
        let name = lease.name.clone();
        let named = CreateContainerOptions {
            name: Some(name.clone()),
            ..Default::default()
        };
        let created = api.create_container(Some(named), spec).await;
        let warnings = created
            .map_err(daemon.failed("create a container"))?
            .warnings;
        if let Some(warning) = dropped_limit(&warnings) {
            let cause = format!(
                "it warns {}. Enable that cgroup controller, or use the wasm backend",
                quote(warning)
            );
            return Err(daemon.cannot("enforce a limit", cause));
        }
        // Attached before it starts, the container never runs without a host.
        let everything = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        let line = api.attach_container(&name, Some(everything)).await;
        let mut keeper = Keeper::new(line.map_err(daemon.failed("attach to a container"))?);
        api.start_container(&name, None)
            .await
            .map_err(daemon.failed("start a container"))?;
        let Some(counts) = keeper.counts().await else {
            let cause = format!("the image needs a working /bin/sh. {}", keeper.complaint);
            return Err(daemon.cannot("keep a container running", cause.trim()));
        };
        Ok(Self {
            daemon: daemon.clone(),
            lease,
            keeper: keeper.into(),
            counts,
            driver: None.into(),
            spawner: None.into(),
            can_hide_spawner: true,
        })
    }

    /// Whether the container can take another block, as far as is known.
    pub fn is_alive(&self) -> bool {
        self.lease.owner.is_some()
    }

    pub async fn remove(&mut self) -> Result<(), BackendError> {
        if self.is_alive() {
            self.daemon.remove(&self.lease.name).await?;
            self.lease.owner = None;
        }
        Ok(())
    }

    /// Runs `process` until it exits or `stop` resolves. Afterwards none of its processes is left, if need be
    /// at the cost of the container.
    pub async fn run(
        &mut self,
        process: Process,
        output: &dyn OutputSink,
        stop: impl Future<Output = Stop>,
    ) -> Result<Report, BackendError> {
        let daemon = self.daemon.clone();
        let user = process.config.user.clone();
        let before = self.counts;
        let stdin = process.stdin.as_bytes();
        let (exec, running) = match self.spawner.get_mut().take() {
            Some(spawner) => {
                let command = process.config.cmd.unwrap_or_default();
                (
                    spawner.exec.clone(),
                    spawner.run(command, stdin, output).left_future(),
                )
            }
            None => {
                let (exec, streams) = self.exec(process.config).await?;
                (
                    exec,
                    copy(streams, stdin, output).map(|()| None).right_future(),
                )
            }
        };
        let mut copying = pin!(maybe_done(running));

        let stopped = tokio::select! {
            () = &mut copying => None,
            stop = stop => Some(End::from(stop)),
            () = self.network_tried(before), if process.stop_at_network => Some(End::Violation),
        };
        let (mut code, spawner) = copying.as_mut().take_output().flatten().unzip();
        if spawner.is_some() && self.has_one_process().await {
            *self.spawner.get_mut() = spawner;
        } else {
            // The engine may learn the exit code a moment after the output ends.
            if stopped.is_none() && code.is_none() {
                code = exit_code(&daemon, &exec).await?;
            }
            let draining = OptionFuture::from(stopped.as_ref().map(|_| timeout(DRAIN, copying)));
            join(self.clear(user, &exec), draining).await.0?;
        }

        let tried_network = self.counts.unrouted > before.unrouted;
        let forbidden_call = code == Some(seccomp::KILLED);
        let end = match (stopped, code) {
            (Some(end), _) => end,
            (None, Some(1..)) if self.counts.oom_kills > before.oom_kills => End::OutOfMemory,
            (None, Some(code)) if self.is_alive() || code == 0 => End::Exited(code),
            (None, _) => End::Crashed("the container stopped while the block ran".to_owned()),
        };
        Ok(Report {
            end,
            tried_network,
            forbidden_call,
        })
    }

    /// Runs a command of our own, which must succeed, as the user that blocks are not.
    pub async fn run_as_keeper(
        &self,
        command: Vec<String>,
        what: &str,
        needs: &str,
    ) -> Result<(), BackendError> {
        let config = ExecConfig {
            cmd: Some(command),
            user: Some(KEEPER_USER.to_owned()),
            ..Default::default()
        };
        let (exec, streams) = self.exec(config).await?;
        copy(streams, &[], &Discard).await;
        match exit_code(&self.daemon, &exec).await? {
            Some(0) => Ok(()),
            _ => Err((self.daemon).cannot(what, format!("the image needs {needs}"))),
        }
    }

    async fn exec(&self, config: ExecConfig) -> Result<(String, StartExecResults), BackendError> {
        let (api, name) = (&self.daemon.api, &self.lease.name);
        let attached = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..config
        };
        let started = async {
            let id = api.create_exec(name, attached).await?.id;
            let streams = api.start_exec(&id, None).await?;
            Ok((id, streams))
        };
        started.await.map_err(self.daemon.failed("start a process"))
    }

    async fn look(&mut self) -> Option<Counts> {
        self.counts = self.keeper.get_mut().counts().await?;
        Some(self.counts)
    }

    /// Those that the spawner has killed take a moment to go.
    async fn has_one_process(&mut self) -> bool {
        for _ in 0..LOOKS_FOR_THE_KILLED {
            match self.look().await.map(|it| it.processes) {
                Some(2..) => sleep(MOMENT).await,
                count => return count == Some(1),
            }
        }
        false
    }

    async fn network_tried(&mut self, before: Counts) {
        loop {
            sleep(LOOK_EVERY).await;
            if (self.look().await).is_some_and(|now| now.unrouted > before.unrouted) {
                return;
            }
        }
    }

    /// Makes sure that nothing of the block is left, and brings the counts up to date.
    async fn clear(&mut self, user: Option<String>, exec: &str) -> Result<(), BackendError> {
        let killing = async {
            loop {
                // Until the engine has the exit code, the block may be yet to start.
                let over = self.daemon.api.inspect_exec(exec).await.ok()?.exit_code;
                if self.look().await?.processes > 0 {
                    // The engine has no way to signal an exec, so the signal comes from inside.
                    let kill = ExecConfig {
                        cmd: Some(strings(["/bin/sh", "-c", "kill -s KILL -- -1"])),
                        user: user.clone(),
                        ..Default::default()
                    };
                    let (_, streams) = self.exec(kill).await.ok()?;
                    copy(streams, &[], &Discard).await;
                } else if over.is_some() {
                    return Some(());
                } else {
                    sleep(MOMENT).await;
                }
            }
        };
        match timeout(KILL_PATIENCE, killing).await {
            Ok(Some(())) => Ok(()),
            _ => self.remove().await,
        }
    }
}

struct Discard;

impl OutputSink for Discard {
    fn write(&self, _: Stream, _: &[u8]) {}
}

async fn copy(streams: StartExecResults, stdin: &[u8], sink: &dyn OutputSink) {
    let StartExecResults::Attached {
        mut output,
        mut input,
    } = streams
    else {
        return;
    };
    let feed = async {
        // A launcher that fails before it reads says why in its output.
        let _ = input.write_all(stdin).await;
        std::future::pending().await
    };
    let read = async {
        while let Some(Ok(frame)) = output.next().await {
            match frame {
                LogOutput::StdErr { message } => sink.write(Stream::Stderr, &message),
                other => sink.write(Stream::Stdout, &other.into_bytes()),
            }
        }
    };
    tokio::select! {
        () = read => {}
        () = feed => {}
    }
}

/// The exit code of an exec whose output has ended, or `None` if the engine never learns it.
async fn exit_code(daemon: &Daemon, exec: &str) -> Result<Option<u8>, BackendError> {
    let asking = async {
        loop {
            if let Some(code) = daemon.api.inspect_exec(exec).await?.exit_code {
                return Ok(code);
            }
            sleep(MOMENT).await;
        }
    };
    let Ok(answer) = timeout(DRAIN, asking).await else {
        return Ok(None);
    };
    let code = answer.map_err(daemon.failed("say how a block ended"))?;
    Ok(code.try_into().ok())
}
