//! What Linux can say about, and do with, a process's pages. Elsewhere memories are copied and charged whole.

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(not(target_os = "linux"))]
pub use self::other::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        fs::File,
        io,
        ops::Range,
        os::{fd::AsRawFd, unix::fs::FileExt},
        sync::Arc,
    };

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
    const RANGES_AT_ONCE: usize = 256;
    const GROUP: usize = 32;

    /// The pages among a region's first `bytes` that are its own, and so may differ from the file or the zeros below.
    pub fn written(region: &Region, bytes: usize) -> Option<Pages> {
        let (pagemap, base) = (pagemap()?, region.base().addr());
        // Linux has the quicker way since 6.7.
        (scan(&pagemap, base, bytes).or_else(|_| read_entries(&pagemap, base, bytes))).ok()
    }

    /// Has Linux find the pages, which takes no time for the parts of a memory that were never touched.
    #[expect(unsafe_code)]
    pub(in crate::memory) fn scan(pagemap: &File, base: usize, bytes: usize) -> io::Result<Pages> {
        // Each is a `page_region`: its start, its end and its categories.
        let (mut own, mut found) = (Pages::default(), [[0_u64; 3]; RANGES_AT_ONCE]);
        // SAFETY: the structure has only integers.
        let mut request: libc::pm_scan_arg = unsafe { std::mem::zeroed() };
        request.size = size_of_val(&request) as u64;
        (request.start, request.end) = (base as u64, (base + bytes) as u64);
        request.category_mask = libc::PAGE_IS_FILE.into();
        request.category_inverted = libc::PAGE_IS_FILE.into();
        request.category_anyof_mask = (libc::PAGE_IS_PRESENT | libc::PAGE_IS_SWAPPED).into();
        request.return_mask = request.category_anyof_mask;
        while request.start < request.end {
            request.vec = found.as_mut_ptr().expose_provenance() as u64;
            request.vec_len = found.len() as u64;
            // SAFETY: the call writes only the request, and at most `vec_len` entries at `vec`.
            let count =
                unsafe { libc::ioctl(pagemap.as_raw_fd(), libc::PAGEMAP_SCAN, &raw mut request) };
            let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
            for &[start, end, _] in &found[..count] {
                own.push(start as usize - base..end as usize - base);
            }
            match found[..count] {
                [.., [_, end, _]] if count == found.len() => request.start = end,
                _ => break,
            }
        }
        Ok(own)
    }

    /// Reads an entry for every page.
    pub(in crate::memory) fn read_entries(
        pagemap: &File,
        base: usize,
        bytes: usize,
    ) -> io::Result<Pages> {
        let page = page_size();
        let (first, count) = (base / page, bytes / page);
        let (mut own, mut buffer) = (Pages::default(), [[0; 8]; ENTRIES_AT_ONCE]);
        for start in (0..count).step_by(ENTRIES_AT_ONCE) {
            let entries = &mut buffer[..ENTRIES_AT_ONCE.min(count - start)];
            let place = (first + start) * size_of::<u64>();
            pagemap.read_exact_at(entries.as_flattened_mut(), place as u64)?;
            for index in own_among(entries) {
                own.push((start + index) * page..(start + index + 1) * page);
            }
        }
        Ok(own)
    }

    fn own_among(entries: &[[u8; 8]]) -> impl Iterator<Item = usize> {
        let is_own = |entry: &[u8; 8]| {
            let entry = u64::from_ne_bytes(*entry);
            (entry & (PRESENT | SWAPPED) != 0) & (entry & OF_A_FILE == 0)
        };
        let groups = entries.chunks(GROUP).zip((0..).step_by(GROUP));
        groups
            // Few groups have any, and a test without branches is quick to tell.
            .filter(move |(group, _)| group.iter().fold(false, |any, it| any | is_own(it)))
            .flat_map(|(group, start)| group.iter().zip(start..))
            .filter_map(move |(entry, index)| is_own(entry).then_some(index))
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
    pub fn page_faults() -> usize {
        faults_of(libc::RUSAGE_THREAD)
    }

    /// This process, and how many page faults all its threads have had, if the system counts them.
    pub fn all_page_faults() -> Option<(u32, usize)> {
        Some((std::process::id(), faults_of(libc::RUSAGE_SELF))).filter(|&(_, count)| count > 0)
    }

    #[expect(unsafe_code)]
    fn faults_of(who: libc::c_int) -> usize {
        // SAFETY: all zeros are a valid `rusage`, and the call only fills it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(who, &raw mut usage);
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

    pub fn all_page_faults() -> Option<(u32, usize)> {
        None
    }

    pub fn anonymous_file() -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn punch_hole(_: &File, _: Range<usize>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
