//! From a guest's path to a place. The kernel follows every link itself, in the guest's own tree, so
//! the host is only ever asked for plain paths below a capability.

use super::{DESCRIPTORS, MAX_DEPTH, Place, Stat, depth_of, joined, parent_of};
use crate::backend::wasm::kernel::{
    Caller, Kernel, Pid,
    abi::{Errno, flag::*, mode},
    memory::MAX_PATH,
};

/// Linux's limits on the links in one path and on a name's length.
const MAX_LINKS: usize = 40;
const MAX_NAME: usize = 255;
/// Bounds the work of one lookup.
const MAX_STEPS: usize = 512;

/// Why a path is looked up. Only looking is never a violation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Look,
    Open,
    Create,
}

pub struct Node {
    /// Empty for a descriptor that has no name.
    pub path: Vec<u8>,
    /// `None` if the directory exists but has no such entry.
    pub stat: Option<Stat>,
    /// The descriptor, where the node is one.
    pub descriptor: Option<u32>,
    /// The path ended in a slash.
    pub wants_directory: bool,
}

impl Node {
    pub fn existing(&self) -> Result<Stat, Errno> {
        self.stat.ok_or(Errno::NOENT)
    }
}

/// The names of a path, last first.
fn names(path: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    path.rsplit(|&byte| byte == b'/')
        .filter(|name| !name.is_empty())
        .map(<[u8]>::to_vec)
}

impl Kernel {
    /// Looks up what an `at` call names: with no path, or an empty one if the flags allow, the descriptor.
    pub(in super::super) fn find(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: impl Into<Option<u32>>,
        flags: u32,
    ) -> Result<Node, Errno> {
        let path = path
            .into()
            .map(|address| who.memory.path(address))
            .transpose()?;
        let node = match path.filter(|path| !path.is_empty() || flags & AT_EMPTY_PATH == 0) {
            Some(path) => self.resolve(
                who.pid,
                at,
                &path,
                flags & AT_SYMLINK_NOFOLLOW == 0,
                Intent::Look,
            )?,
            None if at == AT_FDCWD => self.resolve(who.pid, at, b".", true, Intent::Look)?,
            None => self.descriptor_node(who.pid, at)?,
        };
        node.existing()?;
        Ok(node)
    }

    fn descriptor_node(&mut self, pid: Pid, descriptor: u32) -> Result<Node, Errno> {
        let stat = self.stat_open(pid, descriptor)?;
        let path = self.file(pid, descriptor)?.path.clone();
        Ok(Node {
            path,
            stat: Some(stat),
            descriptor: Some(descriptor),
            wants_directory: false,
        })
    }

    pub(in super::super) fn resolve(
        &mut self,
        pid: Pid,
        at: u32,
        path: &[u8],
        follow: bool,
        intent: Intent,
    ) -> Result<Node, Errno> {
        let mut current = match path.first() {
            None => return Err(Errno::NOENT),
            Some(b'/') => b"/".to_vec(),
            Some(_) if at == AT_FDCWD => self.process(pid)?.directory.clone(),
            Some(_) => self.directory_of(pid, at)?,
        };
        if current.is_empty() {
            return Err(Errno::NOENT);
        }
        let mut wants_directory = path.ends_with(b"/");
        let mut pending: Vec<_> = names(path).collect();
        let (mut known, mut links) = (None, 0);

        for _ in 0..MAX_STEPS {
            let Some(name) = pending.pop() else {
                let stat = if known.is_some() {
                    known
                } else {
                    self.fs.stat(&current)?
                };
                return Ok(Node {
                    path: current,
                    stat,
                    descriptor: None,
                    wants_directory,
                });
            };
            if name == b"." || name == b".." {
                if name == b".." {
                    current.truncate(parent_of(&current).len());
                    known = None;
                }
                continue;
            }
            let next = joined(&current, &name);
            if name.len() > MAX_NAME || next.len() >= MAX_PATH || depth_of(&next) > MAX_DEPTH {
                return Err(Errno::NAMETOOLONG);
            }
            let last = pending.is_empty();
            let follows = !last || follow || (wants_directory && intent != Intent::Create);

            let target = if current == DESCRIPTORS {
                let number = std::str::from_utf8(&name)
                    .ok()
                    .and_then(|name| name.parse().ok());
                let node = number
                    .and_then(|number| self.descriptor_node(pid, number).ok())
                    .ok_or(Errno::NOENT)?;
                if !follows {
                    let link = Stat::in_memory(mode::LINK | 0o700, 0, 64);
                    return Ok(Node {
                        path: next,
                        stat: Some(link),
                        ..node
                    });
                }
                if node.path.is_empty() {
                    return if last { Ok(node) } else { Err(Errno::NOTDIR) };
                }
                node.path
            } else {
                let Some(stat) = self.fs.stat(&next)? else {
                    if intent != Intent::Look && matches!(self.fs.place(&next), Place::Image) {
                        let whole = pending
                            .iter()
                            .rev()
                            .fold(next.clone(), |path, name| joined(&path, name));
                        self.missed_outside(
                            if intent == Intent::Open {
                                "open"
                            } else {
                                "create"
                            },
                            &whole,
                        );
                    }
                    let node = Node {
                        path: next,
                        stat: None,
                        descriptor: None,
                        wants_directory,
                    };
                    return if last { Ok(node) } else { Err(Errno::NOENT) };
                };
                if stat.kind() != mode::LINK || !follows {
                    if stat.kind() != mode::DIRECTORY
                        && (!last || (wants_directory && intent != Intent::Create))
                    {
                        return Err(Errno::NOTDIR);
                    }
                    if !last && !stat.allows(mode::EXECUTE) {
                        return Err(Errno::ACCES);
                    }
                    (current, known) = (next, Some(stat));
                    continue;
                }
                let target = self.fs.link_target(&next)?;
                if target.leads_out {
                    if intent != Intent::Look {
                        self.followed_link_out(&next);
                    }
                    return Err(Errno::NOENT);
                }
                target.text
            };

            links += 1;
            if links > MAX_LINKS || pending.len() > MAX_STEPS {
                return Err(Errno::LOOP);
            }
            if target.starts_with(b"/") {
                current.truncate(1);
            }
            wants_directory |= last && target.ends_with(b"/");
            pending.extend(names(&target));
            known = None;
        }
        Err(Errno::NAMETOOLONG)
    }

    pub(in super::super) fn change_directory(
        &mut self,
        who: &mut Caller,
        at: u32,
        path: Option<u32>,
    ) -> Result<u32, Errno> {
        let node = self.find(who, at, path, 0)?;
        let stat = node.existing()?;
        if stat.kind() != mode::DIRECTORY {
            return Err(Errno::NOTDIR);
        }
        if !stat.allows(mode::EXECUTE) {
            return Err(Errno::ACCES);
        }
        self.process(who.pid)?.directory = node.path;
        Ok(0)
    }

    pub(in super::super) fn current_directory(
        &mut self,
        who: &mut Caller,
        buffer: u32,
        size: u32,
    ) -> Result<u32, Errno> {
        let path = [&self.process(who.pid)?.directory[..], b"\0"].concat();
        match path.len() {
            1 => Err(Errno::NOENT),
            length if length > size as usize => Err(Errno::RANGE),
            length => who.memory.put(buffer, &path).map(|()| length as u32),
        }
    }
}
