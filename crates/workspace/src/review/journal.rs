//! The steps of a commit, which are written down before the first is taken, so that they can be undone after a kill.
//!
//! Each step is one rename between a path and a numbered *slot* in a staging directory at the top of the original.
//! Whether a step was taken shows in where its file is, so nothing is written down as the commit goes.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::Path,
};

use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::{RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};

use super::{
    changes::naming,
    version::{PERMISSIONS, Stamp},
    with_mode,
};
use crate::{
    temporary,
    view::{descend, if_present, metadata_at, place},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    /// The staging directory's name.
    pub staging: String,
    /// A step's slot has its index for a name.
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    path: Vec<u8>,
    pub action: Action,
}

/// A stamp is that of the new entry in the slot.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Add(Stamp),
    /// The slot gets the old entry.
    Swap(Stamp),
    Remove,
    SetMode {
        from: u32,
        to: u32,
    },
}

impl Step {
    pub fn new(path: &Path, action: Action) -> Self {
        let path = path.as_os_str().as_bytes().to_vec();
        Self { path, action }
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    pub fn take(&self, original: &Dir, staging: &Dir, slot: &str) -> io::Result<()> {
        let (dir, name) = place(original, self.path())?;
        match self.action {
            Action::Add(_) => renameat_with(staging, slot, dir, name, RenameFlags::NOREPLACE)?,
            Action::Swap(_) => renameat_with(staging, slot, dir, name, RenameFlags::EXCHANGE)?,
            Action::Remove => renameat_with(dir, name, staging, slot, RenameFlags::NOREPLACE)?,
            Action::SetMode { to, .. } => dir.set_permissions(name, with_mode(to))?,
        }
        Ok(())
    }

    /// It does nothing if the step was not taken, or if the host has changed the path since.
    fn undo(&self, original: &Dir, staging: &Dir, slot: &str) -> io::Result<()> {
        let Some((dir, name)) = if_present(place(original, self.path()))? else {
            return Ok(());
        };
        match (self.action, metadata_at(&dir, name)?) {
            (Action::Add(new), Some(now)) if now.is_dir() && Stamp::of(&now).id == new.id => {
                match dir.remove_dir(name) {
                    Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
                    removed => removed,
                }
            }
            (Action::Add(new), Some(now)) if Stamp::of(&now).is_moved(&new) => {
                dir.remove_file(name)
            }
            (Action::Swap(new), Some(now)) if Stamp::of(&now).is_moved(&new) => {
                self.take(original, staging, slot)
            }
            (Action::Remove, None) => {
                let restored = renameat_with(staging, slot, dir, name, RenameFlags::NOREPLACE);
                if_present(restored.map_err(Into::into)).map(drop)
            }
            (Action::SetMode { from, to }, Some(now))
                if now.is_dir() && now.mode() & PERMISSIONS == to =>
            {
                dir.set_permissions(name, with_mode(from))
            }
            _ => Ok(()),
        }
    }
}

impl Journal {
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let text = if_present(fs::read(path))?;
        Ok(text.map(|it| serde_json::from_slice(&it)).transpose()?)
    }

    /// Replaces the file at `path` in one step.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_added_extension("new");
        let mut file = (File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600))
        .open(&draft)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_data()?;
        fs::rename(draft, path)
    }

    /// Undoes whichever steps were taken, then removes the staging directory and the journal at `path`.
    pub fn close(&self, original: &Dir, path: &Path) -> io::Result<()> {
        if let Some(staging) = if_present(descend(original, Path::new(&self.staging)))? {
            for (slot, step) in self.steps.iter().enumerate().rev() {
                (step.undo(original, &staging, &slot.to_string())).map_err(naming(step.path()))?;
            }
            temporary::empty(&staging)?;
            original.remove_dir(&self.staging)?;
        }
        fs::remove_file(path)
    }
}
