//! Runs blocks directly on the host. It isolates nothing.

mod library;
mod notebook;
mod process;

use std::{
    env,
    ffi::OsString,
    path::{self, Path, PathBuf},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::{
    library::Library,
    notebook::{DUTIES, HostNotebook},
};
use super::{
    Approved, Backend, BackendError, BlockSetting, End, Extension, Finished, RunContext, Sandbox,
    SessionSetup,
    os_process::{
        Launch, Watch,
        driver::{LAUNCHER, Work},
        off_thread, work_dir_error,
    },
    state::StateTracker,
};
use crate::{Block, Language, Limits};

/// Where blocks look for programs. The host's own `PATH` is not passed on.
const SYSTEM_PATH: [&str; 4] = ["/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin"];

/// The settings of the host backend: the `[local]` table of the configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LocalOptions {
    /// An existing Python virtual environment to run blocks in.
    pub virtual_env: Option<PathBuf>,
}

/// The backend that runs blocks on the host, with all the rights of the host's user.
#[derive(Clone, Debug)]
pub struct Local {
    virtual_env: Option<PathBuf>,
    path: Vec<PathBuf>,
}

impl Local {
    /// Makes the backend. A dispatcher takes it only with
    /// [`allow_host_execution`](crate::DispatcherBuilder::allow_host_execution).
    pub fn new(options: LocalOptions) -> Self {
        let virtual_env = options
            .virtual_env
            .map(|dir| path::absolute(&dir).unwrap_or(dir));
        let mut path: Vec<_> = virtual_env.iter().map(|dir| dir.join("bin")).collect();
        path.extend(SYSTEM_PATH.map(PathBuf::from));
        // An interpreter that is installed elsewhere brings only its own directory along.
        let host_path = env::var_os("PATH").unwrap_or_default();
        for program in ["python3", "bash", "pwsh"] {
            if !path.iter().any(|dir| holds(dir, program)) {
                path.extend(
                    env::split_paths(&host_path)
                        .find(|dir| dir.is_absolute() && holds(dir, program)),
                );
            }
        }
        Self { virtual_env, path }
    }

    fn find(&self, program: &str) -> Option<PathBuf> {
        let dir = self.path.iter().find(|dir| holds(dir, program))?;
        Some(dir.join(program))
    }

    fn check_virtual_env(&self) -> Result<(), BackendError> {
        match &self.virtual_env {
            Some(dir) if !holds(&dir.join("bin"), "python3") => {
                Err(BackendError::Unavailable(format!(
                    "the local backend's virtual environment {} has no bin/python3; make it with `python3 -m venv`",
                    dir.display()
                )))
            }
            _ => Ok(()),
        }
    }

    fn interpreters(&self) -> String {
        let found: Vec<_> = ["python3", "bash", "pwsh"]
            .iter()
            .filter_map(|program| Some(self.find(program)?.display().to_string()))
            .collect();
        found.join(", ")
    }

    fn environment(
        &self,
        home: &Path,
        setup: &SessionSetup,
    ) -> Result<Vec<(OsString, OsString)>, BackendError> {
        let path = env::join_paths(&self.path).map_err(|error| {
            BackendError::Unavailable(format!("the local backend cannot make a PATH: {error}"))
        })?;
        let mut variables: Vec<(OsString, OsString)> = vec![
            ("PATH".into(), path),
            ("HOME".into(), home.into()),
            ("TMPDIR".into(), home.into()),
            ("LANG".into(), "C.UTF-8".into()),
            (
                "FUMEHOOD_DESCRIPTORS".into(),
                setup.limits.descriptors.to_string().into(),
            ),
        ];
        if let Some(dir) = &self.virtual_env {
            variables.push(("VIRTUAL_ENV".into(), dir.into()));
        }
        let listed = setup.env.iter();
        variables.extend(listed.map(|(name, value)| (name.into(), value.into())));
        Ok(variables)
    }
}

fn holds(dir: &Path, program: &str) -> bool {
    let file = dir.join(program);
    file.is_file() && rustix::fs::access(&file, rustix::fs::Access::EXEC_OK).is_ok()
}

