//! What the benchmarks that criterion times have in common.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::process::Command;

use fumehood::{ApproveAll, Block, Dispatcher, DispatcherBuilder, Language, Outcome, Session};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// A dispatcher that approves everything, with its guests compiled, behind calls that block.
pub struct Bench {
    pub dispatcher: Dispatcher,
    pub runtime: Runtime,
    _logs: TempDir,
}

impl Bench {
    pub fn new(configure: impl FnOnce(DispatcherBuilder) -> DispatcherBuilder) -> Self {
        let (logs, runtime) = (TempDir::new().unwrap(), Runtime::new().unwrap());
        let builder = Dispatcher::builder(ApproveAll).audit_log(logs.path().join("audit.jsonl"));
        let dispatcher = configure(builder).build().unwrap();
        runtime.block_on(dispatcher.session().start()).unwrap();
        Self {
            dispatcher,
            runtime,
            _logs: logs,
        }
    }

    pub fn run(&self, session: &mut Session, code: &str) -> Outcome {
        let block = Block::new(Language::Python, code);
        self.runtime.block_on(session.run(block)).unwrap()
    }

    /// Opens a session, runs `code`, closes the session, and gives the output.
    pub fn run_in_new_session(&self, code: &str) -> String {
        let mut session = self.dispatcher.session();
        let output = self.run(&mut session, code).output;
        self.runtime.block_on(session.close()).unwrap();
        output
    }
}

/// The interpreter that `PYTHON` names, by its real path: a version manager's shim would add its own start.
pub fn native_python() -> String {
    let python = std::env::var("PYTHON").unwrap_or_else(|_| "python3".into());
    output_of(
        &python,
        &["-c", "import sys; print(sys.executable, end='')"],
    )
}

pub fn output_of(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
