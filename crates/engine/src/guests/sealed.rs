//! Runs a command of our own, with no session's files in reach.

use std::{sync::Arc, time::Duration};

use fumehood_kernel::PathRules;
use fumehood_types::{End, Limits, OutputSink, Stream, text::shorten};
use parking_lot::Mutex;

use super::Runtime;
use crate::{Blueprint, Error, Job, machine::run_here};

/// Every block's environment, before what the operator lists.
pub const ENVIRONMENT: [(&str, &str); 8] = [
    ("HOME", fumehood_kernel::HOME),
    ("LANG", "C.UTF-8"),
    ("LOGNAME", "user"),
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("PWD", "/workspace"),
    ("SHELL", "/bin/bash"),
    ("TZ", "UTC"),
    ("USER", "user"),
];

/// [`ENVIRONMENT`] with the `listed` variables added or put in its place, each as `NAME=value`.
pub fn environment(listed: &[(String, String)]) -> Vec<Vec<u8>> {
    let listed = listed
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()));
    let fixed = (ENVIRONMENT.into_iter())
        .filter(|(name, _)| listed.clone().all(|(other, _)| other != *name));
    let all = fixed.chain(listed.clone());
    all.map(|(name, value)| format!("{name}={value}").into_bytes())
        .collect()
}

pub struct Command<'a> {
    /// Words with a space between them.
    line: &'a str,
    /// What to say if it fails.
    purpose: &'a str,
    pub variables: Vec<(String, String)>,
}

impl<'a> Command<'a> {
    pub fn new(line: &'a str, purpose: &'a str) -> Self {
        let variables = Vec::new();
        Self {
            line,
            purpose,
            variables,
        }
    }

    /// What the command prints. It must exit with 0.
    pub fn output(&self, runtime: Arc<Runtime>) -> Result<Vec<u8>, Error> {
        self.run(runtime, false)
    }

    /// The memory that the command offers as a snapshot.
    pub fn snapshot(&self, runtime: Arc<Runtime>) -> Result<Vec<u8>, Error> {
        self.run(runtime, true)
    }

    fn run(&self, runtime: Arc<Runtime>, wants_snapshot: bool) -> Result<Vec<u8>, Error> {
        let mut limits = Limits::default();
        (limits.timeout, limits.memory) = (Duration::from_secs(1800), 1 << 30);
        let blueprint = Blueprint {
            runtime,
            volumes: None,
            paths: Arc::new(PathRules::default()),
            limits,
            stop_on_violation: true,
            keeps_jobs: false,
        };
        let transcript = Arc::new(Transcript::default());
        let job = Job {
            command: self.line.split(' ').map(Into::into).collect(),
            environment: environment(&self.variables),
            resident: None,
            scripts: Vec::new(),
            directory: fumehood_kernel::WORKSPACE.into(),
            output: transcript.clone(),
            channel: None,
            outside: None,
            bell: Arc::default(),
            cancel: Default::default(),
        };
        let (finished, snapshot) = run_here(&blueprint, job, wants_snapshot)?;
        match finished.end {
            End::Exited(0) if !wants_snapshot => Ok(std::mem::take(&mut transcript.stdout.lock())),
            _ if !snapshot.is_empty() => Ok(snapshot),
            _ => Err(Error::Command {
                purpose: self.purpose.into(),
                reason: transcript
                    .last_line()
                    .unwrap_or_else(|| format!("{finished:?}")),
            }),
        }
    }
}

impl Runtime {
    /// Runs words with spaces between them on this thread, where nothing can be written, and returns what they print.
    pub fn run_command(self: &Arc<Self>, line: &str) -> Result<Vec<u8>, Error> {
        Command::new(line, &format!("`{line}` failed")).output(self.clone())
    }
}

#[derive(Default)]
struct Transcript {
    stdout: Mutex<Vec<u8>>,
    stderr: Mutex<Vec<u8>>,
}

impl Transcript {
    /// The last line of a traceback says what an operator needs.
    fn last_line(&self) -> Option<String> {
        let stderr = self.stderr.lock();
        String::from_utf8_lossy(&stderr)
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .map(|line| shorten(line, 500).to_string())
    }
}

impl OutputSink for Transcript {
    fn write(&self, stream: Stream, bytes: &[u8]) {
        let (mut kept, limit) = match stream {
            Stream::Stdout => (self.stdout.lock(), 1 << 28),
            Stream::Stderr => (self.stderr.lock(), 1 << 20),
        };
        if kept.len() < limit {
            kept.extend(bytes);
        }
    }
}
