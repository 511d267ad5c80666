//! A memory without a mapping, for an interpreter that is idle or is being copied to another session.

use std::sync::Arc;

use fumehood_kernel::MemoryBudget;

use super::{FirstMemory, Refusal, Space, pages::Pages};

/// The pages in which a memory differs from its program's first.
pub struct Saved {
    first: Arc<FirstMemory>,
    size: usize,
    pages: Pages,
    content: Vec<u8>,
}

impl Saved {
    /// Shared pages are saved like any others.
    pub fn of(space: &Space) -> Self {
        let (first, bytes) = (space.region.first.clone(), space.bytes());
        let written = space
            .region
            .is_plain
            .then(|| space.written(bytes.len()))
            .flatten();
        let candidates = written.unwrap_or_else(|| Pages::of(0..bytes.len()));
        let changed = candidates
            .each()
            .filter(|page| !first.has_same(bytes, page.clone()));
        let pages: Pages = changed.collect();
        let content = pages
            .ranges()
            .map(|range| &bytes[range])
            .collect::<Vec<_>>()
            .concat();
        Self {
            first,
            size: bytes.len(),
            pages,
            content,
        }
    }

    pub fn restore(&self, budget: Arc<MemoryBudget>) -> Result<Space, Refusal> {
        let mut space = Space::new(&self.first, budget)?;
        space.resize(self.size)?;
        let mut content = &self.content[..];
        for range in self.pages.ranges() {
            let part;
            (part, content) = content.split_at(range.len());
            space.region.bytes_mut()[range].copy_from_slice(part);
        }
        space.recount();
        Ok(space)
    }
}
