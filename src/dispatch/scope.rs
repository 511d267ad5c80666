//! What a session may see and change of the host's files, and the checks that keep one setting from undoing another.

use std::path::Path;

use serde_json::{Value, json};

use super::{NamedBackend, Policy, SetupError, builder::AUDIT_LOG};
use crate::{
    Error, Mount, Workspace,
    workspace::{Mounted, Scope, refuse_inside},
};

/// One session's settings.
#[derive(Clone, Debug, Default)]
pub(super) struct Access {
    pub review: bool,
    pub mounts: Vec<Mount>,
    pub hidden: Vec<String>,
    pub read_only: Vec<String>,
}

impl Access {
    /// A backend must not seem to enforce what it cannot.
    pub fn check_backend(&self, named: &NamedBackend) -> Result<(), SetupError> {
        let settings = [
            (self.review, "review"),
            (!self.mounts.is_empty(), "mounts"),
            (!self.hidden.is_empty(), "hide"),
            (!self.read_only.is_empty(), "read_only"),
        ];
        match settings
            .into_iter()
            .find(|&(is_set, _)| is_set && !named.backend.scopes_access())
        {
            Some((_, setting)) => Err(SetupError::CannotScope {
                backend: named.name.to_string(),
                setting,
            }),
            None => Ok(()),
        }
    }

    /// `workspace` under these settings.
    pub fn apply(&self, workspace: Workspace, policy: &Policy) -> Result<Workspace, Error> {
        if self.review && workspace.supplied_path().is_none() {
            return Err(SetupError::NothingToReview.into());
        }
        let mut mounts = Vec::<Mounted>::new();
        for mount in &self.mounts {
            let refuse = |why: String| SetupError::Mount {
                host: mount.host.clone(),
                guest: mount.guest.clone(),
                why,
            };
            let opened = Mounted::open(&mount.host, &mount.guest, mount.writable)
                .map_err(SetupError::Scope)?;
            if let Some(why) = mount
                .flaw()
                .or_else(|| self.clash(mount, &opened, &mounts, workspace.supplied_path()))
            {
                return Err(refuse(why.into()).into());
            }
            for (what, path) in
                (policy.protected.iter()).filter(|(what, _)| mount.writable || *what == AUDIT_LOG)
            {
                refuse_inside(&opened.host, what, path)
                    .map_err(|_| refuse(format!("it holds {what}")))?;
            }
            mounts.push(opened);
        }
        let scope = Scope::new(
            &self.hidden,
            &self.read_only,
            mounts,
            workspace.supplied_path(),
        )
        .map_err(SetupError::Scope)?;
        Ok(workspace.scoped(scope, self.review))
    }

    /// How a mount would get round another setting.
    fn clash(
        &self,
        mount: &Mount,
        new: &Mounted,
        earlier: &[Mounted],
        work_dir: Option<&Path>,
    ) -> Option<&'static str> {
        let overlap = |one: &Path, other: &Path| one.starts_with(other) || other.starts_with(one);
        let is_reached_through = |dir: &Path| refuse_inside(dir, "", &mount.host).is_err();
        let shows_more = new.is_writable || !self.hidden.is_empty();
        if self.review && new.is_writable {
            Some(
                "in review mode only a commit may change the host's files, so a mount must be read-only",
            )
        } else if work_dir
            .is_some_and(|it| is_reached_through(it) || shows_more && overlap(it, &new.host))
        {
            Some("it overlaps the work directory")
        } else if earlier.iter().any(|it| overlap(&it.guest, &new.guest)) {
            Some("its path in the sandbox overlaps another mount's")
        } else if earlier
            .iter()
            .any(|it| (it.is_writable || new.is_writable) && overlap(&it.host, &new.host))
        {
            Some("it overlaps another mount, and one of them is writable")
        } else {
            None
        }
    }

    /// For the record, if anything is set.
    pub fn to_json(&self) -> Option<Value> {
        let is_set =
            self.review || self.mounts.len() + self.hidden.len() + self.read_only.len() > 0;
        let mount = |it: &Mount| json!({"host": it.host.to_string_lossy(), "guest": it.guest.to_string_lossy(), "writable": it.writable});
        let mounts: Vec<_> = self.mounts.iter().map(mount).collect();
        is_set.then(|| json!({"review": self.review, "mounts": mounts, "hide": self.hidden, "read_only": self.read_only}))
    }

    /// What a model needs to know. Hidden paths are not named.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        if self.review {
            text += "\nChanges to the work directory are kept for review: blocks see them, but the user's files change \
                     only once they are committed.";
        }
        for Mount {
            guest, writable, ..
        } in &self.mounts
        {
            let access = if *writable {
                "which blocks can change"
            } else {
                "read-only"
            };
            text += &format!(
                "\nThe user's directory {} is there too, {access}.",
                guest.display()
            );
        }
        if !self.read_only.is_empty() {
            text += &format!(
                "\nThese paths of the work directory are read-only: {}.",
                self.read_only.join(", ")
            );
        }
        text
    }
}
