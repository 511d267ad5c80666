//! Calls that read and change what is known about a file.

use std::os::unix::fs::PermissionsExt as _;

use cap_std::fs::{Permissions, PermissionsExt};
use rustix::fs::{AtFlags, Timespec, Timestamps};

use super::{Place, host_path, names::SAFE_BITS, parent_of, resolve::Node};
use crate::backend::wasm::kernel::{
    Caller, Kernel, Pid,
    abi::{Errno, USER, mode},
    io::Kind,
    memory::{join, split},
};

/// How to reach something whose attributes the guest wants to change.
enum Handle<'a> {
    Open(&'a std::fs::File),
    Named(&'a [u8]),
    /// A pipe, the script or a volume's top, which stays private: the change is accepted and not kept.
    Fixed,
}

impl Kernel {
    pub(in super::super) fn stat(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: u32,
        flags: u32,
        record: u32,
    ) -> Result<u32, Errno> {
        let mut stat = self.find(who, at, path, flags)?.existing()?;
        stat.id = self.fs.shown_id(stat.id);
        who.memory.put_words(record, &stat.record())?;
        Ok(0)
    }

    pub(in super::super) fn access(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: u32,
        wanted: u32,
        flags: u32,
    ) -> Result<u32, Errno> {
        let stat = self.find(who, at, path, flags)?.existing()?;
        match wanted {
            8.. => Err(Errno::INVAL),
            _ if stat.allows(wanted << 6) => Ok(0),
            _ => Err(Errno::ACCES),
        }
    }

    fn handle<'a>(&'a self, pid: Pid, node: &'a Node) -> Result<Handle<'a>, Errno> {
        if !node.existing()?.owned {
            return Err(Errno::PERM);
        }
        if let Some(descriptor) = node.descriptor
            && let Kind::Host(host) = &self.file(pid, descriptor)?.kind
        {
            return Ok(Handle::Open(&host.file));
        }
        Ok(match self.fs.place(&node.path) {
            Place::Volume(_, _, [_, ..]) => Handle::Named(&node.path),
            _ => Handle::Fixed,
        })
    }

    pub(in super::super) fn change_mode(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: Option<u32>,
        bits: u32,
        flags: u32,
    ) -> Result<u32, Errno> {
        let node = self.find(who, at, path, flags)?;
        let kind = node.existing()?.kind();
        match self.handle(who.pid, &node)? {
            _ if kind == mode::LINK => return Err(Errno::OPNOTSUPP),
            Handle::Open(file) => {
                file.set_permissions(std::fs::Permissions::from_mode(bits & SAFE_BITS))?
            }
            Handle::Named(path) => {
                let (directory, name) = self.fs.writable(path)?;
                directory.set_permissions(name, Permissions::from_mode(bits & SAFE_BITS))?;
            }
            Handle::Fixed => return Ok(0),
        }
        if kind == mode::FILE {
            self.fs.note_change(&node.path);
        }
        Ok(0)
    }

    /// Everything that the guest can change is its own already.
    pub(in super::super) fn change_owner(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: Option<u32>,
        ids: [u32; 2],
        flags: u32,
    ) -> Result<u32, Errno> {
        let node = self.find(who, at, path, flags)?;
        self.handle(who.pid, &node)?;
        if ids.iter().all(|&id| id == USER || id == u32::MAX) {
            Ok(0)
        } else {
            Err(Errno::PERM)
        }
    }

    pub(in super::super) fn change_times(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: Option<u32>,
        times: u32,
        flags: u32,
    ) -> Result<u32, Errno> {
        const NOW: u32 = 0x3fff_ffff;
        const OMIT: u32 = 0x3fff_fffe;
        let words = if times == 0 {
            [0, 0, NOW, 0, 0, 0, NOW]
        } else {
            who.memory.words(times)?
        };
        let time = |at: usize| {
            let tv_nsec = match words[at + 2] {
                NOW => rustix::fs::UTIME_NOW,
                OMIT => rustix::fs::UTIME_OMIT,
                nanoseconds @ ..1_000_000_000 => nanoseconds.into(),
                _ => return Err(Errno::INVAL),
            };
            Ok(Timespec {
                tv_sec: join(words[at], words[at + 1]).cast_signed(),
                tv_nsec,
            })
        };
        let times = Timestamps {
            last_access: time(0)?,
            last_modification: time(4)?,
        };
        let node = self.find(who, at, path, flags)?;
        match self.handle(who.pid, &node) {
            Ok(Handle::Open(file)) => rustix::fs::futimens(file, &times)?,
            Ok(Handle::Named(path)) => {
                // cap-std has no such call; one name in a directory that it opened cannot lead elsewhere.
                let parent = parent_of(path);
                let (directory, name) = self.fs.writable(parent)?;
                let last = host_path(&path[parent.len() + 1..]);
                rustix::fs::utimensat(
                    directory.open_dir(name)?,
                    last,
                    &times,
                    AtFlags::SYMLINK_NOFOLLOW,
                )?;
            }
            Ok(Handle::Fixed) => {}
            Err(_) if node.existing()?.allows(mode::WRITE) => {}
            Err(errno) => return Err(errno),
        }
        Ok(0)
    }

    /// `statfs`, which shows the session's quota and nothing of the host's disk.
    pub(in super::super) fn disk_space(
        &mut self,
        who: &mut Caller,
        record: u32,
    ) -> Result<u32, Errno> {
        const BLOCK: u64 = 4096;
        const TMPFS: u32 = 0x0102_1994;
        let [bytes, files] = self.space_left();
        let counts = [
            self.limits.disk / BLOCK,
            bytes / BLOCK,
            bytes / BLOCK,
            self.limits.files,
            files,
        ]
        .map(split);
        let words = [
            &[TMPFS, BLOCK as u32],
            counts.as_flattened(),
            &[0, 0, 255, BLOCK as u32, 0],
        ]
        .concat();
        who.memory.put_words(record, &words)?;
        Ok(0)
    }
}
