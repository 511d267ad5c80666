//! The host's changes to a sandbox's files.

use std::{io, thread, time::Duration};

use super::{SandboxFiles, check_regular};
use crate::{
    Errno,
    abi::file::AT_FDCWD,
    tree::{Intent, Node, in_work_directory, joined},
};

/// How often, a millisecond apart, it waits for another session's turn to end.
const TURN_ATTEMPTS: usize = 1000;

impl SandboxFiles {
    /// As for a guest's calls that can put a link somewhere.
    fn take_link_turn(&mut self) -> io::Result<impl Sized + use<>> {
        for _ in 0..TURN_ATTEMPTS {
            match self
                .caller()
                .tree
                .volumes()
                .map(|it| it.take_link_turn())
                .transpose()
            {
                Err(Errno::AGAIN) => thread::sleep(Duration::from_millis(1)),
                turn => return Ok(turn?),
            }
        }
        Err(Errno::BUSY.into())
    }

    pub(super) fn replace(&mut self, path: &[u8], contents: &[u8]) -> io::Result<()> {
        self.make_parents(path)?;
        let node = self.node(path, true, Intent::Create)?;
        check_regular(&node)?;
        if node.wants_directory {
            return Err(Errno::ISDIR.into());
        }
        let caller = self.caller();
        caller.tree.replace_file(&caller.view(), &node, contents)
    }

    fn make_parents(&mut self, path: &[u8]) -> io::Result<()> {
        let end = path.iter().rposition(|&byte| byte != b'/').unwrap_or(0);
        for slash in (1..end).filter(|&at| path[at] == b'/') {
            let found = self.resolve(&path[..slash], false, Intent::Look)?;
            if found.stat.is_none() {
                self.make_one_directory(&found.path)?;
            }
        }
        Ok(())
    }

    fn make_one_directory(&mut self, path: &[u8]) -> io::Result<()> {
        let path = self.node(path, false, Intent::MakeDirectory)?.path;
        let caller = self.caller();
        Ok((caller.tree).make_directory(&caller.view(), AT_FDCWD, &path, 0o755)?)
    }

    pub(super) fn make_directory(&mut self, path: &[u8]) -> io::Result<()> {
        self.make_parents(path)?;
        match self.node(path, true, Intent::Look)?.stat {
            Some(stat) if stat.is_directory() => Ok(()),
            _ => self.make_one_directory(path),
        }
    }

    /// The entry that the path's last name is, even if that is a link.
    fn entry(&mut self, path: &[u8], intent: Intent) -> io::Result<Node> {
        let caller = self.caller();
        let found = (caller.tree).entry(&caller.view(), AT_FDCWD, path, intent)?;
        self.node(&found.path, false, intent)
    }

    pub(super) fn remove(&mut self, path: &[u8]) -> io::Result<()> {
        let node = self.entry(path, Intent::Look)?;
        // These could not go themselves, so they would only be emptied.
        if in_work_directory(&node.path) == Some(b"")
            || [&b"/"[..], b"/mnt"].contains(&&node.path[..])
        {
            return Err(Errno::BUSY.into());
        }
        let is_directory = node.existing()?.is_directory();
        if is_directory {
            // The kernel bounds the depth of a path, and so of this recursion.
            for name in self.names_in(&node.path, usize::MAX)? {
                self.remove(&joined(&node.path, &name))?;
            }
        }
        let caller = self.caller();
        Ok(caller.tree.remove(&caller.view(), &node, is_directory)?)
    }

    pub(super) fn rename(&mut self, from: &[u8], to: &[u8]) -> io::Result<()> {
        let _turn = self.take_link_turn()?;
        let from = self.entry(from, Intent::Look)?;
        let moved = from.existing()?;
        self.make_parents(to)?;
        let to = self.entry(
            to,
            if moved.is_directory() {
                Intent::MakeDirectory
            } else {
                Intent::Create
            },
        )?;
        if to.stat.is_some_and(|it| it.id == moved.id) {
            return Ok(());
        }
        let caller = self.caller();
        Ok(caller.tree.rename(&caller.view(), &from, &to)?)
    }

    pub(super) fn link(&mut self, path: &[u8], target: &[u8]) -> io::Result<()> {
        let _turn = self.take_link_turn()?;
        self.make_parents(path)?;
        let path = self.node(path, false, Intent::Create)?.path;
        let caller = self.caller();
        Ok((caller.tree).make_link(&caller.view(), AT_FDCWD, &path, target)?)
    }

    pub(super) fn set_mode(&mut self, path: &[u8], mode: u32) -> io::Result<()> {
        let node = self.node(path, true, Intent::Look)?;
        Ok(self.caller().tree.set_permissions(&node, mode)?)
    }
}
