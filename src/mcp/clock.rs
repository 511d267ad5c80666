//! Keeps one call's time. It reports progress, and ends the call before the client would give up on it.

use std::{convert::Infallible, time::Duration};

use parking_lot::Mutex;
use rmcp::{RoleServer, model::ProgressNotificationParam, service::RequestContext};
use tokio::time::{Instant, sleep};

use crate::{CancellationToken, RunOptions};

const TICK: Duration = Duration::from_millis(100);
const BETWEEN_REPORTS: Duration = Duration::from_secs(2);

/// What a call is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Queued,
    /// This time is not counted, since it is the client's own.
    InForm,
    AtDesk,
    Running,
}

pub(super) struct Clock {
    /// `None` if there is no limit.
    left: Mutex<Option<Duration>>,
    stage: Mutex<Stage>,
    /// Fires when the client cancels the call, or when its time is up.
    pub cancel: CancellationToken,
    is_up: CancellationToken,
}

impl Clock {
    pub fn new(limit: Option<Duration>, context: &RequestContext<RoleServer>) -> Self {
        Self {
            left: Mutex::new(limit),
            stage: Mutex::new(Stage::Queued),
            cancel: context.ct.child_token(),
            is_up: CancellationToken::new(),
        }
    }

    pub fn enter(&self, stage: Stage) {
        *self.stage.lock() = stage;
    }

    pub fn left(&self) -> Option<Duration> {
        *self.left.lock()
    }

    pub fn is_up(&self) -> bool {
        self.is_up.is_cancelled()
    }

    /// Options under which a block or a commit ends with the call.
    pub fn options(&self) -> RunOptions {
        let mut options = RunOptions::new().cancel(self.cancel.clone());
        options.deadline = Some(self.is_up.clone());
        options
    }

    pub async fn run(&self, context: &RequestContext<RoleServer>) -> Infallible {
        tokio::select! {
            never = self.count_down() => never,
            never = self.report(context) => never,
        }
    }

    async fn count_down(&self) -> Infallible {
        loop {
            let since = Instant::now();
            sleep(TICK).await;
            let is_counted = *self.stage.lock() != Stage::InForm;
            if let Some(left) = self.left.lock().as_mut().filter(|_| is_counted) {
                *left = left.saturating_sub(since.elapsed());
            }
            if self.left() == Some(Duration::ZERO) && !self.cancel.is_cancelled() {
                self.is_up.cancel();
                self.cancel.cancel();
            }
        }
    }

    async fn report(&self, context: &RequestContext<RoleServer>) -> Infallible {
        let (started, Some(token)) = (Instant::now(), context.meta.get_progress_token()) else {
            return std::future::pending().await;
        };
        loop {
            sleep(BETWEEN_REPORTS).await;
            let message = match *self.stage.lock() {
                Stage::Queued => "Waiting for an earlier call",
                Stage::InForm => "Waiting for your answer",
                Stage::AtDesk => "Waiting for your answer: run `fumehood approve` in a terminal",
                Stage::Running => "Running",
            };
            let progress =
                ProgressNotificationParam::new(token.clone(), started.elapsed().as_secs_f64());
            let _ = context
                .peer
                .notify_progress(progress.with_message(message))
                .await;
        }
    }
}
