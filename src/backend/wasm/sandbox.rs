//! One session on the wasm backend: it turns a block into a command for a new kernel.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    advice::Adviser,
    engine::{self, Runtime},
    kernel::fs::{FileSystem, HOME, Script, Volumes, WORKSPACE},
    machine::{self, Job, Machine},
    notebook::Notebook,
};
use crate::{
    Block, Language,
    backend::{Approved, BackendError, End, Finished, RunContext, Sandbox, SessionSetup},
};

/// Every block's environment, before what the operator lists.
pub const ENVIRONMENT: [(&str, &str); 8] = [
    ("HOME", HOME),
    ("LANG", "C.UTF-8"),
    ("LOGNAME", "user"),
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("PWD", "/workspace"),
    ("SHELL", "/bin/bash"),
    ("TZ", "UTC"),
    ("USER", "user"),
];

pub struct WasmSandbox {
    runtime: Arc<Runtime>,
    volumes: Arc<Volumes>,
    notebook: Notebook,
    setup: SessionSetup,
}

impl WasmSandbox {
    pub fn new(runtime: Arc<Runtime>, mut setup: SessionSetup) -> Self {
        setup
            .env
            .extend(super::extended::variable(&setup.extensions));
        Self {
            runtime,
            volumes: Arc::new(Volumes::new(setup.workspace.clone())),
            notebook: Notebook::default(),
            setup,
        }
    }
}

pub fn environment(listed: &[(String, String)]) -> Vec<Vec<u8>> {
    let listed = listed
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()));
    let fixed = ENVIRONMENT
        .into_iter()
        .filter(|(name, _)| listed.clone().all(|(other, _)| other != *name));
    fixed
        .chain(listed.clone())
        .map(|(name, value)| format!("{name}={value}").into_bytes())
        .collect()
}

/// The command that runs a block, and its script unless that is a file in the work directory.
fn command(block: &Block) -> (Vec<Vec<u8>>, Option<Script>) {
    let (interpreter, extension): (&[&str], _) = match block.language() {
        Language::Python => (&["/usr/bin/python3", "-u"], "py"),
        _ => (&["/bin/bash"], "sh"),
    };
    let generated = || {
        format!(
            "block_{:08x}.{extension}",
            crc32fast::hash(block.code().as_bytes())
        )
    };
    let name = block.filename().map_or_else(generated, str::to_owned);
    let path = [WORKSPACE, b"/", name.as_bytes()].concat();
    let script = block.filename().is_none().then(|| Script {
        path: path.clone(),
        code: block.code().as_bytes().into(),
    });
    (
        interpreter
            .iter()
            .map(|&word| word.into())
            .chain([path])
            .collect(),
        script,
    )
}

#[async_trait]
impl Sandbox for WasmSandbox {
    fn runtime(&self) -> String {
        let mut runtime = format!("sha256:{}", engine::BUNDLE_SHA256);
        if let Some(digest) = self.runtime.image.find(engine::PACKAGES_DIGEST_PATH) {
            runtime = runtime + " packages:sha256:" + &String::from_utf8_lossy(digest.content);
        }
        runtime
    }

    async fn run(&mut self, approved: Approved, run: RunContext) -> Result<Finished, BackendError> {
        let block = approved.into_block();
        let (command, script) = command(&block);
        let adviser = Arc::new(Adviser::new(run.output));
        let job = Job {
            command,
            environment: environment(&self.setup.env),
            fs: FileSystem::new(
                self.runtime.image.clone(),
                Some(self.volumes.clone()),
                script,
            ),
            limits: self.setup.limits.clone(),
            stop_on_violation: self.setup.stop_on_violation,
            output: adviser.clone(),
            cancel: run.cancel,
        };
        let mut finished = if self.setup.stateful && block.language() == Language::Python {
            self.notebook
                .run(self.runtime.clone(), job, run.tools)
                .await?
        } else {
            let mut machine =
                Machine::new(self.runtime.clone(), job).map_err(engine::unavailable)?;
            machine.connect_tools(run.tools);
            let run = machine::run(machine, Machine::finish);
            run.await.map_err(engine::unavailable)?
        };
        finished
            .advice
            .extend(adviser.sentences(finished.end != End::Exited(0)));
        Ok(finished)
    }

    async fn fork(&mut self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        let copied = self.notebook.fork(self.volumes.clone(), &setup).await;
        let (notebook, volumes) =
            copied.map_err(|error| BackendError::Unavailable(error.to_string()))?;
        let mut copy = Self::new(self.runtime.clone(), setup);
        (copy.notebook, copy.volumes) = (notebook, Arc::new(volumes));
        Ok(Box::new(copy))
    }

    async fn close(self: Box<Self>) -> Result<(), BackendError> {
        Ok(())
    }
}
