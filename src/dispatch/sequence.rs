//! Runs the blocks of a reply in order, up to the first that fails.

use tokio_util::sync::CancellationToken;

use super::{
    Outcome, Report, RunOptions, Session,
    attempt::{Attempt, Failure},
};
use crate::{Block, Error, Language, Reply};

impl Session {
    /// Runs the blocks of a model's Markdown reply, as [`Session::run_all`] does. Fences that cannot run
    /// here are left out with a note, and a reply with nothing else is an error.
    pub async fn run_reply(&mut self, reply: &str, options: &RunOptions) -> Result<Report, Error> {
        self.partial_report = None;
        self.run_observed(Reply::parse(reply)?, options, |_| {})
            .await
    }

    /// Runs `blocks` in order. After the first that fails, the rest are skipped.
    ///
    /// If one of them is invalid, none runs. A block that is only cut off lets the whole ones before it run.
    pub async fn run_all(
        &mut self,
        blocks: impl IntoIterator<Item = Block>,
        options: &RunOptions,
    ) -> Result<Report, Error> {
        let blocks = blocks.into_iter().collect();
        self.run_sequence(blocks, Vec::new(), options, |_| {}).await
    }

    /// What came of each block of the latest call that ran blocks, if the audit log or the backend failed and
    /// that call returned an error. The blocks that did not run are [skipped](super::Status::Skipped).
    pub fn partial_report(&self) -> Option<&Report> {
        self.partial_report.as_ref()
    }

    /// [`Session::run_reply`], telling `observe` of each block's outcome before the next block starts.
    pub(crate) async fn run_observed(
        &mut self,
        reply: Reply,
        options: &RunOptions,
        observe: impl FnMut(&Outcome) + Send,
    ) -> Result<Report, Error> {
        let (mut blocks, mut notes) = (reply.blocks, reply.notes);
        // Replies often give a command's Windows form next to the one that is meant to run.
        let is_powershell = |block: &Block| block.language() == Language::PowerShell;
        if !self.backend.backend.supports(Language::PowerShell) && blocks.iter().any(is_powershell)
        {
            blocks.retain(|block| !is_powershell(block));
            notes.push("Blocks in powershell were not run: it is not available here.".into());
        }
        self.run_sequence(blocks, notes, options, observe).await
    }

    async fn run_sequence(
        &mut self,
        blocks: Vec<Block>,
        notes: Vec<String>,
        options: &RunOptions,
        mut observe: impl FnMut(&Outcome) + Send,
    ) -> Result<Report, Error> {
        self.partial_report = None;
        if blocks.is_empty() {
            let advice = "no runnable block: put code in a fence tagged python, bash or sh.";
            let message = [advice.to_owned()].into_iter().chain(notes);
            let message = message.collect::<Vec<_>>().join(" ");
            return Err(Error::NoRunnableBlock(message));
        }
        let blocks: Vec<_> = blocks
            .into_iter()
            .map(|it| self.with_input(it, options))
            .collect();
        let invalid = blocks
            .iter()
            .position(|block| !block.is_incomplete() && self.flaw_in(block).is_some());
        let total = blocks.len();
        let mut outcomes: Vec<Outcome> = Vec::with_capacity(total);
        let mut options = options.clone();
        let (mut has_failed, mut first_error) = (false, None);
        for (index, block) in blocks.into_iter().enumerate() {
            options.place = Some((index + 1, total));
            let is_skipped = has_failed || invalid.is_some_and(|invalid| invalid != index);
            let attempted = if is_skipped {
                Attempt::new(self, block, &options).skip().await
            } else {
                self.attempt(block, &options).await
            };
            let outcome = attempted.unwrap_or_else(|failure| {
                let Failure { error, outcome } = *failure;
                first_error.get_or_insert(error);
                // The rest are recorded as skipped, but like a cancelled call they wait for no stalled log.
                options.cancel.insert(CancellationToken::new()).cancel();
                outcome
            });
            has_failed |= first_error.is_some() || !(is_skipped || outcome.is_success());
            observe(&outcome);
            outcomes.push(outcome);
        }
        match first_error {
            Some(error) => Err(self.cut_short(outcomes, notes, error)),
            None => Ok(Report::new(outcomes, notes, &self.limits)),
        }
    }

    /// Keeps the outcomes of a call that ends in `error`, and has that say which blocks ran.
    pub(super) fn cut_short(
        &mut self,
        outcomes: Vec<Outcome>,
        notes: Vec<String>,
        error: Error,
    ) -> Error {
        let ran = outcomes.iter().filter(|it| it.has_run()).count();
        let account = match (ran, outcomes.len()) {
            (0, _) => "; no block ran".to_owned(),
            // The error says so itself.
            (1, 1) => String::new(),
            (1, total) => format!("; only block 1 of {total} ran"),
            (ran, total) if ran == total => format!("; all {total} blocks ran"),
            (ran, total) => format!("; only the first {ran} of {total} blocks ran"),
        };
        let mut report = Report::new(outcomes, notes, &self.limits);
        report.exit_code = Report::CANNOT_RUN;
        self.partial_report = Some(report);
        match error {
            Error::Audit(why) => Error::Audit(why + &account),
            error => error,
        }
    }
}
