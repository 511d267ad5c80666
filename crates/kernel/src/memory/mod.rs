//! Guests' memory: access to it, and the limit on it.

mod budget;
mod guest;

pub use self::{
    budget::{Charge, MemoryBudget},
    guest::{Address, Memory, Pointer},
};
