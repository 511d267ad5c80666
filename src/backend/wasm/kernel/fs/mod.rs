//! The guest's one tree of names: the read-only image, with the session's directories mounted in it.
//!
//! A path here is absolute and has no link, `.` or `..` in it; [`Kernel::resolve`] makes such paths.

mod attributes;
mod forked;
pub mod image;
mod links;
mod listing;
mod names;
mod open;
mod resolve;
mod stat;
mod volumes;

use std::{
    collections::BTreeSet, ffi::OsStr, io::Read, os::unix::ffi::OsStrExt, path::Path, sync::Arc,
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

pub use self::volumes::Volumes;
use self::{image::Image, volumes::Volume};
pub(super) use self::{
    listing::Listing,
    resolve::Intent,
    stat::{FileId, Stat},
};
#[cfg(doc)]
use super::Kernel;
use super::{abi::Errno, memory::MAX_PATH};

pub const WORKSPACE: &[u8] = b"/workspace";
pub const HOME: &str = "/home/user";
const DESCRIPTORS: &[u8] = b"/dev/fd";

/// Bounds the work of one lookup, and the recursion of whoever later removes the tree.
const MAX_DEPTH: usize = 128;
/// Bounds the host's memory; a longer list would be of no use to a model.
const MAX_CHANGED_FILES: usize = 1000;

/// A block's code, served from memory at a path that no listing shows.
pub struct Script {
    pub path: Vec<u8>,
    pub code: Arc<[u8]>,
}

pub struct FileSystem {
    image: Arc<Image>,
    /// `None` while the snapshot is made.
    volumes: Option<Arc<Volumes>>,
    script: Option<Script>,
    changed: BTreeSet<Vec<u8>>,
}

/// Who holds a path.
enum Place<'a> {
    Image,
    Script(&'a Script),
    /// With the path inside the volume, which is empty for its top.
    Volume(&'a Volumes, Volume, &'a [u8]),
}

/// What follows `directory` and a slash in `path`: empty if they are the same, `None` if it is not inside.
fn below<'a>(path: &'a [u8], directory: &[u8]) -> Option<&'a [u8]> {
    match path.strip_prefix(directory)? {
        [] => Some(&[]),
        [b'/', rest @ ..] => Some(rest),
        _ => None,
    }
}

fn parent_of(path: &[u8]) -> &[u8] {
    &path[..path
        .iter()
        .rposition(|&byte| byte == b'/')
        .unwrap_or(0)
        .max(1)
        .min(path.len())]
}

fn depth_of(path: &[u8]) -> usize {
    path.iter().filter(|&&byte| byte == b'/').count()
}

fn joined(directory: &[u8], name: &[u8]) -> Vec<u8> {
    [
        directory.strip_suffix(b"/").unwrap_or(directory),
        b"/",
        name,
    ]
    .concat()
}

fn host_path(inside: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(if inside.is_empty() {
        b"."
    } else {
        inside
    }))
}

/// Neither follows a link nor waits for a FIFO that someone else has put there since the lookup.
fn careful_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.custom_flags(
        (OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY)
            .bits()
            .cast_signed(),
    );
    options
}

impl FileSystem {
    pub fn new(image: Arc<Image>, volumes: Option<Arc<Volumes>>, script: Option<Script>) -> Self {
        Self {
            image,
            volumes,
            script,
            changed: BTreeSet::new(),
        }
    }

    pub(super) fn unmount(&mut self) {
        self.volumes = None;
    }

    fn place<'a>(&'a self, path: &'a [u8]) -> Place<'a> {
        if let Some(script) = self.script.as_ref().filter(|script| script.path == path) {
            return Place::Script(script);
        }
        let inside = |volume: Volume| {
            Some(Place::Volume(
                self.volumes.as_deref()?,
                volume,
                below(path, volume.mount())?,
            ))
        };
        Volume::ALL
            .into_iter()
            .find_map(inside)
            .unwrap_or(Place::Image)
    }

    /// The capability through which to change `path`, and its name there.
    fn writable<'a>(&'a self, path: &'a [u8]) -> Result<(&'a Dir, &'a Path), Errno> {
        match self.place(path) {
            Place::Volume(volumes, volume, inside) => {
                Ok((volumes.directory(volume)?, host_path(inside)))
            }
            _ => Err(Errno::ACCES),
        }
    }

    /// The first bytes of a regular file.
    pub(super) fn head(&self, path: &[u8], length: usize) -> Result<Vec<u8>, Errno> {
        let content = match self.place(path) {
            Place::Image => self.image.find(path).ok_or(Errno::NOENT)?.content,
            Place::Script(script) => &script.code,
            Place::Volume(..) => {
                let (directory, name) = self.writable(path)?;
                let mut head = Vec::new();
                directory
                    .open_with(name, careful_options().read(true))?
                    .take(length as u64)
                    .read_to_end(&mut head)?;
                return Ok(head);
            }
        };
        Ok(content[..length.min(content.len())].to_vec())
    }

    pub(super) fn note_change(&mut self, path: &[u8]) {
        let is_bytecode = parent_of(path).ends_with(b"/__pycache__");
        if below(path, WORKSPACE).is_some()
            && !is_bytecode
            && path.len() < MAX_PATH
            && self.changed.len() <= MAX_CHANGED_FILES
        {
            self.changed.insert(path.to_vec());
        }
    }

    pub(super) fn changed_files(&self) -> Vec<String> {
        let inside = self
            .changed
            .iter()
            .filter_map(|path| below(path, WORKSPACE));
        inside
            .map(|path| fumehood_types::filename::encode(path))
            .collect()
    }
}
