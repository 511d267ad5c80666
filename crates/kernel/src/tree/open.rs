//! Opening and creating files.

use std::io;

use fumehood_workspace::Content;

use super::{Intent, Mount, Node, Stat, Tree, View, stat::SAFE_BITS};
use crate::{
    Errno,
    abi::{file::*, mode},
    files::{Directory, Entries, File, PathOnly},
};

/// A file that has been opened, for a descriptor table to take.
pub struct Opened {
    pub file: Box<dyn File>,
    pub flags: OpenFlags,
    pub path: Vec<u8>,
}

/// The permissions that these flags need.
fn needs(flags: OpenFlags) -> u32 {
    let access = match flags & OpenFlags::ACCMODE {
        OpenFlags::WRONLY => mode::WRITE,
        OpenFlags::RDWR => mode::READ | mode::WRITE,
        OpenFlags::ACCMODE => 0,
        _ => mode::READ,
    };
    access
        | if flags.contains(OpenFlags::TRUNC) {
            mode::WRITE
        } else {
            0
        }
}

impl Tree {
    /// `openat`, up to the point at which the file gets a descriptor. It does not wait for a FIFO's other end.
    pub fn open(
        &self,
        view: &View,
        at: Fd,
        path: &[u8],
        mut flags: OpenFlags,
        permissions: u32,
    ) -> Result<Opened, Errno> {
        use OpenFlags as O;
        if flags.contains(O::TMPFILE) {
            return Err(Errno::OPNOTSUPP);
        }
        if flags.contains(O::PATH) {
            flags &= O::PATH | O::CLOEXEC | O::DIRECTORY | O::NOFOLLOW;
        }
        let intent = match flags & (O::CREAT | O::DIRECTORY | O::PATH) {
            O::CREAT => Intent::Create,
            O::DIRECTORY => Intent::List,
            others if others.is_empty() => Intent::Open,
            _ => Intent::Look,
        };
        let is_exclusive = flags.contains(O::CREAT | O::EXCL);
        let follow = !flags.contains(O::NOFOLLOW) && !is_exclusive;
        let node = self.resolve(view, at, path, follow, intent)?;
        (view.descriptors).check_room(view.processes.get(view.pid)?, 1)?;
        let must_be_directory = flags.contains(O::DIRECTORY) || node.wants_directory;
        let file = match node.stat {
            None if intent != Intent::Create => return Err(Errno::NOENT),
            None => self.create(view, &node, flags, mode::FILE, permissions)?,
            Some(_) if is_exclusive => return Err(Errno::EXIST),
            Some(stat) if must_be_directory && !stat.is_directory() => return Err(Errno::NOTDIR),
            Some(stat) => self.open_existing(view, &node, stat, flags)?,
        };
        let path = node.path;
        Ok(Opened { file, flags, path })
    }

    fn open_existing(
        &self,
        view: &View,
        node: &Node,
        stat: Stat,
        flags: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        let is_path_only = flags.contains(OpenFlags::PATH);
        match stat.kind() {
            mode::DIRECTORY if needs(flags) != mode::READ || flags.contains(OpenFlags::CREAT) => {
                return Err(Errno::ISDIR);
            }
            mode::LINK if !is_path_only => return Err(Errno::LOOP),
            _ if !is_path_only && !stat.allows(needs(flags)) => return Err(Errno::ACCES),
            mode::DIRECTORY => return Ok(Box::new(Directory::new(stat))),
            _ if is_path_only => return Ok(Box::new(PathOnly(stat))),
            _ => {}
        }
        let file = match &node.open {
            Some(open) => open.file.reopen(flags).inspect(|_| view.services.wake())?,
            None => (self.file_system(&node.path)).open(view, &node.path, stat, flags)?,
        };
        if flags.contains(OpenFlags::TRUNC) && stat.kind() == mode::FILE {
            file.resize(0)?;
            self.note_change(&node.path);
        }
        Ok(file)
    }

    /// Makes a file or a FIFO at a name that is free.
    pub(super) fn create(
        &self,
        view: &View,
        node: &Node,
        flags: OpenFlags,
        kind: u32,
        permissions: u32,
    ) -> Result<Box<dyn File>, Errno> {
        if node.wants_directory {
            return Err(Errno::ISDIR);
        }
        self.check_parent(view, &node.path)?;
        let mode = kind | permissions & SAFE_BITS & !view.processes.get(view.pid)?.umask;
        let file = (self.file_system(&node.path)).create(view, &node.path, flags, mode)?;
        self.note_new(&node.path);
        Ok(file)
    }

    /// Puts a regular file at `node` in one step, for the host.
    pub fn replace_file(&self, view: &View, node: &Node, contents: &[u8]) -> io::Result<()> {
        if self.mount(&node.path) != Mount::Root
            || node.stat.is_some_and(|it| !it.allows(mode::WRITE))
        {
            return Err(Errno::ACCES.into());
        }
        self.check_parent(view, &node.path)?;
        let disk = self.root.disk_for_new(&node.path)?;
        if node.stat.is_none() {
            disk.claim_name(&node.path, mode::FILE)?;
        }
        let (directory, name) = disk.claim(&node.path, mode::FILE, Content::Kept)?;
        Ok((disk.volumes().workspace()).write_in(
            &directory,
            name,
            contents,
            &view.services.limits,
        )?)
    }

    /// The entries of the directory at `path`, which is empty if the directory has been removed.
    pub fn list(&self, view: &View, path: &[u8]) -> Result<Entries, Errno> {
        match path {
            [] => Ok(Box::new(std::iter::empty())),
            _ => self.file_system(path).list(view, path),
        }
    }
}
