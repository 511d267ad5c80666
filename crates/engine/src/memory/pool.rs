//! Used memories, put back as new. Mapping one and faulting its pages in would be most of a short block's time.

use std::{collections::VecDeque, io, sync::Arc};

use parking_lot::Mutex;

use super::{FirstMemory, Region, pages::Pages, system};
use crate::Layout;

const MAX_REGIONS: usize = 16;
/// A region with more pages of its own than this gives them back.
pub const MAX_RESIDENT_BYTES: usize = 4 << 20;
/// Pages that only an earlier process wrote have to be compared each time, so more than this are given back too.
const MAX_UNCHANGED_PAGES: usize = 96;

/// Nearly every process grows its memory a little, so the pages in this much more are kept too.
const KEPT_GROWTH: usize = 1 << 20;

/// The latest last.
static POOL: Mutex<VecDeque<(Arc<FirstMemory>, Region, Census)>> = Mutex::new(VecDeque::new());

/// The pages that a region had of its own when they were last looked for. It gets another only by a page fault, so they
/// need not be looked for again until this process has had one.
#[derive(Default)]
pub struct Census {
    pages: Pages,
    /// How many bytes were looked at.
    size: usize,
    faults: Option<(u32, usize)>,
}

impl Census {
    fn renew(self, region: &Region, size: usize) -> Option<Self> {
        let faults = system::all_page_faults();
        if faults.is_some() && (faults, size) == (self.faults, self.size) {
            return Some(self);
        }
        system::written(region, size).map(|pages| Self {
            pages,
            size,
            faults,
        })
    }
}

/// An empty region in which a memory of `size` bytes can grow at least a little.
pub fn reserve(size: usize) -> io::Result<Region> {
    let layout = Layout::of_process();
    let capacity = layout
        .reservation()
        .max(size + (size / 4).clamp(16 << 20, 256 << 20));
    Region::reserve(capacity.next_multiple_of(super::WASM_PAGE), layout.guard())
}

/// A region that shows `first`, and can grow to `size`.
pub fn take(first: &Arc<FirstMemory>, size: usize) -> io::Result<(Region, Census)> {
    let mut pool = POOL.lock();
    let index = pool.iter().rposition(|(its, ..)| Arc::ptr_eq(its, first));
    if let Some((_, region, census)) = index.and_then(|index| pool.remove(index)) {
        return Ok((region, census));
    }
    drop(pool);
    let mut region = reserve(size)?;
    first.map_into(&mut region)?;
    Ok((region, Census::default()))
}

/// Takes back a region from [`take`] in which nothing else has been mapped.
pub fn give_back(first: &Arc<FirstMemory>, mut region: Region, census: Census) {
    if Layout::of_process() == Layout::Spacious
        && let Ok(census) = reset(first, &mut region, census)
        && region.resize(first.size).is_ok()
    {
        let mut pool = POOL.lock();
        pool.push_back((first.clone(), region, census));
        let _unmapped_after_the_lock = (pool.len() > MAX_REGIONS).then(|| pool.pop_front());
        drop(pool);
    }
}

fn reset(first: &FirstMemory, region: &mut Region, census: Census) -> io::Result<Census> {
    let size = region.size().min(first.size + KEPT_GROWTH);
    region.discard(size..region.size())?;
    let discard_all = |region: &mut Region| region.discard(0..size).map(|()| Census::default());
    let Some(census) = census
        .renew(region, size)
        .filter(|it| it.pages.bytes() <= MAX_RESIDENT_BYTES)
    else {
        return discard_all(region);
    };
    let mut unchanged = 0;
    for page in census.pages.each() {
        if !first.has_same(region.bytes(), page.clone()) {
            first.restore(region.bytes_mut(), page);
        } else if unchanged < MAX_UNCHANGED_PAGES {
            unchanged += 1;
        } else {
            return discard_all(region);
        }
    }
    Ok(census)
}
