//! The host's end of the line to `driver.py`, which runs a stateful session's blocks in an ipykernel.
//!
//! A block can take the driver over, so nothing that it sends is trusted, in size or in form.

use std::{pin::Pin, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use crate::{
    Block, Language, Limits,
    artifact::ArtifactCollector,
    backend::{BackendError, End, OutputSink, Stream},
    text::{clean, shorten},
};

/// Goes after `launch.sh`, for the driver and for the shell blocks that it runs.
pub(crate) const LAUNCHER: &str = include_str!("launcher.sh");

/// How long a kernel may take to start, which is not counted against a block.
const START_PATIENCE: Duration = Duration::from_secs(120);
/// How long the driver may take to accept a block, and an interrupted block to end.
const PATIENCE: Duration = Duration::from_secs(2);

/// The largest piece of output that the driver sends.
const CHUNK_BYTES: u64 = 64 << 10;
const MAX_HEADER_BYTES: usize = 64;
const MAX_COMPLAINT_BYTES: usize = 4096;

pub(crate) type Input = Pin<Box<dyn AsyncWrite + Send>>;
pub(crate) type Output = BoxStream<'static, (Stream, Vec<u8>)>;

/// The driver, to be launched as any Python block is, but with [`LAUNCHER`].
pub(crate) fn driver() -> Block {
    Block::new(Language::Python, include_str!("driver.py"))
}

/// What the driver is to run.
pub(crate) enum Work<'a> {
    Cell(&'a str),
    #[cfg(feature = "docker")]
    Command {
        argv: &'a [String],
        stdin: &'a str,
    },
}

/// What became of it.
pub(crate) struct Ran {
    pub end: End,
    pub artifacts: ArtifactCollector,
    /// Whether the kernel is ready for more. If not, the caller must end all its processes.
    pub is_alive: bool,
}

pub(crate) struct Notebook {
    input: Input,
    output: Output,
    unread: Vec<u8>,
    /// The end of what the driver wrote to its own standard error.
    complaint: Vec<u8>,
    limit: u64,
    /// Whether every process that the driver can signal is a block's.
    is_contained: bool,
}

impl Notebook {
    /// Feeds a launched driver its `script`, and waits until its kernel is ready.
    pub async fn start(
        (input, output): (Input, Output),
        script: &str,
        limits: &Limits,
        is_contained: bool,
    ) -> Result<Self, BackendError> {
        let mut notebook = Self {
            input,
            output,
            unread: Vec::new(),
            complaint: Vec::new(),
            limit: limits.max_artifacts,
            is_contained,
        };
        let starting = async {
            // A launcher that fails before it reads says why in its output.
            let _ = notebook.write(script.as_bytes()).await;
            loop {
                match notebook.next_message().await? {
                    (kind, _) if kind == "ready" => return Some(()),
                    (_, text) => notebook.note_complaint(&text),
                }
            }
        };
        let cause = match timeout(START_PATIENCE, starting).await {
            Ok(Some(())) => return Ok(notebook),
            Ok(None) => clean(&shorten(
                String::from_utf8_lossy(&notebook.complaint).trim(),
                1024,
            )),
            Err(_) => format!("it was not ready after {} s", START_PATIENCE.as_secs()),
        };
        Err(BackendError::Unavailable(format!(
            "a stateful session needs ipykernel, which did not start: {cause}"
        )))
    }

    /// Runs `work` until it ends or `stop` resolves, and then interrupts it.
    pub async fn run(
        &mut self,
        work: Work<'_>,
        output: &dyn OutputSink,
        stop: impl Future<Output = End>,
    ) -> Ran {
        let mut artifacts = ArtifactCollector::new(self.limit);
        let request = format!("{}\n", self.request(work));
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
            Err(None) => (End::Crashed("the line to its kernel broke".into()), false),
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

    fn request(&self, work: Work<'_>) -> Value {
        let mut request = match work {
            Work::Cell(code) => json!({"code": code, "limit": self.limit}),
            #[cfg(feature = "docker")]
            Work::Command { argv, stdin } => json!({"argv": argv, "stdin": stdin}),
        };
        request["contained"] = self.is_contained.into();
        request
    }

    async fn write(&mut self, bytes: &[u8]) -> Option<()> {
        self.input.write_all(bytes).await.ok()?;
        self.input.flush().await.ok()
    }

    /// The block's exit code, and whether the kernel is alive.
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
                "done" | "died" => {
                    return Some((str::from_utf8(&data).ok()?.parse().ok()?, kind == "done"));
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
                    .filter(|&length| length <= self.limit.max(CHUNK_BYTES))?;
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
