//! The mappings behind guests' linear memories and stacks.
//!
//! We supply these to wasmtime ourselves, because its own can be neither seen from two stores nor shared by a fork.

mod account;
mod creator;
mod fork;
mod image;
mod pages;
mod pool;
mod region;
mod saved;
mod space;
mod stack;
mod system;
#[cfg(test)]
mod tests;

pub use self::{
    creator::{Creator, EXCEPTION_HEAP_BYTES, NoStack, lend},
    fork::Fork,
    image::FirstMemory,
    region::Region,
    saved::Saved,
    space::{Refusal, SharedPages, Space},
    stack::Stack,
    system::page_faults,
};

/// WebAssembly's page, which is a whole number of any host's.
pub const WASM_PAGE: usize = 64 << 10;
