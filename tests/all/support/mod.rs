//! What several topics' tests share.

pub mod scripted;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use fumehood::{
    Alert, AlertKind, ApproveAll, Approver, Block, Dispatcher, DispatcherBuilder, Language, Limits,
    Session, SessionOptions,
    audit::{Reader, Record},
};
use parking_lot::Mutex;
use proptest::test_runner::{Config, RngSeed};
use scripted::Scripted;
use tempfile::TempDir;

/// A directory with an audit log, a scripted backend, and the alerts that were raised.
pub struct Rig {
    pub dir: TempDir,
    pub backend: Scripted,
    alerts: Arc<Mutex<Vec<Alert>>>,
}

impl Rig {
    pub fn new() -> Self {
        Self {
            dir: tempfile::tempdir().unwrap(),
            backend: Scripted::default(),
            alerts: Arc::default(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn log(&self) -> PathBuf {
        self.path("audit.jsonl")
    }

    /// A builder on the default backend.
    pub fn real_builder(&self, approver: impl Approver + 'static) -> DispatcherBuilder {
        let alerts = self.alerts.clone();
        Dispatcher::builder(approver)
            .audit_log(self.log())
            .alerts(move |alert: &Alert| alerts.lock().push(alert.clone()))
    }

    /// A builder on the scripted backend.
    pub fn builder(&self, approver: impl Approver + 'static) -> DispatcherBuilder {
        self.real_builder(approver).backend(self.backend.clone())
    }

    /// A dispatcher on the scripted backend that approves everything.
    pub fn dispatcher(&self) -> Dispatcher {
        self.builder(ApproveAll).build().unwrap()
    }

    pub fn session_with_limits(&self, limits: Limits) -> Session {
        let options = SessionOptions::new().limits(limits);
        self.dispatcher().session_with(options).unwrap()
    }

    pub fn alerts(&self) -> Vec<AlertKind> {
        self.alerts.lock().iter().map(|alert| alert.kind).collect()
    }

    pub fn records(&self, event: &str) -> Vec<Record> {
        records(&self.log(), event)
    }

    /// One text field of every record of a kind.
    pub fn recorded(&self, event: &str, field: &str) -> Vec<String> {
        recorded(&self.log(), event, field)
    }
}

/// The records of one kind, from a log whose chain must hold.
pub fn records(log: &Path, event: &str) -> Vec<Record> {
    let all = Reader::open(log).unwrap().map(Result::unwrap);
    all.filter(|record| record.event == event).collect()
}

pub fn recorded(log: &Path, event: &str, field: &str) -> Vec<String> {
    let text = |record: &Record| record.text(field).unwrap_or("(none)").to_owned();
    records(log, event).iter().map(text).collect()
}

pub fn python(code: impl AsRef<str>) -> Block {
    Block::new(Language::Python, code)
}

/// The archive of the programs that only tests run, built now if need be.
pub fn tests_bundle() -> PathBuf {
    let built = Command::new("python3")
        .args(["runtimes/build.py", "--tests"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(std::process::Stdio::inherit())
        .output()
        .unwrap();
    assert!(built.status.success(), "the tests' bundle did not build");
    String::from_utf8(built.stdout).unwrap().trim_end().into()
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x00f0_0d5e),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Long enough for a first compilation on a busy machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

const CHILD: &str = "FUMEHOOD_TEST_CHILD_DIR";

/// Runs the calling test again in a process of its own, where [`child_dir`] gives `dir`. Its temporary
/// directory is `dir` too, and a write past a file size limit fails instead of killing it.
pub fn child(dir: &Path) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .envs([(CHILD, dir), ("TMPDIR", dir)])
        .stdout(std::process::Stdio::piped());
    command
}

pub fn child_dir() -> Option<PathBuf> {
    std::env::var_os(CHILD).map(PathBuf::from)
}

pub fn assert_passed(child: std::process::Child) {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("ok. 1 passed"), "{text}");
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// Says that this test was skipped, where the harness cannot hide it.
pub fn skip(why: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let line = format!("SKIPPED {test}: {why}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// [`skip`], for what CI must have.
pub fn skip_outside_ci(why: &str) {
    assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "{why}");
    skip(why);
}
