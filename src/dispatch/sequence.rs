//! Runs the blocks of a reply in order, up to the first that fails.

use super::{Outcome, Report, RunOptions, Session, attempt::Attempt};
use crate::{Block, Error, Language, Reply};

impl Session {
    /// Runs the blocks of a model's Markdown reply, as [`Session::run_all`] does. Fences that cannot run
    /// here are left out with a note, and a reply with nothing else is an error.
    pub async fn run_reply(&mut self, reply: &str, options: &RunOptions) -> Result<Report, Error> {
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
        if blocks.is_empty() {
            let advice = "no runnable block: put code in a fence tagged python, bash or sh.";
            let message = [advice.to_owned()].into_iter().chain(notes);
            let message = message.collect::<Vec<_>>().join(" ");
            return Err(Error::NoRunnableBlock(message));
        }
        let invalid = blocks
            .iter()
            .position(|block| !block.is_incomplete() && self.flaw_in(block).is_some());
        let mut outcomes: Vec<Outcome> = Vec::with_capacity(blocks.len());
        let mut has_failed = false;
        let mut blocks = blocks.into_iter().enumerate();
        while let Some((index, block)) = blocks.next() {
            let outcome = if has_failed || invalid.is_some_and(|invalid| invalid != index) {
                Attempt::new(self, block, options).skip()?
            } else {
                let outcome = self.run_with(block, options).await.inspect_err(|_| {
                    // The first error is the one to report, even if the log is what failed.
                    let mut skip = |block| Attempt::new(self, block, options).skip().map(drop);
                    let _ = blocks.try_for_each(|(_, block)| skip(block));
                })?;
                has_failed = !outcome.is_success();
                outcome
            };
            observe(&outcome);
            outcomes.push(outcome);
        }
        Ok(Report::new(outcomes, notes, &self.limits))
    }
}
