//! What came of a block and of a reply, and the words that tell a model what to do next.

use std::{fmt, time::Duration};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::capture::Captured;
use crate::{
    Artifact, Error, Language, Limits,
    backend::{End, Finished},
    text::{clean, shorten, wrap_untrusted},
};

/// A block can cause any number of violations and pieces of advice, with any text in them.
const MAX_SENTENCES: usize = 10;
const MAX_SENTENCE_BYTES: usize = 1024;

/// How a block ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// By itself, with its own exit code.
    Exited,
    /// At the time limit: 124.
    Timeout,
    /// At the fuel limit: 124.
    OutOfFuel,
    /// On request: 125.
    Cancelled,
    /// The approver refused it: 126.
    Denied,
    /// Validation, a budget or a halt refused it: 126.
    Rejected,
    /// It tried to reach outside the sandbox: 126.
    Violation,
    /// In a trap: 134.
    Crashed,
    /// In failure, after being refused memory: 137.
    OutOfMemory,
    /// Another block of the reply failed, or the call did, so this one never started.
    Skipped,
    /// In a batch, the sandbox itself failed. This says nothing of the block, which may or may not have run.
    Lost,
}

impl Status {
    /// The name in results and records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exited => "exited",
            Self::Timeout => "timeout",
            Self::OutOfFuel => "out_of_fuel",
            Self::Cancelled => "cancelled",
            Self::Denied => "denied",
            Self::Rejected => "rejected",
            Self::Violation => "violation",
            Self::Crashed => "crashed",
            Self::OutOfMemory => "out_of_memory",
            Self::Skipped => "skipped",
            Self::Lost => "lost",
        }
    }

    /// The exit code that goes with the status, where the block gave none.
    fn exit_code(self) -> Option<u8> {
        match self {
            Self::Exited | Self::Skipped | Self::Lost => None,
            Self::Timeout | Self::OutOfFuel => Some(124),
            Self::Cancelled => Some(125),
            Self::Denied | Self::Rejected | Self::Violation => Some(126),
            Self::Crashed => Some(134),
            Self::OutOfMemory => Some(137),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What came of one block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The block's language.
    pub language: Language,
    /// How it ended.
    pub status: Status,
    /// Its own exit code or that of its status; `None` if it was skipped or lost.
    pub exit_code: Option<u8>,
    /// What it wrote to standard output: capped, with invalid UTF-8 replaced, and otherwise raw.
    pub stdout: String,
    /// The same for standard error.
    pub stderr: String,
    /// The text for a model: both streams in order of writing, capped and cleaned, then `message`.
    pub output: String,
    /// The dispatcher's own words on an abnormal end, a refused access or something that cannot work here.
    pub message: Option<String>,
    /// Whether the middle of the output was cut.
    pub truncated: bool,
    /// Its running time, without any wait for approval or for its turn.
    pub duration_ms: f64,
    /// Fuel burnt; 0 where the backend has none.
    pub fuel_used: u64,
    /// The most memory held at once; 0 where unknown.
    pub peak_memory_bytes: u64,
    /// Paths in the work directory that it created or changed, sorted: at most 1,000.
    pub files: Vec<String>,
    /// Paths of the files and links there that it deleted, sorted: at most 1,000.
    #[serde(default)]
    pub deleted: Vec<String>,
    /// Whether it changed more files than `files` and `deleted` name.
    #[serde(default)]
    pub files_truncated: bool,
    /// Its attempts to reach outside the sandbox.
    pub violations: Vec<String>,
    /// The images, pages and other rich results that it displayed, in a stateful session.
    #[serde(default)]
    pub artifacts: Vec<Artifact>,
    /// Whether the state of the notebook or of the kept shell was lost, in this block or unreported before it.
    #[serde(default)]
    pub state_lost: bool,
}

impl Outcome {
    /// Whether the block exited with code 0.
    pub fn is_success(&self) -> bool {
        self.exit_code == Some(0)
    }

    /// `output` inside a delimiter that the block cannot forge.
    pub fn untrusted_output(&self) -> String {
        wrap_untrusted(&self.output)
    }

    /// Whether the block was handed to its backend.
    pub(crate) fn has_run(&self) -> bool {
        match self.status {
            Status::Denied | Status::Rejected | Status::Skipped => false,
            Status::Cancelled => self.duration_ms > 0.0,
            _ => true,
        }
    }

    /// Stands for a batch's job that ended in `error`.
    #[doc(hidden)]
    pub fn of_failed_job(language: Language, error: &Error) -> Self {
        let (status, lead) = match error {
            Error::Input(_) | Error::UnknownLanguage(_) | Error::File(_) => {
                (Status::Rejected, "The block did not run")
            }
            _ => (Status::Lost, "The sandbox failed"),
        };
        let mut outcome = Self::new(language, status, Captured::default());
        outcome.say(&format!(
            "{lead}: {}.",
            error.to_string().trim_end_matches('.')
        ));
        outcome
    }

    pub(super) fn skipped(language: Language) -> Self {
        Self::new(language, Status::Skipped, Captured::default())
    }

    /// A block that ended as `status` after writing `captured`.
    pub(super) fn new(language: Language, status: Status, captured: Captured) -> Self {
        Self {
            language,
            status,
            exit_code: status.exit_code(),
            stdout: captured.stdout,
            stderr: captured.stderr,
            output: captured.both,
            message: None,
            truncated: captured.truncated,
            duration_ms: 0.0,
            fuel_used: 0,
            peak_memory_bytes: 0,
            files: Vec::new(),
            deleted: Vec::new(),
            files_truncated: false,
            violations: Vec::new(),
            artifacts: Vec::new(),
            state_lost: false,
        }
    }

    /// A block that a backend ran to its end.
    pub(super) fn of_run(
        language: Language,
        finished: Finished,
        captured: Captured,
        limits: &Limits,
    ) -> Self {
        let (status, ending) = explain(&finished.end, limits);
        let mut outcome = Self::new(language, status, captured);
        if let End::Exited(code) = finished.end {
            outcome.exit_code = Some(code);
        }
        outcome.fuel_used = finished.fuel_used;
        outcome.peak_memory_bytes = finished.peak_memory_bytes;
        (outcome.files, outcome.deleted) = (finished.files, finished.deleted);
        outcome.files_truncated = finished.files_truncated;
        outcome.artifacts = finished.artifacts;
        outcome.state_lost = finished.state_lost;
        outcome.violations = bounded(&finished.violations);
        let sentences = [bounded(&finished.violations), bounded(&finished.advice)];
        if outcome.files_truncated {
            outcome.say(&format!(
                "The list of changed files is truncated: the block changed more than the {} that it names.",
                outcome.files.len() + outcome.deleted.len()
            ));
        }
        for sentence in sentences.iter().flatten().chain(&ending) {
            outcome.say(sentence);
        }
        outcome
    }

    pub(super) fn set_duration(&mut self, duration: Duration) {
        self.duration_ms = duration.as_micros() as f64 / 1000.0;
    }

    /// Adds a line to the message, and so to the output.
    pub(super) fn say(&mut self, sentence: &str) {
        let sentence = clean(&shorten(sentence, 4 * MAX_SENTENCE_BYTES));
        push_line(&mut self.output, &sentence);
        match &mut self.message {
            Some(message) => message.extend(["\n", &sentence]),
            None => self.message = Some(sentence),
        }
    }
}

fn bounded(sentences: &[String]) -> Vec<String> {
    let kept = sentences.iter().take(MAX_SENTENCES);
    kept.map(|sentence| clean(&shorten(sentence, MAX_SENTENCE_BYTES)))
        .collect()
}

fn explain(end: &End, limits: &Limits) -> (Status, Option<String>) {
    let (status, sentence) = match end {
        End::Exited(_) => return (Status::Exited, None),
        End::Timeout => (
            Status::Timeout,
            format!(
                "Timeout: the block was stopped at its time limit of {}. Make it faster, or split the work into smaller blocks.",
                humantime::format_duration(limits.timeout)
            ),
        ),
        End::OutOfFuel => (
            Status::OutOfFuel,
            format!(
                "The block was stopped after using all its fuel ({} units). Look for an endless loop, or do less in one block.",
                limits.fuel_budget()
            ),
        ),
        End::Cancelled => (Status::Cancelled, CANCELLED.to_owned()),
        End::Violation => (
            Status::Violation,
            "The block was stopped for trying to reach outside the sandbox, and the session is halted until the \
             operator resumes it. Keep to the work directory and /tmp, and tell the user what you need."
                .to_owned(),
        ),
        End::Crashed(why) => (
            Status::Crashed,
            format!(
                "The block crashed: {}. Running it unchanged will not help; try another way.",
                why.trim_end_matches('.')
            ),
        ),
        End::OutOfMemory => (
            Status::OutOfMemory,
            format!(
                "The block ran out of memory at its limit of {}. Work through the data in smaller pieces.",
                ByteSize(limits.memory)
            ),
        ),
        other => (Status::Crashed, format!("The block ended as {other:?}.")),
    };
    (status, Some(sentence))
}

pub(super) const CANCELLED: &str =
    "The block was cancelled before it finished. Do not run it again unless you are asked to.";

fn push_line(text: &mut String, line: &str) {
    end_line(text);
    text.push_str(line);
    text.push('\n');
}

fn end_line(text: &mut String) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
}

