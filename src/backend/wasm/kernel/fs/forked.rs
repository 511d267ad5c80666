//! What a forked session's directories take over from the original's, beyond their files.

use std::{io, sync::Arc};

use super::{FileId, FileSystem, Stat, Volume, Volumes};
use crate::{Workspace, workspace::Copies};

impl Volumes {
    /// The volumes of `workspace`, which holds `copies` of the files in these.
    pub fn copy(&self, workspace: Arc<Workspace>, copies: &Copies) -> io::Result<Self> {
        let copy = Self::new(workspace);
        for volume in Volume::ALL {
            if self.existing(volume).is_some() && copy.directory(volume).is_err() {
                return Err(io::Error::other("its directories cannot be opened"));
            }
        }
        for (directory, path) in self.fifos.lock().iter().filter_map(|&id| copies.of(id)) {
            let stat = Stat::of_host(&directory.symlink_metadata(path)?);
            copy.fifos.lock().insert(stat.id);
        }
        Ok(copy)
    }

    /// The identity that the guest sees for a file of the host's.
    pub fn shown_id(&self, id: FileId) -> FileId {
        self.disguises.lock().get(&id).copied().unwrap_or(id)
    }

    /// Lets the copy of an open file pass for the original. SQLite, for one, stops writing to a file whose
    /// identity has changed.
    pub fn disguise(&self, copy: FileId, shown: FileId) {
        let mut disguises = self.disguises.lock();
        disguises.insert(copy, shown);
        // The host may give the original's number to a later file of this session.
        disguises.entry(shown).or_insert(copy);
    }
}

impl FileSystem {
    pub(super) fn shown_id(&self, id: FileId) -> FileId {
        self.volumes
            .as_ref()
            .map_or(id, |volumes| volumes.shown_id(id))
    }
}
