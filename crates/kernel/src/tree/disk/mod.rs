//! The session's own files, which are in two directories on the host's disk and are reached only through cap-std.

mod file;
mod handle;
mod link_text;
mod links;
mod names;
mod volumes;

use std::{
    ffi::OsStr,
    io::Read,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt as _},
    path::Path,
    sync::Arc,
};

use cap_std::fs::{Dir, Metadata, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use rustix::fs::{AtFlags, FileType, OFlags, Timestamps};

pub use self::{file::DiskFile, volumes::Volumes};
use self::{handle::HostHandle, volumes::Volume};
use super::{
    Link, Stat, View,
    path::{in_work_directory, parent_of},
    stat::SAFE_BITS,
};
use crate::{
    Charge, Errno,
    abi::{file::OpenFlags, mode},
    files::{Entries, Entry, File, pipe},
};

/// What the host's reader of a directory holds, counted against the memory limit.
const READER_BYTES: u64 = 32 << 10;

pub struct Disk {
    volumes: Arc<Volumes>,
}

/// The volume that holds a path, and the path inside it, which is empty for its top.
fn locate(path: &[u8]) -> (Volume, &[u8]) {
    match in_work_directory(path) {
        Some(inside) => (Volume::Work, inside),
        None => (Volume::Root, path.get(1..).unwrap_or_default()),
    }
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
    pub fn new(volumes: Arc<Volumes>) -> Self {
        Self { volumes }
    }

    pub fn volumes(&self) -> &Arc<Volumes> {
        &self.volumes
    }

    /// The capability through which to reach `path`, made if need be, and the path's name there.
    pub fn reach<'a>(&'a self, path: &'a [u8]) -> Result<(&'a Dir, &'a Path), Errno> {
        let (volume, inside) = locate(path);
        Ok((self.volumes.directory(volume)?, host_path(inside)))
    }

    pub fn stat(&self, path: &[u8]) -> Result<Option<Stat>, Errno> {
        let (volume, inside) = locate(path);
        let metadata = match self.volumes.existing(volume) {
            None => return Ok(inside.is_empty().then(Stat::of_work_directory)),
            Some(_) if inside.is_empty() => {
                return (self.stat_directory_as(path, Stat::of_work_directory())).map(Some);
            }
            Some(directory) => directory.symlink_metadata(host_path(inside)),
        };
        let mut stat = match metadata.map_err(Errno::from) {
            Ok(metadata) => Stat::of_host(&metadata),
            Err(Errno::NOENT) => return Ok(None),
            Err(errno) => return Err(errno),
        };
        if stat.kind() == mode::FILE && self.volumes.is_fifo(stat.id) {
            stat.mode = stat.mode & !mode::TYPE | mode::FIFO;
        } else if stat.kind() == mode::LINK
            && let Link::Path(text) | Link::OutOfSandbox(text) = self.read_link(path)?
        {
            stat.size = text.len() as u64;
        }
        Ok(Some(stat))
    }

    /// The size and times of a directory on disk, with the identity and mode of `shown`.
    pub fn stat_directory_as(&self, path: &[u8], shown: Stat) -> Result<Stat, Errno> {
        let metadata = match (self.reach(path)?, locate(path)) {
            ((top, _), (_, [])) => top.dir_metadata()?,
            ((top, name), _) => top.symlink_metadata(name)?,
        };
        Ok(Stat {
            id: shown.id,
            mode: shown.mode,
            ..Stat::of_host(&metadata)
        })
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
        let (directory, name) = self.reach(path)?;
        let access = flags & OpenFlags::ACCMODE;
        let writes = [OpenFlags::WRONLY, OpenFlags::RDWR].contains(&access)
            || flags.contains(OpenFlags::TRUNC);
        let mut options = careful_options();
        options.read(access != OpenFlags::WRONLY).write(writes);
        let file = directory.open_with(name, &options)?.into_std();
        let stat = Stat::of_host(&Metadata::from_file(&file)?);
        if stat.kind() != mode::FILE {
            return Err(Errno::ACCES);
        }
        // Linux leaves a set-ID bit in place when root writes, and the host may be root.
        if writes && stat.has_set_id_bit() {
            file.set_permissions(std::fs::Permissions::from_mode(stat.mode & SAFE_BITS))?;
        }
        Ok(Box::new(DiskFile::new(
            Arc::new(file),
            stat,
            &self.volumes,
            handle,
        )))
    }

    pub fn head(&self, path: &[u8], length: usize) -> Result<Vec<u8>, Errno> {
        let (directory, name) = self.reach(path)?;
        let (file, mut head) = (
            directory.open_with(name, careful_options().read(true))?,
            Vec::new(),
        );
        file.take(length as u64).read_to_end(&mut head)?;
        Ok(head)
    }

    pub fn list(&self, view: &View, path: &[u8]) -> Result<Entries, Errno> {
        if self.volumes.existing(locate(path).0).is_none() {
            return Ok(Box::new(std::iter::empty()));
        }
        let handle = HostHandle::take(view.services)?;
        let charge = Charge::of(&view.services.memory, READER_BYTES)?;
        let (directory, name) = self.reach(path)?;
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

    /// The work directory itself stays private: a change to it is accepted and not kept.
    pub fn set_permissions(&self, path: &[u8], permissions: u32) -> Result<(), Errno> {
        if !locate(path).1.is_empty() {
            let (directory, name) = self.reach(path)?;
            directory.set_permissions(name, Permissions::from_mode(permissions))?;
        }
        Ok(())
    }

    pub fn set_times(&self, path: &[u8], times: &Timestamps) -> Result<(), Errno> {
        if !locate(path).1.is_empty() {
            // cap-std has no such call; one name in a directory that it opened cannot lead elsewhere.
            let (directory, parent) = self.reach(parent_of(path))?;
            let last = super::path::names(path).next_back().unwrap_or_default();
            let parent = directory.open_dir(parent)?;
            rustix::fs::utimensat(parent, host_path(last), times, AtFlags::SYMLINK_NOFOLLOW)?;
        }
        Ok(())
    }
}
