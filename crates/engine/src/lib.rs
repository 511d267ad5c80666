//! Compiles fumehood's WebAssembly guests, and schedules them against its kernel.
//!
//! | Module | Job |
//! |---|---|
//! | `guests` | turns the bundle of guests into compiled code and first memories, and caches those |
//! | `machine` | runs blocks: processes, threads, turns, and the ways in which a block ends |
//! | `memory` | the mappings behind linear memories and stacks |
//! | `settings` | wasmtime's settings |
//! | `traps` | keeps a guest's trap from reaching the host's signal handlers |
//!
//! `docs/engine.md` explains the design. This crate is a part of `fumehood`, which exports what is meant for its users.

mod error;
mod guests;
mod machine;
mod memory;
mod settings;
mod traps;

pub use self::{
    error::{CacheError, Error, PackError},
    guests::{
        Access, Bundle, Component, ENVIRONMENT, Guests, Pack, Packages, Progress, ProgressCallback,
        Runtime, SITE_PACKAGES, environment, seed_caches_from,
    },
    machine::{Bell, Blueprint, Idle, Job, Resident, run},
    settings::Layout,
};
