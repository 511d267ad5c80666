//! Reading, writing and moving symbolic links on the disk, so that each is harmless at every moment.

use std::{
    fs::{File, TryLockError},
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use super::{
    Disk, Volume, Volumes, host_path,
    link_text::{decode, encode, sandbox_only},
};
use crate::{
    Errno,
    abi::mode,
    tree::{
        Link,
        path::{MAX_DEPTH, WORKSPACE, below, depth_of, joined},
    },
};

/// Bounds the work of one rename. Past it the call fails as between disks, and `mv` copies instead.
const MAX_MOVED_ENTRIES: usize = 10_000;
const ENTRIES_PER_DIRECTORY: usize = 5;
const MAX_REWRITTEN_LINKS: usize = 100;

/// A session's turn to make a call that can put a link somewhere.
pub struct LinkTurn(Vec<File>);

impl Drop for LinkTurn {
    fn drop(&mut self) {
        // Closing would not be enough if the host had forked meanwhile.
        self.0.iter().for_each(|lock| _ = lock.unlock());
    }
}

impl Volumes {
    /// Sessions that share a directory of the operator's take turns, or one could move a directory between another's
    /// look at its depth and the link's making. Fails with `EAGAIN` during another's turn.
    pub(crate) fn take_link_turn(&self) -> Result<LinkTurn, Errno> {
        let workspace = self.workspace();
        let is_shared = workspace.supplied_path().is_some() && !workspace.is_in_review();
        let work = is_shared
            .then(|| self.directory(Volume::Work))
            .transpose()?;
        let mounts = workspace.scope().mounts.iter().filter(|it| it.is_writable);
        let mut turn = LinkTurn(Vec::new());
        for directory in work.into_iter().chain(mounts.map(|it| &it.dir)) {
            let lock = directory.open(".")?.into_std();
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => return Err(Errno::AGAIN),
                // On a file system without locks, sessions cannot be kept in step.
                _ => turn.0.push(lock),
            }
        }
        Ok(turn)
    }
}

impl Disk {
    pub(super) fn encoded_for(&self, path: &[u8], target: &[u8]) -> Vec<u8> {
        let (volume, inside) = self.volumes.locate(path);
        encode(target, volume, depth_of(inside))
    }

    fn stored_link(&self, path: &[u8]) -> Result<Vec<u8>, Errno> {
        let ((directory, name), _) = self.source(path)?;
        Ok(directory
            .read_link_contents(name)?
            .into_os_string()
            .into_vec())
    }

    pub fn read_link(&self, path: &[u8]) -> Result<Link, Errno> {
        let ((volume, inside), stored) = (self.volumes.locate(path), self.stored_link(path)?);
        // The operator's own links may name their directory by its path on the host.
        if stored.starts_with(b"/") {
            let workspace = self.volumes.workspace();
            let (on_host, in_guest) = match volume {
                Volume::Mount(index) => {
                    let mount = &workspace.scope().mounts[index];
                    (Some(mount.host.clone()), mount.guest.as_os_str().as_bytes())
                }
                Volume::Work => (Some(workspace.host_path()?), WORKSPACE),
                Volume::Root => (None, WORKSPACE),
            };
            if let Some(rest) = on_host.and_then(|it| below(&stored, it.as_os_str().as_bytes())) {
                return Ok(Link::Path(joined(in_guest, rest)));
            }
        }
        Ok(match decode(&stored, depth_of(inside)) {
            target if target.leads_out => Link::OutOfSandbox(target.text),
            target => Link::Path(target.text),
        })
    }

    fn rewrite_link(&self, path: &[u8], stored: &[u8]) -> Result<(), Errno> {
        let (directory, name) = self.reach(path)?;
        let before = self.stored_link(path)?;
        directory.remove_file(name)?;
        directory
            .symlink_contents(host_path(stored), name)
            .map_err(|error| {
                let _ = directory.symlink_contents(host_path(&before), name);
                error.into()
            })
    }

    /// Renames, keeping every link that moves harmless before, during and after.
    pub(super) fn move_entry(&self, from: &[u8], to: &[u8], kind: u32) -> Result<(), Errno> {
        let level = |path| {
            Some(self.volumes.locate(path)).map(|(volume, inside)| (volume, depth_of(inside)))
        };
        let links = match kind {
            _ if level(from) == level(to) => Vec::new(),
            mode::LINK => vec![Vec::new()],
            mode::DIRECTORY => {
                let below = self.entries_below(from, MAX_DEPTH.saturating_sub(depth_of(to)))?;
                let links = below.into_iter().filter(|&(_, kind)| kind == mode::LINK);
                links.map(|(suffix, _)| suffix).collect()
            }
            _ => Vec::new(),
        };
        let mut parked = Vec::new();
        let moved = (|| {
            for suffix in links {
                let (old, new) = ([from, &suffix].concat(), [to, &suffix].concat());
                let stored = self.stored_link(&old)?;
                let target = decode(&stored, 0).text;
                // An absolute link is the operator's, and means the same anywhere.
                if !stored.starts_with(b"/") && self.encoded_for(&new, &target) != stored {
                    if parked.len() == MAX_REWRITTEN_LINKS {
                        return Err(Errno::XDEV);
                    }
                    self.rewrite_link(&old, &sandbox_only(&target))?;
                    parked.push((old, stored, new, target));
                }
            }
            let ((source, old_name), (destination, new_name)) =
                (self.reach(from)?, self.reach(to)?);
            Ok(source.rename(old_name, &destination, new_name)?)
        })();
        self.forget();
        for (old, stored, new, target) in parked {
            // Failing here leaves the parked form, which is safe and reads the same to a guest.
            let _ = match moved {
                Ok(()) => self.rewrite_link(&new, &self.encoded_for(&new, &target)),
                Err(_) => self.rewrite_link(&old, &stored),
            };
        }
        moved
    }

    /// What is in a tree that is written, as suffixes of `top` with their types. Fails if it is deeper than `room`.
    pub(super) fn entries_below(
        &self,
        top: &[u8],
        room: usize,
    ) -> Result<Vec<(Vec<u8>, u32)>, Errno> {
        let (mut found, mut pending, mut work) = (Vec::new(), vec![Vec::new()], 0);
        while let Some(suffix) = pending.pop() {
            let path = [top, &suffix].concat();
            let (directory, name) = self.reach(&path)?;
            work += ENTRIES_PER_DIRECTORY;
            for entry in directory.read_dir(name)? {
                let entry = entry?;
                let child = [&suffix, b"/".as_slice(), entry.file_name().as_bytes()].concat();
                work += 1;
                if work > MAX_MOVED_ENTRIES {
                    return Err(Errno::XDEV);
                }
                if depth_of(&child) > room {
                    return Err(Errno::NAMETOOLONG);
                }
                // Some file systems give no type in a listing.
                let listed = entry.file_type()?;
                let kind = if listed == cap_std::fs::FileType::unknown() {
                    entry.metadata()?.file_type()
                } else {
                    listed
                };
                if kind.is_symlink() {
                    work += ENTRIES_PER_DIRECTORY;
                    found.push((child, mode::LINK));
                } else if kind.is_dir() {
                    found.push((child.clone(), mode::DIRECTORY));
                    pending.push(child);
                } else {
                    found.push((child, mode::FILE));
                }
            }
        }
        Ok(found)
    }
}
