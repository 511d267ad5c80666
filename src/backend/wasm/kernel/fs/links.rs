//! Symbolic links that cannot lead a host program out of the directory that holds them.
//!
//! On disk, a link that we write is some `..`, no more than the link is deep, and then plain names.
//! Links of that shape resolve inside however they are chained. A guest's other targets are stored
//! in two marked forms of that shape, and read back as the guest wrote them.

use std::{
    fs::TryLockError,
    os::unix::ffi::{OsStrExt, OsStringExt},
    time::{Duration, Instant},
};

use super::{FileSystem, MAX_DEPTH, Place, Volume, WORKSPACE, below, depth_of, host_path, joined};
use crate::backend::wasm::kernel::{
    Answer, Kernel, Stop,
    abi::{Errno, mode},
};

/// Marks the relative form of an absolute target in the work directory, which works on the host too.
const WAS_ABSOLUTE: &[u8] = b"./././";
/// Marks any other target, with its dots escaped. On the host the link dangles.
const SANDBOX_ONLY: &[u8] = b".fumehood-link/";

/// Bounds the work of one rename. Past it the call fails as between disks, and `mv` copies instead.
const MAX_MOVED_ENTRIES: usize = 10_000;
const ENTRIES_PER_DIRECTORY: usize = 5;
const MAX_REWRITTEN_LINKS: usize = 100;
const LOCK_RETRY: Duration = Duration::from_millis(1);

pub struct Target {
    pub text: Vec<u8>,
    /// The link is not of our making, and points outside its volume.
    pub leads_out: bool,
}

fn parts(target: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    target
        .split(|&byte| byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
}

fn climbs(target: &[u8]) -> usize {
    parts(target).take_while(|part| *part == b"..").count()
}

fn stays_inside(target: &[u8], depth: usize) -> bool {
    let climbs = climbs(target);
    !target.starts_with(b"/")
        && climbs <= depth
        && parts(target).skip(climbs).all(|part| part != b"..")
}

fn sandbox_only(target: &[u8]) -> Vec<u8> {
    let escaped = target.iter().flat_map(|byte| match byte {
        b'.' => b"%:",
        b'%' => b"%%",
        byte => std::slice::from_ref(byte),
    });
    SANDBOX_ONLY.iter().chain(escaped).copied().collect()
}

/// The form on disk of a link that has `depth` directories above it in its volume.
pub(super) fn encode(target: &[u8], volume: Volume, depth: usize) -> Vec<u8> {
    match below(target, WORKSPACE) {
        Some(rest) if volume == Volume::Work && stays_inside(rest, 0) && !rest.is_empty() => {
            [WAS_ABSOLUTE, &b"../".repeat(depth), rest].concat()
        }
        _ if stays_inside(target, depth)
            && !target.starts_with(WAS_ABSOLUTE)
            && !target.starts_with(SANDBOX_ONLY) =>
        {
            target.to_vec()
        }
        _ => sandbox_only(target),
    }
}

pub(super) fn decode(stored: &[u8], depth: usize) -> Target {
    let text = if let Some(mut rest) = stored.strip_prefix(WAS_ABSOLUTE) {
        while let Some(shorter) = rest.strip_prefix(b"../") {
            rest = shorter;
        }
        joined(WORKSPACE, rest)
    } else if let Some(escaped) = stored.strip_prefix(SANDBOX_ONLY) {
        let mut bytes = escaped.iter().copied();
        let unescaped = std::iter::from_fn(|| match bytes.next()? {
            b'%' if bytes.next()? == b':' => Some(b'.'),
            byte => Some(byte),
        });
        unescaped.collect()
    } else {
        return Target {
            text: stored.to_vec(),
            leads_out: stored.starts_with(b"/") || climbs(stored) > depth,
        };
    };
    Target {
        text,
        leads_out: false,
    }
}

impl Kernel {
    /// Makes a call that can put a link somewhere. Sessions that share the operator's directory take turns
    /// at those, or one could move a directory between another's look at its depth and the link's making.
    pub(in super::super) fn placing_links(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<u32, Errno>,
    ) -> Answer {
        let volumes = self.fs.volumes.as_ref();
        let shared = volumes.filter(|volumes| volumes.workspace().supplied_path().is_some());
        let Some(directory) = shared.and_then(|volumes| volumes.existing(Volume::Work)) else {
            return Ok(call(self)?);
        };
        let lock = directory.open(".").map_err(Errno::from)?.into_std();
        // On a file system without locks, sessions cannot be kept in step.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Stop::Wait(Some(Instant::now() + LOCK_RETRY)));
        }
        let result = call(self);
        // Closing would not be enough if the host had forked meanwhile.
        let _ = lock.unlock();
        Ok(result?)
    }
}

impl FileSystem {
    fn stored_link(&self, path: &[u8]) -> Result<Vec<u8>, Errno> {
        let (directory, name) = self.writable(path)?;
        Ok(directory
            .read_link_contents(name)?
            .into_os_string()
            .into_vec())
    }

    pub(super) fn link_target(&self, path: &[u8]) -> Result<Target, Errno> {
        let Place::Volume(volumes, volume, inside) = self.place(path) else {
            let text = self.image.find(path).ok_or(Errno::NOENT)?.content.to_vec();
            return Ok(Target {
                text,
                leads_out: false,
            });
        };
        let stored = self.stored_link(path)?;
        // The operator's own links may name the work directory by its path on the host.
        if volume == Volume::Work
            && stored.starts_with(b"/")
            && let Some(rest) = below(
                &stored,
                volumes.workspace().host_path()?.as_os_str().as_bytes(),
            )
        {
            return Ok(Target {
                text: joined(WORKSPACE, rest),
                leads_out: false,
            });
        }
        Ok(decode(&stored, depth_of(inside)))
    }

    fn encoded_for(&self, path: &[u8], target: &[u8]) -> Result<Vec<u8>, Errno> {
        match self.place(path) {
            Place::Volume(_, volume, inside) => Ok(encode(target, volume, depth_of(inside))),
            _ => Err(Errno::ACCES),
        }
    }

    pub(super) fn write_link(&self, path: &[u8], target: &[u8]) -> Result<(), Errno> {
        let (directory, name) = self.writable(path)?;
        Ok(directory.symlink_contents(host_path(&self.encoded_for(path, target)?), name)?)
    }

    fn rewrite_link(&self, path: &[u8], stored: &[u8]) -> Result<(), Errno> {
        let (directory, name) = self.writable(path)?;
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
        let level = |path| match self.place(path) {
            Place::Volume(_, volume, inside) => Some((volume, depth_of(inside))),
            _ => None,
        };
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
                if !stored.starts_with(b"/") && self.encoded_for(&new, &target)? != stored {
                    if parked.len() == MAX_REWRITTEN_LINKS {
                        return Err(Errno::XDEV);
                    }
                    self.rewrite_link(&old, &sandbox_only(&target))?;
                    parked.push((old, stored, new, target));
                }
            }
            let ((source, old_name), (destination, new_name)) =
                (self.writable(from)?, self.writable(to)?);
            Ok(source.rename(old_name, destination, new_name)?)
        })();
        for (old, stored, new, target) in parked {
            // Failing here leaves the parked form, which is safe and reads the same to a guest.
            let _ = match moved {
                Ok(()) => self
                    .encoded_for(&new, &target)
                    .and_then(|stored| self.rewrite_link(&new, &stored)),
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
            let (directory, name) = self.writable(&path)?;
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
