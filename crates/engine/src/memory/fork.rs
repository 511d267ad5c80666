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
    /// The child's memory, which [`Fork::step`] has yet to fill. It does not need the parent's `unused` range.
    pub fn begin(parent: &mut Space, unused: Range<usize>) -> Result<(Self, Space), Refusal> {
        let size = parent.size();
        let written = parent.written(size);
        let mut account = Account::new(parent.account.budget.clone());
        let mut region = match &parent.frozen {
            None if written.as_ref().is_none_or(|it| it.bytes() <= MAX_COPIED_BYTES) => None,
            _ => Some(pool::reserve(size)?),
        };
        let freezing = match &written {
            Some(written) => Self::freeze(parent, written)?,
            None => None,
        };
        let can_count = written.is_some();
        let fork = freezing.unwrap_or_else(|| {
            let page = page_size();
            let unused = unused.start.min(size).next_multiple_of(page)..unused.end.min(size) / page * page;
            Self {
                left: written.unwrap_or_else(|| parent.private()).without(unused),
                empty_from: None,
            }
        });
        let copied = if fork.empty_from.is_some() { 0 } else { fork.left.bytes() };
        if !account.set(if can_count { copied } else { size }) {
            return Err(Refusal::Limit);
        }
        let first = &parent.region.first;
        let mut child = match (&parent.frozen, region.take()) {
            (Some(_), Some(region)) => Space::over(Pooled::other(first, region), account),
            _ => Space::over(Pooled::plain(first, size)?, account),
        };
        (child.frozen, child.shared) = (parent.frozen.clone(), parent.shared.clone());
        child.region.is_plain &= child.shared.is_empty();
        if can_count {
            (child.inherited, child.counted) = (size, copied);
        }
        Ok((fork, child))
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
        (parent.inherited, parent.counted, parent.suspected) = (parent.size(), 0, 0);
        parent.region.is_plain = false;
        Self {
            left: parent.without_shared(left),
            empty_from: Some(empty_from),
        }
    }

    /// Maps what the child shares with others. Call this once, before the first step.
    pub fn map_child(child: &mut Space, size: usize) -> io::Result<()> {
        child.region.resize(size)?;
        if let Some(frozen) = &child.frozen {
            frozen.map_into(&mut child.region)?;
        }
        (child.shared.iter()).try_for_each(|it| child.region.map_shared(it.range.clone(), &it.file, it.offset))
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
                let is_needed = |page: &Range<usize>| page.start < empty_from || !is_zero(&bytes[page.clone()]);
                let needed: Pages = Pages::of(range.clone()).each().filter(is_needed).collect();
                for part in needed.ranges() {
                    frozen.file.write_all_at(&bytes[part.clone()], part.start as u64)?;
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
