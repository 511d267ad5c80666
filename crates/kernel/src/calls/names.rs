//! Calls that add, remove and move names, and the working directory.

use std::time::{Duration, Instant};

use super::{Caller, Stop};
use crate::{
    Address, Errno,
    abi::{file::*, mode},
    files::pipe::detach_fifo,
    tree::{Intent, Node, repoint},
};

/// How soon a session asks again for its turn to place links.
const TURN_RETRY: Duration = Duration::from_millis(1);

/// Makes a call that can put a link somewhere, once it is this session's turn.
fn placing_links(
    caller: &mut Caller,
    call: impl FnOnce(&mut Caller) -> Result<(), Errno>,
) -> Result<(), Stop> {
    let turn = caller.tree.volumes().map(|it| it.take_link_turn());
    let _turn = turn.transpose().map_err(|errno| match errno {
        Errno::AGAIN => Stop::Wait(Some(Instant::now() + TURN_RETRY)),
        errno => errno.into(),
    })?;
    Ok(call(caller)?)
}

pub fn current_directory(
    caller: &mut Caller,
    buffer: Address,
    size: usize,
) -> Result<usize, Errno> {
    let path = [&caller.process()?.directory[..], b"\0"].concat();
    match path.len() {
        1 => Err(Errno::NOENT),
        length if length > size => Err(Errno::RANGE),
        length => caller.memory.put(buffer, &path).map(|()| length),
    }
}

fn enter(caller: &mut Caller, node: Node) -> Result<(), Errno> {
    let stat = node.existing()?;
    if !stat.is_directory() {
        return Err(Errno::NOTDIR);
    }
    if !stat.allows(mode::EXECUTE) {
        return Err(Errno::ACCES);
    }
    caller.process_mut()?.directory = node.path;
    Ok(())
}

pub fn change_directory(caller: &mut Caller, path: Address) -> Result<(), Errno> {
    enter(caller, caller.find(AT_FDCWD, path, AtFlags::empty())?)
}

pub fn change_to_open_directory(caller: &mut Caller, fd: Fd) -> Result<(), Errno> {
    enter(caller, caller.find_open(fd)?)
}

pub fn make_directory(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    permissions: u32,
) -> Result<(), Errno> {
    (caller.tree).make_directory(&caller.view(), at, &caller.memory.path(path)?, permissions)
}

pub fn make_node(caller: &mut Caller, at: Fd, path: Address, mode: u32) -> Result<(), Errno> {
    (caller.tree).make_node(&caller.view(), at, &caller.memory.path(path)?, mode)
}

pub fn make_link(caller: &mut Caller, target: Address, at: Fd, path: Address) -> Result<(), Stop> {
    let (target, path) = (caller.memory.path(target)?, caller.memory.path(path)?);
    placing_links(caller, |it| {
        it.tree.make_link(&it.view(), at, &path, &target)
    })
}

pub fn read_link(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    buffer: Address,
    size: u32,
) -> Result<usize, Errno> {
    let node = caller.find(at, path, AtFlags::SYMLINK_NOFOLLOW)?;
    let mut target = caller.tree.link_text(&caller.view(), &node)?;
    target.truncate(size as usize);
    caller.memory.put(buffer, &target).map(|()| target.len())
}

pub fn make_hard_link(
    caller: &mut Caller,
    old_at: Fd,
    old: Address,
    new_at: Fd,
    new: Address,
    flags: AtFlags,
) -> Result<(), Stop> {
    let mut lookup = AtFlags::empty();
    lookup.set(
        AtFlags::SYMLINK_NOFOLLOW,
        !flags.contains(AtFlags::SYMLINK_FOLLOW),
    );
    placing_links(caller, |caller| {
        let (source, new) = (caller.find(old_at, old, lookup)?, caller.memory.path(new)?);
        caller.tree.hard_link(&caller.view(), &source, new_at, &new)
    })
}

fn entry(caller: &Caller, at: Fd, path: Address, intent: Intent) -> Result<Node, Errno> {
    (caller.tree).entry(&caller.view(), at, &caller.memory.path(path)?, intent)
}

/// Tells whatever has `node` open, or works in it, that its name is gone.
fn name_removed(caller: &mut Caller, node: &Node) {
    repoint(caller.processes, caller.descriptors, &node.path, None);
    if let Some(fifo) = node
        .stat
        .filter(|it| it.kind() == mode::FIFO && it.links == 1)
    {
        detach_fifo(caller.descriptors, caller.services, fifo.id);
    }
}

pub fn remove(caller: &mut Caller, at: Fd, path: Address, flags: AtFlags) -> Result<(), Errno> {
    let node = entry(caller, at, path, Intent::Look)?;
    (caller.tree).remove(&caller.view(), &node, flags.contains(AtFlags::REMOVEDIR))?;
    name_removed(caller, &node);
    Ok(())
}

pub fn rename(
    caller: &mut Caller,
    old_at: Fd,
    old: Address,
    new_at: Fd,
    new: Address,
    flags: u32,
) -> Result<(), Stop> {
    placing_links(caller, |caller| {
        let from = entry(caller, old_at, old, Intent::Look)?;
        let stat = from.existing()?;
        let intent = if stat.is_directory() {
            Intent::MakeDirectory
        } else {
            Intent::Create
        };
        let to = entry(caller, new_at, new, intent)?;
        match to.stat {
            _ if flags & !RENAME_NOREPLACE != 0 => return Err(Errno::INVAL),
            Some(_) if flags == RENAME_NOREPLACE => return Err(Errno::EXIST),
            Some(replaced) if replaced.id == stat.id => return Ok(()),
            _ => caller.tree.rename(&caller.view(), &from, &to)?,
        }
        if to.stat.is_some() {
            name_removed(caller, &to);
        }
        repoint(
            caller.processes,
            caller.descriptors,
            &from.path,
            Some(&to.path),
        );
        Ok(())
    })
}
