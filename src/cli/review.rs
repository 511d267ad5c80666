//! The commit that ends `fumehood run --review`.

use serde::Serialize;

use super::{CANNOT_RUN, printer::Printer};
use crate::{
    Change, CommitStatus, RunOptions, Session, Stream, approval::render_changes, text::clean,
};

const REFUSED: u8 = 126;
const FAILED: &str = "failed";

/// What `--json` prints beside the report.
#[derive(Serialize)]
pub(super) struct Review {
    changes: Vec<Change>,
    commit: Ending,
}

#[derive(Serialize)]
struct Ending {
    status: &'static str,
    message: String,
}

impl Review {
    pub async fn of(session: &mut Session, options: &RunOptions) -> Self {
        let (changes, status, message) = match session.commit_with(options).await {
            Ok(commit) => (commit.changes, commit.status.name(), commit.message),
            // They end with the session, so they are shown if they can be.
            Err(error) => (
                session.changes().await.unwrap_or_default(),
                FAILED,
                error.to_string(),
            ),
        };
        Self {
            changes,
            commit: Ending { status, message },
        }
    }

    /// Shows the changes, unless the prompt has.
    pub fn tell(&self, printer: &Printer, has_standing_approval: bool) {
        let was_asked = [CommitStatus::Committed, CommitStatus::Denied]
            .map(CommitStatus::name)
            .contains(&self.commit.status);
        if !self.changes.is_empty() && (has_standing_approval || !was_asked) {
            printer.say("The blocks made these changes:");
            printer.output(Stream::Stderr, &render_changes(&self.changes));
        }
        printer.say(clean(&self.commit.message));
    }

    /// Blocks that succeeded are not enough for success.
    pub fn exit_code(&self, of_blocks: u8) -> u8 {
        let is_done = [CommitStatus::Committed, CommitStatus::Unchanged]
            .map(CommitStatus::name)
            .contains(&self.commit.status);
        match self.commit.status {
            _ if is_done || of_blocks != 0 => of_blocks,
            FAILED => CANNOT_RUN,
            _ => REFUSED,
        }
    }
}
