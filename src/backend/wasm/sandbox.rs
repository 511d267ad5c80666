//! One session on the wasm backend: it turns each block into a job for the engine.

use std::{collections::BTreeMap, io, ops::Range, path::Path, sync::Arc};

use async_trait::async_trait;
use fumehood_engine::{Bell, Blueprint, Idle, Job, Resident, Runtime, SITE_PACKAGES, environment};
use fumehood_kernel::{MemoryBudget, PathRules, SandboxFiles, Volumes, WORKSPACE};
use fumehood_types::{
    artifact::ArtifactCollector,
    file_call::{FileAnswer, FileCall},
    offload,
};
use parking_lot::Mutex;

use super::{
    BUNDLE, additions, advice::Adviser, channel::HostCalls, launch::Launch,
    network::ThroughGateway, packages, unavailable,
};
use crate::{
    Block, Language,
    backend::{
        Approved, BackendError, End, FilePart, Finished, RunContext, Sandbox, SessionSetup,
        state::StateTracker,
    },
    text::quote,
};

/// As in a shell.
const CANNOT_START: u8 = 126;

pub struct WasmSandbox {
    blueprint: Blueprint,
    volumes: Arc<Volumes>,
    setup: SessionSetup,
    /// The machine in which the notebook and the kept shell live. It is absent while it runs a block, so that dropping
    /// the run drops it.
    idle: Option<Idle>,
    notebook: StateTracker,
    shell: StateTracker,
}

impl WasmSandbox {
    pub fn new(runtime: Arc<Runtime>, setup: SessionSetup) -> Self {
        Self::over(Volumes::new(setup.workspace.clone()), runtime, setup)
    }

    fn over(volumes: Volumes, runtime: Arc<Runtime>, mut setup: SessionSetup) -> Self {
        setup.env.extend(additions::variable(&setup.extensions));
        if setup.workspace.is_in_review() {
            // Or `git status` would rewrite the index, and that would be a change to review.
            setup
                .env
                .insert(0, ("GIT_OPTIONAL_LOCKS".into(), "0".into()));
        }
        let volumes = Arc::new(volumes);
        Self {
            blueprint: Blueprint {
                runtime,
                volumes: Some(volumes.clone()),
                paths: Arc::new(path_rules(&setup)),
                limits: setup.limits.clone(),
                stop_on_violation: setup.stop_on_violation,
                keeps_jobs: setup.keep_shell,
            },
            volumes,
            setup,
            idle: None,
            notebook: StateTracker::default(),
            shell: StateTracker::of_shell(),
        }
    }

    fn resident_for(&self, language: Language) -> Option<Resident> {
        match language {
            Language::Python => self.setup.stateful.then_some(Resident::Notebook),
            _ => self.setup.keep_shell.then_some(Resident::Shell),
        }
    }

    /// The resident's tracker, and whether it is alive.
    fn state_of(&mut self, resident: Resident) -> (&mut StateTracker, bool) {
        let is_alive = self.idle.as_ref().is_some_and(|idle| idle.has(resident));
        match resident {
            Resident::Notebook => (&mut self.notebook, is_alive),
            Resident::Shell => (&mut self.shell, is_alive),
        }
    }

    /// The real path of the directory in which a block is to start, or a sentence on why it cannot.
    async fn directory_for(&self, block: &Block) -> Result<Vec<u8>, String> {
        let Some(given) = block.input().and_then(|it| it.cwd.clone()) else {
            return Ok(WORKSPACE.into());
        };
        let name = quote(&given);
        let found = self.with_files(move |mut files| files.directory(given.as_ref()));
        (found.await).map_err(|error| {
            format!("The block did not start, since it cannot enter the directory {name}: {error}.")
        })
    }

    async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(SandboxFiles) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let setup =
            (self.blueprint).kernel_setup(Arc::new(MemoryBudget::new(self.setup.limits.memory)));
        offload(move || work(SandboxFiles::new(setup)?)).await?
    }
}

fn path_rules(setup: &SessionSetup) -> PathRules {
    // A file added to Python's library or the helpers could stand in for one of their modules.
    let library = Path::new(SITE_PACKAGES).parent();
    let sealed = library.into_iter().chain([Path::new(additions::HELPERS)]);
    PathRules {
        strict: setup.strict_paths,
        sealed: sealed.map(Path::to_owned).collect(),
        tripwires: setup.tripwires.clone(),
        host_paths: setup.host_paths.clone(),
    }
}

#[async_trait]
impl Sandbox for WasmSandbox {
    fn runtime(&self) -> String {
        let mut runtime = format!("sha256:{}", BUNDLE.sha256);
        for pack in self.blueprint.runtime.guests.packs() {
            runtime += &format!(" {}:sha256:{}", pack.name, pack.sha256);
        }
        if let Some(digest) = self.blueprint.runtime.image.find(packages::DIGEST_PATH) {
            runtime = runtime + " packages:sha256:" + &String::from_utf8_lossy(digest.content);
        }
        runtime
    }

