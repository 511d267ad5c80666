//! The root file system: the read-only image, with the session's own files between its entries.
//!
//! The image always wins, so nothing in it can be changed, hidden or removed, and finding one of its files never
//! touches the disk. Whatever the image lacks is looked for on the session's disk, where the rules allow it to be.

use std::sync::Arc;

use rustix::fs::Timestamps;

use super::{
    FileSystem, Image, ImageEntry, Link, PathRules, Stat, View, Volumes,
    disk::Disk,
    path::{WORK_MOUNTS, joined, parent_of},
};
use crate::{
    Errno,
    abi::{file::OpenFlags, mode},
    files::{Bytes, Entries, Entry, File, open_device},
};

pub struct Root {
    image: Arc<Image>,
    disk: Option<Disk>,
    rules: Arc<PathRules>,
}

/// Who holds a path, or would if it existed.
enum Holder<'a> {
    Image(ImageEntry<'a>),
    Disk(&'a Disk),
    Nobody,
}

impl Root {
    pub fn new(image: Arc<Image>, disk: Option<Disk>, rules: Arc<PathRules>) -> Self {
        Self { image, disk, rules }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    pub fn volumes(&self) -> Option<&Arc<Volumes>> {
        self.disk.as_ref().map(Disk::volumes)
    }

    pub fn forget_lookups(&self) {
        self.disk.iter().for_each(Disk::forget);
    }

    fn holder(&self, path: &[u8]) -> Holder<'_> {
        match &self.disk {
            Some(disk) if disk.volumes().is_mounted(path) => Holder::Disk(disk),
            _ => match self.image.find(path) {
                Some(entry) => Holder::Image(entry),
                None => self.writable(path).map_or(Holder::Nobody, Holder::Disk),
            },
        }
    }

    fn writable(&self, path: &[u8]) -> Option<&Disk> {
        self.disk.as_ref().filter(|_| self.rules.is_writable(path))
    }

    /// The disk, if `path` is its to change.
    fn disk_for(&self, path: &[u8]) -> Result<&Disk, Errno> {
        match self.holder(path) {
            Holder::Disk(disk) => Ok(disk),
            _ => Err(Errno::ACCES),
        }
    }

    fn is_in_image_directory(&self, path: &[u8]) -> bool {
        !self.volumes().is_some_and(|it| it.is_mounted(path))
            && self.image.find(parent_of(path)).is_some()
    }

    /// The disk, made ready to take the new name `path`.
    pub(super) fn disk_for_new(&self, path: &[u8]) -> Result<&Disk, Errno> {
        let disk = self.disk_for(path)?;
        if self.is_in_image_directory(path) {
            disk.volumes().mirror(parent_of(path))?;
            disk.forget();
        }
        Ok(disk)
    }

    fn stat_in_image(&self, path: &[u8], entry: &ImageEntry) -> Result<Stat, Errno> {
        let stat = Stat::in_image(entry);
        match self.writable(path).filter(|_| stat.is_directory()) {
            // Its times must follow its entries, since Python keeps a listing until they change.
            Some(disk) if disk.volumes().has_mirror(path) => Ok(Stat {
                // A true count would be of the subdirectories on disk, and have `find` skip the image's.
                links: 1,
                ..disk.stat(path)?.ok_or(Errno::NOENT)?.posing_as(stat)
            }),
            Some(_) => Ok(Stat {
                owned: true,
                ..stat
            }),
            None => Ok(stat),
        }
    }

    fn list_image(&self, path: &[u8]) -> impl Iterator<Item = Result<Entry, Errno>> + use<> {
        let (image, path) = (self.image.clone(), path.to_vec());
        self.image.child_indices(&path).map(move |index| {
            let entry = image.entry(index).ok_or(Errno::IO)?;
            let (name, kind) = (entry.name().to_vec(), entry.kind());
            let is_work = kind == mode::DIRECTORY && WORK_MOUNTS.contains(&&*joined(&path, &name));
            let id = if is_work {
                Stat::of_work_directory().id
            } else {
                Stat::in_image(&entry).id
            };
            Ok(Entry { name, id, kind })
        })
    }
}

impl FileSystem for Root {
    fn stat(&self, _: &View, path: &[u8]) -> Result<Option<Stat>, Errno> {
        let is_unused = |disk: &Disk| {
            self.is_in_image_directory(path) && !disk.volumes().has_mirror(parent_of(path))
        };
        match self.holder(path) {
            Holder::Image(entry) => self.stat_in_image(path, &entry).map(Some),
            Holder::Disk(disk) if !is_unused(disk) => disk.stat(path),
            _ => Ok(None),
        }
    }

    fn read_link(&self, _: &View, path: &[u8]) -> Result<Link, Errno> {
        match self.holder(path) {
            Holder::Image(entry) => Ok(Link::Path(entry.content.to_vec())),
            Holder::Disk(disk) => disk.read_link(path),
            Holder::Nobody => Err(Errno::NOENT),
        }
    }

    fn open(
        &self,
        view: &View,
        path: &[u8],
        stat: Stat,
        flags: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        match self.holder(path) {
            Holder::Image(entry) if entry.kind() == mode::FILE => Ok(Box::new(Bytes::in_image(
                self.image.clone(),
                entry.index,
                stat,
            ))),
            Holder::Image(device) => open_device(view, device.content, stat),
            Holder::Disk(disk) => disk.open(view, path, stat, flags),
            Holder::Nobody => Err(Errno::NOENT),
        }
    }

    fn list(&self, _: &View, path: &[u8]) -> Result<Entries, Errno> {
        if let Holder::Disk(disk) = self.holder(path) {
            return disk.list(path);
        }
        let in_image = self.list_image(path);
        let Some(disk) = self
            .writable(path)
            .filter(|it| it.volumes().has_mirror(path))
        else {
            return Ok(Box::new(in_image));
        };
        let (image, directory) = (self.image.clone(), path.to_vec());
        let is_mirror = move |entry: &Entry| image.find(&joined(&directory, &entry.name)).is_some();
        let own = (disk.list(path)?).filter(move |it| !it.as_ref().is_ok_and(&is_mirror));
        Ok(Box::new(in_image.chain(own)))
    }

    fn head(&self, path: &[u8], length: usize) -> Result<Vec<u8>, Errno> {
        match self.holder(path) {
            Holder::Image(entry) => Ok(entry.content[..length.min(entry.content.len())].to_vec()),
            Holder::Disk(disk) => disk.head(path, length),
            Holder::Nobody => Err(Errno::NOENT),
        }
    }

    fn create(
        &self,
        _: &View,
        path: &[u8],
        flags: OpenFlags,
        mode: u32,
    ) -> Result<Box<dyn File>, Errno> {
        self.disk_for_new(path)?.create(path, flags, mode)
    }

    fn make_directory(&self, _: &View, path: &[u8], permissions: u32) -> Result<(), Errno> {
        self.disk_for_new(path)?.make_directory(path, permissions)
    }

    fn make_link(&self, _: &View, path: &[u8], target: &[u8]) -> Result<(), Errno> {
        self.disk_for_new(path)?.make_link(path, target)
    }

    fn hard_link(&self, _: &View, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        self.disk_for(from).map_err(|_| Errno::XDEV)?;
        self.disk_for_new(to)?.hard_link(from, to)
    }

    fn remove(&self, path: &[u8], stat: Stat) -> Result<(), Errno> {
        self.disk_for(path)?.remove(path, stat)
    }

    fn rename(
        &self,
        from: &[u8],
        stat: Stat,
        to: &[u8],
        replaced: Option<Stat>,
    ) -> Result<(), Errno> {
        self.disk_for(from)?;
        self.disk_for_new(to)?.rename(from, stat, to, replaced)
    }

    fn check_change(&self, path: &[u8], kind: u32) -> Result<(), Errno> {
        (self.disk_for(path)).map_or(Ok(()), |disk| disk.check_change(path, kind))
    }

    fn set_permissions(&self, path: &[u8], permissions: u32) -> Result<(), Errno> {
        (self.disk_for(path)).map_or(Ok(()), |disk| disk.set_permissions(path, permissions))
    }

    fn set_times(&self, path: &[u8], times: &Timestamps) -> Result<(), Errno> {
        (self.disk_for(path)).map_or(Ok(()), |disk| disk.set_times(path, times))
    }
}