#[async_trait]
impl Backend for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn runs_on_host(&self) -> bool {
        true
    }

    fn takes(&self, extension: Extension) -> bool {
        matches!(extension, Extension::Packages | Extension::Helpers)
    }

    fn can_keep_state(&self) -> bool {
        true
    }

    fn heeds(&self, setting: BlockSetting) -> bool {
        matches!(setting, BlockSetting::Input | BlockSetting::Timeout)
    }

    fn supports(&self, language: Language) -> bool {
        let program = match language {
            Language::Python => "python3",
            Language::Bash => "bash",
            Language::Sh => "sh",
            Language::PowerShell => "pwsh",
            _ => return false,
        };
        self.find(program).is_some()
    }

    async fn describe(&self, limits: &Limits) -> Result<String, BackendError> {
        Ok(format!(
            "Code runs directly on the user's computer, with no sandbox, using {}. Each block is a fresh \
             process and may take {}. Files in the current directory persist between blocks.",
            self.interpreters(),
            humantime::format_duration(limits.timeout)
        ))
    }

    async fn check(&self) -> Result<String, BackendError> {
        self.check_virtual_env()?;
        Ok(self.interpreters())
    }

    async fn open(&self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        self.check_virtual_env()?;
        let home = setup.workspace.scratch_path().map_err(work_dir_error)?;
        let library = Library::new(setup.extensions.clone(), &home);
        let mut environment = self.environment(&home, &setup)?;
        environment.extend(library.iter().flat_map(Library::variables));
        Ok(Box::new(HostSession {
            runtime: format!("host: {}", self.interpreters()),
            environment,
            library,
            scripts: home.join(".fumehood").to_string_lossy().into_owned(),
            notebook: None,
            tracker: StateTracker::default(),
            setup,
        }))
    }
}

struct HostSession {
    setup: SessionSetup,
    runtime: String,
    environment: Vec<(OsString, OsString)>,
    library: Option<Library>,
    scripts: String,
    /// Absent while a block runs in it, so that dropping the run kills it.
    notebook: Option<HostNotebook>,
    tracker: StateTracker,
}

impl HostSession {
    fn launch(&self, launcher: &str, block: &Block) -> Launch {
        Launch::new(launcher, block, block.filename(), &self.scripts)
    }

    async fn run_cell(
        &mut self,
        code: &str,
        dir: &Path,
        watch: Watch,
        run: RunContext,
    ) -> Result<Finished, BackendError> {
        let has_notebook = self.notebook.is_some();
        let mut notebook = match self.notebook.take() {
            Some(notebook) => notebook,
            None => {
                let driver = self.launch(LAUNCHER, &DUTIES.program(&self.setup.limits));
                let starting =
                    HostNotebook::start(driver, dir, &self.environment, &self.setup.limits);
                match run.cancel.run_until_cancelled(starting).await {
                    Some(notebook) => notebook?,
                    None => return Ok(Finished::new(End::Cancelled)),
                }
            }
        };
        self.tracker.begin(has_notebook);
        let stop = async { watch.stop(&run.cancel).await.into() };
        let ran = notebook
            .driver
            .get_mut()
            .run(Work::Cell(code), &*run.output, stop)
            .await;
        self.notebook = ran.is_alive.then_some(notebook);
        let mut finished = watch.finish(ran.end).await?;
        ran.artifacts.hand_to(&mut finished);
        self.tracker.end(ran.is_alive, &mut finished);
        Ok(finished)
    }
}

#[async_trait]
impl Sandbox for HostSession {
    fn runtime(&self) -> String {
        self.runtime.clone()
    }

    async fn run(&mut self, approved: Approved, run: RunContext) -> Result<Finished, BackendError> {
        let block = approved.into_block();
        if let Some(library) = self.library.clone() {
            self.library = Some(off_thread(|| library.refreshed()).await?);
        }
        let workspace = &self.setup.workspace;
        let path = workspace.host_path().map_err(work_dir_error)?;
        let watch = Watch::begin(workspace, &run.limits).await?;
        if self.setup.stateful && block.language() == Language::Python {
            return self.run_cell(block.code(), &path, watch, run).await;
        }
        let launch = self.launch(include_str!("launcher.sh"), &block);
        let stop = watch.stop(&run.cancel);
        let end = process::run(launch, &path, &self.environment, &*run.output, stop)
            .await
            .map_err(process::cannot_run)?;
        watch.finish(end).await
    }

    async fn close(self: Box<Self>) -> Result<(), BackendError> {
        Ok(())
    }
}
