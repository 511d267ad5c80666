//! The host's end of the line to `keeper.sh`, a container's main process.

use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;

/// How long the keeper may take to answer, as it shares its CPU allowance with the block.
const PATIENCE: Duration = Duration::from_secs(10);

/// More than any answer or complaint of the keeper's.
const MAX_UNREAD: usize = 4096;

/// What the kernel has counted in a container since it started.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    /// Processes killed for want of memory.
    pub oom_kills: u64,
    /// Packets and connections that had no route.
    pub unrouted: u64,
    /// Processes of blocks that are there now.
    pub processes: u64,
}

/// An attachment to the keeper. Dropping it stops the container.
pub(super) struct Keeper {
    line: AttachContainerResults,
    unread: Vec<u8>,
    unanswered: usize,
    /// What the container wrote to standard error, which explains a failure to start.
    pub complaint: String,
}

impl Keeper {
    pub fn new(line: AttachContainerResults) -> Self {
        Self {
            line,
            unread: Vec::new(),
            unanswered: 0,
            complaint: String::new(),
        }
    }

    /// The counts now, or `None` if the keeper is gone. A call may be dropped halfway.
    pub async fn counts(&mut self) -> Option<Counts> {
        tokio::time::timeout(PATIENCE, self.ask()).await.ok()?
    }

    async fn ask(&mut self) -> Option<Counts> {
        // A keeper that has exited may still have a complaint to read.
        let _ = self.line.input.write_all(b"\n").await;
        self.unanswered += 1;
        loop {
            while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let answer: Vec<_> = self.unread.drain(..=end).collect();
                self.unanswered -= 1;
                if self.unanswered == 0 {
                    return parse(str::from_utf8(&answer).ok()?);
                }
            }
            match self.line.output.next().await?.ok()? {
                LogOutput::StdOut { message } if self.unread.len() < MAX_UNREAD => {
                    self.unread.extend_from_slice(&message);
                }
                LogOutput::StdErr { message } if self.complaint.len() < MAX_UNREAD => {
                    self.complaint.push_str(&String::from_utf8_lossy(&message));
                }
                _ => {}
            }
        }
    }
}

fn parse(answer: &str) -> Option<Counts> {
    let mut numbers = answer.split_whitespace().map(|word| word.parse().ok());
    Some(Counts {
        oom_kills: numbers.next()??,
        unrouted: numbers.next()??,
        processes: numbers.next()??,
    })
}
