//! What one call of `mmap` made. It grows and shrinks in steps, so that a large one does not hold up other work.

use std::{
    fs,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::{
    Backing, PAGE,
    backing::{STEP, Unwritten, steps},
};
use crate::{
    CopyError, Effect, Errno, Pid,
    descriptors::{Copier, OpenFile},
    services::{Services, quoted},
    tree::DiskFile,
};

pub struct Mapping {
    pub address: u64,
    pub(super) backing: Arc<Backing>,
    /// A [`DiskFile`], unless the mapping is anonymous.
    pub(super) open: Option<Arc<OpenFile>>,
    is_writable: bool,
    /// The pages of the backing that it holds.
    first: u64,
    count: AtomicU64,
}

fn disk_file(open: Option<&Arc<OpenFile>>) -> Option<&DiskFile> {
    open?.kind()
}

impl Mapping {
    /// The most bytes that one turn handles.
    pub const STEP_BYTES: u64 = STEP * PAGE;

    /// A mapping of no pages so far.
    pub fn new(
        address: u64,
        open: Option<Arc<OpenFile>>,
        offset: u64,
        is_writable: bool,
        services: &Arc<Services>,
    ) -> Result<Self, Errno> {
        let backing = match disk_file(open.as_ref()) {
            Some(file) => file.backing()?,
            None => Arc::new(Backing::new(services)?),
        };
        Ok(Self {
            address,
            backing,
            open,
            is_writable,
            first: offset / PAGE,
            count: 0.into(),
        })
    }

    fn pages(&self) -> Range<u64> {
        self.first..self.first + self.count.load(Relaxed)
    }

    pub fn length(&self) -> u64 {
        self.count.load(Relaxed) * PAGE
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.length()
    }

    pub(super) fn offset(&self) -> u64 {
        self.first * PAGE
    }

    /// Where it shows this offset of its backing.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        let distance = offset.checked_sub(self.offset())?;
        (distance < self.length()).then(|| self.address + distance)
    }

    pub(super) fn file(&self) -> Option<&fs::File> {
        disk_file(self.open.as_ref()).map(|it| &*it.file)
    }

    /// Has the scheduler put it in a process's memory.
    pub fn effect(&self, pid: Pid) -> Effect {
        Effect::MapShared {
            pid,
            address: self.address,
            length: self.length(),
            file: self.backing.memory.file.clone(),
            offset: self.offset(),
        }
    }

    /// Takes one step towards `length` bytes.
    pub fn grow(&self, length: u64) -> Result<(), Errno> {
        let (end, more) = (
            self.pages().end,
            (length.saturating_sub(self.length()) / PAGE).min(STEP),
        );
        self.backing
            .hold(end..end + more, self.is_writable, self.file())?;
        self.count.fetch_add(more, Relaxed);
        Ok(())
    }

    /// Writes back and gives up the last step's pages. After a failure it still has them.
    pub fn shrink(&self, changed: &dyn Fn(&OpenFile)) -> Result<(), Errno> {
        let pages = self.pages();
        let last = pages.end.saturating_sub(STEP).max(pages.start)..pages.end;
        if self.can_be_read_later() {
            self.write_back(last.clone(), changed)?;
        }
        self.count.store(last.start - self.first, Relaxed);
        self.backing.release(last, self.is_writable);
        Ok(())
    }

    /// Writes back what it can, and gives up all its pages.
    pub(super) fn finish(&self, changed: &dyn Fn(&OpenFile)) -> Result<(), Errno> {
        let pages = self.pages();
        let result = if self.can_be_read_later() {
            self.write_back(pages.clone(), changed)
        } else {
            Ok(())
        };
        self.count.store(0, Relaxed);
        self.backing.release(pages, self.is_writable);
        result
    }

    /// Writes back its part of these addresses. Only guests can read a deleted file, and they see the pages anyway.
    pub fn sync(&self, addresses: Range<u64>, changed: &dyn Fn(&OpenFile)) -> Result<(), Errno> {
        if disk_file(self.open.as_ref()).is_none_or(DiskFile::is_deleted) {
            return Ok(());
        }
        let distance = |address: u64| address.saturating_sub(self.address).min(self.length());
        let (start, end) = (
            distance(addresses.start) / PAGE,
            distance(addresses.end).div_ceil(PAGE),
        );
        self.write_back(self.first + start..self.first + end, changed)
    }

    fn can_be_read_later(&self) -> bool {
        let is_shared = self
            .open
            .as_ref()
            .is_some_and(|it| Arc::strong_count(it) > 1);
        disk_file(self.open.as_ref())
            .is_some_and(|it| is_shared || !it.is_deleted() || it.is_open_elsewhere())
    }

    /// Programs seldom look at what `munmap` returns, so the model is told of every failure as well.
    fn write_back(&self, pages: Range<u64>, changed: &dyn Fn(&OpenFile)) -> Result<(), Errno> {
        let (Some(open), Some(file), true) = (&self.open, self.file(), self.is_writable) else {
            return Ok(());
        };
        let results =
            steps(pages).map(|step| self.backing.write_back(step, file, || changed(open)));
        let (errno, cause) = match results.fold(Ok(()), Result::and) {
            Ok(()) => return Ok(()),
            Err(Unwritten::BeyondTheEnd) => (Errno::IO, "they lie beyond its end".to_owned()),
            Err(Unwritten::Refused(errno @ (Errno::NOSPC | Errno::DQUOT))) => {
                (errno, "the disk is full".to_owned())
            }
            Err(Unwritten::Refused(errno)) => {
                (errno, format!("the disk refused them with {errno}"))
            }
        };
        let name = match open.path() {
            path if path.is_empty() => "a deleted file".to_owned(),
            path => quoted(&path),
        };
        (self.backing.services).advise(format!(
            "Changes made through mmap did not reach {name}, because {cause}."
        ));
        Err(errno)
    }

    /// The same mapping in a forked session, which shares no memory with this one.
    pub(super) fn copy(&self, copier: &mut Copier) -> Result<Self, CopyError> {
        let open = self
            .open
            .as_ref()
            .map(|it| copier.open_file(it))
            .transpose()?;
        let copy = Self::new(
            self.address,
            open,
            self.offset(),
            self.is_writable,
            copier.services,
        );
        let copy = copy.map_err(CopyError::Mapping)?;
        for step in steps(self.pages()) {
            let count = step.end - step.start;
            (copy
                .backing
                .hold_copy(step, self.is_writable, &self.backing))
            .map_err(CopyError::Mapping)?;
            copy.count.fetch_add(count, Relaxed);
        }
        Ok(copy)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        _ = self.finish(&|_| {});
    }
}
