//! Where on the host a guest's path is to be read, and where it may be changed.

use std::{io, path::Path, sync::Arc};

use cap_std::fs::{Dir, Metadata};
use fumehood_workspace::{Content, if_present};

use super::{Disk, Volume, careful_options, host_path};
use crate::{
    Errno,
    abi::mode,
    tree::{Stat, path::parent_of},
};

/// A directory on the host, and one name in it.
pub type Place<'a> = (Arc<Dir>, &'a Path);

/// An entry on the host.
pub struct Found<'a> {
    pub place: Place<'a>,
    pub metadata: Metadata,
    /// Whether it is in the operator's directory, in review mode.
    pub is_original: bool,
}

/// A path inside a volume as the workspace takes it, which is empty for the top.
pub(super) fn relative(inside: &[u8]) -> &Path {
    if inside.is_empty() {
        Path::new("")
    } else {
        host_path(inside)
    }
}

impl Disk {
    fn place_below<'a>(&self, top: &Arc<Dir>, inside: &'a [u8]) -> io::Result<Option<Place<'a>>> {
        let start = inside
            .iter()
            .rposition(|&byte| byte == b'/')
            .map_or(0, |slash| slash + 1);
        let mut lookups = self.lookups.borrow_mut();
        lookups.forget_if_stale();
        let directory = lookups.open(top, relative(&inside[..start.saturating_sub(1)]))?;
        Ok(directory.map(|it| (it, host_path(&inside[start..]))))
    }

    /// The place of `path` in the directory that is written, whose top is made if need be.
    pub(super) fn reach<'a>(&self, path: &'a [u8]) -> Result<Place<'a>, Errno> {
        let (volume, inside) = self.volumes.locate(path);
        self.place_below(self.volumes.directory(volume)?, inside)?
            .ok_or(Errno::NOENT)
    }

    /// What is at `path`, even if it is hidden.
    pub(super) fn find<'a>(&self, path: &'a [u8]) -> Result<Option<Found<'a>>, Errno> {
        let (volume, inside) = self.volumes.locate(path);
        let look = |top: Option<&Arc<Dir>>, is_original| {
            let Some((directory, name)) = top
                .map(|top| self.place_below(top, inside))
                .transpose()?
                .flatten()
            else {
                return Ok(None);
            };
            let metadata = if inside.is_empty() {
                directory.dir_metadata()
            } else {
                directory.symlink_metadata(name)
            };
            Ok(if_present(metadata)?.map(|metadata| Found {
                place: (directory, name),
                metadata,
                is_original,
            }))
        };
        match look(self.volumes.existing(volume), false)? {
            None if volume == Volume::Work => look(
                self.volumes
                    .workspace()
                    .original_at(relative(inside))
                    .as_ref(),
                true,
            ),
            found => Ok(found),
        }
    }

    /// The place from which to read `path`, which has been looked up, and whether that is the original's.
    pub(super) fn source<'a>(&self, path: &'a [u8]) -> Result<(Place<'a>, bool), Errno> {
        if self.in_review(path).is_none() {
            return Ok((self.reach(path)?, false));
        }
        let found = self.find(path)?.ok_or(Errno::NOENT)?;
        Ok((found.place, found.is_original))
    }

    /// The part of `path` below the work directory, if it is there.
    pub(super) fn in_work<'a>(&self, path: &'a [u8]) -> Option<&'a Path> {
        let (volume, inside) = self.volumes.locate(path);
        (volume == Volume::Work).then(|| relative(inside))
    }

    /// [`Disk::in_work`], in review mode only.
    pub(super) fn in_review<'a>(&self, path: &'a [u8]) -> Option<&'a Path> {
        self.in_work(path)
            .filter(|_| self.volumes.workspace().is_in_review())
    }

    /// Fails if the operator's rules keep an entry of this kind at `path` from being made, changed or removed.
    pub fn check_change(&self, path: &[u8], kind: u32) -> Result<(), Errno> {
        let workspace = self.volumes.workspace();
        match self.volumes.locate(path) {
            (Volume::Mount(index), _) if !workspace.scope().mounts[index].is_writable => {
                Err(Errno::ROFS)
            }
            (Volume::Work, inside) if workspace.scope().has_globs() => {
                if kind == mode::LINK {
                    workspace.scope().check_link(relative(inside))?;
                }
                Ok(workspace.check_change(relative(inside), kind == mode::DIRECTORY)?)
            }
            _ => Ok(()),
        }
    }

    /// Makes ready to change what is at `path`, and gives its place.
    pub fn claim<'a>(
        &self,
        path: &'a [u8],
        kind: u32,
        content: Content,
    ) -> Result<Place<'a>, Errno> {
        self.check_change(path, kind)?;
        self.take_over(path, content)?;
        self.reach(path)
    }

    /// Makes ready to add or remove the name `path`, and gives its place.
    pub fn claim_name<'a>(&self, path: &'a [u8], kind: u32) -> Result<Place<'a>, Errno> {
        if self.volumes.locate(path).1.is_empty() {
            return Err(Errno::BUSY);
        }
        self.check_change(path, kind)?;
        self.take_over(parent_of(path), Content::Kept)?;
        self.reach(path)
    }

    /// In review mode, copies what is at `path` to the overlay. Whoever has it open to read goes on in the copy.
    fn take_over(&self, path: &[u8], content: Content) -> Result<(), Errno> {
        let Some(inside) = self.in_review(path) else {
            return Ok(());
        };
        let Some(original) = self.find(path)?.filter(|it| it.is_original) else {
            return Ok(());
        };
        let taken = (self.volumes.workspace())
            .take_over(inside, content, &|growth| Ok(self.take_space(growth)?));
        self.forget();
        taken?;
        let open_copy = || {
            let (directory, name) = self.reach(path).ok()?;
            Some(
                directory
                    .open_with(name, careful_options().read(true))
                    .ok()?
                    .into_std(),
            )
        };
        (self.volumes.inodes).redirect(Stat::of_host(&original.metadata).id, open_copy);
        Ok(())
    }
}
