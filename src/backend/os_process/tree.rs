//! Looks through a work directory that a native process can write, without following its links.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use fumehood_types::filename;
use fumehood_workspace::Usage;
use rustix::fs::{Mode, OFlags};

/// Each level holds descriptors and a stack frame, and a block chooses the depth.
const MAX_DEPTH: usize = 128;

/// Something in the tree.
pub(crate) struct Entry<'a> {
    #[cfg_attr(not(feature = "docker"), expect(dead_code))]
    pub parent: &'a Dir,
    #[cfg_attr(not(feature = "docker"), expect(dead_code))]
    pub name: &'a OsStr,
    pub path: &'a Path,
    pub metadata: &'a Metadata,
}

/// Visits everything below `root`, parents first. What vanishes or cannot be read is passed over.
pub(crate) fn walk(root: &Dir, visit: &mut dyn FnMut(Entry<'_>)) -> io::Result<()> {
    walk_below(root, Path::new(""), 0, visit)
}

fn walk_below(
    parent: &Dir,
    prefix: &Path,
    depth: usize,
    visit: &mut dyn FnMut(Entry<'_>),
) -> io::Result<()> {
    for entry in parent.entries()?.flatten() {
        let Ok(metadata) = entry.metadata() else {
            continue;
        };
        let name = entry.file_name();
        let path = prefix.join(&name);
        visit(Entry {
            parent,
            name: &name,
            path: &path,
            metadata: &metadata,
        });
        if metadata.is_dir()
            && depth < MAX_DEPTH
            && let Ok(child) = open_dir(parent, &name)
        {
            let _ = walk_below(&child, &path, depth + 1, visit);
        }
    }
    Ok(())
}

/// Opens a direct child of `parent`, unless it has turned into a link.
pub(crate) fn open_dir(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?.into())
}

/// Enough of a file's metadata to tell that it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub regular: bool,
    pub size: u64,
    inode: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        Self {
            regular: metadata.is_file(),
            size: metadata.len(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

/// A tree at one moment.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    /// Everything but directories.
    pub files: BTreeMap<PathBuf, Stamp>,
    pub usage: Usage,
}

impl Snapshot {
    pub fn of(root: &Dir) -> io::Result<Self> {
        let mut snapshot = Self::default();
        walk(root, &mut |entry| {
            snapshot.usage.files += 1;
            if !entry.metadata.is_dir() {
                snapshot.usage.bytes = snapshot.usage.bytes.saturating_add(entry.metadata.len());
                snapshot
                    .files
                    .insert(entry.path.to_owned(), entry.metadata.into());
            }
        })?;
        Ok(snapshot)
    }

    pub fn deleted_since(&self, earlier: &Self) -> Vec<String> {
        let gone = earlier
            .files
            .keys()
            .filter(|&path| !self.files.contains_key(path));
        gone.map(|path| filename::encode(path.as_os_str().as_encoded_bytes()))
            .collect()
    }

    /// The files that are new or different since `earlier`, sorted.
    pub fn changed_since(&self, earlier: &Self) -> Vec<String> {
        let mut changed: Vec<_> = self
            .files
            .iter()
            .filter(|&(path, stamp)| earlier.files.get(path) != Some(stamp))
            .map(|(path, _)| filename::encode(path.as_os_str().as_encoded_bytes()))
            .collect();
        changed.sort();
        changed
    }
}
