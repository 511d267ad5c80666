//! Questions that a 2026-07-28 client has been sent, and will answer by repeating its call.
//!
//! They stay on the server. The `requestState` that the client holds is only a random name for them, so there
//! is nothing in it to forge, and it works once.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitResult, InputRequest, InputRequiredResult,
    InputResponses,
};

use super::approval::{Reply, covers, question, reply, unanswered};
use crate::{Request, digest::random_name};

/// Each holds a block of up to 1 MiB.
const MAX_OPEN: usize = 64;

pub(super) struct Questions {
    /// The oldest first.
    open: VecDeque<Asked>,
    pub patience: Duration,
}

struct Asked {
    state: String,
    since: Instant,
    /// The init command's, if it is due, and then the block's.
    requests: Vec<Request>,
    /// Whether the model has written a file since.
    is_stale: bool,
}

impl Questions {
    pub fn new(patience: Duration) -> Self {
        let open = VecDeque::new();
        Self { open, patience }
    }

    pub fn ask(&mut self, requests: Vec<Request>, note: &str) -> InputRequiredResult {
        let forms = requests.iter().map(|request| {
            let form = ElicitRequest::new(question(request, note));
            (key(request), InputRequest::Elicitation(form))
        });
        let state = random_name();
        let result = InputRequiredResult::new(Some(forms.collect()), Some(state.clone()));
        self.open.push_back(Asked {
            state,
            since: Instant::now(),
            requests,
            is_stale: false,
        });
        result
    }

    /// The decisions that `call` carries, if they are about `requests`. Otherwise the user must be asked anew.
    pub fn answers(
        &mut self,
        call: &CallToolRequestParams,
        requests: &[Request],
    ) -> Option<Vec<(Request, Reply)>> {
        let hash = &requests.last()?.hash;
        let index = self.open.iter().position(|asked| {
            call.request_state.as_ref() == Some(&asked.state)
                && asked.requests.last().is_some_and(|last| last.hash == *hash)
        })?;
        let asked = self.open.remove(index)?;
        let was_shown = |request| asked.requests.iter().any(|shown| covers(shown, request));
        if asked.is_stale || !requests.iter().all(was_shown) {
            return None;
        }
        let decide = |shown: Request| {
            let answer = answer_to(&shown, call.input_responses.as_ref());
            (
                shown,
                answer.map_or_else(
                    || Reply::Decided(unanswered()),
                    |it| reply(&it, asked.since),
                ),
            )
        };
        Some(asked.requests.into_iter().map(decide).collect())
    }

    /// Voids the answers to come, since the user may have looked at a file that has now changed.
    pub fn outdate(&mut self) {
        self.open.iter_mut().for_each(|asked| asked.is_stale = true);
    }

    /// Gives up on the oldest question, if it has waited for `age` or there are too many.
    pub fn abandon(&mut self, age: Duration) -> Option<Request> {
        let is_due = self.open.len() > MAX_OPEN || self.open.front()?.since.elapsed() >= age;
        let mut asked = self.open.pop_front_if(|_| is_due)?;
        asked.requests.pop()
    }
}

fn key(request: &Request) -> String {
    format!("block-{}", request.number)
}

fn answer_to(request: &Request, responses: Option<&InputResponses>) -> Option<ElicitResult> {
    let answer = responses?.get(&key(request))?.clone();
    serde_json::from_value(answer).ok()
}
