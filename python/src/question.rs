//! What the runtime asks of the caller's own Python code: decisions and Azure tokens.

use std::time::{Duration, SystemTime};

use fumehood::{
    Approver, ApproverError, CancellationToken, Decider, DeciderKind, Decision, Request,
    TerminalApprover, async_trait,
    backend::azure::{Token, TokenProvider},
};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::json;
use tokio::sync::oneshot;

use crate::{
    call::{Answer, Call, Event, Mailbox, json},
    failure::Failure,
};

/// Takes the first answer. An error is the text of a Python exception.
pub struct Reply<T>(Mutex<Option<oneshot::Sender<Result<T, String>>>>);

impl<T> Reply<T> {
    pub fn send(&self, answer: Result<T, String>) {
        if let Some(sender) = self.0.lock().take() {
            // Nobody listens if the question has timed out or been cancelled.
            let _ = sender.send(answer);
        }
    }
}

pub async fn ask<T>(question: impl FnOnce(Reply<T>) -> Event) -> Result<T, ApproverError> {
    let mailbox = Mailbox::current().ok_or("no Python call is in progress")?;
    let (sender, receiver) = oneshot::channel();
    mailbox.post(question(Reply(Mutex::new(Some(sender)))));
    Ok(receiver.await.map_err(|_| "it gave no answer")??)
}

/// Passes every question to the Python code that made the call.
pub struct Caller;

#[async_trait]
impl Approver for Caller {
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError> {
        let withdrawn = CancellationToken::new();
        let _withdraw = withdrawn.clone().drop_guard();
        ask(|reply| {
            Event::Review(Box::new(Review {
                request: request.clone(),
                withdrawn,
                reply,
            }))
        })
        .await
    }
}

#[async_trait]
impl TokenProvider for Caller {
    async fn token(&self, scope: &str) -> Result<Token, ApproverError> {
        let scope = scope.to_owned();
        ask(|reply| Event::Token(TokenRequest { scope, reply })).await
    }
}

/// A block that awaits a decision.
#[pyclass(frozen, module = "fumehood._native")]
pub struct Review {
    request: Request,
    withdrawn: CancellationToken,
    reply: Reply<Decision>,
}

#[pymethods]
impl Review {
    fn fields(&self) -> Answer {
        let (request, input) = (&self.request, self.request.block.input());
        json(json!({
            "code": request.block.code(),
            "language": request.block.language(),
            "filename": request.block.filename(),
            "hash": request.hash,
            "session": request.session,
            "number": request.number,
            "position": request.position,
            "total": request.total,
            "backend": request.backend,
            "host_execution": request.host_execution,
            "keep_shell": request.keep_shell,
            "source": request.source,
            "halt": request.halt,
            "denied_before": request.denied_before,
            "args": input.map_or(&[][..], |it| &it.args),
            "env": input.map(|it| it.env.clone()).unwrap_or_default(),
            "cwd": input.and_then(|it| it.cwd.as_ref()),
            "limits": input.and_then(|it| it.limits.as_ref()),
            "network": request.network,
            "secrets": std::collections::BTreeMap::from_iter(request.secrets.clone()),
            "changes": request.changes,
            "unreviewed": request.unreviewed,
            "tool": request.tool_call.as_ref().map(|call| &call.tool),
            "arguments": request.tool_call.as_ref().map(|call| &call.arguments),
        }))
    }

    fn stdin(&self) -> Option<&[u8]> {
        Some(self.request.block.input()?.stdin.as_ref()?.bytes())
    }

    fn prompt(&self) -> String {
        self.request.prompt()
    }

    /// Asks on the terminal, for as long as the dispatcher awaits the decision.
    fn ask_on_terminal(&self) -> Result<Call, Failure> {
        let (request, cancel) = (self.request.clone(), self.withdrawn.child_token());
        Call::start(cancel.clone(), async move {
            let decision = cancel.run_until_cancelled(TerminalApprover.review(&request));
            let decision = (decision.await)
                .ok_or_else(|| Failure::new("cancelled", "the question was withdrawn"))?
                .map_err(Failure::internal)?;
            json(json!({
                "approved": decision.denial().is_none(),
                "reason": decision.denial().unwrap_or_default(),
                "kind": decision.decider().kind().name(),
                "decider": decision.decider().name(),
            }))
        })
    }

    fn decide(&self, approved: bool, reason: String, kind: &str, name: String) {
        let decider = if kind == DeciderKind::Human.name() {
            Decider::human(name)
        } else if kind == DeciderKind::Standing.name() {
            Decider::standing(name)
        } else {
            Decider::policy(name)
        };
        self.reply.send(Ok(if approved {
            Decision::approve(decider)
        } else {
            Decision::deny(decider, reason)
        }));
    }

    fn fail(&self, why: String) {
        self.reply.send(Err(why));
    }
}

/// The Azure backend's need of an access token.
#[pyclass(frozen, module = "fumehood._native")]
pub struct TokenRequest {
    #[pyo3(get)]
    scope: String,
    reply: Reply<Token>,
}

#[pymethods]
impl TokenRequest {
    fn give(&self, secret: String, expires_on: u32) {
        let expires = SystemTime::UNIX_EPOCH + Duration::from_secs(expires_on.into());
        self.reply.send(Ok(Token::new(secret, expires)));
    }

    fn fail(&self, why: String) {
        self.reply.send(Err(why));
    }
}
