//! Puts a block to the approver. Nothing outside this file can make an [`Approved`].

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;

use super::{Approver, Decider, DeciderKind, Decision, Request};
use crate::Block;

/// A block that has passed the gate. Only the gate makes one, and a run uses it up.
///
/// A backend takes the block out of it:
///
/// ```
/// fn run(approved: fumehood::backend::Approved) -> fumehood::Block {
///     approved.into_block()
/// }
/// ```
///
/// Skipping approval does not compile:
///
/// ```compile_fail,E0451
/// fn forge(block: fumehood::Block) -> fumehood::backend::Approved {
///     fumehood::backend::Approved { block }
/// }
/// ```
///
/// Nor does running twice on one approval:
///
/// ```compile_fail,E0599
/// fn again(approved: fumehood::backend::Approved) -> fumehood::Block {
///     approved.clone().into_block()
/// }
/// ```
#[derive(Debug)]
pub struct Approved {
    block: Block,
}

impl Approved {
    /// The block, exactly as it was approved.
    pub fn into_block(self) -> Block {
        self.block
    }
}

pub(crate) enum Verdict {
    Approved(Approved, Decider),
    Denied(Decider, String),
}

/// Anything but a clear yes within `patience` is a denial.
pub(crate) async fn review(
    approver: &dyn Approver,
    request: Request,
    patience: Duration,
) -> Verdict {
    let answer = AssertUnwindSafe(async { approver.review(&request).await }).catch_unwind();
    let why = match tokio::time::timeout(patience, answer).await {
        Ok(Ok(Ok(Decision { decider, denial }))) => {
            let block = request.block;
            return match denial {
                None => Verdict::Approved(Approved { block }, decider),
                Some(reason) => Verdict::Denied(decider, reason),
            };
        }
        Ok(Ok(Err(error))) => format!("the approver failed: {error}"),
        Ok(Err(_)) => "the approver panicked".to_owned(),
        Err(_) => format!(
            "the approver did not answer within {}",
            humantime::format_duration(patience)
        ),
    };
    Verdict::Denied(Decider::new(DeciderKind::Dispatcher, "gate"), why)
}
