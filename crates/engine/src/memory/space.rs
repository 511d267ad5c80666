//! One process's linear memory, and what it is charged for it.
//!
//! A process pays in full for what it allocates, so that it meets the limit as a failed allocation. But what it has
//! from a fork or from a large first memory it shares, and there it pays only for the pages that it has written.

use std::{fs::File, io, ops::Range, sync::Arc};

use fumehood_kernel::MemoryBudget;
use rustix::param::page_size;

use super::{FirstMemory, Region, account::Account, fork::Frozen, pages::Pages, pool, system};

/// The shim keeps addresses below this.
const MAX_BYTES: usize = 2 << 30;
/// Written pages are counted again after this much, or this part of the memory, may have been written.
const RECOUNT_BYTES: usize = 256 << 10;
const RECOUNT_DIVISOR: usize = 64;
/// The most, and the largest part of the limit, that a program pays in advance for its first memory. Few write more.
const PREPAID_BYTES: usize = 16 << 20;
const PREPAID_DIVISOR: usize = 4;
/// Allocations leave this much, or this part of the limit, for what cannot fail gracefully: writes to shared pages, and
/// the host's stacks. So a program that has met the limit can still report that, and write out its files.
const SPARE_BYTES: usize = 4 << 20;
const SPARE_DIVISOR: usize = 8;

/// Why there is no more memory.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the block has reached its limit on memory")]
    Limit,
    #[error("the host cannot map memory: {0}")]
    Host(#[from] io::Error),
}

/// A part of a file that several processes may have in their memories.
#[derive(Clone)]
pub struct SharedPages {
    pub range: Range<usize>,
    pub file: Arc<File>,
    pub offset: u64,
}

pub struct Space {
    pub(super) region: Pooled,
    /// What a fork has put below the region's own pages, in place of the program's first memory.
    pub(super) frozen: Option<Arc<Frozen>>,
    pub(super) shared: Vec<SharedPages>,
    pub(super) account: Account,
    /// Below this address only written pages are charged.
    pub(super) inherited: usize,
    /// How many bytes those had at the last count.
    pub(super) counted: usize,
    /// How many more they could have by now.
    pub(super) suspected: usize,
    /// What it pays for those in any case.
    pub(super) prepaid: usize,
}

/// A region that goes back to the pool, unless something has been mapped over its program's first memory.
pub(super) struct Pooled {
    region: Option<Region>,
    census: pool::Census,
    pub first: Arc<FirstMemory>,
    pub is_plain: bool,
}

impl Pooled {
    pub fn plain(first: &Arc<FirstMemory>, size: usize) -> io::Result<Self> {
        let (region, census) = pool::take(first, size)?;
        let mut pooled = Self::other(first, region);
        (pooled.is_plain, pooled.census) = (true, census);
        pooled.resize(size)?;
        Ok(pooled)
    }

    pub fn other(first: &Arc<FirstMemory>, region: Region) -> Self {
        Self {
            region: Some(region),
            census: pool::Census::default(),
            first: first.clone(),
            is_plain: false,
        }
    }
}

impl std::ops::Deref for Pooled {
    type Target = Region;

    fn deref(&self) -> &Region {
        self.region.as_ref().expect("only `drop` takes the region")
    }
}

impl std::ops::DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut Region {
        self.region.as_mut().expect("only `drop` takes the region")
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if let Some(region) = self.region.take().filter(|_| self.is_plain) {
            pool::give_back(&self.first, region, std::mem::take(&mut self.census));
        }
    }
}

impl Space {
    /// The memory of a program that is starting.
    pub fn new(first: &Arc<FirstMemory>, budget: Arc<MemoryBudget>) -> Result<Self, Refusal> {
        let mut account = Account::new(budget);
        let prepaid = Self::price(first, &account.budget);
        if !account.set(prepaid) {
            return Err(Refusal::Limit);
        }
        let mut space = Self::over(Pooled::plain(first, first.size)?, account);
        if prepaid < first.size {
            (space.inherited, space.prepaid) = (first.size, prepaid);
            // The pages that a pooled region has kept would count as written.
            if prepaid < pool::MAX_RESIDENT_BYTES {
                space.region.discard(0..first.size)?;
            }
        }
        Ok(space)
    }

    /// What it costs to start a program.
    pub fn price(first: &FirstMemory, budget: &MemoryBudget) -> usize {
        let most = PREPAID_BYTES.min(budget.limit() as usize / PREPAID_DIVISOR);
        if first.size > most && system::can_count_written() {
            most
        } else {
            first.size
        }
    }

