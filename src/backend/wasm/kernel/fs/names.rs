//! Calls that add, remove and move names.

use cap_std::fs::{DirBuilder, DirBuilderExt, MetadataExt, Permissions, PermissionsExt};

use super::{DESCRIPTORS, Intent, Place, Stat, below, parent_of, resolve::Node};
use crate::backend::wasm::kernel::{
    Caller, Kernel,
    abi::{Errno, flag::*, mode},
    memory::MAX_PATH,
};

/// The permission bits that a guest may set: never set-user-ID or set-group-ID.
pub(super) const SAFE_BITS: u32 = 0o1777;

fn ends_in_dots(path: &[u8]) -> bool {
    matches!(
        path.rsplit(|&byte| byte == b'/')
            .find(|name| !name.is_empty()),
        Some(b"." | b"..")
    )
}

impl Kernel {
    /// Checks that the guest may add or remove the name `path`.
    pub(super) fn check_parent(&self, path: &[u8]) -> Result<(), Errno> {
        match self.fs.place(path) {
            Place::Volume(_, _, []) => Err(Errno::BUSY),
            Place::Volume(..) => {
                let parent = self.fs.stat(parent_of(path))?.ok_or(Errno::NOENT)?;
                if parent.allows(mode::WRITE | mode::EXECUTE) {
                    Ok(())
                } else {
                    Err(Errno::ACCES)
                }
            }
            _ => Err(Errno::ACCES),
        }
    }

    fn new_name(&mut self, who: &mut Caller, at: u32, path: u32) -> Result<Node, Errno> {
        let path = who.memory.path(path)?;
        let node = self.resolve(who.pid, at, &path, false, Intent::Create)?;
        if node.stat.is_some() {
            Err(Errno::EXIST)
        } else {
            Ok(node)
        }
    }

    /// Runs `make` if the guest may add the name and the quota has room for it.
    pub(super) fn add_name<T>(
        &mut self,
        path: &[u8],
        make: impl FnOnce(&Self) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        self.check_parent(path)?;
        self.take_space(0, 1)?;
        make(self).inspect_err(|_| self.free_space(0, 1))
    }

    pub(in super::super) fn make_directory(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: u32,
        bits: u32,
    ) -> Result<u32, Errno> {
        let node = self.new_name(who, at, path)?;
        let bits = bits & SAFE_BITS & !self.process(who.pid)?.umask;
        self.add_name(&node.path, |kernel| {
            let (directory, name) = kernel.fs.writable(&node.path)?;
            Ok(directory.create_dir_with(name, DirBuilder::new().mode(bits))?)
        })?;
        // The host's own umask has had its say too.
        let (directory, name) = self.fs.writable(&node.path)?;
        if directory.symlink_metadata(name)?.mode() & SAFE_BITS != bits {
            directory.set_permissions(name, Permissions::from_mode(bits))?;
        }
        Ok(0)
    }

    pub(in super::super) fn make_node(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: u32,
        bits: u32,
    ) -> Result<u32, Errno> {
        let node = self.new_name(who, at, path)?;
        if !matches!(bits & mode::TYPE, 0 | mode::FILE | mode::FIFO) {
            return Err(Errno::PERM);
        }
        let (_, stat) = self.create_file(who.pid, &node, O_WRONLY, bits)?;
        if let Some(volumes) = self
            .fs
            .volumes
            .as_ref()
            .filter(|_| bits & mode::TYPE == mode::FIFO)
        {
            volumes.fifos.lock().insert(stat.id);
        }
        Ok(0)
    }

    pub(in super::super) fn make_link(
        &mut self,
        who: &mut Caller,
        target: u32,
        at: u32,
        path: u32,
    ) -> Result<u32, Errno> {
        let target = who.memory.path(target)?;
        let node = self.new_name(who, at, path)?;
        if target.is_empty() || node.wants_directory {
            return Err(Errno::NOENT);
        }
        self.add_name(&node.path, |kernel| {
            kernel.fs.write_link(&node.path, &target)
        })?;
        self.fs.note_change(&node.path);
        Ok(0)
    }

    pub(in super::super) fn make_hard_link(
        &mut self,
        who: &mut Caller,
        old: [u32; 2],
        new: [u32; 2],
        flags: u32,
    ) -> Result<u32, Errno> {
        let source = self.find(
            who,
            old[0],
            old[1],
            if flags & AT_SYMLINK_FOLLOW == 0 {
                AT_SYMLINK_NOFOLLOW
            } else {
                0
            },
        )?;
        let node = self.new_name(who, new[0], new[1])?;
        let stat = source.existing()?;
        self.add_name(&node.path, |kernel| match stat.kind() {
            // A second name for a link could be at another depth, so it is a link of its own.
            mode::LINK => kernel
                .fs
                .write_link(&node.path, &kernel.fs.link_target(&source.path)?.text),
            // What the operator left, such as a device or a set-ID program, gets no second name.
            mode::FILE | mode::FIFO if stat.mode & !mode::TYPE & !SAFE_BITS == 0 => {
                let (from, old_name) = kernel.fs.writable(&source.path).map_err(|_| Errno::XDEV)?;
                let (to, new_name) = kernel.fs.writable(&node.path)?;
                Ok(from.hard_link(old_name, to, new_name)?)
            }
            _ => Err(Errno::PERM),
        })?;
        self.fs.note_change(&node.path);
        Ok(0)
    }

