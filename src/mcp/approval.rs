//! Asks the client's user about a block: through elicitation, or else at the desk of `fumehood approve`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use rmcp::{
    Peer, RoleServer,
    model::{ElicitRequestParams, ElicitResult, ElicitationAction},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::clock::{Clock, Stage};
use crate::{
    Approver, ApproverError, Decider, Decision, Request,
    approval::desk::{Line, Question},
    text::quote,
};

const DECIDER: &str = "mcp elicitation";
const MAX_NAMED_FILES: usize = 20;
/// Nobody reads a block and turns it down in less.
const QUICKEST_PERSON: Duration = Duration::from_millis(500);
/// How long a block waits for a desk to be opened, and how often it looks.
const WAIT_FOR_DESK: Duration = Duration::from_secs(15);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// A denial says more than a call that has merely run out of time, so it comes this much sooner.
const LEAD: Duration = Duration::from_millis(300);

const HOW_TO_APPROVE: &str = "The user can run `fumehood approve` in another terminal to be asked there, and then \
    have you try again. If the client itself asks before every call, they can start the server as `fumehood mcp --yes`";

/// Asks the user of the client that [`serve`](super::serve) serves.
pub(crate) struct UserApprover {
    /// Where `fumehood approve` listens, or why that cannot be trusted.
    pub desk: Result<PathBuf, String>,
}

/// How one call's blocks get their decisions. It travels as the request's context.
pub(super) struct Route {
    pub way: Way,
    /// On files that nobody has reviewed.
    pub note: String,
    pub clock: Arc<Clock>,
}

pub(super) enum Way {
    /// The client has no elicitation.
    Desk,
    /// Up to 2025-11-25, the server asks in mid-call.
    Live(Peer<RoleServer>),
    /// From 2026-07-28, the answers came with the call. Each is good for one block.
    Collected(Mutex<Vec<(Request, Reply)>>),
}

/// What came of a form.
pub(super) enum Reply {
    Decided(Decision),
    /// The client turned it down by itself, as some do that have nowhere to show it.
    Unseen,
}

#[async_trait]
impl Approver for UserApprover {
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError> {
        let Some(route) = request.context::<Route>() else {
            return Ok(unanswered());
        };
        let decision = self.ask(request, route).await;
        route.clock.enter(Stage::Running);
        decision
    }
}

impl UserApprover {
    async fn ask(&self, request: &Request, route: &Route) -> Result<Decision, ApproverError> {
        let reply = match &route.way {
            Way::Desk => None,
            Way::Live(peer) => {
                route.clock.enter(Stage::InForm);
                let since = Instant::now();
                Some(reply(
                    &peer
                        .create_elicitation(question(request, &route.note))
                        .await?,
                    since,
                ))
            }
            Way::Collected(answers) => {
                let mut answers = answers.lock();
                let found = answers.iter().position(|(shown, _)| covers(shown, request));
                Some(found.map_or_else(
                    || Reply::Decided(unanswered()),
                    |index| answers.remove(index).1,
                ))
            }
        };
        let (cause, wait) = match reply {
            Some(Reply::Decided(decision)) => return Ok(decision),
            Some(Reply::Unseen) => (
                "the MCP client declined at once, so its user cannot have seen the block",
                Duration::ZERO,
            ),
            None => (
                "this MCP client cannot ask its user (it lacks form elicitation)",
                WAIT_FOR_DESK,
            ),
        };
        let deny = |why: String| Decision::deny(Decider::policy("mcp"), format!("{cause}{why}"));
        let directory = match &self.desk {
            Ok(directory) => directory,
            Err(why) => {
                return Ok(deny(format!(
                    ", and `fumehood approve` cannot be used: {why}"
                )));
            }
        };
        route.clock.enter(Stage::AtDesk);
        let left = || {
            route
                .clock
                .left()
                .map_or(Duration::MAX, |it| it.saturating_sub(LEAD))
        };
        let Some(line) = find_desk(directory, wait.min(left())).await? else {
            return Ok(deny(format!(". {HOW_TO_APPROVE}")));
        };
        let place = std::env::current_dir().unwrap_or_default();
        let question = Question {
            from: format!(
                "The server with process number {} in {} asks:",
                std::process::id(),
                place.display()
            ),
            shown: request.prompt() + &route.note,
            question: request.question(),
        };
        let human = Decider::human("fumehood approve");
        Ok(match timeout(left(), line.ask(&question)).await {
            Ok(Ok(true)) => Decision::approve(human),
            Ok(Ok(false)) => Decision::deny(human, "the user said no"),
            Ok(Err(_)) => deny(", and `fumehood approve` ended without an answer".into()),
            Err(_) => deny(
                ", and nobody answered in `fumehood approve` before the call's time ran out".into(),
            ),
        })
    }
}

async fn find_desk(directory: &Path, patience: Duration) -> std::io::Result<Option<Line>> {
    let since = Instant::now();
    loop {
        let line = Line::to_desk(directory).await?;
        if line.is_some() || since.elapsed() + BETWEEN_LOOKS >= patience {
            return Ok(line);
        }
        sleep(BETWEEN_LOOKS).await;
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

/// `asked` is when the form was sent.
pub(super) fn reply(answer: &ElicitResult, asked: Instant) -> Reply {
    let approve = (answer.content.as_ref()).and_then(|form| form["approve"].as_bool());
    let human = Decider::human(DECIDER);
    Reply::Decided(match (&answer.action, approve) {
        (ElicitationAction::Accept, Some(true)) => Decision::approve(human),
        (ElicitationAction::Accept, Some(false)) => Decision::deny(human, "the user said no"),
        _ if asked.elapsed() < QUICKEST_PERSON => return Reply::Unseen,
        (ElicitationAction::Decline, _) => Decision::deny(human, "the user said no"),
        _ => unanswered(),
    })
}