/// What came of a reply or a list of blocks. This is the object that `fumehood run --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The exit code of the last block that was not skipped; 2 in a [partial report](super::Session::partial_report).
    pub exit_code: u8,
    /// The text for a model: the blocks' outputs, capped as a whole, then the notes.
    pub output: String,
    /// An outcome for every block, in order.
    pub blocks: Vec<Outcome>,
    /// Sentences on fences that were left out and blocks that were skipped.
    pub notes: Vec<String>,
}

impl Report {
    /// The exit code when there is nothing to run or no way to run it.
    pub(crate) const CANNOT_RUN: u8 = 2;

    pub(super) fn new(blocks: Vec<Outcome>, mut notes: Vec<String>, limits: &Limits) -> Self {
        let mut output = String::new();
        let mut parts = 0;
        for block in blocks.iter().filter(|block| !block.output.is_empty()) {
            end_line(&mut output);
            output.push_str(&block.output);
            parts += 1;
        }
        if parts > 1 {
            // With room for the last block's message, which a small limit would otherwise cut.
            let limit = usize::try_from(limits.max_output).unwrap_or(usize::MAX);
            output = shorten(&output, limit.saturating_add(MAX_SENTENCE_BYTES)).into_owned();
        }
        match blocks
            .iter()
            .filter(|b| b.status == Status::Skipped)
            .count()
        {
            0 => {}
            1 => notes.push("One block that had not yet run was skipped.".into()),
            n => notes.push(format!("{n} blocks that had not yet run were skipped.")),
        }
        for note in &notes {
            push_line(&mut output, note);
        }
        let last_code = blocks.iter().rev().find_map(|block| block.exit_code);
        Self {
            exit_code: last_code.unwrap_or_default(),
            output,
            blocks,
            notes,
        }
    }

    /// `output` inside a delimiter that no block can forge.
    pub fn untrusted_output(&self) -> String {
        wrap_untrusted(&self.output)
    }
}
