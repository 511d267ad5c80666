//! Tells a model when the state that its session kept is gone.

use super::Finished;

/// What to say of a loss in this block, and of one before it.
type Sentences = [&'static str; 2];

const NOTEBOOK: Sentences = [
    "Python was restarted, so all variables and imports are lost; files are kept. Define again what you need.",
    "Python was restarted before this block, so the variables and imports of earlier blocks are lost; files are kept.",
];
const SHELL: Sentences = [
    "The shell was restarted, so its directory, variables, functions and jobs are lost; files are kept. Set up again what you need.",
    "The shell was restarted before this block, so the directory, variables, functions and jobs of earlier blocks are lost; files are kept.",
];

/// Follows a notebook's interpreter or a kept shell from block to block, those whose run is dropped included.
#[derive(Clone, Default)]
pub(super) struct StateTracker {
    is_of_shell: bool,
    /// Whether the model has reason to think that there is state.
    is_expected: bool,
    was_missing: bool,
}

impl StateTracker {
    /// A tracker of a kept shell. The default one is of a notebook.
    pub fn of_shell() -> Self {
        Self {
            is_of_shell: true,
            ..Self::default()
        }
    }

    /// A block is about to start, with or without the state of earlier ones.
    pub fn begin(&mut self, has_state: bool) {
        self.was_missing |= self.is_expected && !has_state;
        self.is_expected = true;
    }

    /// The block has ended, and has or has not left the state.
    pub fn end(&mut self, has_state: bool, finished: &mut Finished) {
        let was_missing = std::mem::take(&mut self.was_missing);
        self.is_expected = has_state;
        if !has_state || was_missing {
            let [now, earlier] = if self.is_of_shell { SHELL } else { NOTEBOOK };
            finished.state_lost = true;
            // First, since only so many sentences are passed on.
            (finished.advice).insert(0, if has_state { earlier } else { now }.into());
        }
    }
}
