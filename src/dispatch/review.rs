//! Review mode: what blocks have changed, and the commit that makes it real. That too is approved and recorded.

use std::{io, os::unix::ffi::OsStrExt, path::PathBuf, sync::Arc};

use fumehood_workspace::{CommitError, Plan};
use serde::{Deserialize, Serialize};

use super::{AlertKind, RunOptions, Session};
use crate::{
    Block, Change, Decider, Error, Language, Request,
    approval::gate::{self, Verdict},
    audit::{CommitIntent, Event, RecordedChange},
    digest::sha256,
    text::{quote, shorten},
};

const MAX_RECORDED_CHANGES: usize = 1000;
const MAX_LABEL_BYTES: usize = 2048;
const MAX_NAMED_CONFLICTS: usize = 10;

/// How a call of [`Session::commit`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CommitStatus {
    /// The work directory has all the changes.
    Committed,
    /// There were none.
    Unchanged,
    /// The approver refused them, or the call was cancelled first.
    Denied,
    /// The host has changed one of their paths meanwhile.
    Conflict,
}

impl CommitStatus {
    /// The name in results and records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Committed => "committed",
            Self::Unchanged => "unchanged",
            Self::Denied => "denied",
            Self::Conflict => "conflict",
        }
    }
}

/// What came of a commit. Unless it succeeded, the work directory is as it was and the session keeps its changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Commit {
    /// How it ended.
    pub status: CommitStatus,
    /// A sentence on that, for a person or a model.
    pub message: String,
    /// What was committed, or would have been.
    pub changes: Vec<Change>,
}

impl Commit {
    /// Whether the work directory now is what blocks see.
    pub fn is_success(&self) -> bool {
        matches!(
            self.status,
            CommitStatus::Committed | CommitStatus::Unchanged
        )
    }

    fn conflict(paths: &[String], mut changes: Vec<Change>) -> Self {
        changes
            .iter_mut()
            .for_each(|it| it.conflict |= paths.contains(&it.path));
        let named: Vec<_> = paths
            .iter()
            .take(MAX_NAMED_CONFLICTS)
            .map(|it| quote(it))
            .collect();
        let more = if paths.len() > named.len() {
            " and more"
        } else {
            ""
        };
        let message = format!(
            "Nothing was committed: the host has changed {}{more} meanwhile.",
            named.join(", ")
        );
        Self {
            status: CommitStatus::Conflict,
            message,
            changes,
        }
    }
}

impl Session {
    /// Whether writes to the work directory await [`Session::commit`].
    pub fn is_in_review(&self) -> bool {
        self.workspace.is_in_review()
    }

    /// What blocks and uploads have changed since the session began, or since the last commit or discard.
    pub async fn changes(&mut self) -> Result<Vec<Change>, Error> {
        Ok(self.plan().await?.changes)
    }

    /// Drops the changes. Variables, and files outside the work directory, stay.
    pub async fn discard(&mut self) -> Result<(), Error> {
        self.check_in_review()?;
        let session = &self.id;
        self.shared.log.append(&Event::Discard { session }).await?;
        let discarded = self.on_disk(|it| it.discard()).await;
        discarded.map_err(|error| Error::File(format!("cannot discard the changes: {error}")))
    }

    /// Puts the changes to the approver and, if they are approved, makes exactly those to the work directory.
    pub async fn commit(&mut self) -> Result<Commit, Error> {
        self.commit_with(&RunOptions::new()).await
    }

    /// [`Session::commit`], with cancellation, a source or a context for the approver. An approved commit is not
    /// cancelled.
    pub async fn commit_with(&mut self, options: &RunOptions) -> Result<Commit, Error> {
        self.check_not_halted()?;
        let plan = self.plan().await?;
        let (changes, conflicts) = (plan.changes.clone(), plan.conflicts());
        if changes.is_empty() {
            let settled = self.on_disk(|it| it.settle()).await;
            settled.map_err(|error| Error::File(format!("cannot empty the overlay: {error}")))?;
            let message = "There are no changes to commit.".into();
            return Ok(Commit {
                status: CommitStatus::Unchanged,
                message,
                changes,
            });
        }
        let request = self.request_for(&plan, options);
        if !conflicts.is_empty() {
            let (commit, decider) = (Commit::conflict(&conflicts, changes), Decider::dispatcher());
            self.record_commit(&request, "rejected", &decider, Some(&commit.message))
                .await?;
            return Ok(commit);
        }
        let asking = gate::review(
            &*self.shared.approver,
            request.clone(),
            self.shared.policy.approval_timeout,
        );
        let cancelled = || Verdict::Denied(Decider::dispatcher(), "the call was cancelled".into());
        let cancel = options.cancel.clone().unwrap_or_default();
        match cancel
            .run_until_cancelled(asking)
            .await
            .unwrap_or_else(cancelled)
        {
            Verdict::Approved(_, decider) => {
                self.record_commit(&request, "approved", &decider, None)
                    .await?
            }
            Verdict::Denied(decider, why) => {
                self.record_commit(&request, "denied", &decider, Some(&why))
                    .await?;
                self.denied.insert(request.hash);
                self.alert(AlertKind::Denial, &format!("a commit was denied: {why}"));
                self.settle(None).await;
                let message = format!(
                    "The commit was denied, and nothing was changed: {}.",
                    why.trim_end_matches('.')
                );
                return Ok(Commit {
                    status: CommitStatus::Denied,
                    message,
                    changes,
                });
            }
        }
        match self.apply(plan).await? {
            Ok(()) => {
                let message = format!(
                    "Committed {} change{}.",
                    changes.len(),
                    if changes.len() == 1 { "" } else { "s" }
                );
                Ok(Commit {
                    status: CommitStatus::Committed,
                    message,
                    changes,
                })
            }
            Err(CommitError::Conflict(paths)) => Ok(Commit::conflict(&paths, changes)),
            Err(error) => Err(Error::File(format!("cannot commit the changes: {error}"))),
        }
    }

