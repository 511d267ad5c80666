//! Copies a session, so that several next steps can be tried from one state.

use super::{Session, session::guarded};
use crate::{Error, audit::Event};

impl Session {
    /// An independent copy of this session's files and, if it is stateful, its variables. Only the wasm backend
    /// can make one.
    ///
    /// The copy has a temporary work directory, or in review mode its own changes to the same one, and what is left of
    /// this session's budget. Mounts are shared. If it cannot be made, this session goes on as it was.
    pub async fn fork(&mut self) -> Result<Session, Error> {
        self.check_not_halted()?;
        let refusal =
            |why: &dyn std::fmt::Display| Error::Fork(format!("cannot fork the session: {why}"));
        if !self.backend.backend.can_fork() {
            let backend = self.backend();
            return Err(refusal(&format!(
                "the {backend} backend cannot copy one; the wasm backend can"
            )));
        }
        let mut copy = Session::new(
            self.shared.clone(),
            self.backend.clone(),
            self.workspace.for_fork(),
            self.limits.clone(),
            self.source.clone(),
        );
        (copy.access, copy.env, copy.extensions) = (
            self.access.clone(),
            self.env.clone(),
            self.extensions.clone(),
        );
        copy.network = self.network.clone();
        copy.is_stateful = self.is_stateful;
        copy.keeps_shell = self.keeps_shell;
        let sandbox = guarded(self.sandbox().await?.fork(copy.setup())).await;
        copy.sandbox = Some(sandbox.map_err(|error| refusal(&error))?);
        copy.is_initialised = self.is_initialised;
        copy.spent = self.spent.clone();
        copy.unreviewed = self.unreviewed.clone();
        copy.denied = self.denied.clone();
        self.shared
            .log
            .append(&Event::Fork {
                session: &copy.id,
                from: &self.id,
            })
            .await?;
        Ok(copy)
    }
}
