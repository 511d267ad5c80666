//! Starts the stand-in for an Azure session pool, in `tests/azure_pool/`, and looks into it.

use std::{
    env,
    error::Error,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use fumehood::{
    Config, async_trait,
    backend::{
        Backend,
        azure::{Azure, Token, TokenProvider},
    },
};
use serde_json::Value;
use tempfile::TempDir;

use super::rig::json_lines;

pub const LEGACY: &str = "api_version = '2024-02-02-preview'";
pub const SHELL: &str = "pool = 'shell'";

/// Gives `valid-1`, `valid-2` and so on, each good for `life`.
pub struct CountingTokens {
    issued: AtomicUsize,
    life: Duration,
}

impl CountingTokens {
    pub fn lasting(seconds: u64) -> Arc<Self> {
        Arc::new(Self {
            issued: AtomicUsize::new(0),
            life: Duration::from_secs(seconds),
        })
    }
}

#[async_trait]
impl TokenProvider for CountingTokens {
    async fn token(&self, scope: &str) -> Result<Token, Box<dyn Error + Send + Sync>> {
        assert_eq!(scope, "https://dynamicsessions.io/.default");
        let number = self.issued.fetch_add(1, Ordering::SeqCst) + 1;
        let expires = SystemTime::now() + self.life;
        Ok(Token::new(format!("valid-{number}"), expires))
    }
}

pub struct Pool {
    pub endpoint: String,
    section: String,
    server: Child,
    dir: TempDir,
}

/// A command that runs one of the stand-in's scripts.
pub fn script(name: &str) -> Command {
    let mut command = Command::new(env::var_os("FUMEHOOD_TEST_PYTHON").unwrap_or("python3".into()));
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/azure_pool");
    command.arg("-B").arg(dir.join(name));
    command
}

impl Pool {
    /// A pool that suits these settings of the `[azure]` section.
    pub fn start(section: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let mut server = script("server.py")
            .arg(dir.path())
            .arg(if section.contains(SHELL) {
                "shell"
            } else {
                "python"
            })
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the stand-in pool needs python3");
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        Self {
            endpoint: lines.next().unwrap().unwrap(),
            section: section.to_owned(),
            server,
            dir,
        }
    }

    pub fn backend(&self) -> Arc<dyn Backend> {
        self.backend_with(CountingTokens::lasting(3600))
    }

    pub fn backend_with(&self, tokens: Arc<dyn TokenProvider>) -> Arc<dyn Backend> {
        let options = Config::parse(&self.settings()).unwrap().azure;
        Arc::new(Azure::with_token_provider(options, tokens).unwrap())
    }

    /// The `[azure]` section for this pool.
    pub fn settings(&self) -> String {
        format!(
            "[azure]\nendpoint = {:?}\n{}\n",
            self.endpoint, self.section
        )
    }

    /// Spoils coming requests, as `server.py` describes.
    pub fn spoil(&self, faults: impl IntoIterator<Item = Value>) {
        let lines: String = faults
            .into_iter()
            .map(|fault| format!("{fault}\n"))
            .collect();
        fs::write(self.dir.path().join("faults.jsonl"), lines).unwrap();
    }

    /// The requests so far whose "METHOD route" starts with `call`.
    pub fn requests(&self, call: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.dir.path().join("requests.jsonl"));
        let mut requests = json_lines(&log.unwrap_or_default());
        requests.retain(|request| request["call"].as_str().unwrap().starts_with(call));
        requests
    }

    /// The directories of the sessions that exist now.
    pub fn sessions(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.dir.path().join("sessions"))
            .into_iter()
            .flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Closes the server's input, which ends it and its sessions.
    pub fn stop(&mut self) {
        self.server.wait().unwrap();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.stop();
    }
}
