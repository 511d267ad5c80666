//! The ceilings on a whole session, which bound a model's loop where limits bound one turn of it.

use std::time::Duration;

use serde::Deserialize;

use super::SetupError;
use crate::units;

/// What one session may use. A restart gives none of it back. Start from [`Budget::default`].
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// Blocks put to the approver.
    pub blocks: u64,
    /// Running time of all blocks together. A block that reaches it is stopped.
    #[serde(deserialize_with = "units::duration")]
    pub total_time: Duration,
    /// Blocks that may fail, be denied or be rejected in a row before the session is halted.
    pub consecutive_failures: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            blocks: 10_000,
            total_time: Duration::from_secs(8 * 60 * 60),
            consecutive_failures: 50,
        }
    }
}

/// What a session has used.
#[derive(Clone, Debug, Default)]
pub(super) struct Spent {
    pub blocks: u64,
    pub time: Duration,
    pub failures_in_a_row: u64,
}

impl Budget {
    pub(super) fn check(&self) -> Result<(), SetupError> {
        if self.blocks == 0 || self.total_time.is_zero() || self.consecutive_failures == 0 {
            return Err(SetupError::Zero(
                "a budget's blocks, total_time and consecutive_failures",
            ));
        }
        Ok(())
    }

    /// The part of the budget that is used up, if any.
    pub(super) fn exhausted_by(&self, spent: &Spent) -> Option<String> {
        let used = if spent.blocks >= self.blocks {
            format!("{} blocks", self.blocks)
        } else if spent.time >= self.total_time {
            let time = humantime::format_duration(self.total_time);
            format!("{time} of running time")
        } else {
            return None;
        };
        Some(format!("The session has used its budget of {used}."))
    }
}