    pub(super) fn over(region: Pooled, account: Account) -> Self {
        Self {
            region,
            frozen: None,
            shared: Vec::new(),
            account,
            inherited: 0,
            counted: 0,
            suspected: 0,
            prepaid: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.region.size()
    }

    pub fn bytes(&self) -> &[u8] {
        self.region.bytes()
    }

    pub fn shared_count(&self) -> usize {
        self.shared.len()
    }

    /// Whether its charge goes up as it writes, so that its faults must be passed to [`Space::note_faults`].
    pub fn pays_for_writes(&self) -> bool {
        self.inherited > 0
    }

    /// What the process should be paying, if its memory has this size. The kernel charges for shared pages.
    fn due(&self, size: usize) -> usize {
        let new = self.without_shared(Pages::of(self.inherited..size));
        new.bytes() + self.prepaid.max(self.counted + self.suspected)
    }

    pub(super) fn grow(&mut self, size: usize) -> Result<(), Refusal> {
        let spare = SPARE_BYTES.min(self.account.budget.limit() as usize / SPARE_DIVISOR);
        if !self.account.allows(self.due(size) + spare) {
            self.recount();
        }
        if !self.account.allows(self.due(size) + spare) {
            self.account.budget.note_refusal();
            return Err(Refusal::Limit);
        }
        self.resize(size)
    }

    /// Grows without leaving anything spare.
    pub(super) fn resize(&mut self, size: usize) -> Result<(), Refusal> {
        if size > MAX_BYTES || !self.account.set(self.due(size)) {
            self.account.budget.note_refusal();
            return Err(Refusal::Limit);
        }
        let grown = if size <= self.region.capacity() {
            self.region.resize(size)
        } else {
            self.move_out(size)
        };
        if grown.is_err() {
            self.account.set(self.due(self.size()));
            self.account.budget.note_refusal();
        }
        Ok(grown?)
    }

    /// Moves to a larger region, which happens only in the compact layout.
    fn move_out(&mut self, size: usize) -> io::Result<()> {
        let mut region = pool::reserve(size)?;
        region.resize(size)?;
        if let Some(frozen) = &self.frozen {
            frozen.map_into(&mut region)?;
        } else {
            self.region.first.map_into(&mut region)?;
        }
        region.resize(size)?;
        for pages in &self.shared {
            region.map_shared(pages.range.clone(), &pages.file, pages.offset)?;
        }
        let own = self.written(self.size());
        for range in own.unwrap_or_else(|| self.private()).ranges() {
            region.bytes_mut()[range.clone()].copy_from_slice(&self.bytes()[range]);
        }
        self.region = Pooled::other(&self.region.first, region);
        Ok(())
    }

    /// All that is not shared.
    pub(super) fn private(&self) -> Pages {
        self.without_shared(Pages::of(0..self.size()))
    }

    pub(super) fn without_shared(&self, pages: Pages) -> Pages {
        (self.shared.iter()).fold(pages, |rest, shared| rest.without(shared.range.clone()))
    }

    /// The pages of its own among the first `bytes`, if the host can tell.
    pub(super) fn written(&self, bytes: usize) -> Option<Pages> {
        system::written(&self.region, bytes).map(|pages| self.without_shared(pages))
    }

    /// Takes each fault for a written page, until the next count. Returns whether the limit allows that.
    pub fn note_faults(&mut self, faults: usize) -> bool {
        self.suspected += faults * page_size();
        if self.suspected > RECOUNT_BYTES.max(self.inherited / RECOUNT_DIVISOR)
            && self.counted + self.suspected > self.prepaid
        {
            self.recount();
        }
        self.pay()
    }

    /// Returns whether the limit allows what the process is due to pay.
    pub fn pay(&mut self) -> bool {
        let due = self.due(self.size());
        self.account.allows(due) && self.account.set(due)
    }

    /// Counts the written pages, and lowers the charge if they are fewer than was thought.
    pub fn recount(&mut self) {
        if !self.pays_for_writes() {
            return;
        }
        if let Some(written) = self.written(self.inherited) {
            (self.counted, self.suspected) = (written.bytes(), 0);
            if let Some(frozen) = self.frozen.as_mut().and_then(Arc::get_mut) {
                frozen.free(&written);
            }
            self.pay();
        }
    }

    pub fn map_shared(&mut self, pages: SharedPages) -> io::Result<()> {
        self.region.is_plain = false;
        (self.region).map_shared(pages.range.clone(), &pages.file, pages.offset)?;
        self.forget_shared(&pages.range);
        self.shared.push(pages);
        Ok(())
    }

    pub fn unmap_shared(&mut self, range: Range<usize>) -> io::Result<()> {
        self.region.is_plain = false;
        self.region.map_zeros(range.clone())?;
        self.forget_shared(&range);
        Ok(())
    }

    fn forget_shared(&mut self, gap: &Range<usize>) {
        for pages in std::mem::take(&mut self.shared) {
            let rest = Pages::of(pages.range.clone()).without(gap.clone());
            self.shared.extend(rest.ranges().map(|range| SharedPages {
                offset: pages.offset + (range.start - pages.range.start) as u64,
                file: pages.file.clone(),
                range,
            }));
        }
    }
}
