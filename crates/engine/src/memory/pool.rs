//! Used memories, put back as new. Mapping one and faulting its pages in would be most of a short block's time.

use std::{collections::VecDeque, io, sync::Arc};

use parking_lot::Mutex;

use super::{FirstMemory, Region, system};
use crate::Layout;

const MAX_REGIONS: usize = 16;
/// A region with more pages of its own than this gives them back.
pub const MAX_RESIDENT_BYTES: usize = 4 << 20;
/// Pages that only an earlier process wrote have to be compared each time, so more than this are given back too.
const MAX_UNCHANGED_PAGES: usize = 96;

/// The latest last.
static POOL: Mutex<VecDeque<(Arc<FirstMemory>, Region)>> = Mutex::new(VecDeque::new());

/// An empty region in which a memory of `size` bytes can grow at least a little.
pub fn reserve(size: usize) -> io::Result<Region> {
    let layout = Layout::of_process();
    let capacity = layout
        .reservation()
        .max(size + (size / 4).clamp(16 << 20, 256 << 20));
    Region::reserve(capacity.next_multiple_of(super::WASM_PAGE), layout.guard())
}

/// A region that shows `first`, and can grow to `size`.
pub fn take(first: &Arc<FirstMemory>, size: usize) -> io::Result<Region> {
    let mut pool = POOL.lock();
    let index = pool.iter().rposition(|(its, _)| Arc::ptr_eq(its, first));
    if let Some((_, region)) = index.and_then(|index| pool.remove(index)) {
        return Ok(region);
    }
    drop(pool);
    let mut region = reserve(size)?;
    first.map_into(&mut region)?;
    Ok(region)
}

/// Takes back a region from [`take`] in which nothing else has been mapped.
pub fn give_back(first: &Arc<FirstMemory>, mut region: Region) {
    if Layout::of_process() == Layout::Spacious && reset(first, &mut region).is_ok() {
        let mut pool = POOL.lock();
        pool.push_back((first.clone(), region));
        let _unmapped_after_the_lock = (pool.len() > MAX_REGIONS).then(|| pool.pop_front());
        drop(pool);
    }
}

fn reset(first: &FirstMemory, region: &mut Region) -> io::Result<()> {
    region.discard(first.size..region.size())?;
    region.resize(first.size)?;
    let written = system::written(region, first.size);
    let Some(written) = written.filter(|it| it.bytes() <= MAX_RESIDENT_BYTES) else {
        return region.discard(0..first.size);
    };
    let mut unchanged = 0;
    for page in written.each() {
        if !first.has_same(region.bytes(), page.clone()) {
            first.restore(region.bytes_mut(), page);
        } else if unchanged < MAX_UNCHANGED_PAGES {
            unchanged += 1;
        } else {
            return region.discard(0..first.size);
        }
    }
    Ok(())
}