    /// [`Session::preview`], for a commit.
    #[cfg(feature = "mcp")]
    pub(crate) async fn preview_commit(&mut self) -> Result<Option<Request>, Error> {
        self.check_not_halted()?;
        let plan = self.plan().await?;
        let is_asked = !plan.changes.is_empty() && plan.conflicts().is_empty();
        Ok(is_asked.then(|| self.request_for(&plan, &RunOptions::new())))
    }

    /// Undoes a commit to the work directory that a kill cut short.
    pub(super) fn recover(&self) -> Result<(), Error> {
        let Some(journal) = self.journal() else {
            return Ok(());
        };
        let recovered = self.workspace.recover(&journal).map_err(|error| {
            let journal = journal.display();
            Error::File(format!(
                "cannot undo the unfinished commit that {journal} describes: {error}"
            ))
        });
        if recovered? {
            let session = &self.id;
            self.shared
                .log
                .append(&Event::CommitUndone { session })
                .wait()?;
        }
        Ok(())
    }

    /// It lies beside the audit log, which is out of every block's reach.
    fn journal(&self) -> Option<PathBuf> {
        let place = sha256(self.workspace.supplied_path()?.as_os_str().as_bytes());
        Some((self.shared.log.path()).with_added_extension(format!("commit-{place:.16}")))
    }

    fn check_in_review(&self) -> Result<(), Error> {
        let why = "the session is not in review mode, so its changes are made at once; start it with --review, or review in the API";
        self.is_in_review()
            .then_some(())
            .ok_or_else(|| Error::Config(why.into()))
    }

    async fn plan(&self) -> Result<Plan, Error> {
        self.check_in_review()?;
        let planned = self.on_disk(|it| it.plan()).await;
        planned.map_err(|error| Error::File(format!("cannot list the changes: {error}")))
    }

    fn request_for(&self, plan: &Plan, options: &RunOptions) -> Request {
        let diff: String = plan.changes.iter().map(|it| &*it.diff).collect();
        let block = Block::new(Language::Sh, diff);
        Request {
            changes: Some(Arc::from(&*plan.changes)),
            keep_shell: false,
            ..self.request(&block, plan.hash.clone(), self.numbered, options)
        }
    }

    async fn record_commit(
        &self,
        request: &Request,
        decision: &str,
        decider: &Decider,
        reason: Option<&str>,
    ) -> Result<(), Error> {
        let (changes, diff) = (
            request.changes.as_deref().unwrap_or_default(),
            request.block.code(),
        );
        let label = |text| shorten(text, MAX_LABEL_BYTES);
        let recorded = changes.iter().take(MAX_RECORDED_CHANGES);
        let receipt = self.shared.log.append(&Event::Commit(CommitIntent {
            session: &self.id,
            source: request.source.as_deref().map(label).as_deref(),
            work_dir: &self
                .workspace
                .supplied_path()
                .unwrap_or("".as_ref())
                .to_string_lossy(),
            commit_hash: &request.hash,
            count: changes.len(),
            changes: recorded
                .map(|it| RecordedChange {
                    path: &it.path,
                    kind: it.kind.name(),
                })
                .collect(),
            diff: &shorten(diff, Block::MAX_BYTES),
            diff_sha256: &sha256(diff.as_bytes()),
            decision,
            decider_kind: decider.kind().name(),
            decider: &label(decider.name()),
            reason: reason.map(label).as_deref(),
        }));
        Ok(receipt.await?)
    }

    /// The commit and its record go on to their end even if the caller leaves.
    async fn apply(&self, plan: Plan) -> Result<Result<(), CommitError>, Error> {
        let (shared, session, journal) = (
            self.shared.clone(),
            self.id.clone(),
            self.journal().unwrap_or_default(),
        );
        let applying = self.on_disk(move |workspace| {
            let result = workspace.commit(&plan, &journal);
            let status = match &result {
                Ok(()) => CommitStatus::Committed.name(),
                Err(CommitError::Conflict(_)) => CommitStatus::Conflict.name(),
                Err(_) => "failed",
            };
            let error = result
                .as_ref()
                .err()
                .map(|it| shorten(&it.to_string(), MAX_LABEL_BYTES).into_owned());
            let event = Event::CommitResult {
                session: &session,
                commit_hash: &plan.hash,
                status,
                error: error.as_deref(),
            };
            Ok::<_, io::Error>((shared.log.append(&event), status, result))
        });
        let (receipt, status, result) = (applying.await)
            .map_err(|error| Error::File(format!("cannot commit the changes: {error}")))?;
        let unrecorded = |error| {
            Error::Audit(format!(
                "the commit ended as {status}, but that is not recorded: {error}"
            ))
        };
        receipt.await.map_err(unrecorded)?;
        Ok(result)
    }
}