    pub(in super::super) fn read_link(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: u32,
        buffer: u32,
        size: u32,
    ) -> Result<u32, Errno> {
        let node = self.find(who, at, path, AT_SYMLINK_NOFOLLOW)?;
        let target = match node.descriptor {
            _ if node.existing()?.kind() != mode::LINK => return Err(Errno::INVAL),
            Some(descriptor) if parent_of(&node.path) == DESCRIPTORS => match &self
                .file(who.pid, descriptor)?
                .path[..]
            {
                [] => format!("pipe:[{}]", self.stat_open(who.pid, descriptor)?.id.1).into_bytes(),
                path => path.to_vec(),
            },
            _ => self.fs.link_target(&node.path)?.text,
        };
        let target = &target[..target.len().min(size as usize)];
        who.memory.put(buffer, target)?;
        Ok(target.len() as u32)
    }

    /// The entry that a path's last name is, even if that is a link with a slash after it.
    fn entry(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: u32,
        intent: Intent,
    ) -> Result<Node, Errno> {
        let path = who.memory.path(path)?;
        let end = path
            .iter()
            .rposition(|&byte| byte != b'/')
            .map_or(path.len(), |last| last + 1);
        let node = self.resolve(who.pid, at, &path[..end], false, intent)?;
        if ends_in_dots(&path) {
            return Err(Errno::INVAL);
        }
        if end < path.len() && node.stat.is_some_and(|stat| stat.kind() != mode::DIRECTORY) {
            return Err(Errno::NOTDIR);
        }
        Ok(Node {
            wants_directory: end < path.len(),
            ..node
        })
    }

    pub(in super::super) fn remove(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: u32,
        flags: u32,
    ) -> Result<u32, Errno> {
        let node = self.entry(who, at, path, Intent::Look)?;
        let stat = node.existing()?;
        if matches!(self.fs.place(&node.path), Place::Script(_)) {
            self.fs.script = None;
            return Ok(0);
        }
        self.check_parent(&node.path)?;
        let (directory, name) = self.fs.writable(&node.path)?;
        match (stat.kind() == mode::DIRECTORY, flags & AT_REMOVEDIR != 0) {
            (true, true) => directory.remove_dir(name)?,
            (false, false) => directory.remove_file(name)?,
            (true, false) => return Err(Errno::ISDIR),
            (false, true) => return Err(Errno::NOTDIR),
        }
        self.name_removed(&node.path, stat);
        Ok(0)
    }

    fn name_removed(&mut self, path: &[u8], stat: Stat) {
        self.fs.changed.remove(path);
        self.repoint(path, |_| Vec::new());
        if !matches!(stat.kind(), mode::FILE | mode::FIFO) || stat.links > 1 {
            return self.free_space(0, 1);
        }
        if let Some(volumes) = &self.fs.volumes {
            volumes.fifos.lock().remove(&stat.id);
        }
        self.detach_fifo(stat.id);
        // A deleted file takes up room for as long as it is open.
        if !self.files.free_on_close(stat.id) {
            self.free_space(stat.size, 1);
        }
    }

    /// Changes each remembered path at or below `old` to what `new` makes of its suffix.
    fn repoint(&mut self, old: &[u8], new: impl Fn(&[u8]) -> Vec<u8>) {
        let directories = self
            .processes
            .values_mut()
            .map(|process| &mut process.directory);
        for path in directories
            .chain(self.files.paths())
            .filter(|path| below(path, old).is_some())
        {
            // A name that no call could give is as good as none, and would cost the host more.
            *path = Some(new(&path[old.len()..]))
                .filter(|path| path.len() < MAX_PATH)
                .unwrap_or_default();
        }
    }

    pub(in super::super) fn rename(
        &mut self,
        who: &mut Caller,
        old: [u32; 2],
        new: [u32; 2],
        flags: u32,
    ) -> Result<u32, Errno> {
        const NO_REPLACE: u32 = 1;
        let from = self.entry(who, old[0], old[1], Intent::Look)?;
        let stat = from.existing()?;
        let to = self.entry(who, new[0], new[1], Intent::Create)?;
        match to.stat {
            _ if flags & !NO_REPLACE != 0 => return Err(Errno::INVAL),
            Some(_) if flags == NO_REPLACE => return Err(Errno::EXIST),
            Some(replaced) if replaced.id == stat.id => return Ok(0),
            _ if to.wants_directory && stat.kind() != mode::DIRECTORY => return Err(Errno::NOTDIR),
            _ => {}
        }
        self.check_parent(&from.path)?;
        self.check_parent(&to.path)?;
        self.fs.move_entry(&from.path, &to.path, stat.kind())?;
        if let Some(replaced) = to.stat {
            self.name_removed(&to.path, replaced);
        }
        let moved = |suffix: &[u8]| [&to.path, suffix].concat();
        self.repoint(&from.path, moved);
        let changed: Vec<_> = self
            .fs
            .changed
            .extract_if(.., |path| below(path, &from.path).is_some())
            .collect();
        for path in changed {
            self.fs.note_change(&moved(&path[from.path.len()..]));
        }
        if stat.kind() != mode::DIRECTORY {
            self.fs.note_change(&to.path);
        }
        Ok(0)
    }
}
