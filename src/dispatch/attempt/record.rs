//! The two records of an attempt.

use super::Attempt;
use crate::{
    Block, Error, Input,
    audit::{Event, Intent, Receipt, RunResult},
    dispatch::{Outcome, Status, outcome::CANCELLED},
    text::shorten,
};

const MAX_RECORDED_FILES: usize = 256;
/// The cap on a source, a decider's name or a reason in a record.
const MAX_LABEL_BYTES: usize = 2048;

/// How far an attempt's records have got.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recorded {
    Nothing,
    /// The intent is queued or written.
    Intent,
    /// The result is queued.
    Both,
    /// The result has been waited for, or the log has failed.
    Settled,
}

impl Attempt<'_> {
    /// Records that the block ended as `status`, after its intent if that is still missing. `react` is called
    /// before the result is waited for, so that neither a failed log nor a dropped call can keep it from happening.
    pub(super) async fn record_end(
        &mut self,
        status: &str,
        outcome: &Outcome,
        react: fn(&mut Self, &Outcome),
    ) -> Result<(), Error> {
        let cancel = self.options.cancel.as_ref();
        let mut recorded = Ok(());
        if self.recorded == Recorded::Nothing {
            let intent = self.queue_intent(None);
            recorded = self.session.wait_for(intent, cancel).await;
        }
        let result = recorded.map(|()| self.queue_result(status, outcome));
        self.recorded = Recorded::Both;
        react(self, outcome);
        let recorded = match result {
            Ok(result) => self.session.wait_for(result, cancel).await,
            Err(error) => Err(error),
        };
        self.session.settle(cancel).await;
        self.recorded = Recorded::Settled;
        recorded.map_err(|error| match outcome.has_run() {
            true => Error::Audit(format!(
                "the block ran and ended as {status}, but its result is not recorded: {error}"
            )),
            false => error.into(),
        })
    }

    pub(super) fn queue_intent(&mut self, runtime: Option<&str>) -> Receipt {
        self.recorded = Recorded::Intent;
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
            access: session.access.to_json(),
            input: self.block.input().map(Input::to_json),
            network: session.network_policy().map(|it| {
                let secrets = std::collections::BTreeMap::from_iter(it.secrets());
                serde_json::json!({"allow": it.listed(), "secrets": secrets})
            }),
            language: self.block.language(),
            filename: self.block.filename(),
            code: &shorten(self.block.code(), Block::MAX_BYTES),
            block_hash: &self.hash,
            decision: ruling.decision,
            decider_kind: ruling.decider.kind().name(),
            decider: &label(ruling.decider.name()),
            reason: ruling.reason.as_deref().map(label).as_deref(),
            pid: std::process::id(),
            timeout_ms: session.limits_for(&self.block).timeout.as_millis(),
        }))
    }

    fn queue_result(&self, status: &str, outcome: &Outcome) -> Receipt {
        tracing::info!(status, exit_code = outcome.exit_code, "block ended");
        let session = &*self.session;
        let log = &session.shared.log;
        log.append(&Event::Result(RunResult {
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
            deleted: &outcome.deleted[..outcome.deleted.len().min(MAX_RECORDED_FILES)],
            files_truncated: outcome.files_truncated
                || outcome.files.len().max(outcome.deleted.len()) > MAX_RECORDED_FILES,
            violations: &outcome.violations,
            artifacts: outcome.artifacts.iter().map(Into::into).collect(),
            state_lost: outcome.state_lost,
        }))
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if self.recorded == Recorded::Nothing {
            drop(self.queue_intent(None));
        }
        if self.recorded == Recorded::Intent {
            let outcome = self.ended_here(Status::Cancelled, CANCELLED);
            let result = self.queue_result(Status::Cancelled.name(), &outcome);
            self.session.unconfirmed = Some(result);
        }
        if self.recorded != Recorded::Settled {
            self.session.shared.log.flush_unless_stalled();
        }
    }
}
