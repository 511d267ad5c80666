//! Keeps a remote session's files equal to the work directory's.
//!
//! The work directory is the original. Changes go up before each block and come down after it, so file
//! operations are the same as on every backend, and a session that the pool has expired loses no file.

use std::{collections::BTreeMap, io, sync::Arc};

use bytesize::ByteSize;
use fumehood_workspace::Usage;

use super::{
    client::Failure,
    remote::{Listing, Remote, Version},
};
use crate::{
    Limits, Workspace,
    backend::{
        BackendError, Finished,
        os_process::{
            off_thread,
            tree::{Snapshot, Stamp},
        },
    },
    block::relative_name,
};

/// The service's limit on an upload, which also bounds what a download holds in memory.
const MAX_FILE: u64 = 128_000_000;

/// How many files that were left out are named to the model.
const MAX_NOTES: usize = 10;

/// The pool replaces a lost session with an empty one and says nothing. A mark outside the work directory
/// tells that from a block that deleted every file.
const SET_MARK: &str = ": >/tmp/fumehood-mark";
const FIND_MARK: &str = "test -e /tmp/fumehood-mark";

const SESSION_LOST: &str = "The remote session was lost around this block, which may have missed files. No file was deleted.";

/// Sentences about files that did not travel.
#[derive(Default)]
pub(super) struct Notes(pub Vec<String>);

impl Notes {
    fn add(&mut self, name: &str, direction: &str, why: impl std::fmt::Display) {
        if self.0.len() < MAX_NOTES {
            let name: String = name.chars().take(200).collect();
            let note =
                format!("The file {name:?} was not copied {direction} the remote session: {why}.");
            self.0.push(note);
        }
    }
}

pub(super) struct Mirror {
    workspace: Arc<Workspace>,
    limits: Limits,
    /// Whether the work directory was found small enough to send, before the first block.
    is_checked: bool,
    /// The files that both sides have, as they were here when last copied.
    shared: BTreeMap<String, Stamp>,
    /// The remote files as last seen.
    seen: Listing,
    is_marked: bool,
}

impl Mirror {
    pub fn new(workspace: Arc<Workspace>, limits: Limits) -> Self {
        Self {
            workspace,
            limits,
            is_checked: false,
            shared: BTreeMap::new(),
            seen: Listing::new(),
            is_marked: false,
        }
    }

    /// Starts afresh with an empty remote session.
    pub fn reset(&mut self) {
        self.shared.clear();
        self.seen.clear();
    }

    /// Whether some file is exactly as last seen, which proves that the session is the same.
    fn recognises(&self, listing: &Listing) -> bool {
        listing
            .iter()
            .any(|(name, now)| self.seen.get(name) == Some(now))
    }

    /// Whether the remote session has a copy of this file.
    pub fn has(&self, name: &str) -> bool {
        self.shared.contains_key(name)
    }

    /// Whether a file that was copied has since been deleted here.
    pub async fn has_deletions(&self) -> Result<bool, BackendError> {
        let (local, _) = self.local().await?;
        Ok(self.shared.keys().any(|name| !local.contains_key(name)))
    }

    /// The work directory's regular files, and its size.
    async fn local(&self) -> Result<(BTreeMap<String, Stamp>, Usage), BackendError> {
        let Some(dir) = self.workspace.existing_dir() else {
            return Ok(Default::default());
        };
        let snapshot = off_thread(move || Snapshot::of(&dir)).await?;
        let regular = snapshot
            .files
            .into_iter()
            .filter(|(_, stamp)| stamp.regular);
        let files = regular.map(|(path, stamp)| (path.to_string_lossy().into_owned(), stamp));
        Ok((files.collect(), snapshot.usage))
    }

    /// Brings the remote session up to date.
    pub async fn push(&mut self, remote: &Remote, notes: &mut Notes) -> Result<(), BackendError> {
        let (local, usage) = self.local().await?;
        if !self.is_checked && (usage.bytes > self.limits.disk || usage.files > self.limits.files) {
            let cause = format!(
                "it holds {} in {} files, which is past the disk limit",
                ByteSize(usage.bytes),
                usage.files
            );
            return Err(remote.client.cannot("be given the work directory", cause));
        }
        self.is_checked = true;
        self.workspace.disk().observe(usage, &self.limits);

        let listing = remote.list().await?;
        let mut touched = false;
        self.is_marked &= self.recognises(&listing);
        if !self.is_marked && !local.is_empty() {
            self.is_marked = remote.succeeds(SET_MARK, &[]).await?;
            touched = true;
        }
        for name in self.shared.keys() {
            if !local.contains_key(name) && listing.contains_key(name) {
                touched = true;
                excuse(remote, "delete a file", remote.remove(name).await)?.ok();
            }
        }
        self.shared.retain(|name, stamp| {
            local.get(name) == Some(stamp)
                && listing
                    .get(name)
                    .is_some_and(|now| self.seen.get(name) == Some(now))
        });
        for (name, stamp) in local {
            if !self.has(&name) {
                match self.upload(remote, &name).await? {
                    Ok(()) => drop(self.shared.insert(name, stamp)),
                    Err(why) => notes.add(&name, "to", why),
                }
                touched = true;
            }
        }
        self.seen = if touched {
            remote.list().await?
        } else {
            listing
        };
        Ok(())
    }

