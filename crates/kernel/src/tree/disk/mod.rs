//! The session's own files, which are in directories on the host's disk and are reached only through capabilities.

mod file;
mod handle;
mod link_text;
mod links;
mod lookups;
mod names;
mod places;
mod volumes;

use std::{
    cell::RefCell,
    ffi::OsStr,
    io::Read,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::PermissionsExt as _,
    },
    path::Path,
    sync::Arc,
};

use cap_std::fs::{Metadata, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use fumehood_workspace::{Content, Usage};
use rustix::fs::{AtFlags, FileType, OFlags, Timestamps};

pub use self::{file::DiskFile, handle::HostHandle, volumes::Volumes};
use self::{lookups::Lookups, volumes::Volume};
use super::{Link, Stat, View, stat::SAFE_BITS};
use crate::{
    Charge, Errno,
    abi::{file::OpenFlags, mode},
    files::{Entries, Entry, File, pipe},
    services::Services,
};

/// What the host's reader of a directory holds, counted against the memory limit.
const READER_BYTES: u64 = 32 << 10;

/// Every call that changes anything ends with [`Disk::forget`].
pub struct Disk {
    volumes: Arc<Volumes>,
    services: Arc<Services>,
    lookups: RefCell<Lookups>,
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
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
    let mut options = OpenOptions::new();
    options.custom_flags(flags.bits().cast_signed());
    options
}

impl Disk {
    pub fn new(volumes: Arc<Volumes>, services: Arc<Services>) -> Self {
        Self {
            volumes,
            services,
            lookups: RefCell::default(),
        }
    }

    pub fn volumes(&self) -> &Arc<Volumes> {
        &self.volumes
    }

    /// Drops what it remembers of directories, and the host's descriptors for them.
    pub fn forget(&self) {
        self.lookups.borrow_mut().forget();
    }

    fn changing<T>(&self, change: impl FnOnce() -> Result<T, Errno>) -> Result<T, Errno> {
        let result = change();
        self.forget();
        result
    }

    fn take_space(&self, growth: Usage) -> Result<(), Errno> {
        self.volumes.take_space(&self.services, growth)
    }

    pub fn stat(&self, path: &[u8]) -> Result<Option<Stat>, Errno> {
        let ((volume, inside), workspace) = (self.volumes.locate(path), self.volumes.workspace());
        let is_work_directory = volume == Volume::Work && inside.is_empty();
        self.lookups.borrow_mut().forget_if_stale();
        if let Some(known) = self.lookups.borrow().directory(path) {
            return Ok(Some(known));
        }
        let Some(found) = self.find(path)? else {
            return Ok(is_work_directory.then(Stat::of_work_directory));
        };
        let mut stat = Stat::of_host(&found.metadata);
        if is_work_directory {
            stat = stat.posing_as(Stat::of_work_directory());
        } else if (self.in_work(path))
            .is_some_and(|it| workspace.scope().hides(it, stat.is_directory()))
        {
            return Ok(None);
        }
        match stat.kind() {
            mode::FILE if self.volumes.is_fifo(stat.id) => {
                stat.mode = stat.mode & !mode::TYPE | mode::FIFO
            }
            mode::LINK => {
                if let Link::Path(text) | Link::OutOfSandbox(text) = self.read_link(path)? {
                    stat.size = text.len() as u64;
                }
            }
            mode::DIRECTORY => {
                // A true count would be of one layer's subdirectories, and have `find` skip the other's.
                if self.in_review(path).is_some() {
                    stat.links = 1;
                }
                self.lookups.borrow_mut().note_directory(path, stat);
            }
            _ => {}
        }
        Ok(Some(stat))
    }

    pub fn open(
        &self,
        view: &View,
        path: &[u8],
        stat: Stat,
        flags: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        if stat.kind() == mode::FIFO && self.volumes.is_fifo(stat.id) {
            let ends = pipe::Ends::of_fifo(view.descriptors, view.services, stat, flags)?;
            return Ok(Box::new(ends));
        }
        // A device, socket or FIFO of the host's, which the operator left in the work directory.
        if stat.kind() != mode::FILE {
            return Err(Errno::ACCES);
        }
        let handle = HostHandle::take(view.services)?;
        let access = flags & OpenFlags::ACCMODE;
        let writes = [OpenFlags::WRONLY, OpenFlags::RDWR].contains(&access)
            || flags.contains(OpenFlags::TRUNC);
        let ((directory, name), is_original) = match flags.contains(OpenFlags::TRUNC) {
            true => (self.claim(path, mode::FILE, Content::Dropped)?, false),
            false if writes => (self.claim(path, mode::FILE, Content::Kept)?, false),
            false => self.source(path)?,
        };
        let mut options = careful_options();
        options.read(access != OpenFlags::WRONLY).write(writes);
        let file = directory.open_with(name, &options)?.into_std();
        let metadata = Metadata::from_file(&file)?;
        let stat = Stat::of_host(&metadata);
        if stat.kind() != mode::FILE {
            return Err(Errno::ACCES);
        }
        // Linux leaves a set-ID bit in place when root writes, and the host may be root.
        if writes && stat.has_set_id_bit() {
            file.set_permissions(std::fs::Permissions::from_mode(stat.mode & SAFE_BITS))?;
        }
        if let Some(inside) = self.in_work(path).filter(|_| is_original) {
            self.volumes.workspace().note_read(inside, &metadata);
        }
        let mut file = DiskFile::new(Arc::new(file), stat, &self.volumes, handle);
        file.is_borrowed = is_original || !writes && self.check_change(path, mode::FILE).is_err();
        Ok(Box::new(file))
    }

    pub fn head(&self, path: &[u8], length: usize) -> Result<Vec<u8>, Errno> {
        let ((directory, name), _) = self.source(path)?;
        let (file, mut head) = (
            directory.open_with(name, careful_options().read(true))?,
            Vec::new(),
        );
        file.take(length as u64).read_to_end(&mut head)?;
        Ok(head)
    }

    pub fn list(&self, path: &[u8]) -> Result<Entries, Errno> {
        let Some(found) = self.find(path)? else {
            let is_unmade = self.volumes.locate(path).1.is_empty();
            return if is_unmade {
                Ok(Box::new(std::iter::empty()))
            } else {
                Err(Errno::NOENT)
            };
        };
        let entries = match self.in_review(path).filter(|_| !found.is_original) {
            Some(inside) => self.list_both_layers(inside)?,
            None => self.list_one_layer(found.place)?,
        };
        let Some(inside) = self
            .in_work(path)
            .filter(|_| self.volumes.workspace().scope().has_globs())
        else {
            return Ok(entries);
        };
        let (volumes, directory) = (self.volumes.clone(), inside.to_owned());
        let is_hidden = move |entry: &Entry| {
            let path = directory.join(host_path(&entry.name));
            let hides = |is_dir| volumes.workspace().scope().hides(&path, is_dir);
            hides(entry.kind == mode::DIRECTORY) || entry.kind == 0 && hides(true)
        };
        Ok(Box::new(
            entries.filter(move |it| !it.as_ref().is_ok_and(&is_hidden)),
        ))
    }

    /// It is read at once, since an entry may go from one layer to the other while a guest reads.
    fn list_both_layers(&self, inside: &Path) -> Result<Entries, Errno> {
        let merged = self.volumes.workspace().merged_entries(inside)?.into_iter();
        let entries: Vec<_> = merged
            .map(|(name, metadata)| {
                let (name, stat) = (name.into_vec(), Stat::of_host(&metadata));
                let kind = if self.volumes.is_fifo(stat.id) {
                    mode::FIFO
                } else {
                    stat.kind()
                };
                Entry {
                    name,
                    id: stat.id,
                    kind,
                }
            })
            .collect();
        let bytes: usize = entries
            .iter()
            .map(|it| size_of::<Entry>() + it.name.len())
            .sum();
        let charge = Charge::of(&self.services.memory, bytes as u64)?;
        Ok(Box::new(entries.into_iter().map(move |entry| {
            let _held = &charge;
            Ok(entry)
        })))
    }

    fn list_one_layer(&self, (directory, name): places::Place) -> Result<Entries, Errno> {
        let handle = HostHandle::take(&self.services)?;
        let charge = Charge::of(&self.services.memory, READER_BYTES)?;
        let opened = directory.open_with(name, careful_options().read(true))?;
        let (device, _) = Stat::of_host(&opened.metadata()?).id;
        let volumes = self.volumes.clone();
        let entries = rustix::fs::Dir::new(opened)?.map(move |entry| {
            let (_held, entry) = ((&handle, &charge), entry?);
            let id = (device, entry.ino());
            let kind = match entry.file_type() {
                FileType::Directory => mode::DIRECTORY,
                FileType::Symlink => mode::LINK,
                FileType::RegularFile if !volumes.has_fifos() => mode::FILE,
                _ => 0,
            };
            let name = entry.file_name().to_bytes().to_vec();
            Ok(Entry { name, id, kind })
        });
        let is_dots = |entry: &Entry| entry.name == b"." || entry.name == b"..";
        Ok(Box::new(
            entries.filter(move |it| !it.as_ref().is_ok_and(is_dots)),
        ))
    }

    /// Changes an attribute. The top of a volume stays as it is: a change to that is accepted and not kept.
    fn change_entry(
        &self,
        path: &[u8],
        change: impl FnOnce(places::Place) -> std::io::Result<()>,
    ) -> Result<(), Errno> {
        let kind = self.stat(path)?.ok_or(Errno::NOENT)?.kind();
        if self.volumes.locate(path).1.is_empty() {
            return self.check_change(path, kind);
        }
        self.changing(|| Ok(change(self.claim(path, kind, Content::Kept)?)?))
    }

    pub fn set_permissions(&self, path: &[u8], permissions: u32) -> Result<(), Errno> {
        self.change_entry(path, |(directory, name)| {
            directory.set_permissions(name, Permissions::from_mode(permissions))
        })
    }

    pub fn set_times(&self, path: &[u8], times: &Timestamps) -> Result<(), Errno> {
        // cap-std has no such call; one name in a directory cannot lead elsewhere.
        self.change_entry(path, |(directory, name)| {
            Ok(rustix::fs::utimensat(
                directory,
                name,
                times,
                AtFlags::SYMLINK_NOFOLLOW,
            )?)
        })
    }
}
