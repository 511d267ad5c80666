//! Asks the client's user about a block, through elicitation.

use async_trait::async_trait;
use parking_lot::Mutex;
use rmcp::{
    Peer, RoleServer,
    model::{ElicitRequestParams, ElicitResult, ElicitationAction},
};
use serde_json::json;

use crate::{Approver, ApproverError, Decider, Decision, Request, text::quote};

const DECIDER: &str = "mcp elicitation";
const MAX_NAMED_FILES: usize = 20;

/// Asks the user of the client that [`serve`](super::serve) serves. If the client cannot ask, it denies.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ElicitationApprover;

/// How one call's blocks get their decisions. It travels as the request's context.
pub(super) enum Route {
    /// The client has no elicitation.
    Unable,
    /// Up to 2025-11-25, the server asks in mid-call. The text is the note on unreviewed files.
    Live(Peer<RoleServer>, String),
    /// From 2026-07-28, the answers came with the call. Each is good for one block.
    Collected(Mutex<Vec<(Request, Decision)>>),
}

#[async_trait]
impl Approver for ElicitationApprover {
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError> {
        match request.context::<Route>() {
            Some(Route::Live(peer, note)) => {
                let answer = peer.create_elicitation(question(request, note)).await?;
                Ok(decision(&answer))
            }
            Some(Route::Collected(answers)) => {
                let mut answers = answers.lock();
                let found = answers.iter().position(|(shown, _)| covers(shown, request));
                Ok(found.map_or_else(unanswered, |index| answers.remove(index).1))
            }
            Some(Route::Unable) | None => Ok(Decision::deny(
                Decider::policy("mcp"),
                "this MCP client cannot ask its user (it lacks form elicitation), and the operator gave \
                 no standing approval. The operator can start the server as `fumehood mcp --yes`",
            )),
        }
    }
}

/// Whether an answer about `shown` holds for `request`: the block is the same, and no unseen halt has come.
pub(super) fn covers(shown: &Request, request: &Request) -> bool {
    shown.hash == request.hash && (request.halt.is_none() || request.halt == shown.halt)
}

pub(super) fn unanswered() -> Decision {
    Decision::deny(Decider::policy("mcp"), "the user gave no answer")
}

/// A block can import or run a file that the model wrote without approval, so the user is told of those.
pub(super) fn note_on(written: &[String]) -> String {
    let named = written.iter().rev().take(MAX_NAMED_FILES);
    let names = named.map(|name| quote(name)).collect::<Vec<_>>().join(", ");
    let others = match written.len().saturating_sub(MAX_NAMED_FILES) {
        _ if written.is_empty() => return String::new(),
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    format!("The block can use files that the model wrote without review: {names}{others}.\n")
}

/// The form has a required field because a client may accept an empty form without showing it.
pub(super) fn question(request: &Request, note: &str) -> ElicitRequestParams {
    let title = if request.changes.is_some() {
        request.question()
    } else {
        "Run this block".into()
    };
    let form = json!({
        "type": "object",
        "properties": {"approve": {"type": "boolean", "title": title}},
        "required": ["approve"],
    });
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: request.prompt() + note,
        requested_schema: serde_json::from_value(form).expect("the form is a flat schema"),
    }
}

pub(super) fn decision(answer: &ElicitResult) -> Decision {
    let approve = (answer.content.as_ref()).and_then(|form| form["approve"].as_bool());
    let human = Decider::human(DECIDER);
    match (&answer.action, approve) {
        (ElicitationAction::Accept, Some(true)) => Decision::approve(human),
        (ElicitationAction::Accept, Some(false)) | (ElicitationAction::Decline, _) => {
            Decision::deny(human, "the user said no")
        }
        _ => unanswered(),
    }
}
