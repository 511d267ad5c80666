//! The owner of open files, of the tables through which processes share them, and of the locks on them.

mod copier;
mod locks;
mod open_file;

use std::{collections::BTreeMap, sync::Arc};

use self::locks::Locks;
pub use self::{
    copier::Copier,
    locks::{Lock, LockKind, LockOwner},
    open_file::OpenFile,
};
use crate::{
    CopyError, Errno, Pid,
    abi::file::{Fd, OpenFlags},
    files::File,
    processes::Process,
    services::Services,
};

/// How many times the limit on open files all tables may hold together. Copies of a descriptor cost little, but one
/// call can close them all.
const COPIES: usize = 8;

#[derive(Clone)]
struct Descriptor {
    open: Arc<OpenFile>,
    close_on_exec: bool,
}

type Table = BTreeMap<Fd, Descriptor>;

pub struct Descriptors {
    services: Arc<Services>,
    tables: BTreeMap<Pid, Table>,
    /// Each open file by its id, with the number of descriptors that refer to it.
    open: BTreeMap<u64, (Arc<OpenFile>, usize)>,
    /// The entries in all tables.
    total: usize,
    /// Files whose last descriptor has gone, with whose it was, until they have been told so.
    closed: Vec<(Pid, Arc<OpenFile>)>,
    pub locks: Locks,
}

impl Descriptors {
    pub fn new(services: Arc<Services>) -> Self {
        Self {
            services,
            tables: BTreeMap::new(),
            open: BTreeMap::new(),
            total: 0,
            closed: Vec::new(),
            locks: Locks::default(),
        }
    }

    /// Takes a copy of one process's table, open files and locks from another kernel.
    pub fn copy_from(
        &mut self,
        from: &Self,
        pid: Pid,
        copier: &mut Copier,
    ) -> Result<(), CopyError> {
        self.add_table(pid);
        let mut identities = Vec::new();
        for (&fd, descriptor) in from.tables.get(&pid).into_iter().flatten() {
            let open = copier.open_file(&descriptor.open)?;
            if let (Ok(old), Ok(new)) = (descriptor.open.file.stat(), open.file.stat()) {
                identities.push((old.id, new.id));
            }
            self.attach(pid, fd, open, descriptor.close_on_exec);
        }
        self.locks = from.locks.copy(&identities, |owner| match owner {
            LockOwner::Process(holder) => holder == pid,
            LockOwner::OpenFile(id) => self.open.contains_key(&id),
        });
        Ok(())
    }

    pub fn add_table(&mut self, pid: Pid) {
        self.tables.insert(pid, Table::new());
    }

    /// Gives a child the descriptors of its parent.
    pub fn fork_table(&mut self, parent: Pid, child: Pid) -> Result<(), Errno> {
        let table = self.table(parent)?.clone();
        self.check_copies(table.len())?;
        for descriptor in table.values() {
            self.count(&descriptor.open);
        }
        self.tables.insert(child, table);
        Ok(())
    }

    pub fn remove_table(&mut self, pid: Pid) {
        for descriptor in self.tables.remove(&pid).unwrap_or_default().into_values() {
            self.release(pid, descriptor.open);
        }
    }

    fn table(&self, pid: Pid) -> Result<&Table, Errno> {
        self.tables.get(&pid).ok_or(Errno::SRCH)
    }

    fn descriptor(&self, pid: Pid, fd: Fd) -> Result<&Descriptor, Errno> {
        let table = self.tables.get(&pid);
        table.and_then(|it| it.get(&fd)).ok_or(Errno::BADF)
    }

    pub fn get(&self, pid: Pid, fd: Fd) -> Result<&Arc<OpenFile>, Errno> {
        Ok(&self.descriptor(pid, fd)?.open)
    }

    pub fn numbers(&self, pid: Pid) -> impl Iterator<Item = Fd> {
        self.tables
            .get(&pid)
            .into_iter()
            .flat_map(Table::keys)
            .copied()
    }

    pub fn open_files(&self) -> impl Iterator<Item = &Arc<OpenFile>> {
        self.open.values().map(|(open, _)| open)
    }

    pub fn closes_on_exec(&self, pid: Pid, fd: Fd) -> Result<bool, Errno> {
        Ok(self.descriptor(pid, fd)?.close_on_exec)
    }

    pub fn set_close_on_exec(&mut self, pid: Pid, fd: Fd, closes: bool) -> Result<(), Errno> {
        let descriptor = self.tables.get_mut(&pid).and_then(|it| it.get_mut(&fd));
        descriptor.ok_or(Errno::BADF)?.close_on_exec = closes;
        Ok(())
    }

    /// The `skip`th unused number from `lowest` on.
    fn free_number(&self, process: &Process, lowest: Fd, skip: usize) -> Result<Fd, Errno> {
        let table = self.table(process.pid)?;
        let mut free = (lowest..process.descriptor_limit()).filter(|fd| !table.contains_key(fd));
        free.nth(skip).ok_or(Errno::MFILE)
    }

