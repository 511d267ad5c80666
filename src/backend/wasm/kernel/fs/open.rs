//! Opening and creating files.

use std::os::unix::fs::PermissionsExt;

use cap_std::fs::{Metadata, OpenOptionsExt};

use super::{Intent, Listing, Place, Stat, careful_options, names::SAFE_BITS, resolve::Node};
use crate::backend::wasm::kernel::{
    Answer, Caller, Kernel, Pid,
    abi::{Errno, flag::*, mode},
    io::{Content, Device, HostHandle, Kind, OpenFile},
};

fn needs(flags: u32) -> u32 {
    let access =
        [mode::READ, mode::WRITE, mode::READ | mode::WRITE, 0][(flags & O_ACCMODE) as usize];
    access | if flags & O_TRUNC == 0 { 0 } else { mode::WRITE }
}

impl Kernel {
    pub(in super::super) fn open(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: u32,
        flags: u32,
        bits: u32,
    ) -> Answer {
        if let Some(answer) = self.resume_fifo_open(who) {
            return answer;
        }
        let path = who.memory.path(path)?;
        let descriptor = self.open_path(who.pid, at, &path, flags, bits)?;
        self.await_fifo_peer(who, descriptor)
    }

    pub(in super::super) fn open_path(
        &mut self,
        pid: Pid,
        at: u32,
        path: &[u8],
        flags: u32,
        bits: u32,
    ) -> Result<u32, Errno> {
        if flags & O_TMPFILE != 0 {
            return Err(Errno::OPNOTSUPP);
        }
        let flags = if flags & O_PATH == 0 {
            flags
        } else {
            flags & (O_PATH | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW)
        };
        let exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
        let intent = match flags & (O_CREAT | O_DIRECTORY | O_PATH) {
            0 => Intent::Open,
            O_CREAT => Intent::Create,
            // An import search lists directories that may not exist.
            _ => Intent::Look,
        };
        let node = self.resolve(pid, at, path, flags & O_NOFOLLOW == 0 && !exclusive, intent)?;
        self.check_room(pid, 1)?;
        let kind = match node.stat {
            None if intent != Intent::Create => return Err(Errno::NOENT),
            None => {
                let handle = self.host_handle()?;
                let (file, stat) = self.create_file(pid, &node, flags, bits)?;
                self.files.host_file(file, stat, handle)
            }
            Some(_) if exclusive => return Err(Errno::EXIST),
            Some(stat)
                if stat.kind() != mode::DIRECTORY
                    && (flags & O_DIRECTORY != 0 || node.wants_directory) =>
            {
                return Err(Errno::NOTDIR);
            }
            Some(stat) => self.open_existing(pid, &node, stat, flags)?,
        };
        let truncate = flags & O_TRUNC != 0 && node.stat.is_some() && matches!(kind, Kind::Host(_));
        let descriptor = self.install(pid, OpenFile::new(kind, flags, node.path), flags)?;
        if truncate && let Err(errno) = self.resize(pid, descriptor, 0) {
            self.close(pid, descriptor)?;
            return Err(errno);
        }
        Ok(descriptor)
    }

