//! Changing what is known about a file, and what the guest is shown of its identity.

use std::os::unix::fs::PermissionsExt;

use rustix::fs::Timestamps;

use super::{
    DiskFile, FileId, Node, Tree,
    stat::{IMAGE_DEVICE, MEMORY_DEVICE, SAFE_BITS},
};
use crate::{Errno, abi::mode};

/// The guest sees the image and the session's directories as one device, or each file made in a directory of the
/// image would look like a mount point.
const SHOWN_DISK: u64 = 40;
const SHOWN_MEMORY: u64 = 41;
/// Keeps the image's inode numbers apart from the host's.
const IMAGE_INODES: u64 = 1 << 47;

impl Node {
    /// Checks that the guest may change the file's attributes.
    pub fn check_owned(&self) -> Result<(), Errno> {
        self.existing()?.owned.then_some(()).ok_or(Errno::PERM)
    }

    fn host_file(&self) -> Option<&std::fs::File> {
        let file = self.open.as_ref()?.kind::<DiskFile>()?;
        (!file.is_borrowed).then_some(&file.file)
    }
}

impl Tree {
    /// The device and inode that the guest sees for a file.
    pub fn shown_id(&self, id: FileId) -> FileId {
        match (id, self.volumes()) {
            ((MEMORY_DEVICE, inode), _) => (SHOWN_MEMORY, inode),
            ((IMAGE_DEVICE, inode), _) | ((_, inode), None) => (SHOWN_DISK, IMAGE_INODES | inode),
            (_, Some(volumes)) => (SHOWN_DISK, volumes.shown_inode(id)),
        }
    }

    pub fn set_permissions(&self, node: &Node, permissions: u32) -> Result<(), Errno> {
        node.check_owned()?;
        let (kind, permissions) = (node.existing()?.kind(), permissions & SAFE_BITS);
        match node.host_file() {
            _ if kind == mode::LINK => return Err(Errno::OPNOTSUPP),
            Some(file) => file.set_permissions(std::fs::Permissions::from_mode(permissions))?,
            None if node.path.is_empty() => {}
            None => (self.file_system(&node.path)).set_permissions(&node.path, permissions)?,
        }
        if kind == mode::FILE {
            self.note_change(&node.path);
        }
        Ok(())
    }

    pub fn set_times(&self, node: &Node, times: &Timestamps) -> Result<(), Errno> {
        // As `touch /dev/null` does.
        if !node.existing()?.allows(mode::WRITE) {
            node.check_owned()?;
        }
        match node.host_file() {
            Some(file) => Ok(rustix::fs::futimens(file, times)?),
            None if node.path.is_empty() => Ok(()),
            None => self.file_system(&node.path).set_times(&node.path, times),
        }
    }
}
