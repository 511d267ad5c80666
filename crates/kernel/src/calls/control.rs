//! Closing and duplicating descriptors, `fcntl` and `ioctl`.

use super::{Caller, Stop, locks};
use crate::{Address, Errno, Pointer, abi::file::*, files::pipe::Ends};

pub fn close(caller: &mut Caller, fd: Fd) -> Result<(), Errno> {
    caller.descriptors.close(caller.pid, fd)
}

pub fn close_range(caller: &mut Caller, first: Fd, last: Fd, flags: u32) -> Result<(), Errno> {
    if flags != 0 || first > last {
        return Err(Errno::INVAL);
    }
    (caller.descriptors).close_where(caller.pid, |fd, _| (first..=last).contains(&fd));
    Ok(())
}

pub fn duplicate(caller: &mut Caller, fd: Fd) -> Result<Fd, Errno> {
    (caller.descriptors).duplicate(caller.processes.get(caller.pid)?, fd, 0, false)
}

pub fn duplicate_onto(caller: &mut Caller, fd: Fd, new: Fd, flags: OpenFlags) -> Result<Fd, Errno> {
    let (process, closes) = (
        caller.processes.get(caller.pid)?,
        flags.contains(OpenFlags::CLOEXEC),
    );
    caller
        .descriptors
        .duplicate_onto(process, fd, new, closes)?;
    Ok(new)
}

pub fn control(caller: &mut Caller, fd: Fd, command: u32, argument: u64) -> Result<u32, Stop> {
    let (open, pid, number) = (caller.file(fd)?, caller.pid, argument as u32);
    let pipe = || open.kind::<Ends>().ok_or(Errno::BADF);
    match command {
        F_DUPFD | F_DUPFD_CLOEXEC => {
            let (process, closes) = (caller.processes.get(pid)?, command == F_DUPFD_CLOEXEC);
            return Ok(caller.descriptors.duplicate(process, fd, number, closes)?);
        }
        F_GETFD => return Ok(caller.descriptors.closes_on_exec(pid, fd)?.into()),
        F_SETFD => (caller.descriptors).set_close_on_exec(pid, fd, number & FD_CLOEXEC != 0)?,
        F_GETFL => return Ok(open.flags().bits()),
        F_SETFL => {
            let flags = OpenFlags::from_bits_retain(number);
            open.set_flags(OpenFlags::APPEND | OpenFlags::NONBLOCK, flags);
        }
        F_GETLK => locks::test_range(caller, &open, Pointer::new(argument))?,
        F_SETLK | F_SETLKW => {
            locks::lock_range(caller, &open, Pointer::new(argument), command == F_SETLKW)?;
        }
        F_GETPIPE_SZ => return Ok(pipe()?.size() as u32),
        F_SETPIPE_SZ => {
            let size = pipe()?.resize(number as usize)?;
            // A writer may have been waiting for room.
            caller.services.wake();
            return Ok(size as u32);
        }
        _ => Err(Errno::INVAL)?,
    }
    Ok(0)
}

pub fn control_device(
    caller: &mut Caller,
    fd: Fd,
    request: u32,
    argument: Address,
) -> Result<u64, Errno> {
    let (open, number) = (caller.file(fd)?, argument.cast::<u32>());
    match request {
        FIONREAD => {
            let unread = match open.file.unread() {
                Some(unread) => unread as u64,
                None => open.file.stat()?.size.saturating_sub(open.offset()),
            };
            caller.memory.write(number, unread as u32)?;
        }
        FIONBIO => {
            let mut flags = OpenFlags::empty();
            flags.set(OpenFlags::NONBLOCK, caller.memory.read(number)? != 0);
            open.set_flags(OpenFlags::NONBLOCK, flags);
        }
        FIONCLEX | FIOCLEX => {
            (caller.descriptors).set_close_on_exec(caller.pid, fd, request == FIOCLEX)?;
        }
        _ => {
            let (mut context, memory) = caller.context();
            return open.file.control(&mut context, memory, request, argument);
        }
    }
    Ok(0)
}