    fn open_existing(
        &mut self,
        pid: Pid,
        node: &Node,
        stat: Stat,
        flags: u32,
    ) -> Result<Kind, Errno> {
        let directory = stat.kind() == mode::DIRECTORY;
        match stat.kind() {
            _ if flags & O_PATH != 0 && !directory => return Ok(Kind::Name(stat)),
            mode::LINK => return Err(Errno::LOOP),
            _ if directory && (needs(flags) != mode::READ || flags & O_CREAT != 0) => {
                return Err(Errno::ISDIR);
            }
            _ if flags & O_PATH == 0 && !stat.allows(needs(flags)) => return Err(Errno::ACCES),
            mode::DIRECTORY => return Ok(Kind::Directory(Listing::new(stat))),
            _ => {}
        }
        if let Some(descriptor) = node.descriptor {
            return self.reopen(pid, descriptor, flags);
        }
        Ok(match self.fs.place(&node.path) {
            Place::Image => {
                let entry = self.fs.image.find(&node.path).ok_or(Errno::NOENT)?;
                match (stat.kind(), entry.content) {
                    (mode::FILE, _) => {
                        Kind::Bytes(Content::Image(self.fs.image.clone(), entry.index), stat)
                    }
                    (_, b"null") => Kind::Device(Device::Null, stat),
                    (_, b"zero") => Kind::Device(Device::Zero, stat),
                    (_, b"full") => Kind::Device(Device::Full, stat),
                    (_, b"random" | b"urandom") => Kind::Device(Device::Random, stat),
                    _ => return Err(Errno::NXIO),
                }
            }
            Place::Script(_) if needs(flags) != mode::READ => return Err(Errno::ACCES),
            Place::Script(script) => Kind::Bytes(Content::Script(script.code.clone()), stat),
            Place::Volume(volumes, ..)
                if stat.kind() == mode::FIFO && volumes.fifos.lock().contains(&stat.id) =>
            {
                self.open_fifo(stat, flags)?
            }
            // A device, socket or FIFO of the host's, which the operator left in the work directory.
            Place::Volume(..) if stat.kind() != mode::FILE => return Err(Errno::ACCES),
            Place::Volume(..) => {
                let handle = self.host_handle()?;
                self.open_host_file(&node.path, flags, handle)?
            }
        })
    }

    fn open_host_file(
        &mut self,
        path: &[u8],
        flags: u32,
        handle: HostHandle,
    ) -> Result<Kind, Errno> {
        let (directory, name) = self.fs.writable(path)?;
        let writes = needs(flags) & mode::WRITE != 0;
        let file = directory
            .open_with(
                name,
                careful_options()
                    .read(flags & O_ACCMODE != O_WRONLY)
                    .write(writes),
            )?
            .into_std();
        let stat = Stat::of_host(&Metadata::from_file(&file)?);
        if stat.kind() != mode::FILE {
            return Err(Errno::ACCES);
        }
        // Linux leaves a set-ID bit in place when root writes, and the host may be root.
        if writes && stat.mode & !mode::TYPE & !SAFE_BITS != 0 {
            file.set_permissions(std::fs::Permissions::from_mode(stat.mode & SAFE_BITS))?;
        }
        Ok(self.files.host_file(file, stat, handle))
    }

    pub(super) fn create_file(
        &mut self,
        pid: Pid,
        node: &Node,
        flags: u32,
        bits: u32,
    ) -> Result<(std::fs::File, Stat), Errno> {
        if node.wants_directory {
            return Err(Errno::ISDIR);
        }
        let bits = bits & SAFE_BITS & !self.process(pid)?.umask;
        let file = self.add_name(&node.path, |kernel| {
            let (directory, name) = kernel.fs.writable(&node.path)?;
            let mut options = careful_options();
            options
                .read(flags & O_ACCMODE != O_WRONLY)
                .write(true)
                .create_new(true)
                .mode(bits);
            Ok(directory.open_with(name, &options)?.into_std())
        })?;
        self.fs.note_change(&node.path);
        let stat = Stat::of_host(&Metadata::from_file(&file)?);
        // The host's own umask has had its say too.
        if stat.mode & SAFE_BITS != bits {
            file.set_permissions(std::fs::Permissions::from_mode(bits))?;
        }
        Ok((file, stat))
    }

    pub(in super::super) fn truncate(
        &mut self,
        who: &mut Caller,
        path: u32,
        size: u64,
    ) -> Result<u32, Errno> {
        let path = who.memory.path(path)?;
        let descriptor = self.open_path(who.pid, AT_FDCWD, &path, O_WRONLY | O_NONBLOCK, 0)?;
        let result = self.truncate_open(who, descriptor, size, false);
        self.close(who.pid, descriptor)?;
        result
    }
}
