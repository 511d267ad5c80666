//! Several suspended calls into one store.
//!
//! A guest's threads share a memory but need a stack each, and the kernel needs that memory while a
//! call waits for it. wasmtime runs every async call on its own stack, and swaps all of a call's state
//! in and out of the store at each suspension, which its component model relies on to do the same. Its
//! API for core modules still lends the store to one call at a time, so this file lends it to several
//! and lets only one act at once. Check that claim against `runtime/fiber.rs` when wasmtime is upgraded.
#![expect(unsafe_code)]

use std::{
    collections::BTreeMap,
    pin::Pin,
    ptr::NonNull,
    task::{Context, Poll, Waker},
};

use wasmtime::{AsContextMut, Result, Store, StoreContextMut, TypedFunc, WasmParams};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FiberId(u64);

pub struct Fibers<T: 'static> {
    /// Owned. Not a `Box`, which would claim to be the only way to it.
    store: NonNull<Store<T>>,
    calls: BTreeMap<FiberId, Pin<Box<dyn Future<Output = Result<()>> + Send>>>,
    started: u64,
}

// SAFETY: the store and every call that refers to it are `Send`, and they move together.
unsafe impl<T: Send> Send for Fibers<T> {}

impl<T: Send> Fibers<T> {
    pub fn new(store: Store<T>) -> Self {
        Self {
            store: NonNull::from(Box::leak(Box::new(store))),
            calls: BTreeMap::new(),
            started: 0,
        }
    }

    /// The store, for its data, memory, globals and fuel.
    pub fn store(&mut self) -> StoreContextMut<'_, T> {
        // SAFETY: calls run only inside `resume`, `cancel` and `drop`, which this borrow excludes. They are
        // suspended in a host function, where wasmtime expects memory and globals to change.
        unsafe { self.store.as_mut() }.as_context_mut()
    }

    /// Adds a call, which does nothing until it is resumed.
    pub fn start<P: WasmParams + Sync + 'static>(
        &mut self,
        function: TypedFunc<P, ()>,
        params: P,
    ) -> FiberId {
        // SAFETY: the store outlives the call, since `drop` ends the calls first, and the call uses it
        // only while `self` is borrowed for that purpose.
        let store = unsafe { self.store.as_mut() }.as_context_mut();
        self.started += 1;
        self.calls.insert(
            FiberId(self.started),
            Box::pin(async move { function.call_async(store, params).await }),
        );
        FiberId(self.started)
    }

    /// Runs a call until it next suspends.
    pub fn resume(&mut self, id: FiberId, waker: &Waker) -> Poll<Result<()>> {
        let Some(call) = self.calls.get_mut(&id) else {
            return Poll::Ready(Ok(()));
        };
        let poll = call.as_mut().poll(&mut Context::from_waker(waker));
        if poll.is_ready() {
            self.cancel(id);
        }
        poll
    }

    /// Unwinds a call's stack. None of the guest's code runs.
    pub fn cancel(&mut self, id: FiberId) {
        self.calls.remove(&id);
    }
}

impl<T> Drop for Fibers<T> {
    fn drop(&mut self) {
        self.calls.clear();
        // SAFETY: the pointer came from a `Box` in `new`, and nothing refers to the store any more.
        drop(unsafe { Box::from_raw(self.store.as_ptr()) });
    }
}
