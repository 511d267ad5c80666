//! A backend's init command, which goes through the gate and into the record like any block.

use super::{
    AlertKind, RunOptions, Session, Status,
    attempt::{Attempt, Failure},
};
use crate::{Block, Input, Language, text::shorten};

/// The source that prompts and records name.
const SOURCE: &str = "init_command";

const MAX_QUOTED_OUTPUT: usize = 1024;

impl Session {
    /// [`Session::preview`] for the init command, if it is due before the next block.
    #[cfg(feature = "mcp")]
    pub(crate) fn preview_init(&self) -> Option<crate::Request> {
        let command = self.backend.backend.init_command();
        let command = Block::new(Language::Sh, command.filter(|_| !self.is_initialised)?);
        let options = RunOptions {
            source: Some(SOURCE.to_owned()),
            is_operators: true,
            ..RunOptions::new()
        };
        self.preview(&command, &options)
    }

    /// Runs the init command if it is due before `block`. If it does not succeed, says why `block` cannot run.
    pub(super) async fn initialise(
        &mut self,
        block: &Block,
        options: &RunOptions,
    ) -> Result<Option<String>, Box<Failure>> {
        let Some(command) = self.backend.backend.init_command() else {
            return Ok(None);
        };
        if self.is_initialised || self.objection(block, options).is_some() {
            return Ok(None);
        }
        let command = Block::new(Language::Sh, command);
        let options = RunOptions {
            source: Some(SOURCE.to_owned()),
            on_output: None,
            place: None,
            input: Input::default(),
            is_operators: true,
            ..options.clone()
        };
        let ran = Attempt::new(self, command, &options).run().await;
        let outcome = ran.map_err(|failure| Failure::before(block, failure.error))?;
        self.is_initialised = outcome.is_success();
        // A cancelled call goes on to cancel its block.
        let is_cancelled = options.cancel.is_some_and(|token| token.is_cancelled());
        if self.is_initialised || is_cancelled {
            return Ok(None);
        }
        let why = format!(
            "The operator's init command did not succeed ({}, exit code {}): {}",
            outcome.status,
            outcome.exit_code.unwrap_or_default(),
            shorten(outcome.output.trim(), MAX_QUOTED_OUTPUT)
        );
        // A denial has had its own alert.
        if !matches!(outcome.status, Status::Denied | Status::Rejected) {
            self.alert(AlertKind::BackendUnavailable, &why);
        }
        self.halt_for(why.clone());
        Ok(Some(why))
    }
}
