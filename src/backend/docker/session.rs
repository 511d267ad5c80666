//! One session: its container, and what is done around each block.

use std::{os::unix::fs::MetadataExt, sync::Arc};

use async_trait::async_trait;
use bollard::models::ExecConfig;
use rustix::process::{getegid, geteuid};

use super::{
    DockerOptions,
    container::{Container, Process, Report},
    daemon::Daemon,
    handover::{BLOCK_USER, Handover},
    orphans, spec,
};
use crate::{
    Block, Language,
    artifact::ArtifactCollector,
    backend::{
        Approved, BackendError, End, Finished, RunContext, Sandbox, SessionSetup,
        os_process::{
            Launch, Watch, helpers,
            notebook::{self, Work},
            off_thread, work_dir_error,
        },
        state::StateTracker,
    },
};

const NETWORK_VIOLATION: &str = "The block tried to reach the network.";
const NETWORK_ADVICE: &str =
    "There is no network here: use the packages and files that are already present.";
const CALL_VIOLATION: &str =
    "The block made a forbidden system call, such as mount, ptrace or unshare.";
const REPLACED_ADVICE: &str = "This block ran in a new container: the work directory is as it was, but /tmp and $HOME are empty.";

pub(super) struct DockerSession {
    daemon: Daemon,
    options: Arc<DockerOptions>,
    setup: SessionSetup,
    digest: String,
    /// The user and group that run blocks.
    user: (u32, u32),
    /// Absent while a block runs, so that dropping the run removes the container.
    container: Option<Container>,
    tracker: StateTracker,
}

impl DockerSession {
    pub async fn open(
        daemon: Daemon,
        options: Arc<DockerOptions>,
        setup: SessionSetup,
    ) -> Result<Self, BackendError> {
        let mut session = Self {
            digest: daemon.resolve_image(&options).await?,
            user: block_user(&daemon).await?,
            container: None,
            tracker: StateTracker::default(),
            daemon,
            options,
            setup,
        };
        session.container = Some(session.start_container().await?);
        Ok(session)
    }

    async fn start_container(&self) -> Result<Container, BackendError> {
        let Self { setup, options, .. } = self;
        if let Some(packages) = setup.extensions.packages()
            && self.user.0 == BLOCK_USER
            && (packages.metadata()).is_ok_and(|it| it.mode() & 0o005 != 0o005)
        {
            return Err(BackendError::Unavailable(format!(
                "the docker backend's user cannot read the packages in {0}; run `chmod -R o+rX {0}`",
                packages.display()
            )));
        }
        let dir = setup.workspace.dir().map_err(work_dir_error)?;
        let path = setup.workspace.host_path().map_err(work_dir_error)?;
        let labels = orphans::labels(&setup.id, &dir, &path).map_err(work_dir_error)?;
        let source = options.daemon_work_dir.as_ref().unwrap_or(&path);
        let source = source.to_string_lossy().into_owned();
        let spec = spec::container(options, setup, &self.digest, source, labels);
        let container = Container::start(&self.daemon, spec).await?;
        if !setup.extensions.helpers.is_empty() {
            let command = helpers::installer(&setup.extensions, spec::HELPERS);
            (container.run_as_keeper(command, "write the helper modules")).await?;
        }
        Ok(container)
    }

    fn process(&self, launcher: &str, block: &Block) -> Process {
        let mut launch = Launch::new(
            launcher,
            block.language(),
            block.code(),
            block.filename(),
            spec::SCRIPTS,
        );
        launch.start_in(spec::WORK_DIR);
        Process {
            config: ExecConfig {
                cmd: Some(launch.argv),
                user: Some(format!("{}:{}", self.user.0, self.user.1)),
                env: Some(spec::environment(&self.setup)),
                ..Default::default()
            },
            stdin: launch.stdin,
            stop_at_network: self.setup.stop_on_violation && self.options.network().is_none(),
        }
    }