    async fn upload(
        &self,
        remote: &Remote,
        name: &str,
    ) -> Result<Result<(), String>, BackendError> {
        if let Err(why) = check_name(name) {
            return Ok(Err(why));
        }
        if remote.client.options.legacy() && name.contains('/') {
            return Ok(Err("this API version has no directories".to_owned()));
        }
        let (workspace, path) = (Arc::clone(&self.workspace), name.to_owned());
        match off_thread(move || Ok(workspace.read_file(&path, MAX_FILE))).await? {
            Ok(contents) => excuse(remote, "take a file", remote.put(name, contents).await),
            Err(error) => Ok(Err(error.to_string())),
        }
    }

    /// Brings down what a block changed.
    pub async fn pull(
        &mut self,
        remote: &Remote,
        finished: &mut Finished,
        notes: &mut Notes,
    ) -> Result<(), BackendError> {
        let listing = remote.list().await?;
        let survived = self.seen.is_empty()
            || self.recognises(&listing)
            || remote.succeeds(FIND_MARK, &[]).await?;
        if !survived {
            self.is_marked = false;
            self.shared.clear();
            notes.0.push(SESSION_LOST.to_owned());
        }
        let (mut local, usage) = self.local().await?;
        self.workspace.disk().observe(usage, &self.limits);
        for name in self.seen.keys().filter(|&name| !listing.contains_key(name)) {
            // A file that somebody changed here in the meantime is not the one that the block deleted.
            if let Some(stamp) = self.shared.remove(name)
                && local.get(name) == Some(&stamp)
                && self
                    .workspace
                    .dir()
                    .and_then(|dir| dir.remove_file(name))
                    .is_ok()
            {
                local.remove(name);
                finished.deleted.push(name.clone());
                let bytes = stamp.size;
                self.workspace.disk().give_back(Usage { bytes, files: 1 });
            }
        }
        for (name, version) in &listing {
            if self.seen.get(name) == Some(version) {
                continue;
            }
            let old = local.get(name);
            match self.download(remote, name, version, old).await? {
                Ok(stamp) => {
                    self.shared.insert(name.clone(), stamp);
                    finished.files.push(name.clone());
                }
                Err(why) => {
                    self.shared.remove(name);
                    notes.add(name, "from", why);
                }
            }
        }
        self.seen = listing;
        Ok(())
    }

    async fn download(
        &self,
        remote: &Remote,
        name: &str,
        version: &Version,
        old: Option<&Stamp>,
    ) -> Result<Result<Stamp, String>, BackendError> {
        if let Err(why) = check_name(name) {
            return Ok(Err(why));
        }
        // Appending to a file that never went up would otherwise replace all of it.
        if old.is_some_and(|old| self.shared.get(name) != Some(old)) {
            return Ok(Err(
                "it would replace a file that the block did not see".to_owned()
            ));
        }
        let left = self.workspace.disk().left(&self.limits);
        let room = left.bytes.saturating_add(old.map_or(0, |old| old.size));
        if version.size > room || old.is_none() && left.files == 0 {
            return Ok(Err("it would pass the disk limit".to_owned()));
        }
        if version.size > MAX_FILE {
            return Ok(Err(format!("it has more than {MAX_FILE} bytes")));
        }
        // The listing's size is only a claim.
        let fetched = remote.get(name, room.min(MAX_FILE)).await;
        let contents = match excuse(remote, "hand over a file", fetched)? {
            Ok(contents) => contents,
            Err(why) => return Ok(Err(why)),
        };
        let limits = self.limits.clone();
        let (workspace, name) = (Arc::clone(&self.workspace), name.to_owned());
        let store = move || -> io::Result<Stamp> {
            workspace.write_file(&name, &contents, &limits)?;
            Ok((&workspace.dir()?.metadata(&name)?).into())
        };
        off_thread(move || Ok(store().map_err(|error| error.to_string()))).await
    }
}

/// Tells a file that the pool refuses, which the model is told about, from a pool that fails.
fn excuse<T>(
    remote: &Remote,
    what: &str,
    result: Result<T, Failure>,
) -> Result<Result<T, String>, BackendError> {
    match result {
        Err(failure) if !failure.is_about_subject() => {
            Err(remote.client.cannot(what, failure.text))
        }
        result => Ok(result.map_err(|failure| failure.text)),
    }
}

/// Accepts only a name that is already a plain path below the work directory.
fn check_name(name: &str) -> Result<(), String> {
    match relative_name(name) {
        Ok(plain) if plain == name => Ok(()),
        _ => Err("its name is not a plain relative path".to_owned()),
    }
}
