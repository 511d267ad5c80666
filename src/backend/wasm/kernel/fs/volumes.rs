//! A session's writable directories and their quota, which last from block to block.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use cap_std::fs::Dir;
use fumehood_workspace::Usage;
use parking_lot::Mutex;

use super::{FileId, HOME, WORKSPACE};
use crate::{
    Workspace,
    backend::wasm::kernel::{Kernel, abi::Errno},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Volume {
    Work,
    Temporary,
    Home,
    SharedMemory,
}

impl Volume {
    pub const ALL: [Self; 4] = [Self::Work, Self::Temporary, Self::Home, Self::SharedMemory];

    pub fn mount(self) -> &'static [u8] {
        [WORKSPACE, b"/tmp", HOME.as_bytes(), b"/dev/shm"][self as usize]
    }
}

#[derive(Debug)]
pub struct Volumes {
    workspace: Arc<Workspace>,
    directories: [OnceLock<Arc<Dir>>; Volume::ALL.len()],
    /// A guest's FIFO is an empty file on the host, where a real one could hang whoever reads the directory.
    pub(super) fifos: Mutex<HashSet<FileId>>,
    /// The identities that the guest sees, where a fork has made them differ from the host's.
    pub(super) disguises: Mutex<HashMap<FileId, FileId>>,
}

impl Volumes {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        Self {
            workspace,
            directories: Default::default(),
            fifos: Mutex::default(),
            disguises: Mutex::default(),
        }
    }

    /// `None` if the directory has not been made yet, and so is empty.
    pub(super) fn existing(&self, volume: Volume) -> Option<&Dir> {
        let slot = &self.directories[volume as usize];
        if slot.get().is_none() && volume == Volume::Work {
            let directory = self.workspace.existing_dir()?;
            return Some(slot.get_or_init(|| directory));
        }
        slot.get().map(Arc::as_ref)
    }

    pub(super) fn directory(&self, volume: Volume) -> Result<&Dir, Errno> {
        if let Some(directory) = self.existing(volume) {
            return Ok(directory);
        }
        let directory = if volume == Volume::Work {
            self.workspace.dir()?
        } else {
            let (scratch, name) = (
                self.workspace.scratch()?,
                format!("{volume:?}").to_lowercase(),
            );
            scratch.create_dir_all(&name)?;
            Arc::new(scratch.open_dir(name)?)
        };
        Ok(self.directories[volume as usize].get_or_init(|| directory))
    }

    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }
}

impl super::FileSystem {
    /// Counts a file that exists already, whatever the quota.
    pub(in super::super) fn charge_for_file(&self, bytes: u64) {
        if let Some(volumes) = &self.volumes {
            volumes.workspace.disk().add(Usage { bytes, files: 1 });
        }
    }
}

impl Kernel {
    /// Counts growth before it happens, or refuses it. A sparse file counts in full.
    pub(in super::super) fn take_space(&mut self, bytes: u64, files: u64) -> Result<(), Errno> {
        let Some(volumes) = &self.fs.volumes else {
            return Err(Errno::ROFS);
        };
        let Err(limit) = (volumes.workspace.disk()).take(Usage { bytes, files }, &self.limits)
        else {
            return Ok(());
        };
        self.advise(format!(
            "The session reached its limit of {limit}; delete files or write less."
        ));
        Err(Errno::NOSPC)
    }

    pub(in super::super) fn free_space(&self, bytes: u64, files: u64) {
        if let Some(volumes) = &self.fs.volumes {
            volumes.workspace.disk().give_back(Usage { bytes, files });
        }
    }

    /// Bytes and files that may still be added.
    pub(in super::super) fn space_left(&self) -> [u64; 2] {
        let Some(volumes) = &self.fs.volumes else {
            return [0; 2];
        };
        let left = volumes.workspace.disk().left(&self.limits);
        [
            left.bytes.min(self.limits.disk),
            left.files.min(self.limits.files),
        ]
    }
}
