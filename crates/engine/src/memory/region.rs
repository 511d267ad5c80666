//! A range of addresses that we own, between two guards. Every call that maps a guest's memory is here.
#![expect(unsafe_code)]

use std::{ffi::c_void, fs::File, io, ops::Range, ptr, slice};

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap, mmap_anonymous, mprotect, munmap};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const PRIVATE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

/// The first `size` bytes can be read and written. The rest, and the guards, fault.
pub struct Region {
    base: *mut u8,
    size: usize,
    capacity: usize,
    guard: usize,
}

// SAFETY: the mapping belongs to this value, not to a thread, and `&self` changes nothing in it.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    pub fn reserve(capacity: usize, guard: usize) -> io::Result<Self> {
        let length = capacity + 2 * guard;
        // SAFETY: the system chooses unused addresses.
        let start =
            unsafe { mmap_anonymous(ptr::null_mut(), length, ProtFlags::empty(), PRIVATE)? };
        keep_pages_small(start, length);
        Ok(Self {
            base: start.cast::<u8>().wrapping_add(guard),
            size: 0,
            capacity,
            guard,
        })
    }

    pub fn base(&self) -> *mut u8 {
        self.base
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// What lies beyond a smaller size keeps its content.
    pub fn resize(&mut self, size: usize) -> io::Result<()> {
        if size > self.capacity {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let (start, flags) = match size.cmp(&self.size) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Less => (size, MprotectFlags::empty()),
            std::cmp::Ordering::Greater => (self.size, MprotectFlags::READ | MprotectFlags::WRITE),
        };
        // SAFETY: the range is within our reservation, and `&mut self` means that no slice of it is alive.
        unsafe { mprotect(self.base.add(start).cast(), size.abs_diff(self.size), flags)? };
        self.size = size;
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these bytes are mapped and initialised. The stores that also see them belong to one machine, which
        // runs one thing at a time, and none keeps a slice across a pause or while it asks for growth.
        unsafe { slice::from_raw_parts(self.base, self.size) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`.
        unsafe { slice::from_raw_parts_mut(self.base, self.size) }
    }

    fn start_of(&self, range: &Range<usize>) -> io::Result<*mut c_void> {
        let page = rustix::param::page_size();
        let is_whole = range.start.is_multiple_of(page) && range.end.is_multiple_of(page);
        if !is_whole || range.is_empty() || range.end > self.size {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok(self.base.wrapping_add(range.start).cast())
    }

    /// Shows a file's pages in `range`. A write makes a private copy of its page.
    pub fn map_private(&mut self, range: Range<usize>, file: &File, offset: u64) -> io::Result<()> {
        self.map(range, file, offset, PRIVATE)
    }

    /// Shows a file's pages in `range`. A write changes the file.
    pub fn map_shared(&mut self, range: Range<usize>, file: &File, offset: u64) -> io::Result<()> {
        self.map(range, file, offset, MapFlags::SHARED)
    }

    /// Only our own cache and the anonymous files that the engine and the kernel make are mapped. None of them is
    /// ever made shorter, so no access raises `SIGBUS`.
    fn map(
        &mut self,
        range: Range<usize>,
        file: &File,
        offset: u64,
        flags: MapFlags,
    ) -> io::Result<()> {
        let start = self.start_of(&range)?;
        // SAFETY: the range is within the accessible part, which stays accessible, and no slice of it is alive.
        unsafe {
            mmap(
                start,
                range.len(),
                READ_WRITE,
                flags | MapFlags::FIXED,
                file,
                offset,
            )?
        };
        Ok(())
    }

    pub fn map_zeros(&mut self, range: Range<usize>) -> io::Result<()> {
        let start = self.start_of(&range)?;
        // SAFETY: as for `map`.
        unsafe { mmap_anonymous(start, range.len(), READ_WRITE, PRIVATE | MapFlags::FIXED)? };
        keep_pages_small(start, range.len());
        Ok(())
    }

    /// Gives back the private pages in `range`, which then shows its file, or zeros, again. Only Linux does that.
    pub fn discard(&mut self, range: Range<usize>) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        if !cfg!(target_os = "linux") {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let start = self.start_of(&range)?;
        // SAFETY: as for `map`.
        match unsafe { libc::madvise(start, range.len(), libc::MADV_DONTNEED) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and whatever refers to it holds this value.
        let _ = unsafe {
            munmap(
                self.base.sub(self.guard).cast(),
                self.capacity + 2 * self.guard,
            )
        };
    }
}

/// A fault must cost one page, since faults are how a forked process's memory is counted.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn keep_pages_small(start: *mut c_void, length: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: the advice changes no content. It fails only where there are no huge pages.
    let _ = unsafe { rustix::mm::madvise(start, length, rustix::mm::Advice::LinuxNoHugepage) };
}
