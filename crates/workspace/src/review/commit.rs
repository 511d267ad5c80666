//! Makes a plan's changes to the original: all of them, or none.

use std::{
    ffi::OsStr,
    fs::{File, TryLockError},
    io::{self, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::Path,
    time::{Duration, Instant},
};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, MetadataExt};
use fumehood_types::digest::random_name;

use super::{
    WRITE_AND_SEARCH,
    changes::{Edit, Plan, name_of, naming},
    journal::{Action, Journal, Step},
    version::{PERMISSIONS, Stamp, Version, are_same},
    with_mode,
};
use crate::{Usage, Workspace, view::metadata_at};

const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const OWNER: u32 = 0o700;

/// Why a commit was not made. The original is as it was, unless the text says otherwise.
#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    /// The host has changed these paths.
    #[error("the host has changed {} meanwhile", .0.join(", "))]
    Conflict(Vec<String>),
    #[error("{0}")]
    Failed(#[from] io::Error),
    #[error(
        "{cause}; undoing the commit failed too ({undoing}), and the next session there will try again"
    )]
    Unfinished {
        cause: Box<Self>,
        undoing: io::Error,
    },
}

/// The lock that sessions on one directory also take to place a link.
struct Turn(File);

impl Turn {
    fn take(original: &Dir) -> io::Result<Self> {
        let (lock, deadline) = (
            original.open(".")?.into_std(),
            Instant::now() + LOCK_PATIENCE,
        );
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            if Instant::now() > deadline {
                return Err(io::Error::other(
                    "another process keeps the directory locked",
                ));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(Self(lock))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not be enough if the host had forked meanwhile.
        let _ = self.0.unlock();
    }
}

fn undo_unfinished(original: &Dir, journal: &Path) -> io::Result<bool> {
    let unfinished = Journal::read(journal)?;
    unfinished.map_or(Ok(false), |it| {
        it.close(original, journal).map(|()| !it.steps.is_empty())
    })
}

impl Workspace {
    /// Undoes a commit to the operator's directory whose host was killed. Returns whether there was one.
    #[doc(hidden)]
    pub fn recover(&self, journal: &Path) -> io::Result<bool> {
        let Some((_, dir)) = self.supplied.as_ref().filter(|_| journal.exists()) else {
            return Ok(false);
        };
        let original = dir.lock().clone();
        let _turn = Turn::take(&original)?;
        undo_unfinished(&original, journal)
    }

    /// Applies `plan` and empties the overlay. `journal` is a path that no block can write.
    #[doc(hidden)]
    pub fn commit(&self, plan: &Plan, journal: &Path) -> Result<(), CommitError> {
        let original = self
            .original()
            .ok_or(io::Error::from(ErrorKind::Unsupported))?;
        let _turn = Turn::take(&original)?;
        undo_unfinished(&original, journal)?;
        check_unchanged(plan, &original)?;
        let mut commit = Commit {
            original: &original,
            upper: &*self.dir()?,
            journal: Journal {
                staging: format!(".fumehood-commit-{}", random_name()),
                steps: Vec::new(),
            },
            displaced: Vec::new(),
        };
        commit.journal.write(journal)?;
        match (
            commit.run(plan, journal),
            commit.journal.close(&original, journal),
        ) {
            (Err(cause), Ok(())) => return Err(cause),
            (Err(cause), Err(undoing)) => {
                return Err(CommitError::Unfinished {
                    cause: cause.into(),
                    undoing,
                });
            }
            (Ok(()), closed) => {
                if let Err(error) = closed.and(self.settle()) {
                    tracing::warn!(%error, "cannot clean up after a commit");
                }
            }
        }
        // What the session has added to the host's disk stays counted.
        for Edit { before, after, .. } in &plan.edits {
            self.disk.add(usage(after));
            self.disk.give_back(usage(before));
        }
        Ok(())
    }
}

fn usage(version: &Option<Version>) -> Usage {
    version.as_ref().map_or_else(Usage::default, |it| Usage {
        bytes: if it.is_dir() { 0 } else { it.stamp.size },
        files: 1,
    })
}

fn check_unchanged(plan: &Plan, original: &Dir) -> Result<(), CommitError> {
    let mut conflicts = plan.conflicts();
    for edit in &plan.edits {
        let now = Version::of_original(original, &edit.path).map_err(naming(&edit.path))?;
        if !are_same(now.as_ref(), edit.before.as_ref()) {
            conflicts.push(name_of(&edit.path));
        }
    }
    if conflicts.is_empty() {
        Ok(())
    } else {
        Err(CommitError::Conflict(conflicts))
    }
}

struct Commit<'a> {
    original: &'a Dir,
    upper: &'a Dir,
    journal: Journal,
    /// What each step should leave in its slot.
    displaced: Vec<Option<&'a Version>>,
}

