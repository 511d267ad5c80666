//! A session's directories on the host, and what must be remembered about them from block to block.

use std::{
    collections::{HashMap, HashSet},
    io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use cap_std::fs::Dir;
use fumehood_workspace::{Copies, DiskAccount, Usage, Workspace};
use parking_lot::Mutex;

use super::{file::OpenInodes, host_path};
use crate::{
    CopyError, Errno,
    services::Services,
    tree::{
        FileId, Stat,
        path::{below, in_work_directory, parent_of},
    },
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
    /// One of the operator's further directories, by its place in the scope.
    Mount(usize),
}

/// A session's writable directories, which are made on first use and last from block to block.
#[derive(Debug)]
pub struct Volumes {
    workspace: Arc<Workspace>,
    work: OnceLock<Arc<Dir>>,
    root: OnceLock<Arc<Dir>>,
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
            work: OnceLock::new(),
            root: OnceLock::new(),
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

    /// The volume that holds a path, and the path inside it, which is empty for its top.
    pub(super) fn locate<'a>(&self, path: &'a [u8]) -> (Volume, &'a [u8]) {
        if let Some(inside) = in_work_directory(path) {
            return (Volume::Work, inside);
        }
        let mut mounts = self.workspace.scope().mounts.iter().enumerate();
        mounts
            .find_map(|(index, it)| {
                Some((
                    Volume::Mount(index),
                    below(path, it.guest.as_os_str().as_bytes())?,
                ))
            })
            .unwrap_or((Volume::Root, path.get(1..).unwrap_or_default()))
    }

    /// Whether `path` is in the work directory or in a mount, where the image has nothing.
    pub(in crate::tree) fn is_mounted(&self, path: &[u8]) -> bool {
        self.locate(path).0 != Volume::Root
    }

    /// The directory that is written. `None` if it has not been made yet, and so is empty.
    pub(super) fn existing(&self, volume: Volume) -> Option<&Arc<Dir>> {
        match volume {
            Volume::Work => self.work.get().or_else(|| {
                let directory = self.workspace.existing_dir()?;
                Some(self.work.get_or_init(|| directory))
            }),
            Volume::Root => self.root.get(),
            Volume::Mount(index) => Some(&self.workspace.scope().mounts[index].dir),
        }
    }

    pub(super) fn directory(&self, volume: Volume) -> io::Result<&Arc<Dir>> {
        if let Some(directory) = self.existing(volume) {
            return Ok(directory);
        }
        let (slot, directory) = if volume == Volume::Work {
            (&self.work, self.workspace.dir()?)
        } else {
            let scratch = self.workspace.scratch()?;
            scratch.create_dir_all(ROOT)?;
            (&self.root, Arc::new(scratch.open_dir(ROOT)?))
        };
        Ok(slot.get_or_init(|| directory))
    }

    /// The host's directory that holds the work directory, once that exists.
    pub(in crate::tree) fn host_parent(&self) -> Option<PathBuf> {
        if self.workspace.supplied_path().is_none() {
            self.existing(Volume::Work)?;
        }
        Some(self.workspace.host_path().ok()?.parent()?.to_owned())
    }

    pub(in crate::tree) fn has_mirror(&self, directory: &[u8]) -> bool {
        self.notes.lock().mirrors.contains(directory)
    }

    /// Makes sure that a directory of the image has its mirror.
    pub(in crate::tree) fn mirror(&self, mut directory: &[u8]) -> Result<(), Errno> {
        if !self.has_mirror(directory) {
            (self.directory(Volume::Root)?).create_dir_all(host_path(self.locate(directory).1))?;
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
        let id = self.workspace.identity(id);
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
