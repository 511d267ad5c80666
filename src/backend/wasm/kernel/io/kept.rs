//! Open files that outlive a block, and their copies in a forked session.

use std::{
    collections::{HashMap, hash_map::Entry},
    fs::File,
    io::{self, Read, Seek},
};

use cap_std::fs::{Dir, Metadata, OpenOptions};
use rustix::fs::{OFlags, fcntl_getfl};

use super::{Files, HostHandle, Kind, OpenFile, host::HostFile, pipes};
use crate::{
    backend::wasm::kernel::{
        Kernel,
        fs::{Stat, Volumes},
        memory::MemoryBudget,
    },
    workspace::Copies,
};

fn stat_of(file: &File) -> io::Result<Stat> {
    Ok(Stat::of_host(&Metadata::from_file(file)?))
}

impl Kernel {
    /// Catches up with what shell blocks and uploads have done to open files since the interpreter's last block.
    pub(in super::super) fn refresh_open_files(&mut self) {
        for file in self.files.open.values_mut() {
            let Kind::Host(host) = &mut file.kind else {
                continue;
            };
            host.written = false;
            if let (Ok(stat), Some(inode)) =
                (stat_of(&host.file), self.files.inodes.get_mut(&host.id))
            {
                inode.size = stat.size;
                // Whoever deleted it did not know that it is open, and gave its space back too early.
                if stat.links == 0 && !std::mem::replace(&mut inode.deleted, true) {
                    self.fs.charge_for_file(stat.size);
                }
            }
        }
    }
}

impl Files {
    pub fn copy(
        &self,
        copies: &Copies,
        [original, volumes]: [&Volumes; 2],
        memory: &MemoryBudget,
    ) -> io::Result<Self> {
        let mut new = Self {
            pipes: self.pipes.clone(),
            locks: self.locks.clone(),
            descriptors: self.descriptors,
            issued: self.issued,
            ..Self::default()
        };
        memory.take((self.pipes.len() * pipes::CAPACITY) as u64);
        let mut host_files = HashMap::new();
        for (&id, file) in &self.open {
            let kind = match &file.kind {
                Kind::Host(host) => {
                    let copy = match host_files.entry(host.id) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(slot) => slot.insert(open_copy(host, copies, volumes)?),
                    };
                    let stat = stat_of(copy)?;
                    let handle = HostHandle::take(&new.host_handles).ok_or_else(|| {
                        io::Error::other("sessions have more files open than the host allows")
                    })?;
                    volumes.disguise(stat.id, original.shown_id(host.id));
                    let kind = new.host_file(copy.try_clone()?, stat, handle);
                    if self.inodes.get(&host.id).is_some_and(|inode| inode.deleted) {
                        new.free_on_close(stat.id);
                    }
                    new.locks.move_to(host.id, stat.id);
                    kind
                }
                Kind::Bytes(content, stat) => Kind::Bytes(content.clone(), *stat),
                Kind::Directory(listing) => Kind::Directory(listing.copy()),
                Kind::Device(device, stat) => Kind::Device(*device, *stat),
                Kind::Pipe(ends) => Kind::Pipe(*ends),
                Kind::Socket(socket) => Kind::Socket(socket.clone()),
                Kind::Output(stream) => Kind::Output(*stream),
                Kind::Name(stat) => Kind::Name(*stat),
            };
            new.open.insert(
                id,
                OpenFile {
                    kind,
                    path: file.path.clone(),
                    ..*file
                },
            );
        }
        Ok(new)
    }
}

/// Opens the forked session's copy of an open file, or makes one if the file has no name any more.
fn open_copy(host: &HostFile, copies: &Copies, volumes: &Volumes) -> io::Result<File> {
    let open = |directory: &Dir, path, is_new| {
        let mut options = OpenOptions::new();
        let file = directory.open_with(path, options.read(true).write(true).create_new(is_new));
        file.map(cap_std::fs::File::into_std)
    };
    if let Some((directory, path)) = copies.of(host.id) {
        return open(directory, path, false);
    }
    let (scratch, name) = (
        volumes.workspace().scratch()?,
        std::path::Path::new("nameless"),
    );
    let mut copy = open(&scratch, name, true)?;
    scratch.remove_file(name)?;
    let size = stat_of(&host.file)?.size;
    // Guests read and write at offsets of their own, so the host's is free to move.
    let mut original = &host.file;
    original.rewind()?;
    if fcntl_getfl(original)?.contains(OFlags::WRONLY) {
        copy.set_len(size)?;
    } else {
        io::copy(&mut original.take(size), &mut copy)?;
    }
    Ok(copy)
}
