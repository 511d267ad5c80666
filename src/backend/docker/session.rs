//! One session: its container, and what is done around each block.

use std::{io, ops::Range, os::unix::fs::MetadataExt, path::Path, sync::Arc};

use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, ExecConfig};
use rustix::process::{getegid, geteuid};

use super::{
    DockerOptions,
    container::{Container, Courier, Process, Report, SPAWNED},
    daemon::Daemon,
    directories::{Directories, Vacancies},
    engine::Engine,
    handover::{BLOCK_USER, Handover},
    network, orphans, spec,
};
use crate::{
    Block, Language,
    artifact::ArtifactCollector,
    backend::{
        Approved, BackendError, End, FilePart, Finished, RunContext, Sandbox, SessionSetup,
        os_process::{
            Launch, Watch,
            driver::{self, Duties, Work},
            helpers, off_thread, work_dir_error,
        },
        state::StateTracker,
    },
};

const NETWORK_VIOLATION: &str = "The block tried to reach the network.";
const NETWORK_ADVICE: &str =
    "There is no network here: use the packages and files that are already present.";
const CALL_VIOLATION: &str =
    "The block made a forbidden system call, such as mount, ptrace or unshare.";
const REPLACED_ADVICE: &str = "This block ran in a new container: the work directory is as it was, but /tmp, $HOME and the like are empty.";

pub(super) struct DockerSession {
    daemon: Daemon,
    engine: Engine,
    options: Arc<DockerOptions>,
    setup: SessionSetup,
    digest: String,
    /// The user and group that run blocks.
    user: (u32, u32),
    directories: Directories,
    /// Absent while a block runs, so that dropping the run removes the container.
    container: Option<Container>,
    /// Whether the next block is to be told that it has a new container.
    is_replaced: bool,
    notebook: StateTracker,
    shell: StateTracker,
}

impl DockerSession {
    pub async fn open(
        daemon: Daemon,
        engine: Engine,
        options: Arc<DockerOptions>,
        vacancies: &Vacancies,
        setup: SessionSetup,
    ) -> Result<Self, BackendError> {
        let digest = daemon.resolve_image(&options).await?;
        let mut session = Self {
            directories: vacancies
                .directories(&daemon, &options, &digest, &setup.id)
                .await?,
            digest,
            is_replaced: false,
            user: block_user(engine),
            engine,
            container: None,
            notebook: StateTracker::default(),
            shell: StateTracker::of_shell(),
            daemon,
            options,
            setup,
        };
        session.container = Some(session.start_container().await?);
        Ok(session)
    }

    async fn start_container(&self) -> Result<Container, BackendError> {
        let setup = &self.setup;
        if let Some(packages) = setup.extensions.packages()
            && self.user.0 == BLOCK_USER
            && (packages.metadata()).is_ok_and(|it| it.mode() & 0o005 != 0o005)
        {
            return Err(BackendError::Unavailable(format!(
                "the docker backend's user cannot read the packages in {0}; run `chmod -R o+rX {0}`",
                packages.display()
            )));
        }
        let container = Container::start(&self.daemon, self.spec()?).await?;
        if !setup.extensions.helpers.is_empty() {
            let command = helpers::installer(&setup.extensions, spec::HELPERS);
            (container.run_as_keeper(
                command,
                "write the helper modules",
                "sh, rm, mkdir and chmod",
            ))
            .await?;
        }
        if let Some(policy) = &setup.network {
            (container.run_as_keeper(
                network::forwarder(policy),
                "listen for the listed destinations",
                "python3",
            ))
            .await?;
        }
        Ok(container)
    }

    async fn replace_lost_container(&mut self) -> Result<(), BackendError> {
        if self.container.is_none() {
            self.container = Some(self.start_container().await?);
            self.is_replaced = true;
        }
        Ok(())
    }

