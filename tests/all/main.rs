//! The integration tests, in one binary so that the engine links once.

mod access;
mod audit;
mod audit_faults;
mod audit_stalls;
mod backends;
#[cfg(feature = "cli")]
mod cli;
mod config;
mod crates;
mod dispatch;
mod extensions;
mod input;
mod layers;
mod network;
mod packs;
mod released;
mod security_page;
mod support;
mod wasm;
