//! What every layer of fumehood shares: errors, limits, the result of a run, and text from outside.
//!
//! This crate is a part of `fumehood`, which exports what is meant for its users.

#![allow(
    missing_docs,
    reason = "most of what is public here is so only for the other crates"
)]

pub mod artifact;
pub mod digest;
mod error;
pub mod file_call;
pub mod filename;
mod language;
mod limits;
mod offload;
mod run;
pub mod text;
pub mod turn;
pub mod units;

pub use artifact::Artifact;
pub use error::{BackendError, Error};
pub use language::Language;
pub use limits::Limits;
pub use offload::{Offloaded, cores, drive, offload, spin_until, start_put_off};
pub use run::{End, Finished, OutputSink, Stream};
