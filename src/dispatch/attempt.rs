//! One block's way through the dispatcher. However it ends, even by being dropped, it leaves a record of
//! intent and a record of result.

mod record;

use std::{
    convert::Infallible,
    future,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use self::record::Recorded;
use super::{
    AlertKind, OnViolation, Outcome, RunOptions, Session, Status,
    capture::{Capture, Captured},
    outcome::CANCELLED,
    session::guarded,
    tools,
};
use crate::{
    Block, Decider, DeciderKind, Error,
    approval::{
        Approved,
        gate::{self, Verdict},
    },
    backend::{End, Finished, RunContext},
    extension::ToolLine,
};

/// How long a backend has to stop a cancelled block in good order, before its future is dropped.
const GRACE: Duration = Duration::from_secs(5);

const ABANDONED: &str = "The block did not stop when it had to, so the session is halted until the operator \
    resumes it. Do not send it again.";

const LATE_TO_START: &str = "The block did not run, because the time for this call ran out before it could start. \
    You may send it again.";
const LATE_TO_END: &str =
    "That was all the time left for this call, since the client would soon have given up on it.";

pub(super) struct Attempt<'a> {
    session: &'a mut Session,
    options: &'a RunOptions,
    block: Block,
    hash: String,
    number: u64,
    ruling: Ruling,
    /// Set while the backend has the block.
    running: Option<(Instant, Arc<Capture>)>,
    was_abandoned: bool,
    recorded: Recorded,
}

/// The decision so far, as the record of intent will give it.
struct Ruling {
    decision: &'static str,
    decider: Decider,
    reason: Option<String>,
}

/// The audit log or the backend has failed.
pub(super) struct Failure {
    pub error: Error,
    /// What came of the block all the same.
    pub outcome: Outcome,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(session: &'a mut Session, block: Block, options: &'a RunOptions) -> Self {
        session.numbered += 1;
        Self {
            hash: block.hash(session.backend()),
            number: session.numbered,
            session,
            options,
            block,
            ruling: Ruling::by_dispatcher("none", None),
            running: None,
            was_abandoned: false,
            recorded: Recorded::Nothing,
        }
    }

    pub(super) async fn skip(mut self) -> Result<Outcome, Box<Failure>> {
        let outcome = Outcome::skipped(self.block.language());
        self.end(outcome, |_, _| ()).await
    }

    /// Rejects the block unasked.
    pub(super) async fn refuse(mut self, why: String) -> Result<Outcome, Box<Failure>> {
        let outcome = self.reject(why);
        self.end(outcome, |_, _| ()).await
    }

    pub(super) async fn run(mut self) -> Result<Outcome, Box<Failure>> {
        match self.decide_and_execute().await {
            Ok(outcome) => self.end(outcome, Self::draw_consequences).await,
            Err(error @ Error::Audit(_)) => {
                self.recorded = Recorded::Settled;
                Err(Failure::before(&self.block, error))
            }
            Err(error) => {
                let status = match self.running {
                    Some(_) => Status::Crashed,
                    None => Status::Skipped,
                };
                let mut outcome = self.ended_here(status, &error.to_string());
                outcome.exit_code = None;
                let recorded = self.record_end(error.kind(), &outcome, |_, _| ()).await;
                let error = recorded.err().unwrap_or(error);
                Err(Box::new(Failure { error, outcome }))
            }
        }
    }

    async fn end(
        &mut self,
        outcome: Outcome,
        react: fn(&mut Self, &Outcome),
    ) -> Result<Outcome, Box<Failure>> {
        match self
            .record_end(outcome.status.name(), &outcome, react)
            .await
        {
            Ok(()) => Ok(outcome),
            Err(error) => Err(Box::new(Failure { error, outcome })),
        }
    }

    async fn decide_and_execute(&mut self) -> Result<Outcome, Error> {
        // A child, so that stopping this block for its budget does not fire the host's own token.
        let cancel = (self.options.cancel.as_ref())
            .map_or_else(CancellationToken::new, CancellationToken::child_token);
        let shared = self.session.shared.clone();
        let admit = async {
            let approved = match self.decide().await? {
                Ok(approved) => approved,
                Err(refusal) => return Ok(Err(refusal)),
            };
            let turn = shared.running.acquire().await;
            let runtime = self.session.sandbox().await?.runtime();
            let runtime = self.session.extensions.noted_in(runtime);
            self.queue_intent(Some(&runtime)).await?;
            Ok::<_, Error>(Ok((approved, turn)))
        };
        let (approved, _turn) = match cancel.run_until_cancelled(admit).await.transpose()? {
            Some(Ok(admitted)) if !cancel.is_cancelled() => admitted,
            Some(Err(refusal)) => return Ok(refusal),
            _ if self.is_past_deadline() => {
                return Ok(self.ended_here(Status::Cancelled, LATE_TO_START));
            }
            _ => return Ok(self.ended_here(Status::Cancelled, CANCELLED)),
        };
        self.execute(approved, cancel).await
    }

