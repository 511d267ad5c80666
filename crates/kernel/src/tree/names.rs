//! Adding, removing and moving names.

use std::collections::BTreeSet;

use fumehood_types::Finished;

use super::{
    Fate, Intent, Mount, Node, Tree, View,
    path::{SCRATCH_DIRECTORIES, WORK_MOUNTS, below, in_work_directory, joined, names, parent_of},
    stat::SAFE_BITS,
};
use crate::{
    Errno,
    abi::{file::*, mode},
    descriptors::Descriptors,
    processes::Processes,
};

impl Tree {
    /// Checks that the guest may add or remove the name `path`.
    pub(super) fn check_parent(&self, view: &View, path: &[u8]) -> Result<(), Errno> {
        if WORK_MOUNTS.contains(&path) || SCRATCH_DIRECTORIES.contains(&path) {
            return Err(Errno::BUSY);
        }
        let parent = parent_of(path);
        match self.file_system(parent).stat(view, parent)? {
            Some(stat) if stat.allows(mode::WRITE | mode::EXECUTE) => Ok(()),
            Some(_) => Err(Errno::ACCES),
            None => Err(Errno::NOENT),
        }
    }

    fn free_name(&self, view: &View, at: Fd, path: &[u8], intent: Intent) -> Result<Node, Errno> {
        let node = self.resolve(view, at, path, false, intent)?;
        if node.stat.is_some() {
            Err(Errno::EXIST)
        } else {
            Ok(node)
        }
    }

    pub fn make_directory(
        &self,
        view: &View,
        at: Fd,
        path: &[u8],
        permissions: u32,
    ) -> Result<(), Errno> {
        let path = self.free_name(view, at, path, Intent::MakeDirectory)?.path;
        self.check_parent(view, &path)?;
        let permissions = permissions & SAFE_BITS & !view.processes.get(view.pid)?.umask;
        (self.file_system(&path)).make_directory(view, &path, permissions)
    }

    /// Makes a regular file or a FIFO, by the type in `mode`.
    pub fn make_node(&self, view: &View, at: Fd, path: &[u8], mode: u32) -> Result<(), Errno> {
        let node = self.free_name(view, at, path, Intent::Create)?;
        let kind = match mode & mode::TYPE {
            0 | mode::FILE => mode::FILE,
            mode::FIFO => mode::FIFO,
            _ => return Err(Errno::PERM),
        };
        (self.create(view, &node, OpenFlags::WRONLY, kind, mode)).map(drop)
    }

    pub fn make_link(&self, view: &View, at: Fd, path: &[u8], target: &[u8]) -> Result<(), Errno> {
        let node = self.free_name(view, at, path, Intent::Create)?;
        if target.is_empty() || node.wants_directory {
            return Err(Errno::NOENT);
        }
        self.check_parent(view, &node.path)?;
        (self.file_system(&node.path)).make_link(view, &node.path, target)?;
        self.note_new(&node.path);
        Ok(())
    }

    pub fn hard_link(&self, view: &View, source: &Node, at: Fd, path: &[u8]) -> Result<(), Errno> {
        let path = self.free_name(view, at, path, Intent::Create)?.path;
        self.check_parent(view, &path)?;
        let (stat, file_system) = (source.existing()?, self.file_system(&path));
        match stat.kind() {
            // A second name for a link could be at another depth, so it is a link of its own.
            mode::LINK => file_system.make_link(view, &path, &self.link_text(view, source)?)?,
            // What the operator left, such as a device or a set-ID program, gets no second name.
            kind if !matches!(kind, mode::FILE | mode::FIFO) || stat.has_set_id_bit() => {
                return Err(Errno::PERM);
            }
            _ if source.path.is_empty() || self.mount(&source.path) != self.mount(&path) => {
                return Err(Errno::XDEV);
            }
            _ => file_system.hard_link(view, &source.path, &path)?,
        }
        self.note_new(&path);
        Ok(())
    }

