//! Lets a container that is not root write the work directory of a host that is.
//!
//! The directory is handed to a user that exists nowhere else for as long as a block runs, and taken back once
//! the block's processes are gone. No permission is ever widened.

use std::{collections::HashMap, ffi::OsStr, io, sync::Arc, time::Duration};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::{
    fs::{AtFlags, FlockOperation, Gid, Mode, Uid},
    io::Errno,
    process::{getegid, geteuid},
};

use crate::backend::{
    BackendError,
    os_process::{
        off_thread,
        tree::{open_dir, walk},
        work_dir_error,
    },
};

/// The user and group that run blocks when the host is root.
pub(super) const BLOCK_USER: u32 = 65532;

const SET_ID_BITS: u32 = 0o6000;

/// A work directory that no other handover can take. Dropping it gives back whatever the blocks' user owns there.
pub(super) struct Handover {
    /// A description of our own, which holds the lock.
    dir: Dir,
    /// The mode to put back, since the blocks' user can change it.
    mode: u32,
    /// The former owners of inodes. Everything else goes to the host's user.
    owners: HashMap<u64, u32>,
}

impl Handover {
    /// Hands the directory over, as soon as no block of another session has it.
    pub async fn begin(dir: &Arc<Dir>) -> Result<Self, BackendError> {
        let mut handover = loop {
            match Self::lock(dir).map_err(work_dir_error)? {
                Some(handover) => break handover,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        };
        off_thread(move || handover.hand_over().map(|()| handover)).await
    }

    /// Ends the handover of a host that died, given the directory's former owner and mode.
    pub fn recall(dir: &Dir, owner: u32, mode: u32) -> io::Result<()> {
        let metadata = dir.dir_metadata()?;
        if metadata.uid() == BLOCK_USER
            && let Some(mut handover) = Self::lock(dir)?
        {
            handover.mode = mode;
            handover.owners.insert(metadata.ino(), owner);
        }
        Ok(())
    }

    fn lock(dir: &Dir) -> io::Result<Option<Self>> {
        let dir = open_dir(dir, OsStr::new("."))?;
        match rustix::fs::flock(&dir, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => return Ok(None),
            other => other?,
        }
        Ok(Some(Self {
            mode: dir.dir_metadata()?.mode(),
            owners: HashMap::new(),
            dir,
        }))
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let root = self.dir.dir_metadata()?;
        let block_user = Some(Uid::from_raw(BLOCK_USER));
        let mut links_seen = HashMap::new();
        walk(&self.dir, &mut |entry| {
            let metadata = entry.metadata;
            if metadata.dev() != root.dev() || metadata.uid() == BLOCK_USER {
                return;
            }
            if !metadata.is_dir() {
                let seen = links_seen.entry(metadata.ino()).or_insert(0);
                *seen += 1;
                // A file with a name outside the directory is not ours to hand over, and chown clears set-ID bits.
                if *seen < metadata.nlink()
                    || metadata.mode() & SET_ID_BITS != 0
                    || is_device(metadata)
                {
                    return;
                }
            }
            self.owners.insert(metadata.ino(), metadata.uid());
            // What cannot be handed over stays read-only to the block, which then says so itself.
            let _ = chown(entry.parent, entry.name, block_user, None);
        })?;
        if root.uid() != BLOCK_USER {
            self.owners.insert(root.ino(), root.uid());
        }
        Ok(rustix::fs::fchown(&self.dir, block_user, None)?)
    }

    fn take_back(&self) -> io::Result<()> {
        let give_back = |parent: &Dir, name: &OsStr, metadata: &Metadata| {
            if metadata.uid() != BLOCK_USER {
                return Ok(());
            }
            let owner = self.owners.get(&metadata.ino());
            let owner = owner.map_or_else(geteuid, |&owner| Uid::from_raw(owner));
            // The kernel clears a file's set-user-ID bit here, so a block cannot leave a root program behind.
            let group = (metadata.gid() == BLOCK_USER).then(getegid);
            chown(parent, name, Some(owner), group)
        };
        let mut result = Ok(());
        walk(&self.dir, &mut |entry| {
            if let Err(error) = give_back(entry.parent, entry.name, entry.metadata) {
                result = Err(error);
            }
        })?;
        give_back(&self.dir, OsStr::new("."), &self.dir.dir_metadata()?)?;
        rustix::fs::fchmod(&self.dir, Mode::from_raw_mode(self.mode as _))?;
        result
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if let Err(error) = self.take_back() {
            tracing::warn!(%error, "could not give all of the work directory back to its owner");
        }
    }
}

fn is_device(metadata: &Metadata) -> bool {
    metadata.rdev() != 0
}

fn chown(parent: &Dir, name: &OsStr, user: Option<Uid>, group: Option<Gid>) -> io::Result<()> {
    let flags = AtFlags::SYMLINK_NOFOLLOW;
    Ok(rustix::fs::chownat(parent, name, user, group, flags)?)
}
