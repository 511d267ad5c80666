//! The work directory as blocks see it, for the host's own reads and writes: without what is hidden, and with the
//! changes that await review.

use std::{
    io::{self, ErrorKind},
    os::fd::OwnedFd,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::{Dir, Metadata};
use rustix::{
    fs::{Mode, OFlags, openat},
    io::Errno,
};

use crate::{Workspace, write::MAX_LINKS};

/// Enough to look names up in a directory, which need not be readable.
#[cfg(target_os = "linux")]
const TO_SEARCH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const TO_SEARCH: OFlags = OFlags::RDONLY;

/// Opens the directory at `path`, which is plain names, and follows no link on the way.
pub fn descend(from: &Dir, path: &Path) -> io::Result<Dir> {
    let flags = TO_SEARCH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut below = None::<OwnedFd>;
    for step in path.components() {
        let Component::Normal(name) = step else {
            return Err(Errno::INVAL.into());
        };
        below = Some(match &below {
            Some(dir) => openat(dir, name, flags, Mode::empty())?,
            None => openat(from, name, flags, Mode::empty())?,
        });
    }
    below.map_or_else(|| from.try_clone(), |dir| Ok(dir.into()))
}

/// The directory that holds `path`, and its last name.
pub(crate) fn place<'a>(root: &Dir, path: &'a Path) -> io::Result<(Dir, &'a Path)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((descend(root, parent)?, Path::new(name)))
}

/// Turns the errors that say that nothing is there into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

pub(crate) fn metadata_at(root: &Dir, path: &Path) -> io::Result<Option<Metadata>> {
    if_present(place(root, path).and_then(|(dir, name)| dir.symlink_metadata(name)))
}

/// An entry of the work directory.
pub(crate) struct Found {
    /// The directory that has it at its path.
    pub root: Arc<Dir>,
    pub metadata: Metadata,
    /// Whether it is the host's own, in review mode.
    pub is_original: bool,
}

impl Workspace {
    /// Whether blocks see something else than the directory that they write.
    pub(crate) fn has_view(&self) -> bool {
        self.overlay.is_some() || self.scope.has_globs()
    }

    /// What is at `path`, hidden or not.
    pub(crate) fn find(&self, path: &Path) -> io::Result<Option<Found>> {
        let layers = [(self.existing_dir(), false), (self.original_at(path), true)];
        for (root, is_original) in layers {
            if let Some(root) = root
                && let Some(metadata) = metadata_at(&root, path)?
            {
                return Ok(Some(Found {
                    root,
                    metadata,
                    is_original,
                }));
            }
        }
        Ok(None)
    }

    pub(crate) fn find_visible(&self, path: &Path) -> io::Result<Option<Found>> {
        Ok((self.find(path)?).filter(|it| !self.scope.hides(path, it.metadata.is_dir())))
    }

    /// Fails as the guest should if it may not make, change or remove `path`.
    #[doc(hidden)]
    pub fn check_change(&self, path: &Path, is_dir: bool) -> io::Result<()> {
        self.scope.check_change(path, is_dir)?;
        // A glob may hide only a directory of this name, or only a file.
        if self.scope.hides(path, !is_dir)
            && (self.find(path)?).is_some_and(|it| it.metadata.is_dir() != is_dir)
        {
            return Err(Errno::ACCESS.into());
        }
        Ok(())
    }

    /// The path without links that `path` stands for. Its end need not exist.
    pub(crate) fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        let leads_out = || {
            io::Error::new(
                ErrorKind::PermissionDenied,
                "a link leads out of the work directory",
            )
        };
        let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
        loop {
            let mut steps = rest.components();
            let (step, mut after) = (steps.next(), steps.as_path().to_owned());
            match step {
                None => return Ok(real),
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) if real.pop() => {}
                Some(Component::Normal(name)) => {
                    real.push(name);
                    if let Some(link) =
                        (self.find_visible(&real)?).filter(|it| it.metadata.is_symlink())
                    {
                        links += 1;
                        if links > MAX_LINKS {
                            return Err(Errno::LOOP.into());
                        }
                        after = link.root.read_link_contents(&real)?.join(after);
                        real.pop();
                    }
                }
                Some(_) => return Err(leads_out()),
            }
            rest = after;
        }
    }
}