    /// The entry that a path's last name is, even if that is a link with a slash after it.
    pub fn entry(&self, view: &View, at: Fd, path: &[u8], intent: Intent) -> Result<Node, Errno> {
        let last_letter = path.iter().rposition(|&byte| byte != b'/');
        let end = last_letter.map_or(path.len(), |last| last + 1);
        let node = self.resolve(view, at, &path[..end], false, intent)?;
        if matches!(names(path).next_back(), Some(b"." | b"..")) {
            return Err(Errno::INVAL);
        }
        let wants_directory = end < path.len();
        if wants_directory && node.stat.is_some_and(|stat| !stat.is_directory()) {
            return Err(Errno::NOTDIR);
        }
        Ok(Node {
            wants_directory,
            ..node
        })
    }

    pub fn remove(&self, view: &View, node: &Node, as_directory: bool) -> Result<(), Errno> {
        let stat = node.existing()?;
        self.check_parent(view, &node.path)?;
        match (stat.is_directory(), as_directory) {
            (true, false) => return Err(Errno::ISDIR),
            (false, true) => return Err(Errno::NOTDIR),
            _ => {}
        }
        let is_a_file = !as_directory && self.mount(&node.path) == Mount::Root;
        self.file_system(&node.path).remove(&node.path, stat)?;
        if is_a_file {
            self.note(&node.path, Fate::Deleted);
        }
        Ok(())
    }

    /// Moves one entry to another, which is not the same file.
    pub fn rename(&self, view: &View, from: &Node, to: &Node) -> Result<(), Errno> {
        let stat = from.existing()?;
        if to.wants_directory && !stat.is_directory() {
            return Err(Errno::NOTDIR);
        }
        self.check_parent(view, &from.path)?;
        self.check_parent(view, &to.path)?;
        if self.mount(&from.path) != self.mount(&to.path) {
            return Err(Errno::ACCES);
        }
        (self.file_system(&from.path)).rename(&from.path, stat, &to.path, to.stat)?;
        let moved = |suffix: &[u8], fate| {
            self.note(&[&from.path, suffix].concat(), Fate::Deleted);
            self.note(&[&to.path, suffix].concat(), fate);
        };
        if !stat.is_directory() {
            moved(
                b"",
                if to.stat.is_some() {
                    Fate::Changed
                } else {
                    Fate::Created
                },
            );
        } else if [from, to]
            .iter()
            .any(|it| in_work_directory(&it.path).is_some())
        {
            let mut files = BTreeSet::from_iter(self.changed.borrow().known_below(&from.path));
            if self.find_files_below(view, &to.path, &mut files).is_none() {
                self.changed.borrow_mut().mark_incomplete();
            }
            files.iter().for_each(|suffix| moved(suffix, Fate::Created));
        }
        Ok(())
    }

    /// Adds them as suffixes of `top`. `None` if they are too many for one call, or cannot be listed.
    fn find_files_below(
        &self,
        view: &View,
        top: &[u8],
        files: &mut BTreeSet<Vec<u8>>,
    ) -> Option<()> {
        let (mut directories, mut room) = (vec![top.to_vec()], 2 * Finished::MAX_FILES);
        while let Some(directory) = directories.pop() {
            for entry in self.list(view, &directory).ok()? {
                room = room.checked_sub(1)?;
                let path = joined(&directory, &entry.ok()?.name);
                if self
                    .file_system(&path)
                    .stat(view, &path)
                    .ok()??
                    .is_directory()
                {
                    directories.push(path);
                } else {
                    files.insert(path[top.len()..].to_vec());
                }
            }
        }
        Some(())
    }
}

/// Has the working directories and open files at or below `old` follow it to `new`, or lose their name.
pub fn repoint(
    processes: &mut Processes,
    descriptors: &Descriptors,
    old: &[u8],
    new: Option<&[u8]>,
) {
    let spellings = match in_work_directory(old) {
        Some(inside) => WORK_MOUNTS.map(|mount| joined(mount, inside)).to_vec(),
        None => vec![old.to_vec()],
    };
    let follow = |path: &mut Vec<u8>| {
        if let Some(old) = spellings.iter().find(|old| below(path, old).is_some()) {
            let moved = new.map(|new| [new, &path[old.len()..]].concat());
            // A name that no call could give is as good as none, and would cost the host more.
            *path = moved.filter(|it| it.len() < PATH_MAX).unwrap_or_default();
        }
    };
    processes.working_directories().for_each(follow);
    for open in descriptors.open_files() {
        open.change_path(follow);
    }
}
