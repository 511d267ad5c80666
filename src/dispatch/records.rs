//! How a session waits for the audit log, and when it stops waiting.

use std::{future, time::Duration};

use fumehood_audit::WriteError;
use tokio_util::sync::CancellationToken;

use super::Session;
use crate::audit::Receipt;

/// How often a cancelled call looks whether the log has stalled.
const GLANCE: Duration = Duration::from_millis(2);
/// How long closing waits for records that a stalled log has not taken yet.
const LAST_WAIT: Duration = Duration::from_secs(2);

impl Session {
    /// Waits for a record on which nothing that is yet to run depends. A cancelled call does not wait for a
    /// stalled log: its record stays in the queue.
    pub(super) async fn wait_for(
        &mut self,
        mut receipt: Receipt,
        cancel: Option<&CancellationToken>,
    ) -> Result<(), WriteError> {
        let gives_up = async {
            match cancel {
                Some(cancel) => cancel.cancelled().await,
                None => future::pending().await,
            }
            while !self.shared.log.is_stalled() {
                tokio::time::sleep(GLANCE).await;
            }
        };
        tokio::select! {
            biased;
            written = &mut receipt => return written,
            () = gives_up => {}
        }
        self.unconfirmed = Some(receipt);
        Ok(())
    }

    /// Waits for the alerts that have been raised. One that is not recorded has still reached the sink.
    pub(super) async fn settle(&mut self, cancel: Option<&CancellationToken>) {
        if let Some(receipt) = self.unconfirmed.take()
            && let Err(error) = self.wait_for(receipt, cancel).await
        {
            tracing::error!(%error, "a record was not written");
        }
    }

    pub(super) async fn settle_before_closing(&mut self) {
        if self.unconfirmed.is_some() {
            let _ = tokio::time::timeout(LAST_WAIT, self.settle(None)).await;
        }
    }
}
