//! The host's stacks, on which guests' threads run.

use std::io;

use parking_lot::Mutex;

use super::Region;
use crate::Layout;

pub const GUARD_BYTES: usize = 64 << 10;
const MAX_POOLED: usize = 16;
/// The top of a pooled stack stays resident, and the rest is given back.
const RESIDENT_BYTES: usize = 64 << 10;

static POOL: Mutex<Vec<Region>> = Mutex::new(Vec::new());

/// Zeros, above a guard.
pub struct Stack(Option<Region>);

impl Stack {
    pub fn new() -> io::Result<Self> {
        if let Some(region) = POOL.lock().pop() {
            return Ok(Self(Some(region)));
        }
        let size = Layout::of_process().stack();
        let mut region = Region::reserve(size, GUARD_BYTES)?;
        region.resize(size)?;
        Ok(Self(Some(region)))
    }

    /// Its lowest address, and its size.
    pub(super) fn place(&self) -> (*mut u8, usize) {
        let region = self.0.as_ref().expect("only `drop` takes the region");
        (region.base(), region.size())
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let is_wanted = Layout::of_process() == Layout::Spacious && POOL.lock().len() < MAX_POOLED;
        if let Some(mut region) = self.0.take().filter(|_| is_wanted) {
            let top = region.size() - RESIDENT_BYTES;
            if region.discard(0..top).is_ok() {
                region.bytes_mut()[top..].fill(0);
                POOL.lock().push(region);
            }
        }
    }
}
