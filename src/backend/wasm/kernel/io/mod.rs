//! Open files, and the descriptors through which processes share them.

mod control;
mod host;
mod kept;
mod locks;
mod pipes;
mod poll;
mod sockets;
mod transfer;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

pub(super) use self::{host::HostHandle, transfer::Buffers};
use self::{
    host::{HostFile, Inode},
    locks::Locks,
    pipes::{Ends, Pipe},
    sockets::Socket,
};
use super::{
    Kernel, Pid,
    abi::{Errno, flag::*, mode},
    fs::{FileId, Listing, Stat, image::Image},
    process::RLIMIT_NOFILE,
};
use crate::backend::Stream;

/// Names an open file or a pipe. Never used twice in a block.
type Id = u64;

/// Below this, numbers are those of the file system's own in-memory nodes.
const FIRST_ID: Id = 16;
/// How many times its limit on open files a block's tables may hold together. Copies of a descriptor
/// cost little, but one call can close them all.
const COPIES: usize = 8;

pub enum Kind {
    Host(HostFile),
    Bytes(Content, Stat),
    Directory(Listing),
    Device(Device, Stat),
    Pipe(Ends),
    Socket(Socket),
    /// The block's own standard output or error.
    Output(Stream),
    /// Opened with `O_PATH`.
    Name(Stat),
}

#[derive(Clone)]
pub enum Content {
    Image(Arc<Image>, usize),
    Script(Arc<[u8]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Null,
    Zero,
    Full,
    Random,
}

/// What POSIX calls an open file description.
pub struct OpenFile {
    pub kind: Kind,
    /// Where it is now; empty if it has no name.
    pub path: Vec<u8>,
    flags: u32,
    offset: u64,
    descriptors: usize,
}

impl OpenFile {
    pub fn new(kind: Kind, flags: u32, path: Vec<u8>) -> Self {
        Self {
            kind,
            path,
            flags: flags & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_PATH),
            offset: 0,
            descriptors: 0,
        }
    }

    fn reads(&self) -> bool {
        matches!(self.flags & (O_ACCMODE | O_PATH), 0 | O_RDWR)
    }

    fn writes(&self) -> bool {
        matches!(self.flags & O_ACCMODE, O_WRONLY | O_RDWR)
    }

