//! The memory that guests map: a file that lives only in the host's memory, and that nobody can shorten.

use std::{fs, io, ops::Range, os::unix::fs::FileExt, sync::Arc};

use rustix::{
    fs::{FallocateFlags, SeekFrom, fallocate, seek},
    process::{Resource, getrlimit},
};

use crate::{Errno, services::Services, tree::HostHandle};

pub const PAGE: u64 = 4096;

/// Ranges here and in this module's neighbours count pages, unless they are said to be of bytes or addresses.
pub struct Pages {
    pub file: Arc<fs::File>,
    _handle: HostHandle,
}

impl Pages {
    pub fn new(services: &Arc<Services>) -> Result<Self, Errno> {
        let handle = HostHandle::take(services)?;
        Ok(Self {
            file: Arc::new(sealed_file()?),
            _handle: handle,
        })
    }

    /// Takes the host's memory now, when a refusal is an error. At a guest's first touch it would be a signal.
    pub fn allocate(&self, range: Range<u64>) -> Result<(), Errno> {
        // The host's limit on the size of a file holds for this one too, on pain of `SIGXFSZ`.
        if getrlimit(Resource::Fsize)
            .current
            .is_some_and(|it| range.end * PAGE > it)
        {
            return Err(Errno::NOMEM);
        }
        self.change(FallocateFlags::empty(), range)
            .map_err(|_| Errno::NOMEM)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn free(&self, _: Range<u64>) -> Result<(), Errno> {
        Err(Errno::NODEV)
    }

    #[cfg(target_os = "linux")]
    pub fn free(&self, range: Range<u64>) -> Result<(), Errno> {
        Ok(self.change(
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            range,
        )?)
    }

    fn change(&self, flags: FallocateFlags, range: Range<u64>) -> rustix::io::Result<()> {
        let (start, length) = (range.start * PAGE, (range.end - range.start) * PAGE);
        rustix::io::retry_on_intr(|| fallocate(&*self.file, flags, start, length))
    }

    /// Whether nobody has used any of these pages, which are then zero. A host that cannot tell says no.
    pub fn are_untouched(&self, range: &Range<u64>) -> bool {
        match seek(&*self.file, SeekFrom::Data(range.start * PAGE)) {
            Ok(first_used) => first_used >= range.end * PAGE,
            Err(error) => error == rustix::io::Errno::NXIO,
        }
    }

    pub fn content(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut content = vec![0; ((range.end - range.start) * PAGE) as usize];
        self.file.read_exact_at(&mut content, range.start * PAGE)?;
        Ok(content)
    }
}

#[cfg(target_os = "linux")]
fn sealed_file() -> Result<fs::File, Errno> {
    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

    let file = memfd_create(
        "fumehood-shared",
        MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
    )?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
    Ok(file.into())
}

/// Only Linux has such a file, so elsewhere guests have no shared mappings.
#[cfg(not(target_os = "linux"))]
fn sealed_file() -> Result<fs::File, Errno> {
    Err(Errno::NODEV)
}