    fn spec(&self) -> Result<ContainerCreateBody, BackendError> {
        let Self { setup, options, .. } = self;
        let dir = setup.workspace.dir().map_err(work_dir_error)?;
        let path = setup.workspace.host_path().map_err(work_dir_error)?;
        let labels = orphans::labels(&setup.id, &dir, &path).map_err(work_dir_error)?;
        let source = options.daemon_work_dir.as_ref().unwrap_or(&path);
        let gateway = setup
            .network
            .as_ref()
            .map(|it| network::directory(&setup.workspace, it));
        let files = spec::Files {
            gateway: gateway
                .transpose()
                .map_err(work_dir_error)?
                .map(|it| it.to_string_lossy().into_owned()),
            work_dir: source.to_string_lossy().into_owned(),
            directories: &self.directories,
            user: self.user,
            engine: self.engine,
        };
        Ok(spec::container(options, setup, &self.digest, files, labels))
    }

    async fn courier(&mut self) -> io::Result<Courier<'_>> {
        (self.replace_lost_container().await).map_err(io::Error::other)?;
        Ok(Courier {
            container: self.container.as_ref().expect("started above"),
            spec: self.spec().map_err(io::Error::other)?,
            user: self.user_and_group(),
            patience: self.setup.limits.timeout,
        })
    }

    fn user_and_group(&self) -> String {
        format!("{}:{}", self.user.0, self.user.1)
    }

    async fn start_driver(&self, container: &mut Container) -> Result<(), BackendError> {
        let duties = Duties {
            notebook: self.setup.stateful,
            keeps_jobs: self.setup.keep_shell,
            is_contained: true,
        };
        let limits = &self.setup.limits;
        let process = self.process(driver::LAUNCHER, &duties.program(limits));
        container.start_driver(process, duties, limits).await
    }

    fn is_for_kept_shell(&self, block: &Block) -> bool {
        self.setup.keep_shell && block.language() != Language::Python
    }

    fn work<'a>(&self, block: &'a Block) -> Work<'a> {
        if self.is_for_kept_shell(block) {
            let generated = || format!("{}/block.sh", spec::SCRIPTS);
            Work::Script {
                path: block.filename().map_or_else(generated, str::to_owned),
                text: block.filename().is_none().then(|| block.code()),
            }
        } else if self.setup.stateful && block.language() == Language::Python {
            Work::Cell(block.code())
        } else {
            Work::Command(Self::launch(driver::LAUNCHER, block))
        }
    }

    fn launch(launcher: &str, block: &Block) -> Launch {
        let mut launch = Launch::new(launcher, block, block.filename(), spec::SCRIPTS);
        launch.start_in(spec::WORK_DIR);
        launch
    }

    fn as_block_user(&self) -> ExecConfig {
        ExecConfig {
            user: Some(self.user_and_group()),
            env: Some(spec::environment(&self.setup)),
            ..Default::default()
        }
    }

    fn process(&self, launcher: &str, block: &Block) -> Process {
        let launch = Self::launch(launcher, block);
        Process {
            config: ExecConfig {
                cmd: Some(launch.argv),
                ..self.as_block_user()
            },
            stdin: launch.stdin,
            stop_at_network: self.setup.stop_on_violation && self.options.network().is_none(),
        }
    }

    fn note_violations(&self, report: &Report, finished: &mut Finished) {
        // With a network, a missing route is an ordinary error.
        if report.tried_network && self.options.network().is_none() {
            finished.violations.push(NETWORK_VIOLATION.to_owned());
            finished.advice.extend(
                self.setup
                    .network
                    .is_none()
                    .then(|| NETWORK_ADVICE.to_owned()),
            );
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
fn block_user(engine: Engine) -> (u32, u32) {
    if geteuid().is_root() {
        (BLOCK_USER, BLOCK_USER)
    } else if engine.is_rootless {
        (0, 0)
    } else {
        (geteuid().as_raw(), getegid().as_raw())
    }
}

#[async_trait]
impl Sandbox for DockerSession {
    fn runtime(&self) -> String {
        format!(
            "{} {}{}",
            self.options.image,
            self.digest,
            self.engine.caveats(&self.options)
        )
    }

    async fn run(&mut self, approved: Approved, run: RunContext) -> Result<Finished, BackendError> {
        let block = approved.into_block();
        let dir = self.setup.workspace.dir().map_err(work_dir_error)?;
        self.replace_lost_container().await?;
        if let Some(gateway) = &run.gateway {
            network::listen(&self.setup.workspace, gateway).map_err(work_dir_error)?;
        }
        // Declared before the container, so that a dropped run ends the block before the handover.
        let handover = if self.user.0 == BLOCK_USER {
            tokio::select! {
                handover = Handover::begin(&dir) => Some(handover?),
                () = run.cancel.cancelled() => return Ok(Finished::new(End::Cancelled)),
                () = tokio::time::sleep(run.limits.timeout) => return Ok(Finished::new(End::Timeout)),
            }
        } else {
            None
        };
        let watch = Watch::begin(&self.setup.workspace, &run.limits).await?;
        let mut container = self.container.take().expect("started above");

        // Once there is a driver, every block goes by it, since it knows what to spare.
        let is_cell = self.setup.stateful && block.language() == Language::Python;
        let had_driver = container.has_driver();
        let uses_driver = had_driver || is_cell || self.setup.keep_shell;
        if uses_driver && !had_driver {
            let starting = self.start_driver(&mut container);
            match run.cancel.run_until_cancelled(starting).await {
                Some(started) => started?,
                None => return Ok(Finished::new(End::Cancelled)),
            }
        }
        let concerns_notebook = self.setup.stateful && (is_cell || had_driver);
        if concerns_notebook {
            self.notebook.begin(had_driver);
        }
        let concerns_shell = container.has_shell() || self.is_for_kept_shell(&block);
        if concerns_shell {
            self.shell.begin(container.has_shell());
        }
        let stop = watch.stop(&run.cancel);
        let (report, artifacts) = if uses_driver {
            let work = self.work(&block);
            container.run_in_driver(work, &*run.output, stop).await?
        } else {
            // A driver that started later would find a stranger among its user's processes.
            let is_spawned =
                !self.setup.stateful && container.has_spawner(self.as_block_user()).await?;
            let launcher = if is_spawned {
                SPAWNED
            } else {
                include_str!("launcher.sh")
            };
            let process = self.process(launcher, &block);
            (
                container.run(process, &*run.output, stop).await?,
                ArtifactCollector::default(),
            )
        };
        let (has_driver, has_shell) = (container.has_driver(), container.has_shell());
        self.container = container.is_alive().then_some(container);
        off_thread(move || {
            drop(handover);
            Ok(())
        })
        .await?;

        let mut finished = watch.finish(report.end.clone()).await?;
        self.note_violations(&report, &mut finished);
        artifacts.hand_to(&mut finished);
        if concerns_shell {
            self.shell.end(has_shell, &mut finished);
        }
        if concerns_notebook {
            self.notebook.end(has_driver, &mut finished);
        }
        if std::mem::take(&mut self.is_replaced) {
            finished.advice.push(REPLACED_ADVICE.to_owned());
        }
        Ok(finished)
    }

    async fn write_file(&mut self, path: &Path, contents: Vec<u8>) -> io::Result<()> {
        let directories = [&["/tmp"][..], &self.directories.private].concat();
        (self.courier().await?.write(path, &contents, &directories)).await
    }

    async fn read_file(&mut self, path: &Path, range: Range<u64>) -> io::Result<FilePart> {
        self.courier().await?.read(path, range).await
    }

    async fn close(mut self: Box<Self>) -> Result<(), BackendError> {
        match &mut self.container {
            Some(container) => container.remove().await,
            None => Ok(()),
        }
    }
}
