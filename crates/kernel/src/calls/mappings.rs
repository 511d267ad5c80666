//! Shared mappings. The guest's `mmap` chooses the addresses, and makes private mappings by itself.

use std::sync::Arc;

use super::{Caller, Stop};
use crate::{
    Address, Effect, Errno,
    abi::file::{Fd, OpenFlags},
    descriptors::OpenFile,
    files::Bytes,
    mappings::{Mapping, PAGE},
    tree::DiskFile,
};

/// The descriptor of an anonymous mapping, which is -1.
const NO_FILE: Fd = Fd::MAX;
/// As for `lseek`.
const OFFSET_END: u64 = 1 << 62;

pub fn map(
    caller: &mut Caller,
    address: Address,
    length: usize,
    fd: Fd,
    offset: u64,
    writable: u32,
) -> Result<(), Stop> {
    caller.memory.bytes(address, length)?;
    let (start, size, is_writable) = (address.get(), length as u64, writable != 0);
    if size == 0 || offset >= OFFSET_END || !(start | size | offset).is_multiple_of(PAGE) {
        Err(Errno::INVAL)?;
    }
    let pid = caller.processes.memory_owner(caller.pid)?;
    if *caller.progress()? == 0 {
        let overlaps = |it: &Arc<Mapping>| it.address < start + size && start < it.addresses().end;
        if caller.descriptors.mappings.of(pid).any(overlaps) {
            Err(Errno::INVAL)?;
        }
    }
    let mapping = match caller.descriptors.mappings.at(pid, start).cloned() {
        Some(mapping) => mapping,
        None => {
            let open = (fd != NO_FILE)
                .then(|| mappable(caller, fd, is_writable))
                .transpose()?;
            if let Some(constant) = open.as_ref().filter(|it| it.kind::<Bytes>().is_some()) {
                let (mut context, memory) = caller.context();
                constant
                    .file
                    .read(&mut context, memory.bytes(address, length)?, offset)?;
                return Ok(());
            }
            let offset = if open.is_some() { offset } else { 0 };
            let mapping = Arc::new(Mapping::new(
                start,
                open,
                offset,
                is_writable,
                caller.services,
            )?);
            (caller.descriptors.mappings).add(pid, mapping.clone(), caller.services)?;
            mapping
        }
    };
    if let Err(errno) = mapping.grow(size) {
        // Another thread may have finished this mapping, and pages that nobody pays for must not stay.
        if mapping.length() > 0 {
            let (address, length) = (start, mapping.length());
            (caller.processes).push_effect(Effect::UnmapShared {
                pid,
                address,
                length,
            });
        }
        caller.descriptors.mappings.remove(pid, start);
        Err(errno)?;
    }
    if mapping.length() < size {
        *caller.progress()? = 1;
        return Err(Stop::Again);
    }
    caller.processes.push_effect(mapping.effect(pid));
    Ok(())
}

fn mappable(caller: &Caller, fd: Fd, is_writable: bool) -> Result<Arc<OpenFile>, Errno> {
    let open = caller.file(fd)?;
    if open.flags().contains(OpenFlags::PATH) {
        Err(Errno::BADF)
    } else if !open.reads() || (is_writable && !open.writes()) {
        Err(Errno::ACCES)
    } else if open.kind::<DiskFile>().is_none() && open.kind::<Bytes>().is_none() {
        Err(Errno::NODEV)
    } else {
        Ok(open)
    }
}

/// Pages that cannot be written back stay mapped, so that the process's exit tries again and fails in its turn.
pub fn unmap(caller: &mut Caller, address: u64) -> Result<(), Stop> {
    let pid = caller.processes.memory_owner(caller.pid)?;
    // A file that cannot change was only copied.
    let Some(mapping) = caller.descriptors.mappings.at(pid, address) else {
        return Ok(());
    };
    let (before, mut left) = (mapping.length(), 0);
    if Arc::strong_count(mapping) == 1 {
        mapping.shrink(&|open| caller.tree.note_write(open))?;
        left = mapping.length();
    }
    caller.processes.push_effect(Effect::UnmapShared {
        pid,
        address: address + left,
        length: before - left,
    });
    if left > 0 {
        return Err(Stop::Again);
    }
    caller.descriptors.mappings.remove(pid, address);
    Ok(())
}

pub fn sync(caller: &mut Caller, address: Address, length: usize) -> Result<(), Stop> {
    caller.memory.bytes(address, length)?;
    let pid = caller.processes.memory_owner(caller.pid)?;
    let (start, end) = (
        address.get() + *caller.progress()?,
        address.get() + length as u64,
    );
    let step = start..end.min(start + Mapping::STEP_BYTES);
    for mapping in caller.descriptors.mappings.of(pid) {
        if mapping.address < step.end && step.start < mapping.addresses().end {
            mapping.sync(step.clone(), &|open| caller.tree.note_write(open))?;
        }
    }
    if step.end < end {
        *caller.progress()? += Mapping::STEP_BYTES;
        return Err(Stop::Again);
    }
    Ok(())
}
