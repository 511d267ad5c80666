//! Review mode. Blocks write to a temporary directory, the *overlay*, which lies over the operator's, the *original*.
//!
//! An entry of the original is copied to the overlay before its first change, and what it was then is noted as its
//! *origin*. From there on only the overlay counts for that path, so a path with an origin that the overlay lacks has
//! been deleted. A directory's copy holds only the entries that have changed.

mod changes;
mod commit;
mod diff;
mod journal;
mod settle;
mod version;

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    io::{self, Read},
    os::unix::fs::PermissionsExt as _,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, Permissions, PermissionsExt};
use parking_lot::Mutex;
use rustix::io::Errno;

use self::version::{Stamp, Version};
pub use self::{
    changes::{Change, ChangeKind, Plan},
    commit::CommitError,
};
use crate::{
    Usage, Workspace,
    read::open_regular,
    view::{Found, descend, if_present, metadata_at, place},
};

/// Bounds the host's memory. A read past these is not remembered.
const MAX_READS: usize = 250_000;
/// Bounds the work of moving one directory.
const MAX_COPIED_ENTRIES: usize = 10_000;
/// What a directory's owner needs in order to add to it.
const WRITE_AND_SEARCH: u32 = 0o300;

/// A device and an inode.
type FileId = (u64, u64);

/// Counts growth against the session's quota, or refuses it.
pub type TakeSpace<'a> = &'a dyn Fn(Usage) -> io::Result<()>;

#[derive(Debug, Default)]
pub(crate) struct Overlay(Mutex<Notes>);

#[derive(Clone, Debug, Default)]
struct Notes {
    origins: BTreeMap<PathBuf, Version>,
    /// What the original's files were when they were last opened to be read.
    reads: HashMap<PathBuf, Stamp>,
    /// A copy and its original trade numbers, so that a file seems to stay the same one.
    identities: HashMap<FileId, FileId>,
    /// The files that guests have open.
    open: HashMap<FileId, isize>,
}

impl Notes {
    fn identity(&self, id: FileId) -> FileId {
        self.identities.get(&id).copied().unwrap_or(id)
    }
}

impl Overlay {
    /// Takes over the notes of the session that this one is a fork of.
    pub(crate) fn copy_from(&self, other: &Self) {
        let notes = other.0.lock().clone();
        *self.0.lock() = Notes {
            identities: HashMap::new(),
            open: HashMap::new(),
            ..notes
        };
    }
}

/// What a change needs of a file's content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Kept,
    /// It is about to be emptied.
    Dropped,
}

impl Workspace {
    /// Whether writes go to an overlay.
    #[doc(hidden)]
    pub fn is_in_review(&self) -> bool {
        self.overlay.is_some()
    }

    /// In review mode, the operator's directory.
    #[doc(hidden)]
    pub fn original(&self) -> Option<Arc<Dir>> {
        self.overlay.as_ref()?;
        Some(self.supplied.as_ref()?.1.lock().clone())
    }

    /// [`Workspace::original`], if that still counts for `path`.
    #[doc(hidden)]
    pub fn original_at(&self, path: &Path) -> Option<Arc<Dir>> {
        let has_origin = self.overlay.as_ref()?.0.lock().origins.contains_key(path);
        self.original().filter(|_| !has_origin)
    }

    /// The device and inode that a file should seem to have.
    #[doc(hidden)]
    pub fn identity(&self, id: FileId) -> FileId {
        (self.overlay.as_ref()).map_or(id, |overlay| overlay.0.lock().identity(id))
    }

    /// Notes that a file of the original has been opened, so that a later change to it by the host is a conflict.
    #[doc(hidden)]
    pub fn note_read(&self, path: &Path, metadata: &Metadata) {
        if let Some(overlay) = &self.overlay {
            let reads = &mut overlay.0.lock().reads;
            if reads.len() < MAX_READS || reads.contains_key(path) {
                reads.insert(path.to_owned(), Stamp::of(metadata));
            }
        }
    }

    /// A directory's entries in both layers, hidden ones included. It reads nothing outside review mode.
    #[doc(hidden)]
    pub fn merged_entries(&self, path: &Path) -> io::Result<BTreeMap<OsString, Metadata>> {
        let mut merged = BTreeMap::new();
        let Some(original) = self.original() else {
            return Ok(merged);
        };
        for (root, is_original) in [(Some(original), true), (self.existing_dir(), false)] {
            let dir = root.map(|root| if_present(descend(&root, path)));
            let Some(dir) = dir.transpose()?.flatten() else {
                continue;
            };
            for entry in dir.read_dir(".")? {
                let (entry, name) = entry.map(|it| (it.metadata(), it.file_name()))?;
                if (!is_original || self.original_at(&path.join(&name)).is_some())
                    && let Some(metadata) = if_present(entry)?
                {
                    merged.insert(name, metadata);
                }
            }
        }
        Ok(merged)
    }

    /// Makes sure that the overlay has the directories above `path`, and whatever is there.
    #[doc(hidden)]
    pub fn take_over(&self, path: &Path, content: Content, space: TakeSpace) -> io::Result<()> {
        let Some(overlay) = &self.overlay else {
            return Ok(());
        };
        let Some(parent) = path.parent() else {
            return Ok(());
        };
        match self.find(path)? {
            Some(found) if !found.is_original => Ok(()),
            None => self.take_over(parent, Content::Kept, space),
            Some(found) => {
                self.take_over(parent, Content::Kept, space)?;
                self.copy_up(overlay, path, &found, content, space)
            }
        }
    }

