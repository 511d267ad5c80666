//! One block's way through the dispatcher. However it ends, even by being dropped, it leaves a record of
//! intent and a record of result.

use std::{
    convert::Infallible,
    future,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{
    AlertKind, Approved, Decider, DeciderKind, OnViolation, Outcome, RunOptions, Session, Status,
    capture::{Capture, Captured},
    gate::{self, Verdict},
    outcome::CANCELLED,
    session::guarded,
    tools,
};
use crate::{
    Block, Error,
    audit::{Event, Intent, RunResult},
    backend::{End, Finished, RunContext},
    extension::ToolLine,
    text::shorten,
};

/// How long a backend has to stop a cancelled block in good order, before its future is dropped.
const GRACE: Duration = Duration::from_secs(5);
const MAX_RECORDED_FILES: usize = 256;
/// The cap on a source, a decider's name or a reason in a record.
const MAX_LABEL_BYTES: usize = 2048;

pub(super) struct Attempt<'a> {
    session: &'a mut Session,
    options: &'a RunOptions,
    block: Block,
    hash: String,
    number: u64,
    ruling: Ruling,
    /// Set while the backend has the block.
    running: Option<(Instant, Arc<Capture>)>,
    recorded: Recorded,
}

/// The decision so far, as the record of intent will give it.
struct Ruling {
    decision: &'static str,
    decider: Decider,
    reason: Option<String>,
}