    /// The approval, or the outcome of a block that did not get one.
    async fn decide(&mut self) -> Result<Result<Approved, Outcome>, Error> {
        if let Some((why, alert)) = self.session.objection(&self.block, self.options) {
            if let Some(kind) = alert {
                let message = format!("block {} was rejected. {why}", self.number);
                self.session.alert(kind, &message);
            }
            return Ok(Err(self.reject(why)));
        }
        let session = &mut *self.session;
        session.spent.blocks += 1;
        let request = session.request(&self.block, self.hash.clone(), self.number, self.options);
        let patience = session.shared.policy.approval_timeout;
        let (approved, decider) =
            match gate::review(&*session.shared.approver, request, patience).await {
                Verdict::Approved(approved, decider) => (approved, decider),
                Verdict::Denied(decider, reason) => return Ok(Err(self.deny(decider, reason))),
            };
        if let Some(cause) = &session.halt {
            if decider.kind() != DeciderKind::Human {
                let why = format!("The session is halted until the operator resumes it. {cause}");
                return Ok(Err(self.reject(why)));
            }
            let by = format!("human approval of block {}", self.number);
            session.resume_by(&by).await?;
        }
        self.ruling = Ruling {
            decision: "approved",
            decider,
            reason: None,
        };
        Ok(Ok(approved))
    }

    fn reject(&mut self, why: String) -> Outcome {
        let sentence = format!("The block was rejected and did not run. {why}");
        self.ruling = Ruling::by_dispatcher("rejected", Some(why));
        self.ended_here(Status::Rejected, &sentence)
    }

    fn deny(&mut self, decider: Decider, reason: String) -> Outcome {
        let why = match reason.trim().trim_end_matches('.') {
            "" => "no reason was given",
            why => why,
        };
        let message = format!("block {} was denied: {why}", self.number);
        self.session.alert(AlertKind::Denial, &message);
        self.session.denied.insert(self.hash.clone());
        let sentence = format!(
            "The block was denied and did not run: {why}. Do not send it again; ask the user how to go on."
        );
        self.ruling = Ruling {
            decision: "denied",
            decider,
            reason: Some(reason),
        };
        self.ended_here(Status::Denied, &sentence)
    }

    async fn execute(
        &mut self,
        approved: Approved,
        cancel: CancellationToken,
    ) -> Result<Outcome, Error> {
        if let Some(name) = self.block.filename()
            && let Err(why) = self.session.save_block(name, self.block.code()).await
        {
            return Ok(self.reject(why));
        }
        let limits = self.session.limits_for(&self.block).clone();
        let total_time = self.session.shared.policy.budget.total_time;
        let time_left = total_time.saturating_sub(self.session.spent.time);
        let callback = self.options.on_output.clone();
        let capture = Arc::new(Capture::new(limits.max_output, callback));
        let (tools, serve_tools) = self.open_tools();
        let gateway = self.session.open_gateway(self.number, &cancel);
        let context = RunContext {
            gateway: gateway.as_ref().map(|it| it.0.clone()),
            tools,
            limits: limits.clone(),
            output: capture.clone(),
            cancel: cancel.clone(),
        };

        let sandbox = self.session.sandbox().await?;
        self.running = Some((Instant::now(), capture));
        let mut is_out_of_time = false;
        let time_left = (time_left < limits.timeout).then_some(time_left);
        let result = tokio::select! {
            biased;
            result = guarded(sandbox.run(approved, context)) => result,
            never = serve_tools => match never {},
            () = supervise(&cancel, time_left, &mut is_out_of_time) => Ok(Finished::new(End::Cancelled)),
        };
        let mut finished = result.map_err(|error| self.session.backend_failed(error))?;
        if let Some(gateway) = gateway {
            gateway.finish(&mut finished).await;
        }

        let halts = self.session.shared.policy.on_violation == OnViolation::Halt;
        if halts && !finished.violations.is_empty() {
            finished.end = End::Violation;
        }
        let mut limits = limits;
        if let Some(time_left) = time_left.filter(|_| is_out_of_time)
            && finished.end == End::Cancelled
        {
            finished.end = End::Timeout;
            limits.timeout = Duration::from_millis(time_left.as_millis() as u64);
        }
        finished.settle_files(self.block.filename());
        self.was_abandoned = finished.was_abandoned;
        let (duration, captured) = self.stop_clock();
        let is_late = finished.end == End::Cancelled && self.is_past_deadline();
        if is_late {
            finished.end = End::Timeout;
            limits.timeout = Duration::from_millis(duration.as_millis() as u64);
        }
        let mut outcome = Outcome::of_run(self.block.language(), finished, captured, &limits);
        outcome.set_duration(duration);
        if is_late {
            outcome.say(LATE_TO_END);
        }
        if is_out_of_time {
            let why =
                "The session has used its budget of running time, so no more blocks can run in it.";
            outcome.say(why);
            self.session.alert(AlertKind::BudgetExhausted, why);
        }
        if self.was_abandoned {
            outcome.say(ABANDONED);
        }
        Ok(outcome)
    }