    /// [`Workspace::take_over`] for all that is below a directory too, which can then be moved.
    #[doc(hidden)]
    pub fn take_over_tree(&self, top: &Path, space: TakeSpace) -> io::Result<()> {
        let (mut waiting, mut paths) = (vec![top.to_owned()], vec![top.to_owned()]);
        while let Some(directory) = waiting.pop() {
            for (name, metadata) in self.merged_entries(&directory)? {
                let path = directory.join(name);
                self.scope.check_change(&path, metadata.is_dir())?;
                waiting.extend(metadata.is_dir().then(|| path.clone()));
                paths.push(path);
            }
            if paths.len() > MAX_COPIED_ENTRIES {
                return Err(Errno::XDEV.into());
            }
        }
        (paths.iter()).try_for_each(|path| self.take_over(path, Content::Kept, space))
    }

    /// Has the original's entry at `path` no longer count. The overlay has its parent.
    #[doc(hidden)]
    pub fn strike_out(&self, path: &Path) -> io::Result<()> {
        let Some((overlay, original)) = self.overlay.as_ref().zip(self.original_at(path)) else {
            return Ok(());
        };
        let origin = Version::of_original(&original, path)?;
        overlay.note_origin(path, origin);
        // Python keeps a directory's listing until its time changes.
        if let Ok(parent) = place(&*self.dir()?, path).and_then(|(parent, _)| parent.open(".")) {
            parent
                .into_std()
                .set_modified(std::time::SystemTime::now())?;
        }
        Ok(())
    }

    fn copy_up(
        &self,
        overlay: &Overlay,
        path: &Path,
        Found { root, metadata, .. }: &Found,
        content: Content,
        space: TakeSpace,
    ) -> io::Result<()> {
        let has_bytes = metadata.is_file() && content != Content::Dropped;
        let growth = Usage {
            bytes: if has_bytes { metadata.len() } else { 0 },
            files: 1,
        };
        // It comes first, so that a change which the host makes during the copy is a conflict.
        let origin = Version::of_original(root, path)?;
        space(growth)?;
        let upper = self.dir()?;
        let copied = with_access(&upper, path, |dir, name| {
            let (source, _) = place(root, path)?;
            copy_entry(&source, dir, name, metadata, growth.bytes)
                .inspect_err(|_| _ = dir.remove_file(name))
        });
        copied.inspect_err(|_| self.disk.give_back(growth))?;
        overlay.note_origin(path, origin);
        let copy = metadata_at(&upper, path)?.ok_or(Errno::NOENT)?;
        let (old, new) = (Stamp::of(metadata).id, Stamp::of(&copy).id);
        let mut notes = overlay.0.lock();
        let traded = [(new, notes.identity(old)), (old, notes.identity(new))];
        notes.identities.extend(traded);
        Ok(())
    }

    /// Drops every change that awaits review.
    #[doc(hidden)]
    pub fn discard(&self) -> io::Result<()> {
        let Some(overlay) = &self.overlay else {
            return Ok(());
        };
        if let Some(upper) = self.existing_dir() {
            // What cannot be measured stays counted.
            let used = crate::list::measure(&upper).unwrap_or_default();
            crate::temporary::empty(&upper)?;
            self.disk.give_back(used);
        }
        let mut notes = overlay.0.lock();
        notes.origins.clear();
        notes.reads.clear();
        Ok(())
    }
}

impl Overlay {
    fn note_origin(&self, path: &Path, origin: Option<Version>) {
        let mut notes = self.0.lock();
        let read = notes.reads.remove(path);
        if let Some(origin) = origin {
            let origin = read.map_or(origin.clone(), |read| origin.as_it_was(read));
            notes.origins.insert(path.to_owned(), origin);
        }
    }
}

fn with_mode(mode: u32) -> Permissions {
    Permissions::from_mode(mode & version::PERMISSIONS)
}

/// Calls `add` with the overlay's directory that is to hold `path`, even if that directory is read-only.
fn with_access(
    upper: &Dir,
    path: &Path,
    add: impl FnOnce(&Dir, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let (dir, name) = place(upper, path)?;
    let (mode, parent) = (dir.dir_metadata()?.mode(), path.parent().unwrap_or(path));
    if mode & WRITE_AND_SEARCH == WRITE_AND_SEARCH {
        return add(&dir, name);
    }
    upper.set_permissions(parent, with_mode(mode | WRITE_AND_SEARCH))?;
    let added = add(&dir, name);
    upper.set_permissions(parent, with_mode(mode)).and(added)
}

/// Copies the entry `name`, with a file's first `length` bytes and without a directory's entries.
fn copy_entry(
    from: &Dir,
    to: &Dir,
    name: &Path,
    metadata: &Metadata,
    length: u64,
) -> io::Result<()> {
    if metadata.is_symlink() {
        return to.symlink_contents(from.read_link_contents(name)?, name);
    }
    if metadata.is_dir() {
        to.create_dir(name)?;
        return to.set_permissions(name, with_mode(metadata.mode()));
    }
    if !metadata.is_file() {
        return Err(Errno::PERM.into());
    }
    let mut copy = to.create(name)?.into_std();
    if length > 0 {
        let source = open_regular(from, name, OpenOptions::new().read(true))?.into_std();
        io::copy(&mut source.take(length), &mut copy)?;
    }
    copy.set_modified(metadata.modified()?.into_std())?;
    copy.set_permissions(std::fs::Permissions::from_mode(
        metadata.mode() & version::PERMISSIONS,
    ))
}