#[derive(PartialEq)]
enum Recorded {
    Nothing,
    Intent,
    /// Or all that can be: the log has failed.
    All,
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
            recorded: Recorded::Nothing,
        }
    }

    pub(super) fn skip(mut self) -> Result<Outcome, Error> {
        let outcome = Outcome::new(self.block.language(), Status::Skipped, Captured::default());
        self.record_result(Status::Skipped.name(), &outcome)?;
        Ok(outcome)
    }

    /// Rejects the block unasked.
    pub(super) fn refuse(mut self, why: String) -> Result<Outcome, Error> {
        let outcome = self.reject(why);
        self.record_result(Status::Rejected.name(), &outcome)?;
        Ok(outcome)
    }

    pub(super) async fn run(mut self) -> Result<Outcome, Error> {
        match self.decide_and_execute().await {
            Ok(outcome) => {
                self.conclude(&outcome)?;
                Ok(outcome)
            }
            Err(error @ Error::Audit(_)) => {
                self.recorded = Recorded::All;
                Err(error)
            }
            Err(error) => {
                let mut outcome = self.ended_here(Status::Crashed, &error.to_string());
                outcome.exit_code = None;
                self.record_result(error.kind(), &outcome)?;
                Err(error)
            }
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
            Ok::<_, Error>(Ok((approved, turn, runtime)))
        };
        let (approved, _turn, runtime) =
            match cancel.run_until_cancelled(admit).await.transpose()? {
                Some(Ok(admitted)) if !cancel.is_cancelled() => admitted,
                Some(Err(refusal)) => return Ok(refusal),
                _ => return Ok(self.ended_here(Status::Cancelled, CANCELLED)),
            };
        self.record_intent(Some(&shared.extensions.noted_in(runtime)))?;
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
            session.resume_by(&format!("human approval of block {}", self.number))?;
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
        let limits = self.session.limits.clone();
        let total_time = self.session.shared.policy.budget.total_time;
        let time_left = total_time.saturating_sub(self.session.spent.time);
        let callback = self.options.on_output.clone();
        let capture = Arc::new(Capture::new(limits.max_output, callback));
        let (tools, serve_tools) = self.open_tools();
        let context = RunContext {
            tools,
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
        let (duration, captured) = self.stop_clock();
        let mut outcome = Outcome::of_run(self.block.language(), finished, captured, &limits);
        outcome.set_duration(duration);
        if is_out_of_time {
            let why =
                "The session has used its budget of running time, so no more blocks can run in it.";
            outcome.say(why);
            self.session.alert(AlertKind::BudgetExhausted, why);
        }
        Ok(outcome)
    }

    /// The block's line to the host's tools, if it has any, and the future that answers on it.
    fn open_tools(&self) -> (Option<ToolLine>, BoxFuture<'static, Infallible>) {
        let session = &*self.session;
        if session.shared.extensions.tools.is_empty() {
            return (None, Box::pin(future::pending()));
        }
        let block = session.request(&self.block, self.hash.clone(), self.number, self.options);
        let (line, serve) = tools::open(session.shared.clone(), block);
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

    /// Records the outcome and draws the consequences, which hold even if the record fails.
    fn conclude(&mut self, outcome: &Outcome) -> Result<(), Error> {
        let recorded = self.record_result(outcome.status.name(), outcome);
        let session = &mut *self.session;
        if outcome.status == Status::Violation || !outcome.violations.is_empty() {
            let (number, what) = (self.number, outcome.violations.join(" "));
            let cause = format!("Block {number} tried to reach outside the sandbox. {what}");
            session.alert(AlertKind::Violation, &cause);
            if outcome.status == Status::Violation {
                session.halt_for(cause);
            }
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
        recorded
    }

    fn record_intent(&mut self, runtime: Option<&str>) -> Result<(), Error> {
        self.recorded = Recorded::All;
        let (session, ruling) = (&*self.session, &self.ruling);
        let label = |text| shorten(text, MAX_LABEL_BYTES);
        session.shared.log.append(&Event::Intent(Intent {
            session: &session.id,
            block: self.number,
            source: session.source_of(self.options).map(label).as_deref(),
            backend: session.backend(),
            host_execution: session.backend.backend.runs_on_host(),
            runtime,
            stateful: session.is_stateful,
            keep_shell: session.keeps_shell,
            language: self.block.language(),
            filename: self.block.filename(),
            code: &shorten(self.block.code(), Block::MAX_BYTES),
            block_hash: &self.hash,
            decision: ruling.decision,
            decider_kind: ruling.decider.kind().name(),
            decider: &label(ruling.decider.name()),
            reason: ruling.reason.as_deref().map(label).as_deref(),
            pid: std::process::id(),
            timeout_ms: session.limits.timeout.as_millis(),
        }))?;
        self.recorded = Recorded::Intent;
        Ok(())
    }

    fn record_result(&mut self, status: &str, outcome: &Outcome) -> Result<(), Error> {
        let has_started = self.recorded == Recorded::Intent;
        if self.recorded == Recorded::Nothing {
            self.record_intent(None)?;
        }
        self.recorded = Recorded::All;
        tracing::info!(status, exit_code = outcome.exit_code, "block ended");
        let session = &*self.session;
        let log = &session.shared.log;
        let recorded = log.append(&Event::Result(RunResult {
            session: &session.id,
            block: self.number,
            backend: session.backend(),
            host_execution: session.backend.backend.runs_on_host(),
            status,
            exit_code: outcome.exit_code,
            output: &shorten(&outcome.output, log.max_output()),
            truncated: outcome.truncated || outcome.output.len() > log.max_output(),
            duration_ms: outcome.duration_ms,
            fuel_used: outcome.fuel_used,
            peak_memory_bytes: outcome.peak_memory_bytes,
            files: &outcome.files[..outcome.files.len().min(MAX_RECORDED_FILES)],
            files_truncated: outcome.files_truncated || outcome.files.len() > MAX_RECORDED_FILES,
            violations: &outcome.violations,
            artifacts: outcome.artifacts.iter().map(Into::into).collect(),
            state_lost: outcome.state_lost,
        }));
        recorded.map_err(|error| match error {
            Error::Audit(why) if has_started => Error::Audit(format!(
                "the block ran and ended as {status}, but its result is not recorded: {why}"
            )),
            error => error,
        })
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if self.recorded != Recorded::All {
            let outcome = self.ended_here(Status::Cancelled, CANCELLED);
            if let Err(error) = self.record_result(Status::Cancelled.name(), &outcome) {
                tracing::error!(%error, "a cancellation was not recorded");
            }
        }
    }
}

impl Ruling {
    fn by_dispatcher(decision: &'static str, reason: Option<String>) -> Self {
        Self {
            decision,
            decider: Decider::new(DeciderKind::Dispatcher, "dispatcher"),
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