    fn is_past_deadline(&self) -> bool {
        (self.options.deadline.as_ref()).is_some_and(CancellationToken::is_cancelled)
    }

    /// The block's line to the host's tools, if it has any, and the future that answers on it.
    fn open_tools(&self) -> (Option<ToolLine>, BoxFuture<'static, Infallible>) {
        let session = &*self.session;
        if session.extensions.tools.is_empty() {
            return (None, Box::pin(future::pending()));
        }
        let block = session.request(&self.block, self.hash.clone(), self.number, self.options);
        let (line, serve) = tools::open(session.shared.clone(), session.extensions.clone(), block);
        (Some(line), Box::pin(serve))
    }

    /// Charges the running time to the session, and takes the output.
    fn stop_clock(&mut self) -> (Duration, Captured) {
        let Some((started, capture)) = self.running.take() else {
            return Default::default();
        };
        let duration = started.elapsed();
        self.session.spent.time += duration;
        (duration, capture.finish())
    }

    /// The outcome of a block that the dispatcher ended, with any output so far.
    fn ended_here(&mut self, status: Status, sentence: &str) -> Outcome {
        let (duration, captured) = self.stop_clock();
        let mut outcome = Outcome::new(self.block.language(), status, captured);
        outcome.set_duration(duration);
        outcome.say(sentence);
        outcome
    }

    /// Alerts, and halts the session, as the outcome calls for.
    fn draw_consequences(&mut self, outcome: &Outcome) {
        let session = &mut *self.session;
        if outcome.status == Status::Violation || !outcome.violations.is_empty() {
            let (number, what) = (self.number, outcome.violations.join(" "));
            let cause = format!("Block {number} tried to reach outside the sandbox. {what}");
            session.alert(AlertKind::Violation, &cause);
            if outcome.status == Status::Violation {
                session.halt_for(cause);
            }
        }
        // Each further attempt could cost the host another core.
        if self.was_abandoned {
            let cause = format!(
                "Block {} did not stop when it had to and was abandoned. It may use a core until this process ends.",
                self.number
            );
            session.alert(AlertKind::Abandoned, &cause);
            session.halt_for(cause);
        }
        if outcome.is_success() {
            session.spent.failures_in_a_row = 0;
        } else if outcome.status != Status::Cancelled && session.halt.is_none() {
            session.spent.failures_in_a_row += 1;
            let failures = session.spent.failures_in_a_row;
            if failures >= session.shared.policy.budget.consecutive_failures {
                let cause = format!("{failures} blocks failed in a row.");
                session.alert(AlertKind::RepeatedFailures, &cause);
                session.halt_for(cause);
            }
        }
    }
}

impl Failure {
    /// A failure that kept `block` from starting.
    pub(super) fn before(block: &Block, error: Error) -> Box<Self> {
        let outcome = Outcome::skipped(block.language());
        Box::new(Self { error, outcome })
    }
}

impl Ruling {
    fn by_dispatcher(decision: &'static str, reason: Option<String>) -> Self {
        Self {
            decision,
            decider: Decider::dispatcher(),
            reason,
        }
    }
}

/// Cancels the block when the session's time is up. Returns only if the backend then fails to stop it.
async fn supervise(cancel: &CancellationToken, time_left: Option<Duration>, is_up: &mut bool) {
    let time_is_up = async {
        match time_left {
            Some(time_left) => tokio::time::sleep(time_left).await,
            None => future::pending().await,
        }
    };
    *is_up = cancel.run_until_cancelled(time_is_up).await.is_some();
    cancel.cancel();
    tokio::time::sleep(GRACE).await;
}
