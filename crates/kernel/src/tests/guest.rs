//! A guest for tests: a little memory, and system calls made by name.

use fumehood_workspace::Copies;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{
    Call, Errno, Reply, Report, Tid,
    abi::{
        file::{AT_FDCWD, FileStatus, OpenFlags},
        poll::{PollEvents, PollFd},
        time::Timespec,
    },
    calls::table::number::*,
    fuzzing::Rig,
};

pub const CWD: u64 = AT_FDCWD as u64;
pub const CREATE: OpenFlags = (OpenFlags::WRONLY.union(OpenFlags::CREAT)).union(OpenFlags::TRUNC);

/// A rig, and the memory that all its processes use.
pub struct Guest {
    pub rig: Rig,
    pub memory: Vec<u8>,
    /// The thread that makes the calls. At first it is the block's process.
    pub tid: Tid,
}

impl Guest {
    pub fn new(rig: Rig) -> Self {
        Self {
            tid: rig.first,
            rig,
            // Nothing may be at the null pointer.
            memory: vec![0; 8],
        }
    }

    /// Puts a value in the memory, and returns its address.
    pub fn put<T: IntoBytes + Immutable + ?Sized>(&mut self, value: &T) -> u64 {
        let address = self.memory.len();
        self.memory.extend(value.as_bytes());
        (self.memory).resize((self.memory.len() + 1).next_multiple_of(8), 0);
        address as u64
    }

    /// The address of `length` new bytes.
    pub fn room(&mut self, length: usize) -> u64 {
        self.put(vec![0_u8; length].as_slice())
    }

    pub fn get<T: FromBytes>(&self, address: u64) -> T {
        let (value, _) = T::read_from_prefix(&self.memory[address as usize..]).unwrap();
        value
    }

    pub fn text(&self, address: u64, length: u64) -> String {
        String::from_utf8_lossy(&self.memory[address as usize..][..length as usize]).into()
    }

    /// Makes one attempt at a call.
    pub fn attempt(&mut self, number: u64, args: &[u64]) -> Reply {
        let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        (self.rig.kernel).call(self.tid, &mut self.memory, Call { number, args })
    }

    /// Makes a call that must not wait.
    #[track_caller]
    pub fn call(&mut self, number: u64, args: &[u64]) -> Result<u64, Errno> {
        loop {
            match self.attempt(number, args) {
                Reply::Again => {}
                Reply::Done(reply @ 0..) => return Ok((reply >> 1).cast_unsigned()),
                Reply::Done(reply) => return Err(Errno((reply >> 1).unsigned_abs() as u16)),
                other => panic!("call {number} did not finish: {other:?}"),
            }
        }
    }

    pub fn open(&mut self, path: &str, flags: OpenFlags) -> Result<u64, Errno> {
        let path = self.put(path);
        self.call(OPENAT, &[CWD, path, flags.bits().into(), 0o644])
    }

    pub fn write(&mut self, fd: u64, text: &str) -> Result<u64, Errno> {
        let address = self.put(text);
        self.call(WRITE, &[fd, address, text.len() as u64])
    }

    pub fn read(&mut self, fd: u64) -> Result<String, Errno> {
        let buffer = self.room(4096);
        let length = self.call(READ, &[fd, buffer, 4096])?;
        Ok(self.text(buffer, length))
    }

    pub fn close(&mut self, fd: u64) {
        self.call(CLOSE, &[fd]).unwrap();
    }

    /// What a descriptor is ready for.
    pub fn events(&mut self, fd: u64) -> PollEvents {
        let wanted = (PollEvents::IN | PollEvents::OUT | PollEvents::RDHUP).bits();
        let entry = self.put(&PollFd {
            fd: fd as i32,
            wanted,
            happened: 0,
        });
        let no_time = self.room(size_of::<Timespec>());
        self.call(PPOLL, &[entry, 1, no_time]).unwrap();
        PollEvents::from_bits_retain(self.get::<PollFd>(entry).happened)
    }

    /// The same process in a copy of the kernel. It must have no file on disk open.
    pub fn forked(&self) -> Self {
        let mut rig = Rig::new();
        rig.kernel = (self
            .rig
            .kernel
            .copy(self.tid, rig.setup(), &Copies::default()))
        .unwrap();
        Self {
            rig,
            memory: self.memory.clone(),
            tid: self.tid,
        }
    }

    pub fn write_file(&mut self, path: &str, text: &str) -> Result<(), Errno> {
        let fd = self.open(path, CREATE)?;
        let written = self.write(fd, text);
        self.call(CLOSE, &[fd]).and(written).map(drop)
    }

    pub fn read_file(&mut self, path: &str) -> Result<String, Errno> {
        let fd = self.open(path, OpenFlags::empty())?;
        let text = self.read(fd);
        self.call(CLOSE, &[fd]).and(text)
    }

    pub fn stat(&mut self, path: &str) -> Result<FileStatus, Errno> {
        let (path, status) = (self.put(path), self.room(size_of::<FileStatus>()));
        self.call(NEWFSTATAT, &[CWD, path, status])?;
        Ok(self.get(status))
    }

    pub fn make_directory(&mut self, path: &str) -> Result<(), Errno> {
        let path = self.put(path);
        self.call(MKDIRAT, &[CWD, path, 0o755]).map(drop)
    }

    pub fn make_link(&mut self, path: &str, target: &str) -> Result<(), Errno> {
        let (path, target) = (self.put(path), self.put(target));
        self.call(SYMLINKAT, &[target, CWD, path]).map(drop)
    }

    pub fn read_link(&mut self, path: &str) -> Result<String, Errno> {
        let (path, buffer) = (self.put(path), self.room(256));
        let length = self.call(READLINKAT, &[CWD, path, buffer, 256])?;
        Ok(self.text(buffer, length))
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<(), Errno> {
        let (from, to) = (self.put(from), self.put(to));
        self.call(RENAMEAT2, &[CWD, from, CWD, to]).map(drop)
    }

    pub fn unlink(&mut self, path: &str) -> Result<(), Errno> {
        let path = self.put(path);
        self.call(UNLINKAT, &[CWD, path]).map(drop)
    }

    /// The names in a directory, sorted, without `.` and `..`.
    pub fn list(&mut self, path: &str) -> Result<Vec<String>, Errno> {
        const LENGTH_AT: u64 = 16;
        const NAME_AT: u64 = 19;
        let (fd, buffer) = (self.open(path, OpenFlags::DIRECTORY)?, self.room(4096));
        let mut names = Vec::new();
        while let size @ 1.. = self.call(GETDENTS64, &[fd, buffer, 4096])? {
            let mut at = buffer;
            while at < buffer + size {
                let length = u64::from(self.get::<u16>(at + LENGTH_AT));
                let name = self.text(at + NAME_AT, length - NAME_AT);
                names.push(name.trim_end_matches('\0').to_owned());
                at += length;
            }
        }
        names.retain(|name| name != "." && name != "..");
        names.sort();
        self.call(CLOSE, &[fd]).map(|_| names)
    }

    /// Ends the block and begins another, in which the same process goes on.
    pub fn report(&mut self) -> Report {
        let report = self.rig.kernel.end_block();
        self.rig.begin_block();
        let unwanted = self.rig.first;
        self.rig.kernel.forget(unwanted);
        self.rig.first = self.tid;
        report
    }
}
