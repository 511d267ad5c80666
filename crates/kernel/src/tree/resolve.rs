//! From a guest's path to a place. The kernel follows every link itself, in the guest's own tree, so the host is only
//! ever asked for plain paths below a capability.

use std::sync::Arc;

use super::{
    Link, Stat, Tree, View,
    path::{MAX_DEPTH, depth_of, followed, joined, names, parent_of},
};
use crate::{
    Errno,
    abi::{file::*, mode},
    descriptors::OpenFile,
    files::Directory,
    services::quoted,
};

/// Linux's limit on the links in one path.
pub const MAX_LINKS: usize = 40;
/// Bounds the work of one lookup.
const MAX_STEPS: usize = 512;

/// Why a path is looked up, which decides whether a failure is a violation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Only to ask about it, which is never a violation.
    Look,
    List,
    Open,
    Create,
    MakeDirectory,
}

impl Intent {
    pub(super) fn creates(self) -> bool {
        matches!(self, Self::Create | Self::MakeDirectory)
    }
}

/// Where a path leads.
pub struct Node {
    /// Empty for an open file that has no name.
    pub path: Vec<u8>,
    /// `None` if the directory exists but has no such entry.
    pub stat: Option<Stat>,
    /// The open file, if a descriptor led here.
    pub open: Option<Arc<OpenFile>>,
    /// The path ended in a slash.
    pub wants_directory: bool,
}

impl Node {
    pub fn existing(&self) -> Result<Stat, Errno> {
        self.stat.ok_or(Errno::NOENT)
    }
}

/// The directory in which a lookup begins.
fn start_of(view: &View, at: Fd, path: &[u8]) -> Result<Vec<u8>, Errno> {
    let start = match path.first() {
        None => Vec::new(),
        Some(b'/') => b"/".to_vec(),
        Some(_) if at == AT_FDCWD => view.processes.get(view.pid)?.directory.clone(),
        Some(_) => {
            let open = view.descriptors.get(view.pid, at)?;
            open.kind::<Directory>().ok_or(Errno::NOTDIR)?;
            open.path()
        }
    };
    Some(start).filter(|it| !it.is_empty()).ok_or(Errno::NOENT)
}

impl Tree {
    /// Looks up what an `at` call names, which must exist. With no path, or an empty one if the flags allow, that is
    /// the descriptor.
    pub fn find(
        &self,
        view: &View,
        at: Fd,
        path: Option<&[u8]>,
        flags: AtFlags,
    ) -> Result<Node, Errno> {
        let follow = !flags.contains(AtFlags::SYMLINK_NOFOLLOW);
        let node = match path.filter(|it| !it.is_empty() || !flags.contains(AtFlags::EMPTY_PATH)) {
            Some(path) => self.resolve(view, at, path, follow, Intent::Look)?,
            None if at == AT_FDCWD => self.resolve(view, at, b".", true, Intent::Look)?,
            None => self.node_of(view, view.descriptors.get(view.pid, at)?)?,
        };
        node.existing()?;
        Ok(node)
    }

    fn node_of(&self, view: &View, open: &Arc<OpenFile>) -> Result<Node, Errno> {
        let (path, opened) = (open.path(), open.file.stat()?);
        let present = match open.kind::<Directory>() {
            Some(_) if !path.is_empty() => self.file_system(&path).stat(view, &path)?,
            _ => None,
        };
        Ok(Node {
            path,
            stat: present.or(Some(opened)),
            open: Some(open.clone()),
            wants_directory: false,
        })
    }

    /// Resolves `path` from the directory that is open as `at`. `follow` says whether to follow a link at its end.
    pub fn resolve(
        &self,
        view: &View,
        at: Fd,
        path: &[u8],
        follow: bool,
        intent: Intent,
    ) -> Result<Node, Errno> {
        let mut current = start_of(view, at, path)?;
        let mut wants_directory = path.ends_with(b"/");
        // The next name is the last.
        let mut pending: Vec<_> = names(path).rev().map(<[u8]>::to_vec).collect();
        let (mut known, mut links) = (None, 0);
        let node = |path, stat, wants_directory| Node {
            path,
            stat,
            open: None,
            wants_directory,
        };

        for _ in 0..MAX_STEPS {
            let Some(name) = pending.pop() else {
                if known.is_none() {
                    known = self.file_system(&current).stat(view, &current)?;
                }
                self.judge_existing(view, &current, known, intent)?;
                return Ok(node(current, known, wants_directory));
            };
            if name == b".." {
                current.truncate(parent_of(&current).len());
                known = None;
            }
            if name == b"." || name == b".." {
                continue;
            }
            let next = joined(&current, &name);
            if name.len() > NAME_MAX || next.len() >= PATH_MAX || depth_of(&next) > MAX_DEPTH {
                return Err(Errno::NAMETOOLONG);
            }
            let is_last = pending.is_empty();
            let must_be_directory = !is_last || (wants_directory && !intent.creates());

            let file_system = self.file_system(&next);
            let Some(stat) = file_system.stat(view, &next)? else {
                if intent != Intent::Look {
                    let whole = followed(&next, pending.iter().rev().map(Vec::as_slice));
                    self.judge_missing(view, &next, &whole, intent)?;
                }
                let missing = is_last.then(|| node(next, None, wants_directory));
                return missing.ok_or(Errno::NOENT);
            };
            if stat.kind() != mode::LINK || !(follow || must_be_directory) {
                if must_be_directory && !stat.is_directory() {
                    return Err(Errno::NOTDIR);
                }
                if !is_last && !stat.allows(mode::EXECUTE) {
                    return Err(Errno::ACCES);
                }
                (current, known) = (next, Some(stat));
                continue;
            }

            let target = match file_system.read_link(view, &next)? {
                Link::Path(target) => target,
                Link::Open(open) => match open.path() {
                    path if !path.is_empty() => path,
                    _ if is_last => return self.node_of(view, &open),
                    _ => return Err(Errno::NOTDIR),
                },
                Link::OutOfSandbox(_) => return Err(followed_link_out(view, &next, intent)),
            };
            links += 1;
            if links > MAX_LINKS || pending.len() > MAX_STEPS {
                return Err(Errno::LOOP);
            }
            if target.starts_with(b"/") {
                current.truncate(1);
            }
            wants_directory |= is_last && target.ends_with(b"/");
            pending.extend(names(&target).rev().map(<[u8]>::to_vec));
            known = None;
        }
        Err(Errno::NAMETOOLONG)
    }

    /// What `readlink` gives.
    pub fn link_text(&self, view: &View, node: &Node) -> Result<Vec<u8>, Errno> {
        if node.existing()?.kind() != mode::LINK {
            return Err(Errno::INVAL);
        }
        Ok(
            match self.file_system(&node.path).read_link(view, &node.path)? {
                Link::Path(text) | Link::OutOfSandbox(text) => text,
                Link::Open(open) => match (open.path(), open.file.stat()?) {
                    (path, _) if !path.is_empty() => path,
                    (_, stat) if stat.kind() == mode::SOCKET => {
                        format!("socket:[{}]", stat.id.1).into()
                    }
                    (_, stat) => format!("pipe:[{}]", stat.id.1).into(),
                },
            },
        )
    }
}

fn followed_link_out(view: &View, link: &[u8], intent: Intent) -> Errno {
    if !matches!(intent, Intent::Look | Intent::List) {
        view.services.violation(format!(
            "The block followed the link {}, which leads out of the work directory.",
            quoted(link)
        ));
    }
    Errno::NOENT
}
