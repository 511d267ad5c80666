//! A backend that does what each line of a block says, so that tests can cause faults and endings at will.

use std::sync::Arc;

use fumehood::{
    Language, Limits, Stream, async_trait,
    backend::{Approved, Backend, BackendError, End, Finished, RunContext, Sandbox, SessionSetup},
};
use parking_lot::{Mutex, MutexGuard};

#[derive(Clone, Debug, Default)]
pub struct Scripted {
    pub on_host: bool,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Debug, Default)]
pub struct Seen {
    pub is_down: bool,
    pub opened: usize,
    pub closed: usize,
    pub ran: Vec<String>,
    pub env: Vec<(String, String)>,
}

impl Scripted {
    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }

    /// Waits until `count` blocks have started.
    pub async fn started(&self, count: usize) {
        while self.seen().ran.len() < count {
            tokio::task::yield_now().await;
        }
    }
}

#[async_trait]
impl Backend for Scripted {
    fn name(&self) -> &'static str {
        "scripted"
    }

    fn supports(&self, language: Language) -> bool {
        language != Language::PowerShell
    }

    fn runs_on_host(&self) -> bool {
        self.on_host
    }

    async fn describe(&self, limits: &Limits) -> Result<String, BackendError> {
        Ok(format!("scripted, {:?}", limits.timeout))
    }

    async fn open(&self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        let mut seen = self.seen();
        if seen.is_down {
            return Err(BackendError::Unavailable("the script is down".into()));
        }
        seen.opened += 1;
        seen.env = setup.env.clone();
        Ok(Box::new(Stage(self.clone(), setup)))
    }
}

struct Stage(Scripted, SessionSetup);

#[async_trait]
impl Sandbox for Stage {
    fn runtime(&self) -> String {
        "sha256:5c21".into()
    }

    async fn run(&mut self, approved: Approved, run: RunContext) -> Result<Finished, BackendError> {
        let block = approved.into_block();
        self.0.seen().ran.push(block.code().to_owned());
        let mut finished = Finished::new(End::Exited(0));
        let write = |stream, bytes: &[u8]| run.output.write(stream, bytes);
        for line in block.code().lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("out", text) => write(Stream::Stdout, format!("{text}\n").as_bytes()),
                ("err", text) => write(Stream::Stderr, format!("{text}\n").as_bytes()),
                ("out-bytes", list) => write(Stream::Stdout, &bytes(list)),
                ("err-bytes", list) => write(Stream::Stderr, &bytes(list)),
                ("exit", code) => finished.end = End::Exited(code.parse().unwrap()),
                ("timeout", _) => finished.end = End::Timeout,
                ("abandon", _) => (finished.end, finished.was_abandoned) = (End::Timeout, true),
                ("no-fuel", _) => finished.end = End::OutOfFuel,
                ("no-memory", _) => finished.end = End::OutOfMemory,
                ("crash", why) => finished.end = End::Crashed(why.into()),
                ("hang", _) => {
                    run.cancel.cancelled().await;
                    finished.end = End::Cancelled;
                }
                ("deaf", _) => std::future::pending().await,
                ("violate", what) => {
                    finished.violations.push(what.into());
                    if self.1.stop_on_violation {
                        finished.end = End::Violation;
                        break;
                    }
                }
                ("break", _) => return Err(BackendError::Unavailable("the script broke".into())),
                ("panic", _) => panic!("the script says so"),
                _ => {}
            }
        }
        Ok(finished)
    }

    async fn close(self: Box<Self>) -> Result<(), BackendError> {
        self.0.seen().closed += 1;
        Ok(())
    }
}

/// Reads `[1, 2, 3]`.
fn bytes(list: &str) -> Vec<u8> {
    serde_json::from_str(list).unwrap()
}
