//! Tells a model when a stateful session's variables are gone.

use super::Finished;

const LOST: &str = "Python was restarted, so all variables and imports are lost; files are kept. Define again what you need.";
const LOST_EARLIER: &str = "Python was restarted before this block, so the variables and imports of earlier blocks are lost; files are kept.";

/// Follows a sandbox's interpreter from block to block, those whose run is dropped included.
#[derive(Clone, Default)]
pub(super) struct StateTracker {
    /// Whether the model has reason to think that there are variables.
    is_expected: bool,
    was_missing: bool,
}

impl StateTracker {
    /// A block is about to start, with or without an interpreter from earlier ones.
    pub fn begin(&mut self, has_interpreter: bool) {
        self.was_missing |= self.is_expected && !has_interpreter;
        self.is_expected = true;
    }

    /// The block has ended, and has or has not left an interpreter.
    pub fn end(&mut self, has_interpreter: bool, finished: &mut Finished) {
        let was_missing = std::mem::take(&mut self.was_missing);
        self.is_expected = has_interpreter;
        if !has_interpreter || was_missing {
            finished.state_lost = true;
            // First, since only so many sentences are passed on.
            finished
                .advice
                .insert(0, if has_interpreter { LOST_EARLIER } else { LOST }.into());
        }
    }
}
