//! The integration tests, in one binary so that the engine links once.

mod audit;
mod audit_faults;
mod backends;
#[cfg(feature = "cli")]
mod cli;
mod config;
mod dispatch;
mod extensions;
mod input;
mod security_page;
mod support;
mod wasm;
