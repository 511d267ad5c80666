//! The memory with which a program starts: its data, or Python's snapshot.

use std::{fs::File, io, ops::Range};

use memmap2::Mmap;

use super::{Region, WASM_PAGE, pages::is_zero};

/// Zeros, but for one range that a file of the cache holds.
pub struct FirstMemory {
    pub size: usize,
    file: File,
    start: usize,
    content: Mmap,
}

impl FirstMemory {
    /// Where the part of `memory` that is worth a file starts, and that part in whole pages.
    pub fn trim(memory: &[u8]) -> (usize, Vec<u8>) {
        let pages = || memory.chunks(WASM_PAGE);
        let first = pages().position(|page| !is_zero(page)).unwrap_or(0);
        let last = pages().rposition(|page| !is_zero(page)).unwrap_or(0);
        let (start, end) = (first * WASM_PAGE, (last + 1) * WASM_PAGE);
        let mut content = memory[start..end.min(memory.len())].to_vec();
        content.resize(end - start, 0);
        (start, content)
    }

    /// `content` is a mapping of `file`, which holds what [`FirstMemory::trim`] gave.
    pub fn new(file: File, content: Mmap, start: usize, size: usize) -> Self {
        Self {
            size,
            file,
            start,
            content,
        }
    }

    /// Shows this in a region that holds only zeros.
    pub(super) fn map_into(&self, region: &mut Region) -> io::Result<()> {
        region.resize(self.size)?;
        region.map_private(self.start..self.start + self.content.len(), &self.file, 0)
    }

    /// One page's content, or `None` if it is zeros.
    fn page(&self, page: Range<usize>) -> Option<&[u8]> {
        let start = page.start.checked_sub(self.start)?;
        self.content.get(start..start + page.len())
    }

    pub(super) fn has_same(&self, memory: &[u8], page: Range<usize>) -> bool {
        let theirs = &memory[page.clone()];
        self.page(page)
            .map_or_else(|| is_zero(theirs), |ours| ours == theirs)
    }

    pub(super) fn restore(&self, memory: &mut [u8], page: Range<usize>) {
        match self.page(page.clone()) {
            Some(content) => memory[page].copy_from_slice(content),
            None => memory[page].fill(0),
        }
    }
}
