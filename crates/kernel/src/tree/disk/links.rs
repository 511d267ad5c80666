//! Reading, writing and moving symbolic links on the disk, so that each is harmless at every moment.

use std::{
    fs::{File, TryLockError},
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use super::{
    Disk, Volume, Volumes, host_path,
    link_text::{decode, encode, sandbox_only},
    locate,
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
pub struct LinkTurn(Option<File>);

impl Drop for LinkTurn {
    fn drop(&mut self) {
        // Closing would not be enough if the host had forked meanwhile.
        let _ = self.0.as_ref().map(File::unlock);
    }
}

impl Volumes {
    /// Sessions that share the operator's directory take turns, or one could move a directory between another's look
    /// at its depth and the link's making. Fails with `EAGAIN` during another's turn.
    pub(crate) fn take_link_turn(&self) -> Result<LinkTurn, Errno> {
        if self.workspace().supplied_path().is_none() {
            return Ok(LinkTurn(None));
        }
        let lock = self.directory(Volume::Work)?.open(".")?.into_std();
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(Errno::AGAIN),
            // On a file system without locks, sessions cannot be kept in step.
            _ => Ok(LinkTurn(Some(lock))),
        }
    }
}

fn encoded_for(path: &[u8], target: &[u8]) -> Vec<u8> {
    let (volume, inside) = locate(path);
    encode(target, volume, depth_of(inside))
}

impl Disk {
    fn stored_link(&self, path: &[u8]) -> Result<Vec<u8>, Errno> {
        let (directory, name) = self.reach(path)?;
        Ok(directory
            .read_link_contents(name)?
            .into_os_string()
            .into_vec())
    }

    pub fn read_link(&self, path: &[u8]) -> Result<Link, Errno> {
        let ((volume, inside), stored) = (locate(path), self.stored_link(path)?);
        // The operator's own links may name the work directory by its path on the host.
        if volume == Volume::Work && stored.starts_with(b"/") {
            let on_host = self.volumes.workspace().host_path()?;
            if let Some(rest) = below(&stored, on_host.as_os_str().as_bytes()) {
                return Ok(Link::Path(joined(WORKSPACE, rest)));
            }
        }
        Ok(match decode(&stored, depth_of(inside)) {
            target if target.leads_out => Link::OutOfSandbox(target.text),
            target => Link::Path(target.text),
        })
    }

    pub(super) fn write_link(&self, path: &[u8], target: &[u8]) -> Result<(), Errno> {
        let (directory, name) = self.reach(path)?;
        Ok(directory.symlink_contents(host_path(&encoded_for(path, target)), name)?)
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
        let level = |path| (locate(path).0, depth_of(locate(path).1));
        let links = match kind {
            _ if level(from) == level(to) => Vec::new(),
            mode::LINK => vec![Vec::new()],
            mode::DIRECTORY => self.links_below(from, MAX_DEPTH.saturating_sub(depth_of(to)))?,
            _ => Vec::new(),
        };
        let mut parked = Vec::new();
        let moved = (|| {
            for suffix in links {
                let (old, new) = ([from, &suffix].concat(), [to, &suffix].concat());
                let stored = self.stored_link(&old)?;
                let target = decode(&stored, 0).text;
                // An absolute link is the operator's, and means the same anywhere.
                if !stored.starts_with(b"/") && encoded_for(&new, &target) != stored {
                    if parked.len() == MAX_REWRITTEN_LINKS {
                        return Err(Errno::XDEV);
                    }
                    self.rewrite_link(&old, &sandbox_only(&target))?;
                    parked.push((old, stored, new, target));
                }
            }
            let ((source, old_name), (destination, new_name)) =
                (self.reach(from)?, self.reach(to)?);
            Ok(source.rename(old_name, destination, new_name)?)
        })();
        for (old, stored, new, target) in parked {
            // Failing here leaves the parked form, which is safe and reads the same to a guest.
            let _ = match moved {
                Ok(()) => self.rewrite_link(&new, &encoded_for(&new, &target)),
                Err(_) => self.rewrite_link(&old, &stored),
            };
        }
        moved
    }

    /// The links in a tree, as suffixes of `top`. Fails if the tree is deeper than `room`.
    fn links_below(&self, top: &[u8], room: usize) -> Result<Vec<Vec<u8>>, Errno> {
        let (mut links, mut pending, mut work) = (Vec::new(), vec![Vec::new()], 0);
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
                    links.push(child);
                } else if kind.is_dir() {
                    pending.push(child);
                }
            }
        }
        Ok(links)
    }
}
