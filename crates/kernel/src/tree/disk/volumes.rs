//! A session's two directories on the host, and what must be remembered about them from block to block.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use cap_std::fs::Dir;
use fumehood_workspace::{Copies, DiskAccount, Usage, Workspace};
use parking_lot::Mutex;

use super::{file::OpenInodes, host_path, locate};
use crate::{
    CopyError, Errno,
    services::Services,
    tree::{FileId, Stat, path::parent_of},
};

/// The name of the root's directory in the workspace's scratch directory.
const ROOT: &str = "root";
/// Each device of the host's has a range of this many bits among the inode numbers that guests see.
const INODE_BITS: u32 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Volume {
    /// The work directory.
    Work,
    /// Whatever the session has made anywhere else, each at the path that it has for the guest.
    Root,
}

/// A session's writable directories, which are made on first use and last from block to block.
#[derive(Debug)]
pub struct Volumes {
    workspace: Arc<Workspace>,
    directories: [OnceLock<Arc<Dir>>; 2],
    pub(super) inodes: OpenInodes,
    notes: Mutex<Notes>,
}

#[derive(Debug, Default)]
struct Notes {
    /// The image's directories that have a directory in the root volume, to hold the session's files. They are no
    /// more than the image has, and are not counted in the quota.
    mirrors: HashSet<Vec<u8>>,
    /// A guest's FIFO is an empty file on the host, where a real one could hang whoever reads the directory.
    fifos: HashSet<FileId>,
    /// The identities that the guest sees, where a fork has made them differ from the host's.
    disguises: HashMap<FileId, FileId>,
    /// The host's devices, in the order in which guests met them.
    devices: Vec<u64>,
}

impl Volumes {
    /// The volumes of a workspace that has no scratch files yet.
    pub fn new(workspace: Arc<Workspace>) -> Self {
        Self {
            workspace,
            directories: Default::default(),
            inodes: OpenInodes::default(),
            notes: Mutex::default(),
        }
    }

    /// The volumes of a forked session's `workspace`, which holds `copies` of the files in these.
    pub fn copy(&self, workspace: Arc<Workspace>, copies: &Copies) -> Result<Self, CopyError> {
        let (copy, notes) = (Self::new(workspace), self.notes.lock());
        for volume in [Volume::Work, Volume::Root] {
            if self.existing(volume).is_some() {
                copy.directory(volume).map_err(CopyError::Directories)?;
            }
        }
        let fifos = notes.fifos.iter().filter_map(|&id| copies.of(id));
        let fifos = fifos.map(|(top, path)| Ok(Stat::of_host(&top.symlink_metadata(path)?).id));
        *copy.notes.lock() = Notes {
            mirrors: notes.mirrors.clone(),
            fifos: fifos
                .collect::<io::Result<_>>()
                .map_err(CopyError::Directories)?,
            disguises: HashMap::new(),
            devices: notes.devices.clone(),
        };
        Ok(copy)
    }

    /// The workspace that holds them.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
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

    pub(super) fn directory(&self, volume: Volume) -> io::Result<&Dir> {
        if let Some(directory) = self.existing(volume) {
            return Ok(directory);
        }
        let directory = match volume {
            Volume::Work => self.workspace.dir()?,
            Volume::Root => {
                let scratch = self.workspace.scratch()?;
                scratch.create_dir_all(ROOT)?;
                Arc::new(scratch.open_dir(ROOT)?)
            }
        };
        Ok(self.directories[volume as usize].get_or_init(|| directory))
    }

    /// The host's directory that holds the work directory, once that exists.
    pub(in crate::tree) fn host_parent(&self) -> Option<PathBuf> {
        self.existing(Volume::Work)?;
        Some(self.workspace.host_path().ok()?.parent()?.to_owned())
    }

    pub(in crate::tree) fn has_mirror(&self, directory: &[u8]) -> bool {
        self.notes.lock().mirrors.contains(directory)
    }

    /// Makes sure that a directory of the image has its mirror.
    pub(in crate::tree) fn mirror(&self, mut directory: &[u8]) -> Result<(), Errno> {
        if !self.has_mirror(directory) {
            (self.directory(Volume::Root)?).create_dir_all(host_path(locate(directory).1))?;
            let mirrors = &mut self.notes.lock().mirrors;
            while mirrors.insert(directory.to_vec()) {
                directory = parent_of(directory);
            }
        }
        Ok(())
    }

    pub(super) fn has_fifos(&self) -> bool {
        !self.notes.lock().fifos.is_empty()
    }

    pub(super) fn is_fifo(&self, id: FileId) -> bool {
        self.notes.lock().fifos.contains(&id)
    }

    pub(super) fn set_fifo(&self, id: FileId, is_fifo: bool) {
        let fifos = &mut self.notes.lock().fifos;
        if is_fifo {
            fifos.insert(id);
        } else {
            fifos.remove(&id);
        }
    }

    /// Lets the copy of an open file pass for the original. SQLite, for one, stops writing to a file whose identity
    /// has changed.
    pub(super) fn disguise(&self, copy: FileId, shown: FileId) {
        let disguises = &mut self.notes.lock().disguises;
        disguises.insert(copy, shown);
        // The host may give the original's number to a later file of this session.
        disguises.entry(shown).or_insert(copy);
    }

    pub(super) fn disguised(&self, id: FileId) -> FileId {
        self.notes.lock().disguises.get(&id).copied().unwrap_or(id)
    }

    /// The inode number that the guest sees for a file of the host's, on whichever device that is.
    pub(in crate::tree) fn shown_inode(&self, id: FileId) -> u64 {
        let (device, inode) = self.disguised(id);
        let devices = &mut self.notes.lock().devices;
        let index = devices.iter().position(|&it| it == device);
        let index = index.unwrap_or_else(|| {
            devices.push(device);
            devices.len() - 1
        });
        inode ^ (index as u64) << INODE_BITS
    }

    pub(crate) fn account(&self) -> &DiskAccount {
        self.workspace.disk()
    }

    /// Counts growth before it happens, or refuses it. A sparse file counts in full.
    pub(super) fn take_space(&self, services: &Services, growth: Usage) -> Result<(), Errno> {
        self.account()
            .take(growth, &services.limits)
            .map_err(|limit| {
                services.advise(format!(
                    "The session reached its limit of {limit}; delete files or write less."
                ));
                Errno::NOSPC
            })
    }
}
