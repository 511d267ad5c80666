//! What the operator must hear of.

use std::{
    fmt,
    io::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind},
};

use serde::{Serialize, Serializer};

use super::Shared;
use crate::{
    audit::{Event, Receipt},
    text::{shorten, visible},
};

const MAX_MESSAGE_BYTES: usize = 2048;

/// Something that the operator should know of at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Alert {
    /// What happened.
    pub kind: AlertKind,
    /// The identifier of the session that it happened in.
    pub session: String,
    /// The details, on one line and safe to print.
    pub message: String,
}

/// The kinds of [`Alert`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AlertKind {
    /// The approver denied a block, or its source is not allowed.
    Denial,
    /// The backend could not be reached or failed, and the session is halted.
    BackendUnavailable,
    /// A block tried to reach outside the sandbox.
    Violation,
    /// A session has used up its blocks or its time.
    BudgetExhausted,
    /// Too many blocks failed in a row, and the session is halted.
    RepeatedFailures,
    /// A block did not stop when it had to, so the backend gave up on it, and the session is halted.
    Abandoned,
}

impl AlertKind {
    /// The name in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Denial => "denial",
            Self::BackendUnavailable => "backend_unavailable",
            Self::Violation => "violation",
            Self::BudgetExhausted => "budget_exhausted",
            Self::RepeatedFailures => "repeated_failures",
            Self::Abandoned => "abandoned",
        }
    }
}

impl Serialize for AlertKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "alert ({}): {}", self.kind.name(), self.message)
    }
}

/// Takes alerts. Any `Fn(&Alert)` is one. It is called on the session's own task, so it should be quick.
pub trait AlertSink: Send + Sync {
    /// Takes one alert.
    fn alert(&self, alert: &Alert);
}

impl<F: Fn(&Alert) + Send + Sync> AlertSink for F {
    fn alert(&self, alert: &Alert) {
        self(alert);
    }
}

pub(super) fn to_standard_error(alert: &Alert) {
    let _ = writeln!(io::stderr(), "fumehood: {alert}");
}

impl Shared {
    /// Tells `tracing`, the audit log and the host's sink; a failure of one does not keep it from the others.
    pub(super) fn alert(&self, session: &str, kind: AlertKind, message: &str) -> Receipt {
        let message = visible(&shorten(message, MAX_MESSAGE_BYTES)).into_owned();
        tracing::warn!(session, kind = kind.name(), "{message}");
        let receipt = self.log.append(&Event::Alert {
            session,
            kind: kind.name(),
            message: &message,
        });
        // A slow sink must not hold up the log.
        fumehood_types::start_put_off();
        let alert = Alert {
            kind,
            session: session.to_owned(),
            message,
        };
        if catch_unwind(AssertUnwindSafe(|| self.alerts.alert(&alert))).is_err() {
            tracing::error!("the alert sink panicked");
        }
        receipt
    }
}
