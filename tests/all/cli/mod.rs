//! The command, run as a user runs it. What no backend affects is tested on the host's, which starts fastest.

mod audit;
mod batch;
#[cfg(feature = "mcp")]
mod mcp;
mod packages;
mod review;
mod run;
mod stopping;
mod terminal;
mod wasm;

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_fumehood");
const ON_HOST: &[&str] = &["--backend", "local", "--allow-host-execution"];

/// A user's current, state and temporary directories, and the flags that choose their backend.
struct User {
    dir: TempDir,
    backend: &'static [&'static str],
}

impl User {
    fn new(backend: &'static [&'static str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("tmp")).unwrap();
        Self { dir, backend }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn log(&self) -> PathBuf {
        self.path("state/fumehood/audit.jsonl")
    }

    fn recorded(&self, event: &str, field: &str) -> Vec<String> {
        crate::support::recorded(&self.log(), event, field)
    }

    fn temporary_files(&self) -> usize {
        self.path("tmp").read_dir().unwrap().count()
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.dir.path())
            .env("XDG_STATE_HOME", self.path("state"))
            .env("TMPDIR", self.path("tmp"))
            .stdin(Stdio::null());
        command
    }

    fn fumehood(&self, args: &[&str]) -> Ran {
        self.program(BINARY).args(args).output().unwrap().into()
    }

    fn run_command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.arg("run").args(self.backend).args(args);
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        self.run_command(args).output().unwrap().into()
    }

    /// Starts a block that has made a file, has been heard from, and will not end by itself.
    fn start_endless_block(&self) -> Child {
        let mut command = self.run_command(&["--yes", "-c", ENDLESS]);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "STARTED\n");
        child
    }
}

const ENDLESS: &str =
    "import time\nopen('made', 'w').close()\nprint('started'.upper())\ntime.sleep(50)";

#[derive(Debug)]
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Ran {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    fn assert(&self, code: i32, stdout: &str) {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (code, stdout),
            "{}",
            self.stderr
        );
    }
}