impl<'a> Commit<'a> {
    fn run(&mut self, plan: &'a Plan, journal: &Path) -> Result<(), CommitError> {
        (self.original).create_dir_with(&self.journal.staging, DirBuilder::new().mode(OWNER))?;
        let staging = self.original.open_dir(&self.journal.staging)?;
        self.stage(plan, &staging)?;
        self.journal.write(journal)?;
        for (slot, (step, expected)) in self.journal.steps.iter().zip(&self.displaced).enumerate() {
            let (slot, conflict) = (slot.to_string(), || {
                CommitError::Conflict(vec![name_of(step.path())])
            });
            match step.take(self.original, &staging, &slot) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) =>
                {
                    return Err(conflict());
                }
                taken => taken.map_err(naming(step.path()))?,
            }
            // The host may have written up to the moment of the rename.
            if let Some(expected) = expected {
                let found = Version::of_original(&staging, Path::new(&slot))?;
                let is_expected = match found {
                    Some(found) if found.is_dir() => {
                        expected.is_dir() && staging.read_dir(&slot)?.next().is_none()
                    }
                    found => found.is_some_and(|it| it.is_like(expected, Stamp::is_moved)),
                };
                if !is_expected {
                    return Err(conflict());
                }
            }
        }
        // With no steps left to undo, the commit is made.
        let steps = std::mem::take(&mut self.journal.steps);
        Ok((self.journal.write(journal)).inspect_err(|_| self.journal.steps = steps)?)
    }

    fn add(&mut self, edit: &Edit, action: Action, displaced: Option<&'a Version>) {
        self.journal.steps.push(Step::new(&edit.path, action));
        self.displaced.push(displaced);
    }

    /// Orders the steps, and fills the slots. A directory can be written for as long as entries come and go.
    fn stage(&mut self, plan: &'a Plan, staging: &Dir) -> io::Result<()> {
        let set_mode = |from: u32, to: u32| Action::SetMode {
            from: from & PERMISSIONS,
            to: to & PERMISSIONS,
        };
        let old_dir = |edit: &'a Edit| edit.before.as_ref().filter(|it| it.is_dir());
        for edit in &plan.edits {
            if let Some(old) =
                old_dir(edit).filter(|it| it.mode & WRITE_AND_SEARCH != WRITE_AND_SEARCH)
            {
                self.add(edit, set_mode(old.mode, old.mode | WRITE_AND_SEARCH), None);
            }
        }
        for edit in plan
            .edits
            .iter()
            .rev()
            .filter(|it| it.after.is_none() || it.makes_dir() || it.removes_dir())
        {
            if let Some(old) = &edit.before {
                self.add(edit, Action::Remove, Some(old));
            }
        }
        for edit in &plan.edits {
            let Some(new) = edit
                .after
                .as_ref()
                .filter(|it| !it.is_dir() || edit.makes_dir())
            else {
                continue;
            };
            let slot = self.journal.steps.len().to_string();
            let stamp = (self.fill(staging, Path::new(&slot), &edit.path, new))
                .map_err(naming(&edit.path))?;
            match edit
                .before
                .as_ref()
                .filter(|it| !it.is_dir() && !new.is_dir())
            {
                Some(old) => self.add(edit, Action::Swap(stamp), Some(old)),
                None => self.add(edit, Action::Add(stamp), None),
            }
        }
        for edit in plan.edits.iter().rev() {
            if let Some(new) = edit.after.as_ref().filter(|it| it.is_dir()) {
                let now = old_dir(edit).map_or(new.mode | OWNER, |old| old.mode | WRITE_AND_SEARCH);
                if now != new.mode {
                    self.add(edit, set_mode(now, new.mode), None);
                }
            }
        }
        Ok(())
    }

    /// Copies the overlay's entry at `path` to a slot. Fails unless it is still the version that was shown.
    fn fill(&self, staging: &Dir, slot: &Path, path: &Path, new: &Version) -> io::Result<Stamp> {
        if new.is_dir() {
            staging.create_dir(slot)?;
            staging.set_permissions(slot, with_mode(new.mode | OWNER))?;
        } else if new.kind().is_symlink() {
            let mut target = Vec::new();
            new.write_to(self.upper, path, &mut target)?;
            staging.symlink_contents(OsStr::from_bytes(&target), slot)?;
        } else {
            let mut file = staging.create(slot)?.into_std();
            new.write_to(self.upper, path, &mut file)?;
            if let Some(old) = metadata_at(self.original, path)? {
                // Only root may give a file away.
                let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
            }
            file.set_permissions(std::fs::Permissions::from_mode(new.mode & PERMISSIONS))?;
            file.sync_data()?;
        }
        Ok(Stamp::of(&staging.symlink_metadata(slot)?))
    }
}