    fn note_violations(&self, report: &Report, finished: &mut Finished) {
        // With a network, a missing route is an ordinary error.
        if report.tried_network && self.options.network().is_none() {
            finished.violations.push(NETWORK_VIOLATION.to_owned());
            finished.advice.push(NETWORK_ADVICE.to_owned());
        }
        if self.setup.stop_on_violation {
            if report.forbidden_call {
                finished.violations.push(CALL_VIOLATION.to_owned());
            }
            if !finished.violations.is_empty() {
                finished.end = End::Violation;
            }
        }
    }
}

/// The user whose files in the work directory are, or can be made, the host user's.
async fn block_user(daemon: &Daemon) -> Result<(u32, u32), BackendError> {
    if geteuid().is_root() {
        return Ok((BLOCK_USER, BLOCK_USER));
    }
    let info = daemon.api.info().await;
    let features = info
        .map_err(daemon.failed("describe itself"))?
        .security_options;
    // A rootless engine maps the host's unprivileged user to the container's 0.
    if features
        .iter()
        .flatten()
        .any(|name| name == "name=rootless")
    {
        return Ok((0, 0));
    }
    Ok((geteuid().as_raw(), getegid().as_raw()))
}

#[async_trait]
impl Sandbox for DockerSession {
    fn runtime(&self) -> String {
        format!("{} {}", self.options.image, self.digest)
    }

    async fn run(&mut self, approved: Approved, run: RunContext) -> Result<Finished, BackendError> {
        let block = approved.into_block();
        let dir = self.setup.workspace.dir().map_err(work_dir_error)?;
        let replaced = self.container.is_none();
        if replaced {
            self.container = Some(self.start_container().await?);
        }
        // Declared before the container, so that a dropped run ends the block before the handover.
        let handover = if self.user.0 == BLOCK_USER {
            tokio::select! {
                handover = Handover::begin(&dir) => Some(handover?),
                () = run.cancel.cancelled() => return Ok(Finished::new(End::Cancelled)),
                () = tokio::time::sleep(self.setup.limits.timeout) => return Ok(Finished::new(End::Timeout)),
            }
        } else {
            None
        };
        let watch = Watch::begin(&self.setup.workspace, &self.setup.limits).await?;
        let mut container = self.container.take().expect("started above");

        // Once there is a notebook, shell blocks too go by its driver, which knows what to spare.
        let had_notebook = container.has_notebook();
        let uses_notebook =
            had_notebook || self.setup.stateful && block.language() == Language::Python;
        if uses_notebook && !had_notebook {
            let driver = self.process(notebook::LAUNCHER, &notebook::driver());
            let starting = container.start_notebook(driver, &self.setup.limits);
            match run.cancel.run_until_cancelled(starting).await {
                Some(started) => started?,
                None => return Ok(Finished::new(End::Cancelled)),
            }
        }
        let stop = watch.stop(&run.cancel);
        let (report, artifacts) = if uses_notebook {
            self.tracker.begin(had_notebook);
            let Process { config, stdin, .. } = self.process(notebook::LAUNCHER, &block);
            let work = match block.language() {
                Language::Python => Work::Cell(block.code()),
                _ => Work::Command {
                    argv: config.cmd.as_deref().unwrap_or_default(),
                    stdin: &stdin,
                },
            };
            container.run_in_notebook(work, &*run.output, stop).await?
        } else {
            let process = self.process(include_str!("launcher.sh"), &block);
            (
                container.run(process, &*run.output, stop).await?,
                ArtifactCollector::default(),
            )
        };
        let has_notebook = container.has_notebook();
        self.container = container.is_alive().then_some(container);
        off_thread(move || {
            drop(handover);
            Ok(())
        })
        .await?;

        let mut finished = watch.finish(report.end.clone()).await?;
        self.note_violations(&report, &mut finished);
        artifacts.hand_to(&mut finished);
        if uses_notebook {
            self.tracker.end(has_notebook, &mut finished);
        }
        if replaced {
            finished.advice.push(REPLACED_ADVICE.to_owned());
        }
        Ok(finished)
    }

    async fn close(mut self: Box<Self>) -> Result<(), BackendError> {
        match &mut self.container {
            Some(container) => container.remove().await,
            None => Ok(()),
        }
    }
}
