//! Calls that read and change what is known about a file.

use rustix::fs::Timestamps;

use super::Caller;
use crate::{
    Address, Errno, Pointer,
    abi::{file::*, mode, process::USER, time::Timespec},
    tree::Node,
};

const BLOCK_SIZE: u64 = 4096;
/// The unit of `st_blocks`.
const SECTOR_SIZE: u64 = 512;

fn status_of(caller: &Caller, node: Node) -> Result<FileStatus, Errno> {
    let stat = node.existing()?;
    let (device, inode) = caller.tree.shown_id(stat.id);
    let user = if stat.owned { USER } else { 0 };
    let blocks = if stat.kind() == mode::LINK {
        0
    } else {
        stat.size.div_ceil(BLOCK_SIZE)
    };
    Ok(FileStatus {
        device,
        inode,
        mode: stat.mode,
        links: stat.links as u32,
        user,
        group: user,
        size: stat.size,
        block_size: BLOCK_SIZE as u32,
        blocks: blocks * (BLOCK_SIZE / SECTOR_SIZE),
        accessed: stat.accessed,
        modified: stat.modified,
        changed: stat.changed,
        ..FileStatus::default()
    })
}

pub fn stat(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    into: Pointer<FileStatus>,
    flags: AtFlags,
) -> Result<(), Errno> {
    let status = status_of(caller, caller.find(at, path, flags)?)?;
    caller.memory.write(into, status)
}

pub fn stat_open(caller: &mut Caller, fd: Fd, into: Pointer<FileStatus>) -> Result<(), Errno> {
    let status = status_of(caller, caller.find_open(fd)?)?;
    caller.memory.write(into, status)
}

pub fn stat_extended(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    flags: AtFlags,
    _mask: u32,
    into: Pointer<Statx>,
) -> Result<(), Errno> {
    let status = status_of(caller, caller.find(at, path, flags)?)?;
    let extended = Statx {
        mask: STATX_BASIC_STATS,
        block_size: status.block_size,
        links: status.links,
        user: status.user,
        group: status.group,
        mode: status.mode as u16,
        inode: status.inode,
        size: status.size,
        blocks: status.blocks,
        accessed: status.accessed,
        changed: status.changed,
        modified: status.modified,
        minor: status.device as u32,
        ..Statx::default()
    };
    caller.memory.write(into, extended)
}

fn quota(caller: &Caller) -> Statfs {
    let limits = &caller.services.limits;
    let left = caller.tree.volumes().map(|it| it.account().left(limits));
    let left = left.unwrap_or_default();
    let free_blocks = left.bytes.min(limits.disk) / BLOCK_SIZE;
    Statfs {
        kind: TMPFS_MAGIC,
        block_size: BLOCK_SIZE,
        blocks: limits.disk / BLOCK_SIZE,
        free_blocks,
        available_blocks: free_blocks,
        files: limits.files,
        free_files: left.files.min(limits.files),
        name_length: NAME_MAX as u64,
        fragment_size: BLOCK_SIZE,
        ..Statfs::default()
    }
}

pub fn disk_space(caller: &mut Caller, path: Address, into: Pointer<Statfs>) -> Result<(), Errno> {
    caller.find(AT_FDCWD, path, AtFlags::empty())?;
    caller.memory.write(into, quota(caller))
}

pub fn disk_space_of_open(caller: &mut Caller, fd: Fd, into: Pointer<Statfs>) -> Result<(), Errno> {
    caller.file(fd)?;
    caller.memory.write(into, quota(caller))
}

pub fn access(caller: &mut Caller, at: Fd, path: Address, wanted: u32) -> Result<(), Errno> {
    access_with(caller, at, path, wanted, AtFlags::empty())
}

pub fn access_with(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    wanted: u32,
    flags: AtFlags,
) -> Result<(), Errno> {
    let node = caller.find(at, path, flags)?;
    let stat = node.existing()?;
    match wanted {
        8.. => Err(Errno::INVAL),
        _ if !stat.allows(wanted << 6) => Err(Errno::ACCES),
        _ if (wanted << 6) & mode::WRITE == 0 || node.path.is_empty() => Ok(()),
        _ => (caller.tree.file_system(&node.path)).check_change(&node.path, stat.kind()),
    }
}

pub fn change_mode(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    permissions: u32,
) -> Result<(), Errno> {
    change_mode_with(caller, at, path, permissions, AtFlags::empty())
}

pub fn change_mode_with(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    permissions: u32,
    flags: AtFlags,
) -> Result<(), Errno> {
    (caller.tree).set_permissions(&caller.find(at, path, flags)?, permissions)
}

pub fn change_mode_of_open(caller: &mut Caller, fd: Fd, permissions: u32) -> Result<(), Errno> {
    (caller.tree).set_permissions(&caller.find_open(fd)?, permissions)
}

/// Everything that the guest can change is its own already.
fn keep_owner(node: Node, ids: [u32; 2]) -> Result<(), Errno> {
    node.check_owned()?;
    let changes_nothing = ids.iter().all(|&id| id == USER || id == u32::MAX);
    changes_nothing.then_some(()).ok_or(Errno::PERM)
}

pub fn change_owner(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    user: u32,
    group: u32,
    flags: AtFlags,
) -> Result<(), Errno> {
    keep_owner(caller.find(at, path, flags)?, [user, group])
}

pub fn change_owner_of_open(
    caller: &mut Caller,
    fd: Fd,
    user: u32,
    group: u32,
) -> Result<(), Errno> {
    keep_owner(caller.find_open(fd)?, [user, group])
}

fn host_time(time: Timespec) -> Result<rustix::fs::Timespec, Errno> {
    let tv_nsec = match time.nanoseconds {
        UTIME_NOW => rustix::fs::UTIME_NOW,
        UTIME_OMIT => rustix::fs::UTIME_OMIT,
        nanoseconds @ 0..1_000_000_000 => nanoseconds as _,
        _ => return Err(Errno::INVAL),
    };
    let tv_sec = time.seconds;
    Ok(rustix::fs::Timespec { tv_sec, tv_nsec })
}

pub fn change_times(
    caller: &mut Caller,
    at: Fd,
    path: Address,
    times: Pointer<[Timespec; 2]>,
    flags: AtFlags,
) -> Result<(), Errno> {
    let now = Timespec {
        seconds: 0,
        nanoseconds: UTIME_NOW,
    };
    let [accessed, modified] = caller.memory.read_optional(times)?.unwrap_or([now; 2]);
    let times = Timestamps {
        last_access: host_time(accessed)?,
        last_modification: host_time(modified)?,
    };
    let node = if path.is_null() {
        caller.find_open(at)?
    } else {
        caller.find(at, path, flags)?
    };
    caller.tree.set_times(&node, &times)
}

pub fn set_umask(caller: &mut Caller, mask: u32) -> Result<u32, Errno> {
    Ok(std::mem::replace(
        &mut caller.process_mut()?.umask,
        mask & 0o777,
    ))
}