    /// Checks, before anything is created, that `count` files could be installed.
    pub fn check_room(&self, process: &Process, count: usize) -> Result<(), Errno> {
        self.free_number(process, 0, count - 1)?;
        self.check_open_files(count)
    }

    fn check_open_files(&self, count: usize) -> Result<(), Errno> {
        let limit = self.services.limits.descriptors;
        if self.open.len() + count > limit as usize {
            self.services.advise(format!(
                "The block reached its limit of {limit} open files; close each when done with it."
            ));
            return Err(Errno::NFILE);
        }
        Ok(())
    }

    /// Checks that the tables have room for `count` more copies of descriptors.
    fn check_copies(&self, count: usize) -> Result<(), Errno> {
        let limit = (self.services.limits.descriptors as usize).saturating_mul(COPIES);
        if self.total + count > limit {
            self.services.advise(format!(
                "The block's processes reached their limit of {limit} descriptors in all; close each when done with it."
            ));
            return Err(Errno::NFILE);
        }
        Ok(())
    }

    /// Gives a newly opened file the process's lowest free number. `path` is empty if the file has no name.
    pub fn install(
        &mut self,
        process: &Process,
        file: Box<dyn File>,
        flags: OpenFlags,
        path: Vec<u8>,
    ) -> Result<Fd, Errno> {
        let fd = self.free_number(process, 0, 0)?;
        self.check_open_files(1)?;
        let open = Arc::new(OpenFile::new(self.services.new_id(), file, flags, path));
        self.attach(process.pid, fd, open, flags.contains(OpenFlags::CLOEXEC));
        Ok(fd)
    }

    pub fn duplicate(
        &mut self,
        process: &Process,
        fd: Fd,
        lowest: Fd,
        close_on_exec: bool,
    ) -> Result<Fd, Errno> {
        let open = self.get(process.pid, fd)?.clone();
        if lowest >= process.descriptor_limit() {
            return Err(Errno::INVAL);
        }
        let new = self.free_number(process, lowest, 0)?;
        self.check_copies(1)?;
        self.attach(process.pid, new, open, close_on_exec);
        Ok(new)
    }

    pub fn duplicate_onto(
        &mut self,
        process: &Process,
        fd: Fd,
        new: Fd,
        close_on_exec: bool,
    ) -> Result<(), Errno> {
        let open = self.get(process.pid, fd)?.clone();
        if new >= process.descriptor_limit() {
            return Err(Errno::BADF);
        }
        if new == fd {
            return Err(Errno::INVAL);
        }
        if self.get(process.pid, new).is_err() {
            self.check_copies(1)?;
        }
        self.attach(process.pid, new, open, close_on_exec);
        Ok(())
    }

    fn attach(&mut self, pid: Pid, fd: Fd, open: Arc<OpenFile>, close_on_exec: bool) {
        self.count(&open);
        let descriptor = Descriptor {
            open,
            close_on_exec,
        };
        if let Some(replaced) = self.tables.entry(pid).or_default().insert(fd, descriptor) {
            self.release(pid, replaced.open);
        }
    }

    fn count(&mut self, open: &Arc<OpenFile>) {
        self.total += 1;
        let entry = self.open.entry(open.id);
        entry.or_insert_with(|| (open.clone(), 0)).1 += 1;
    }

    pub fn close(&mut self, pid: Pid, fd: Fd) -> Result<(), Errno> {
        let descriptor = self.tables.get_mut(&pid).and_then(|it| it.remove(&fd));
        self.release(pid, descriptor.ok_or(Errno::BADF)?.open);
        Ok(())
    }

    /// Closes the descriptors for whose number and close-on-exec mark `is_chosen` holds.
    pub fn close_where(&mut self, pid: Pid, is_chosen: impl Fn(Fd, bool) -> bool) {
        let Some(table) = self.tables.get_mut(&pid) else {
            return;
        };
        let chosen = table.extract_if(.., |&fd, it| is_chosen(fd, it.close_on_exec));
        for (_, descriptor) in chosen.collect::<Vec<_>>() {
            self.release(pid, descriptor.open);
        }
    }

    /// One descriptor of `pid` refers to the file no more.
    fn release(&mut self, pid: Pid, open: Arc<OpenFile>) {
        let Some((_, descriptors)) = self.open.get_mut(&open.id) else {
            return;
        };
        *descriptors -= 1;
        self.total -= 1;
        let was_last = *descriptors == 0;
        // As POSIX has it, closing any descriptor of a file drops all the process's locks on it.
        if self.locks.has_any(LockOwner::Process(pid)) {
            let file = open.file.stat().ok().map(|stat| stat.id);
            self.locks.release(LockOwner::Process(pid), file);
        }
        if was_last {
            self.locks.release(LockOwner::OpenFile(open.id), None);
            self.open.remove(&open.id);
            self.closed.push((pid, open));
        }
        self.services.wake();
    }

    pub fn take_closed(&mut self) -> Option<(Pid, Arc<OpenFile>)> {
        self.closed.pop()
    }
}