    fn ends(&self) -> Option<Ends> {
        match &self.kind {
            Kind::Pipe(ends) => Some(*ends),
            Kind::Socket(socket) => socket.ends(),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Descriptor {
    file: Id,
    close_on_exec: bool,
}

/// One process's table.
#[derive(Clone, Default)]
pub struct Descriptors(BTreeMap<u32, Descriptor>);

impl Descriptors {
    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.0.keys().copied()
    }
}

/// Everything that a block has open.
#[derive(Default)]
pub struct Files {
    open: BTreeMap<Id, OpenFile>,
    pipes: BTreeMap<Id, Pipe>,
    inodes: HashMap<FileId, Inode>,
    locks: Locks,
    /// Entries in all processes' tables.
    descriptors: usize,
    issued: Id,
    /// Each [`HostHandle`] holds a clone, which counts them.
    host_handles: Arc<()>,
    largest_file: Option<u64>,
}

impl Files {
    fn new_id(&mut self) -> Id {
        self.issued += 1;
        FIRST_ID + self.issued
    }

    /// Counts a forked process's copy of a table.
    pub fn share_all(&mut self, descriptors: &Descriptors) {
        self.descriptors += descriptors.0.len();
        for descriptor in descriptors.0.values() {
            self.open
                .entry(descriptor.file)
                .and_modify(|file| file.descriptors += 1);
        }
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        self.open.values_mut().map(|file| &mut file.path)
    }
}

impl Kernel {
    fn descriptor(&self, pid: Pid, number: u32) -> Result<Descriptor, Errno> {
        self.processes
            .get(&pid)
            .and_then(|process| process.descriptors.0.get(&number))
            .copied()
            .ok_or(Errno::BADF)
    }

    pub(super) fn file(&self, pid: Pid, number: u32) -> Result<&OpenFile, Errno> {
        self.files
            .open
            .get(&self.descriptor(pid, number)?.file)
            .ok_or(Errno::BADF)
    }

    pub(super) fn file_mut(&mut self, pid: Pid, number: u32) -> Result<&mut OpenFile, Errno> {
        let id = self.descriptor(pid, number)?.file;
        self.files.open.get_mut(&id).ok_or(Errno::BADF)
    }

    pub(super) fn directory_of(&self, pid: Pid, number: u32) -> Result<Vec<u8>, Errno> {
        let file = self.file(pid, number)?;
        if matches!(file.kind, Kind::Directory(_)) {
            Ok(file.path.clone())
        } else {
            Err(Errno::NOTDIR)
        }
    }

    /// Whether any process could still write to the block's output.
    pub fn output_is_open(&self) -> bool {
        self.files
            .open
            .values()
            .any(|file| matches!(file.kind, Kind::Output(_)))
    }

    pub(super) fn open_standard_streams(&mut self, pid: Pid) -> Result<(), Errno> {
        self.open_path(pid, AT_FDCWD, b"/dev/null", 0, 0)?;
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.install(
                pid,
                OpenFile::new(Kind::Output(stream), O_WRONLY, Vec::new()),
                0,
            )?;
        }
        Ok(())
    }

    fn number_limit(&mut self, pid: Pid) -> Result<u32, Errno> {
        Ok(u32::try_from(self.process(pid)?.limits[RLIMIT_NOFILE][0]).unwrap_or(u32::MAX))
    }

    /// The `skip`th unused number from `lowest` on.
    fn free_number(&mut self, pid: Pid, lowest: u32, skip: usize) -> Result<u32, Errno> {
        let limit = self.number_limit(pid)?;
        let table = &self.process(pid)?.descriptors.0;
        (lowest..limit)
            .filter(|number| !table.contains_key(number))
            .nth(skip)
            .ok_or(Errno::MFILE)
    }

    /// Checks, before anything is created, that `count` files could be installed.
    pub(super) fn check_room(&mut self, pid: Pid, count: usize) -> Result<(), Errno> {
        self.free_number(pid, 0, count - 1)?;
        let limit = self.limits.descriptors;
        if self.files.open.len() + count > limit as usize {
            self.advise(format!(
                "The block reached its limit of {limit} open files; close each when done with it."
            ));
            return Err(Errno::NFILE);
        }
        Ok(())
    }

    /// Checks that the block's tables have room for `count` more copies of descriptors.
    pub(super) fn check_copies(&mut self, count: usize) -> Result<(), Errno> {
        let limit = (self.limits.descriptors as usize).saturating_mul(COPIES);
        if self.files.descriptors + count > limit {
            self.advise(format!(
                "The block's processes reached their limit of {limit} descriptors in all; close each when done with it."
            ));
            return Err(Errno::NFILE);
        }
        Ok(())
    }

    pub(super) fn install(&mut self, pid: Pid, file: OpenFile, flags: u32) -> Result<u32, Errno> {
        let number = self.free_number(pid, 0, 0)?;
        let id = self.files.new_id();
        self.files.open.insert(id, file);
        self.attach(pid, number, id, flags & O_CLOEXEC != 0)
    }

    fn attach(
        &mut self,
        pid: Pid,
        number: u32,
        file: Id,
        close_on_exec: bool,
    ) -> Result<u32, Errno> {
        self.files.descriptors += 1;
        self.files
            .open
            .entry(file)
            .and_modify(|file| file.descriptors += 1);
        if let Some(replaced) = self.process(pid)?.descriptors.0.insert(
            number,
            Descriptor {
                file,
                close_on_exec,
            },
        ) {
            self.release(pid, replaced.file);
        }
        Ok(number)
    }

    pub(super) fn duplicate(
        &mut self,
        pid: Pid,
        number: u32,
        lowest: u32,
        close_on_exec: bool,
    ) -> Result<u32, Errno> {
        let file = self.descriptor(pid, number)?.file;
        if lowest >= self.number_limit(pid)? {
            return Err(Errno::INVAL);
        }
        let new = self.free_number(pid, lowest, 0)?;
        self.check_copies(1)?;
        self.attach(pid, new, file, close_on_exec)
    }

    pub(super) fn duplicate_onto(
        &mut self,
        pid: Pid,
        number: u32,
        new: u32,
        flags: u32,
    ) -> Result<u32, Errno> {
        let file = self.descriptor(pid, number)?.file;
        if new >= self.number_limit(pid)? {
            return Err(Errno::BADF);
        }
        if new == number {
            return Err(Errno::INVAL);
        }
        if self.descriptor(pid, new).is_err() {
            self.check_copies(1)?;
        }
        self.attach(pid, new, file, flags & O_CLOEXEC != 0)
    }

    pub(super) fn close(&mut self, pid: Pid, number: u32) -> Result<u32, Errno> {
        let descriptor = self
            .process(pid)?
            .descriptors
            .0
            .remove(&number)
            .ok_or(Errno::BADF)?;
        self.release(pid, descriptor.file);
        Ok(0)
    }

    fn close_where(
        &mut self,
        pid: Pid,
        chosen: impl Fn(u32, &Descriptor) -> bool,
    ) -> Result<u32, Errno> {
        let table = &mut self.process(pid)?.descriptors.0;
        let closed: Vec<_> = table
            .extract_if(.., |&number, descriptor| chosen(number, descriptor))
            .collect();
        for (_, descriptor) in closed {
            self.release(pid, descriptor.file);
        }
        Ok(0)
    }

    pub(super) fn close_range(
        &mut self,
        pid: Pid,
        first: u32,
        last: u32,
        flags: u32,
    ) -> Result<u32, Errno> {
        if flags != 0 || first > last {
            return Err(Errno::INVAL);
        }
        self.close_where(pid, |number, _| (first..=last).contains(&number))
    }

    pub(super) fn close_marked(&mut self, pid: Pid) -> Result<u32, Errno> {
        self.close_where(pid, |_, descriptor| descriptor.close_on_exec)
    }

    /// Lets go of the session's files. Its quota outlives the block, and gets back what deleted ones held.
    pub fn close_all(&mut self) {
        let files = std::mem::take(&mut self.files);
        for inode in files.inodes.values().filter(|inode| inode.deleted) {
            self.free_space(inode.size, 1);
        }
        self.fs.unmount();
    }

    /// One descriptor of `pid` no longer refers to the file.
    fn release(&mut self, pid: Pid, id: Id) {
        let Some(file) = self.files.open.get_mut(&id) else {
            return;
        };
        file.descriptors -= 1;
        self.files.descriptors -= 1;
        let last = file.descriptors == 0;
        self.release_locks(pid, id, last);
        if last && let Some(file) = self.files.open.remove(&id) {
            match file.kind {
                Kind::Host(host) => self.close_host_file(&host),
                Kind::Pipe(ends) => self.close_ends(ends),
                Kind::Socket(socket) => socket
                    .into_ends()
                    .into_iter()
                    .for_each(|ends| self.close_ends(ends)),
                _ => {}
            }
        }
        self.wake();
    }

    /// Opens `/dev/fd/N` for something that has no other name.
    pub(super) fn reopen(&mut self, pid: Pid, number: u32, flags: u32) -> Result<Kind, Errno> {
        let handle = self.host_handle();
        let stat = self.stat_open(pid, number)?;
        Ok(match &self.file(pid, number)?.kind {
            Kind::Host(host) => {
                let file = host.file.try_clone()?;
                self.files.host_file(file, stat, handle?)
            }
            Kind::Output(stream) => Kind::Output(*stream),
            Kind::Pipe(ends) => {
                Kind::Pipe(self.open_ends(ends.read.or(ends.write).ok_or(Errno::NXIO)?, flags)?)
            }
            _ => return Err(Errno::NXIO),
        })
    }

    pub(super) fn stat_open(&self, pid: Pid, number: u32) -> Result<Stat, Errno> {
        let file = self.file(pid, number)?;
        Ok(match &file.kind {
            Kind::Host(host) => Stat::of_host(&cap_std::fs::Metadata::from_file(&host.file)?),
            Kind::Directory(listing) if file.path.is_empty() => listing.stat,
            Kind::Directory(listing) => self.fs.stat(&file.path)?.unwrap_or(listing.stat),
            Kind::Bytes(_, stat) | Kind::Device(_, stat) | Kind::Name(stat) => *stat,
            Kind::Pipe(ends) => self.pipe_stat(*ends),
            Kind::Socket(_) => {
                Stat::in_memory(mode::SOCKET | 0o777, self.descriptor(pid, number)?.file, 0)
            }
            Kind::Output(stream) => {
                Stat::in_memory(mode::FIFO | 0o600, FIRST_ID - *stream as Id, 0)
            }
        })
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.close_all();
    }
}