    async fn run(&mut self, approved: Approved, run: RunContext) -> Result<Finished, BackendError> {
        let block = approved.into_block();
        let directory = match self.directory_for(&block).await {
            Ok(directory) => directory,
            Err(why) => {
                let mut finished = Finished::new(End::Exited(CANNOT_START));
                finished.advice.push(why);
                return Ok(finished);
            }
        };
        let resident = self.resident_for(block.language());
        let launch = Launch::new(&block, resident, directory);
        let blueprint = Blueprint {
            limits: run.limits,
            ..self.blueprint.clone()
        };
        let (adviser, bell) = (Arc::new(Adviser::new(run.output)), Arc::<Bell>::default());
        let has_charts = !self.blueprint.runtime.guests.packs().is_empty();
        let artifacts = (has_charts || resident == Some(Resident::Notebook)).then(|| {
            Arc::new(Mutex::new(ArtifactCollector::new(
                blueprint.limits.max_artifacts,
            )))
        });
        let listed: BTreeMap<_, _> = self
            .setup
            .env
            .iter()
            .cloned()
            .chain(launch.variables)
            .collect();
        let mut environment = environment(&Vec::from_iter(listed));
        environment
            .extend((resident == Some(Resident::Shell)).then(|| b"FUMEHOOD_KEPT_SHELL=1".to_vec()));
        let job = Job {
            command: launch.command,
            environment,
            directory: launch.directory,
            resident: resident.map(|resident| (resident, launch.path)),
            scripts: launch.scripts,
            output: adviser.clone(),
            outside: run.gateway.map(|gateway| {
                Arc::new(ThroughGateway {
                    gateway,
                    bell: bell.clone(),
                }) as _
            }),
            channel: Some(Box::new(HostCalls::new(
                artifacts.clone(),
                run.tools,
                bell.clone(),
            ))),
            bell,
            cancel: run.cancel,
        };
        if let Some((tracker, is_alive)) = resident.map(|it| self.state_of(it)) {
            tracker.begin(is_alive);
        }
        // Any block must be able to reach a kept shell's servers. Otherwise only a resident needs its machine.
        let idle = self
            .idle
            .take_if(|_| resident.is_some() || self.setup.keep_shell);
        let (mut finished, idle) = fumehood_engine::run(&blueprint, idle, job)
            .await
            .map_err(unavailable)?;
        self.idle = idle.or(self.idle.take());
        // A guest is stopped a little after it has passed the limit.
        finished.fuel_used = (finished.fuel_used).min(blueprint.limits.fuel_budget());
        if let Some(artifacts) = artifacts {
            std::mem::take(&mut *artifacts.lock()).hand_to(&mut finished);
        }
        if let Some((tracker, is_alive)) = resident.map(|it| self.state_of(it)) {
            tracker.end(is_alive, &mut finished);
        }
        let sentences = adviser.sentences(finished.end != End::Exited(0));
        finished.advice.extend(sentences);
        Ok(finished)
    }

    async fn fork(&mut self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        let (volumes, runtime, idle) = (
            self.volumes.clone(),
            self.blueprint.runtime.clone(),
            self.idle.clone(),
        );
        let copying = offload(move || {
            let (workspace, limits) = (setup.workspace.clone(), setup.limits.clone());
            volumes.workspace().copy_to(&workspace, &limits, |copies| {
                let new = volumes
                    .copy(workspace.clone(), copies)
                    .map_err(io::Error::other)?;
                let mut copy = Self::over(new, runtime, setup);
                if let Some(idle) = idle {
                    copy.idle = idle
                        .copy(&copy.blueprint, copies)
                        .map_err(io::Error::other)?;
                }
                Ok(copy)
            })
        });
        let copied = copying.await.map_err(unavailable)?;
        let mut copy = copied.map_err(|error| BackendError::Unavailable(error.to_string()))?;
        (copy.notebook, copy.shell) = (self.notebook.clone(), self.shell.clone());
        Ok(Box::new(copy))
    }

    async fn write_file(&mut self, path: &Path, contents: Vec<u8>) -> io::Result<()> {
        let path = path.to_owned();
        self.with_files(move |mut files| files.write(&path, &contents))
            .await
    }

    async fn read_file(&mut self, path: &Path, range: Range<u64>) -> io::Result<FilePart> {
        let path = path.to_owned();
        self.with_files(move |mut files| files.read(&path, range))
            .await
    }

    async fn serve_file_call(&mut self, call: FileCall) -> io::Result<FileAnswer> {
        self.with_files(move |mut files| files.serve(call)).await
    }

    async fn close(self: Box<Self>) -> Result<(), BackendError> {
        // The end of a resident writes its mapped files back.
        match self.idle {
            Some(idle) => offload(move || drop(idle)).await.map_err(unavailable),
            None => Ok(()),
        }
    }
}
