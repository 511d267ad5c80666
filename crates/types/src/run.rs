//! What a running block writes, and how it ended.

use crate::Artifact;

/// Takes a block's raw output. It never blocks and keeps a bounded amount.
pub trait OutputSink: Send + Sync {
    /// Takes the next bytes of a stream; they may end in mid-character.
    fn write(&self, stream: Stream, bytes: &[u8]);
}

/// One of a block's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// How a run ended, and what it used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The way it ended.
    pub end: End,
    /// Fuel burnt; 0 where the backend has none.
    pub fuel_used: u64,
    /// The most memory held at once; 0 where unknown.
    pub peak_memory_bytes: u64,
    /// Paths in the work directory that the block created or changed, sorted.
    pub files: Vec<String>,
    /// Paths of the files and links there that it deleted, sorted.
    pub deleted: Vec<String>,
    /// Whether there were more than `files` or `deleted` names.
    pub files_truncated: bool,
    /// Attempts to reach outside the sandbox, each a sentence that names what was touched.
    pub violations: Vec<String>,
    /// Sentences that tell the model what to do about something that cannot work here.
    pub advice: Vec<String>,
    /// What a block of a stateful session displayed, within [`crate::Limits::max_artifacts`].
    pub artifacts: Vec<Artifact>,
    /// Whether the state of the notebook or of the kept shell was lost, in this block or unreported before it.
    pub state_lost: bool,
    /// Whether the backend gave up waiting for a guest that did not stop, and which may still be running.
    pub was_abandoned: bool,
}

impl Finished {
    /// The most files that a result names. A longer list would be of no use to a model.
    pub const MAX_FILES: usize = 1000;

    /// A run that ended as `end`, with nothing else to report.
    pub fn new(end: End) -> Self {
        Self {
            end,
            fuel_used: 0,
            peak_memory_bytes: 0,
            files: Vec::new(),
            deleted: Vec::new(),
            files_truncated: false,
            violations: Vec::new(),
            advice: Vec::new(),
            artifacts: Vec::new(),
            state_lost: false,
            was_abandoned: false,
        }
    }

    /// Cuts both lists to [`Finished::MAX_FILES`], with the block's `own` file always among them.
    #[doc(hidden)]
    pub fn settle_files(&mut self, own: Option<&str>) {
        self.files.retain(|name| Some(name.as_str()) != own);
        self.files.sort();
        let room = Self::MAX_FILES - usize::from(own.is_some());
        self.files_truncated |= self.files.len() > room;
        self.files.truncate(room);
        self.files.extend(own.map(str::to_owned));
        self.files_truncated |= self.deleted.len() > Self::MAX_FILES;
        self.deleted.sort();
        self.deleted.truncate(Self::MAX_FILES);
        self.files.sort();
    }
}

/// The ways in which a run ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// By itself, with this code; 128 plus the number if a signal ended it.
    Exited(u8),
    /// At the time limit.
    Timeout,
    /// At the fuel limit.
    OutOfFuel,
    /// On request.
    Cancelled,
    /// At an attempt to reach outside the sandbox, listed in [`Finished::violations`].
    Violation,
    /// In a trap, explained in these words.
    Crashed(String),
    /// In failure, after being refused memory.
    OutOfMemory,
}
