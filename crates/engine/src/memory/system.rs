//! What Linux can say about, and do with, a process's pages. Elsewhere memories are copied and charged whole.

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(not(target_os = "linux"))]
pub use self::other::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, sync::Arc};

    use parking_lot::Mutex;
    use rustix::{
        fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create},
        param::page_size,
        process::{Resource, getrlimit},
    };

    use crate::memory::{Region, pages::Pages};

    // The bits of an entry in /proc/self/pagemap.
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const OF_A_FILE: u64 = 1 << 61;

    /// As many as stay in the processor's nearest cache.
    const ENTRIES_AT_ONCE: usize = 2048;
    const GROUP: usize = 32;

    /// The pages among a region's first `bytes` that are its own, and so may differ from the file or the zeros below.
    pub fn written(region: &Region, bytes: usize) -> Option<Pages> {
        let (pagemap, page) = (pagemap()?, page_size());
        let (first, count) = (region.base().addr() / page, bytes / page);
        let is_own = |entry: &[u8; 8]| {
            let entry = u64::from_ne_bytes(*entry);
            (entry & (PRESENT | SWAPPED) != 0) & (entry & OF_A_FILE == 0)
        };
        let (mut own, mut buffer) = (Pages::default(), [[0; 8]; ENTRIES_AT_ONCE]);
        for start in (0..count).step_by(ENTRIES_AT_ONCE) {
            let entries = &mut buffer[..ENTRIES_AT_ONCE.min(count - start)];
            let place = (first + start) * size_of::<u64>();
            (pagemap.read_exact_at(entries.as_flattened_mut(), place as u64)).ok()?;
            for (group, start) in entries.chunks(GROUP).zip((start..).step_by(GROUP)) {
                // Few groups have any, and a test without branches is quick to tell.
                if group.iter().fold(false, |any, it| any | is_own(it)) {
                    for (_, index) in group.iter().zip(start..).filter(|(it, _)| is_own(it)) {
                        own.push(index * page..(index + 1) * page);
                    }
                }
            }
        }
        Some(own)
    }

    pub fn can_count_written() -> bool {
        pagemap().is_some()
    }

    fn pagemap() -> Option<Arc<File>> {
        /// With the process that opened it: in a forked host it would describe the parent.
        static OPEN: Mutex<Option<(u32, Arc<File>)>> = Mutex::new(None);
        let (process, mut open) = (std::process::id(), OPEN.lock());
        if open.as_ref().is_none_or(|(owner, _)| *owner != process) {
            let file = File::open("/proc/self/pagemap")
                .ok()
                .filter(tells_the_truth);
            *open = file.map(|file| (process, Arc::new(file)));
        }
        open.as_ref().map(|(_, file)| file.clone())
    }

    /// A system that only imitates Linux may answer with zeros, and then one guest's pages would reach the next.
    fn tells_the_truth(pagemap: &File) -> bool {
        let mut entry = [0; size_of::<u64>()];
        let place = (&raw const entry).addr() / page_size() * entry.len();
        pagemap.read_exact_at(&mut entry, place as u64).is_ok()
            && u64::from_ne_bytes(entry) & (PRESENT | OF_A_FILE) == PRESENT
    }

    /// How many page faults this thread has had.
    #[expect(unsafe_code)]
    pub fn page_faults() -> usize {
        // SAFETY: all zeros are a valid `rusage`, and the call only fills it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
            usage
        };
        (usage.ru_minflt + usage.ru_majflt) as usize
    }

    /// An empty file in memory.
    pub fn anonymous_file() -> io::Result<File> {
        // Passing this limit would raise a signal that ends the host.
        if getrlimit(Resource::Fsize).current.is_some() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(memfd_create("fumehood", MemfdFlags::CLOEXEC)?.into())
    }

    /// Frees an anonymous file's pages. Private copies of them stay.
    pub fn punch_hole(file: &File, range: Range<usize>) -> io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(fallocate(
            file,
            flags,
            range.start as u64,
            range.len() as u64,
        )?)
    }
}

#[cfg(not(target_os = "linux"))]
mod other {
    use std::{fs::File, io, ops::Range};

    use crate::memory::{Region, pages::Pages};

    pub fn written(_: &Region, _: usize) -> Option<Pages> {
        None
    }

    pub fn can_count_written() -> bool {
        false
    }

    pub fn page_faults() -> usize {
        0
    }

    pub fn anonymous_file() -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn punch_hole(_: &File, _: Range<usize>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
