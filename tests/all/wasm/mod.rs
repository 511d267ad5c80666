//! Blocks on the real wasm backend.

mod cache;
mod cxx;
mod forks;
mod hostile_escapes;
mod hostile_greed;
mod hostile_stalls;
mod loopback;
mod private_root;
mod projects;
mod python;
mod python_exit;
mod python_library;
mod python_os;
mod repositories;
mod shared_memory;
mod shell;
mod stateful;
mod stopping;
mod strained_host;
mod system_tools;
mod terminals;
mod tools;
mod word_size;

use fumehood::{
    ApproveAll, Block, DispatcherBuilder, Language, Limits, Outcome, Session, SessionOptions,
    Status,
};

use crate::support::Rig;

/// A session whose work directory is `work` in the rig's directory.
pub struct Sandbox {
    pub rig: Rig,
    pub session: Session,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::with_limits(|_| {})
    }

    pub fn with_limits(change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        Self::with_settings(|builder| builder.limits(limits))
    }

    pub fn with_settings(change: impl FnOnce(DispatcherBuilder) -> DispatcherBuilder) -> Self {
        let rig = Rig::new();
        std::fs::create_dir(rig.path("work")).unwrap();
        let options = SessionOptions::new().work_dir(rig.path("work"));
        let session = change(rig.real_builder(ApproveAll))
            .build()
            .unwrap()
            .session_with(options)
            .unwrap();
        Self { rig, session }
    }

    pub async fn python(&mut self, code: &str) -> Outcome {
        self.session
            .run(Block::new(Language::Python, dedent(code)))
            .await
            .unwrap()
    }

    pub async fn bash(&mut self, code: &str) -> Outcome {
        self.session
            .run(Block::new(Language::Bash, dedent(code)))
            .await
            .unwrap()
    }
}

/// Lets code in a test be indented with the test, starting on the line after its quote.
pub fn dedent(text: &str) -> String {
    let Some(text) = text.strip_prefix('\n') else {
        return text.to_owned();
    };
    let indent = &text[..text.len() - text.trim_start_matches(' ').len()];
    let lines = text.trim_end_matches(' ').split_inclusive('\n');
    lines
        .map(|line| line.strip_prefix(indent).unwrap_or(line))
        .collect()
}

/// Asserts that a block succeeded and printed exactly `expected`, which may be indented like code.
#[track_caller]
pub fn assert_prints(outcome: &Outcome, expected: &str) {
    let got = (outcome.status, outcome.exit_code, outcome.stdout.as_str());
    assert_eq!(
        got,
        (Status::Exited, Some(0), dedent(expected).as_str()),
        "{}",
        outcome.output
    );
}

pub async fn python_prints(code: &str, expected: &str) {
    assert_prints(&Sandbox::new().python(code).await, expected);
}

pub async fn bash_prints(code: &str, expected: &str) {
    assert_prints(&Sandbox::new().bash(code).await, expected);
}
