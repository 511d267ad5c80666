//! Hands our memories and stacks to wasmtime, through the traits that it has for this.
//!
//! Each thread has a store of its own, and each of those gets a *view* of the process's one memory. A view is made
//! empty and then grown, so wasmtime never initialises it and assumes nothing about its content.
#![expect(unsafe_code)]

use std::{cell::RefCell, io, ops::Range, sync::Arc};

use parking_lot::Mutex;
use wasmtime::{LinearMemory, MemoryCreator, MemoryType, Result, StackCreator, StackMemory};

use super::{Region, Space, Stack, account::Account, stack::GUARD_BYTES};
use crate::Layout;

/// wasmtime keeps thrown exceptions in a heap of their own, which it asks for by this size. Each is a few words.
pub const EXCEPTION_HEAP_BYTES: usize = 8 << 20;

/// What the thread that is about to run may ask for.
struct Offer {
    space: Arc<Mutex<Space>>,
    stack: Option<Stack>,
}

thread_local!(static OFFER: RefCell<Option<Offer>> = const { RefCell::new(None) });

/// Makes `space` the memory, and `stack` the first stack, of any store that needs one during `run`.
pub fn lend<T>(space: &Arc<Mutex<Space>>, stack: Option<Stack>, run: impl FnOnce() -> T) -> T {
    struct Withdraw;
    impl Drop for Withdraw {
        fn drop(&mut self) {
            OFFER.take();
        }
    }
    let (space, _withdraw) = (space.clone(), Withdraw);
    OFFER.set(Some(Offer { space, stack }));
    run()
}

/// The host had no stack for a call.
#[derive(Debug, thiserror::Error)]
#[error("the host cannot map a stack: {0}")]
pub struct NoStack(#[source] io::Error);

#[derive(Clone, Copy)]
pub struct Creator {
    starts_empty: bool,
}

impl Creator {
    /// For our guests, whose memory has its content before a store sees it.
    pub const OF_VIEWS: Self = Self { starts_empty: true };
    /// For programs of one thread, which start from zeros.
    pub const OF_WHOLE_MEMORIES: Self = Self {
        starts_empty: false,
    };
}

// SAFETY: each memory has the reservation and the guard that wasmtime asks for, or else this fails, and it starts empty
// or with zeros.
unsafe impl MemoryCreator for Creator {
    fn new_memory(
        &self,
        _: MemoryType,
        minimum: usize,
        _: Option<usize>,
        reservation: Option<usize>,
        guard: usize,
    ) -> Result<Box<dyn LinearMemory>, String> {
        let space = OFFER.with_borrow(|offer| offer.as_ref().map(|it| it.space.clone()));
        let (space, layout) = (space.ok_or("no process is running")?, Layout::of_process());
        if reservation == Some(EXCEPTION_HEAP_BYTES) {
            let mut heap = ExceptionHeap {
                region: Region::reserve(EXCEPTION_HEAP_BYTES, guard)
                    .map_err(|it| it.to_string())?,
                account: Account::new(space.lock().account.budget.clone()),
            };
            heap.grow_to(minimum).map_err(|it| it.to_string())?;
            return Ok(Box::new(heap));
        }
        if (minimum > 0 && self.starts_empty)
            || reservation != Some(layout.reservation())
            || guard > layout.guard()
        {
            return Err("the program's memory is not of the kind that the meter makes".into());
        }
        let base = space.lock().region.base().expose_provenance();
        let mut view = View {
            space,
            base,
            size: 0,
        };
        view.grow_to(minimum).map_err(|it| it.to_string())?;
        Ok(Box::new(view))
    }
}

/// The first `size` bytes of a process's memory. A thread grows its view to the whole before it runs any code.
struct View {
    space: Arc<Mutex<Space>>,
    base: usize,
    size: usize,
}

// SAFETY: the view keeps the mapping alive, which is page-aligned, guarded and never shrinks while it does. It moves
// only in the compact layout, where compiled code expects a call to move it, and only by growing, so that every
// other view is grown, and learns the new address, before its thread goes on.
unsafe impl LinearMemory for View {
    fn byte_size(&self) -> usize {
        self.size
    }

    fn byte_capacity(&self) -> usize {
        Layout::of_process().reservation().max(self.size)
    }

    fn grow_to(&mut self, size: usize) -> Result<()> {
        let mut space = self.space.lock();
        if size > space.size() {
            space.grow(size)?;
        }
        (self.base, self.size) = (space.region.base().expose_provenance(), size);
        Ok(())
    }

    fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.base)
    }
}

struct ExceptionHeap {
    region: Region,
    account: Account,
}

// SAFETY: the region is page-aligned, guarded, zero when it grows, never moved, and nobody else's.
unsafe impl LinearMemory for ExceptionHeap {
    fn byte_size(&self) -> usize {
        self.region.size()
    }

    fn byte_capacity(&self) -> usize {
        self.region.capacity()
    }

    fn grow_to(&mut self, size: usize) -> Result<()> {
        if size > self.region.capacity() || !self.account.set(size) {
            return Err(super::Refusal::Limit.into());
        }
        Ok(self.region.resize(size)?)
    }

    fn as_ptr(&self) -> *mut u8 {
        self.region.base()
    }
}

// SAFETY: each stack is page-aligned, zero, at least as large as was asked, and has a guard below it.
unsafe impl StackCreator for Creator {
    fn new_stack(&self, size: usize, _: bool) -> Result<Box<dyn StackMemory>> {
        let offered = OFFER.with_borrow_mut(|offer| offer.as_mut()?.stack.take());
        let stack = offered.map_or_else(Stack::new, Ok).map_err(NoStack)?;
        if size > stack.place().1 {
            return Err(NoStack(io::ErrorKind::InvalidInput.into()).into());
        }
        Ok(Box::new(stack))
    }
}

// SAFETY: these are the bounds of the stack's own mapping and of its guard, which live as long as it does.
unsafe impl StackMemory for Stack {
    fn top(&self) -> *mut u8 {
        let (bottom, size) = self.place();
        bottom.wrapping_add(size)
    }

    fn range(&self) -> Range<usize> {
        self.place().0.expose_provenance()..self.top().expose_provenance()
    }

    fn guard_range(&self) -> Range<*mut u8> {
        let (bottom, _) = self.place();
        bottom.wrapping_sub(GUARD_BYTES)..bottom
    }
}
