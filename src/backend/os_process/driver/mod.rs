//! The host's end of the line to the driver.
//!
//! The driver is the Python program in `program/`. It runs beside a session's blocks, and holds what outlives them:
//! a notebook, in an ipykernel, and a kept shell. A block can take it over, so nothing that it sends is trusted, in
//! size or in form.

mod program;

use std::{pin::Pin, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::timeout,
};

pub(crate) use self::program::{Duties, LAUNCHER, Work};
use crate::{
    Limits,
    artifact::ArtifactCollector,
    backend::{BackendError, End, OutputSink, Stream},
    text::{clean, shorten},
};

/// How long the driver and its notebook may take to start, which is not counted against a block.
const START_PATIENCE: Duration = Duration::from_secs(120);
/// How long the driver may take to accept a block, and an interrupted block to end.
const PATIENCE: Duration = Duration::from_secs(2);

/// The largest piece of output that the driver sends.
const CHUNK_BYTES: u64 = 64 << 10;
const MAX_HEADER_BYTES: usize = 64;
const MAX_COMPLAINT_BYTES: usize = 4096;

pub(crate) type Input = Pin<Box<dyn AsyncWrite + Send>>;
pub(crate) type Output = BoxStream<'static, (Stream, Vec<u8>)>;

/// What became of a block.
pub(crate) struct Ran {
    pub end: End,
    pub artifacts: ArtifactCollector,
    /// Whether the driver is ready for more. If not, the caller must end all its processes.
    pub is_alive: bool,
}

pub(crate) struct Driver {
    input: Input,
    output: Output,
    unread: Vec<u8>,
    /// The end of what the driver wrote to its own standard error.
    complaint: Vec<u8>,
    max_artifacts: u64,
    has_shell: bool,
}

impl Driver {
    /// Feeds a launched driver its `script`, and waits until it is ready.
    pub async fn start(
        (input, output): (Input, Output),
        script: &str,
        duties: Duties,
        limits: &Limits,
    ) -> Result<Self, BackendError> {
        let mut driver = Self {
            input,
            output,
            unread: Vec::new(),
            complaint: Vec::new(),
            max_artifacts: limits.max_artifacts,
            has_shell: false,
        };
        let starting = async {
            // A launcher that fails before it reads says why in its output.
            let _ = driver.write(script.as_bytes()).await;
            loop {
                match driver.next_message().await? {
                    (kind, _) if kind == "ready" => return Some(()),
                    (_, text) => driver.note_complaint(&text),
                }
            }
        };
        let cause = match timeout(START_PATIENCE, starting).await {
            Ok(Some(())) => return Ok(driver),
            Ok(None) => clean(&shorten(
                String::from_utf8_lossy(&driver.complaint).trim(),
                1024,
            )),
            Err(_) => format!("it was not ready after {} s", START_PATIENCE.as_secs()),
        };
        let need = if duties.notebook {
            "a stateful session needs ipykernel"
        } else {
            "a kept shell needs python3"
        };
        Err(BackendError::Unavailable(format!(
            "{need}, which did not start: {cause}"
        )))
    }

    /// Whether it had a kept shell when the last block ended.
    #[cfg(feature = "docker")]
    pub fn has_shell(&self) -> bool {
        self.has_shell
    }

    /// Runs `work` until it ends or `stop` resolves, and then interrupts it.
    pub async fn run(
        &mut self,
        work: Work<'_>,
        output: &dyn OutputSink,
        stop: impl Future<Output = End>,
    ) -> Ran {
        let mut artifacts = ArtifactCollector::new(self.max_artifacts);
        let request = format!("{}\n", work.request());
        let answer = async {
            self.write(request.as_bytes()).await?;
            self.follow(output, &mut artifacts).await
        };
        let stopped = tokio::select! {
            answer = answer => Err(answer),
            cause = stop => Ok(cause),
        };
        let (end, is_alive) = match stopped {
            Err(Some((code, is_alive))) => (End::Exited(code), is_alive),
            Err(None) => (End::Crashed("the line to its driver broke".into()), false),
            Ok(End::Violation) => (End::Violation, false),
            Ok(cause) => {
                let interruption = async {
                    self.write(b"\n").await?;
                    self.follow(output, &mut artifacts).await
                };
                (
                    cause,
                    matches!(timeout(PATIENCE, interruption).await, Ok(Some((_, true)))),
                )
            }
        };
        Ran {
            end,
            artifacts,
            is_alive,
        }
    }

    async fn write(&mut self, bytes: &[u8]) -> Option<()> {
        self.input.write_all(bytes).await.ok()?;
        self.input.flush().await.ok()
    }

    /// The block's exit code, and whether the driver is alive.
    async fn follow(
        &mut self,
        output: &dyn OutputSink,
        artifacts: &mut ArtifactCollector,
    ) -> Option<(u8, bool)> {
        loop {
            let (kind, data) = self.next_message().await?;
            match kind.as_str() {
                "out" => output.write(Stream::Stdout, &data),
                "err" => output.write(Stream::Stderr, &data),
                "large" => artifacts.note_too_large(),
                "done" | "done-with-shell" | "died" => {
                    self.has_shell = kind == "done-with-shell";
                    return Some((str::from_utf8(&data).ok()?.parse().ok()?, kind != "died"));
                }
                media_type => artifacts.add(media_type.as_bytes(), &data),
            }
        }
    }

    /// `None` if the driver is gone or makes no sense. A call may be dropped halfway.
    async fn next_message(&mut self) -> Option<(String, Vec<u8>)> {
        loop {
            let head = &self.unread[..self.unread.len().min(MAX_HEADER_BYTES)];
            if let Some(end) = head.iter().position(|&byte| byte == b'\n') {
                let (kind, length) = str::from_utf8(&head[..end]).ok()?.split_once(' ')?;
                let length = length
                    .parse::<u64>()
                    .ok()
                    .filter(|&length| length <= self.max_artifacts.max(CHUNK_BYTES))?;
                let range = end + 1..end + 1 + usize::try_from(length).ok()?;
                if let Some(data) = self.unread.get(range.clone()) {
                    let message = (kind.to_owned(), data.to_vec());
                    self.unread.drain(..range.end);
                    return Some(message);
                }
            } else if head.len() == MAX_HEADER_BYTES {
                return None;
            }
            match self.output.next().await? {
                (Stream::Stdout, bytes) => self.unread.extend(bytes),
                (Stream::Stderr, bytes) => self.note_complaint(&bytes),
            }
        }
    }

    fn note_complaint(&mut self, bytes: &[u8]) {
        self.complaint.extend(bytes);
        self.complaint
            .drain(..self.complaint.len().saturating_sub(MAX_COMPLAINT_BYTES));
    }
}
