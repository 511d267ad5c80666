//! A dispatcher with its own audit log and alerts, and the means to wait for things.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use fumehood::{
    Alert, AlertKind, ApproveAll, Approver, Block, Config, Dispatcher, Language, Outcome, Session,
    SessionOptions, backend::Backend,
};
use serde_json::Value;
use tempfile::TempDir;

pub struct Rig {
    pub dispatcher: Dispatcher,
    pub dir: TempDir,
    alerts: Arc<Mutex<Vec<AlertKind>>>,
}

impl Rig {
    /// Approves everything. `settings` is a configuration file's text.
    pub fn new(backend: Arc<dyn Backend>, settings: &str) -> Self {
        Self::with(ApproveAll, [backend], settings)
    }

    pub fn with(
        approver: impl Approver + 'static,
        backends: impl IntoIterator<Item = Arc<dyn Backend>>,
        settings: &str,
    ) -> Self {
        let dir = TempDir::new().unwrap();
        let alerts = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&alerts);
        let mut builder = Config::parse(settings)
            .unwrap()
            .builder_without_backend(approver)
            .unwrap()
            .allow_host_execution(true)
            .audit_log(dir.path().join("audit.jsonl"))
            .alerts(move |alert: &Alert| sink.lock().unwrap().push(alert.kind));
        for backend in backends {
            builder = builder.named_backend(backend.name(), backend);
        }
        Self {
            dispatcher: builder.build().unwrap(),
            dir,
            alerts,
        }
    }

    pub fn session(&self) -> Session {
        self.dispatcher.session()
    }

    /// A work directory that the operator supplies.
    pub fn work_dir(&self) -> PathBuf {
        let path = self.dir.path().join("work");
        fs::create_dir_all(&path).unwrap();
        path
    }

    pub fn session_in_work_dir(&self) -> Session {
        let options = SessionOptions::new().work_dir(self.work_dir());
        self.dispatcher.session_with(options).unwrap()
    }

    pub fn alerts(&self) -> Vec<AlertKind> {
        self.alerts.lock().unwrap().clone()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dispatcher.audit_log()).unwrap()
    }

    /// The records of intent.
    pub fn intents(&self) -> Vec<Value> {
        let records = json_lines(&self.log()).into_iter();
        records
            .filter(|record| record["decision"].is_string())
            .collect()
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    let records = text.lines().map(|line| serde_json::from_str(line).unwrap());
    records.collect()
}

/// The backend `name`, as these settings in its section make it.
pub fn backend(name: &str, section: &str) -> Arc<dyn Backend> {
    let config = Config::parse(&format!("[{name}]\n{section}")).unwrap();
    config.make_backend(name).unwrap()
}

pub async fn python(session: &mut Session, code: &str) -> Outcome {
    let block = Block::new(Language::Python, code);
    session.run(block).await.unwrap()
}

pub async fn bash(session: &mut Session, code: &str) -> Outcome {
    session.run(Block::new(Language::Bash, code)).await.unwrap()
}

/// Runs a block that must halt the session for want of a working backend, and gives the error.
#[cfg(any(feature = "docker", feature = "azure"))]
pub async fn failure_of(rig: &Rig) -> String {
    let mut session = rig.session_in_work_dir();
    let error = session
        .run(Block::new(Language::Sh, "touch ran"))
        .await
        .unwrap_err();
    assert!(
        matches!(error, fumehood::Error::Unavailable(_)),
        "{error:?}"
    );
    assert!(session.halt().is_some());
    assert_eq!(rig.alerts(), [AlertKind::BackendUnavailable]);
    assert!(!rig.work_dir().join("ran").exists());
    error.to_string()
}

/// The standard output of a block that must have succeeded.
#[track_caller]
pub fn printed(outcome: Outcome) -> String {
    assert!(outcome.is_success(), "{outcome:#?}");
    outcome.stdout
}

/// Waits for `condition`, for far longer than it should take.
pub async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
