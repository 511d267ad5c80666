//! Gives a block its gateway, and tells the model and the operator what it is for.

use std::sync::Arc;

use fumehood_network::{Gateway, Overseer, Policy};
use tokio_util::sync::CancellationToken;

use super::{AlertKind, NamedBackend, OnViolation, Session, SetupError, Shared};
use crate::{
    audit::{Event, Receipt},
    backend::{End, Finished},
};

struct Watcher {
    shared: Arc<Shared>,
    session: String,
    block: u64,
    cancel: CancellationToken,
}

impl Overseer for Watcher {
    fn record(&self, event: &Event<'_>) -> Receipt {
        self.shared.log.append(event)
    }

    fn refused(&self, sentence: &str) {
        drop(self.shared.alert(
            &self.session,
            AlertKind::Denial,
            &format!("in block {}: {sentence}", self.block),
        ));
    }

    fn violated(&self) {
        if self.shared.policy.on_violation == OnViolation::Halt {
            self.cancel.cancel();
        }
    }
}

/// Dropping it ends the block's connections.
pub(super) struct OpenGateway(pub Arc<Gateway>);

impl OpenGateway {
    pub async fn finish(self, finished: &mut Finished) {
        let findings = self.0.finish(matches!(finished.end, End::Exited(_))).await;
        finished.violations.extend(findings.violations);
        finished.advice.extend(findings.advice);
    }
}

impl Drop for OpenGateway {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Session {
    pub(super) fn open_gateway(
        &self,
        block: u64,
        cancel: &CancellationToken,
    ) -> Option<OpenGateway> {
        let access = self.network.clone()?;
        let watcher = Watcher {
            shared: self.shared.clone(),
            session: self.id.clone(),
            block,
            cancel: cancel.clone(),
        };
        Some(OpenGateway(Gateway::new(
            access,
            self.id.clone(),
            block,
            watcher,
        )))
    }

    pub(crate) fn network_policy(&self) -> Option<&Policy> {
        self.network.as_ref().map(|it| &*it.policy)
    }
}

impl NamedBackend {
    /// A backend must not reach more than the list, nor seem to keep to one.
    pub(super) fn check_network(&self, policy: Option<&Policy>) -> Result<(), SetupError> {
        match self.backend.network_refusal().filter(|_| policy.is_some()) {
            Some(instead) => Err(SetupError::CannotListDestinations {
                backend: self.name.to_string(),
                instead,
            }),
            None => Ok(()),
        }
    }
}

/// For a model's prompt.
pub(super) fn describe(policy: Option<&Policy>) -> String {
    let Some(policy) = policy else {
        return String::new();
    };
    let listed = policy.listed().join("; ");
    let mut text = format!(
        "\nAs an exception, the operator lets blocks reach these destinations, on ports 80 and 443 unless one is given: \
         {listed}. Any other stops the block. Connections end with their block. pip can use a package index that is among them."
    );
    for (name, host) in policy.secrets() {
        text += &format!(
            "\nThe variable {name} holds a placeholder, which becomes the real secret in the headers of HTTPS requests to {host}."
        );
    }
    text
}
