//! Gives a forked process its parent's memory.
//!
//! The child maps whatever lies below its parent's own pages, and gets copies of those. If they are many, the parent
//! first *freezes*: it moves its pages to a file in memory, which both then map copy-on-write.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, sync::Arc};

use rustix::param::page_size;

use super::{
    Refusal, Region, Space,
    account::Account,
    pages::{Pages, is_zero},
    pool,
    space::Pooled,
    system,
};

/// A few milliseconds of work, after which the block can be stopped.
const STEP_BYTES: usize = 2 << 20;
/// Copying this much for each child is cheaper than freezing.
const MAX_COPIED_BYTES: usize = 2 << 20;

/// A memory as it was at a fork. It is charged once, however many processes map it.
pub struct Frozen {
    file: File,
    size: usize,
    /// Whether pages have been freed, so that only its one process can map it.
    has_holes: bool,
    account: Account,
}

impl Frozen {
    pub(super) fn map_into(&self, region: &mut Region) -> io::Result<()> {
        region.map_private(0..self.size, &self.file, 0)
    }

    /// Frees the pages of which the only process that is left has its own copies.
    pub(super) fn free(&mut self, copied: &Pages) {
        let copied = copied.clone().without(self.size..usize::MAX);
        self.has_holes |= !copied.is_empty();
        if (copied.ranges()).all(|range| system::punch_hole(&self.file, range).is_ok()) {
            self.account.set(self.size - copied.bytes());
        }
    }
}

/// What is left to do before the parent or the child may run.
pub struct Fork {
    left: Pages,
    /// If the parent is freezing, the address from which its file held only zeros.
    empty_from: Option<usize>,
}

impl Fork {
    /// The work to do, and the child's memory, which that will fill. It does not need the parent's `unused` range.
    pub fn begin(parent: &mut Space, unused: Range<usize>) -> (Self, Result<Space, Refusal>) {
        let (size, page) = (parent.size(), page_size());
        let unused =
            unused.start.min(size).next_multiple_of(page)..unused.end.min(size) / page * page;
        let Some(written) = parent.written(size) else {
            let fork = Self::copying(parent.private().without(unused));
            return (fork, child_of(parent, None));
        };
        match Self::freeze(parent, &written) {
            Ok(Some(fork)) => (fork, child_of(parent, Some(0))),
            Ok(None) => {
                let copied = written.without(unused);
                let child = child_of(parent, Some(copied.bytes()));
                (Self::copying(copied), child)
            }
            Err(refusal) => (Self::copying(Pages::default()), Err(refusal)),
        }
    }

    fn copying(left: Pages) -> Self {
        Self {
            left,
            empty_from: None,
        }
    }

    /// Makes the parent's file ready for its pages, if freezing is worth it and possible.
    fn freeze(parent: &mut Space, written: &Pages) -> Result<Option<Self>, Refusal> {
        let (size, is_much) = (parent.size(), written.bytes() > MAX_COPIED_BYTES);
        if let Some(frozen) = parent.frozen.as_mut().and_then(Arc::get_mut) {
            if !is_much && !frozen.has_holes {
                return Ok(None);
            }
            let (empty_from, mut left) = (frozen.size, written.clone().without(frozen.size..size));
            left.push(empty_from..size);
            frozen.file.set_len(size as u64)?;
            if !Account::transfer(&mut parent.account, &mut frozen.account, size) {
                return Err(Refusal::Limit);
            }
            (frozen.size, frozen.has_holes) = (size, false);
            return Ok(Some(Self::freezing(parent, left, empty_from)));
        }
        // A second file would hold all that the first does once more.
        let is_worth_it = is_much && (parent.frozen.is_none() || written.bytes() >= size / 4);
        if !is_worth_it || !parent.account.allows(size) {
            return Ok(None);
        }
        let file = system::anonymous_file().and_then(|it| it.set_len(size as u64).map(|()| it));
        let Ok(file) = file else { return Ok(None) };
        let mut account = Account::new(parent.account.budget.clone());
        Account::transfer(&mut parent.account, &mut account, size);
        parent.frozen = Some(Arc::new(Frozen {
            file,
            size,
            has_holes: false,
            account,
        }));
        Ok(Some(Self::freezing(parent, Pages::of(0..size), 0)))
    }

    fn freezing(parent: &mut Space, left: Pages, empty_from: usize) -> Self {
        parent.inherited = parent.size();
        (parent.counted, parent.suspected, parent.prepaid) = (0, 0, 0);
        parent.region.is_plain = false;
        Self {
            left: parent.without_shared(left),
            empty_from: Some(empty_from),
        }
    }

    /// Does a part of the work, and returns whether that was the last. A parent must finish freezing even if its child
    /// is gone, and cannot go on after an error.
    pub fn step(&mut self, parent: &mut Space, mut child: Option<&mut Space>) -> io::Result<bool> {
        let mut room = STEP_BYTES;
        while room > 0
            && let Some(range) = self.left.pop(room)
        {
            room -= range.len();
            if let (Some(empty_from), Some(frozen)) = (self.empty_from, &parent.frozen) {
                let bytes = parent.region.bytes();
                let is_needed =
                    |page: &Range<usize>| page.start < empty_from || !is_zero(&bytes[page.clone()]);
                let needed: Pages = Pages::of(range.clone()).each().filter(is_needed).collect();
                for part in needed.ranges() {
                    frozen
                        .file
                        .write_all_at(&bytes[part.clone()], part.start as u64)?;
                }
                let offset = range.start as u64;
                parent.region.map_private(range, &frozen.file, offset)?;
            } else if let Some(child) = &mut child {
                child.region.bytes_mut()[range.clone()].copy_from_slice(&parent.bytes()[range]);
            }
        }
        Ok(self.left.is_empty())
    }
}

/// A memory with all that `parent` has but its own pages. It pays for the `copied` bytes, or without those for all.
fn child_of(parent: &Space, copied: Option<usize>) -> Result<Space, Refusal> {
    let (size, first) = (parent.size(), &parent.region.first);
    let mut account = Account::new(parent.account.budget.clone());
    if !account.set(copied.unwrap_or(size)) {
        return Err(Refusal::Limit);
    }
    let region = match &parent.frozen {
        None => Pooled::plain(first, size)?,
        Some(frozen) => {
            let mut region = pool::reserve(size)?;
            region.resize(size)?;
            frozen.map_into(&mut region)?;
            Pooled::other(first, region)
        }
    };
    let mut child = Space::over(region, account);
    child.frozen = parent.frozen.clone();
    if let Some(copied) = copied {
        (child.inherited, child.counted) = (size, copied);
    }
    (parent.shared.iter()).try_for_each(|pages| child.map_shared(pages.clone()))?;
    Ok(child)
}
