//! Makes WebAssembly modules count their work, and verifies that they do.
//!
//! A guest that never calls the host could not be stopped. [`prepare`] rewrites it to count down a global, its
//! *fuel*, and to call the host when that is gone. A verifier that shares no logic with the rewriter then checks the
//! result. `docs/fuel.md` gives the rules and the reasoning.

mod error;
#[cfg(any(test, feature = "fuzzing"))]
mod generate;
mod rewrite;
#[cfg(test)]
mod tests;
mod verify;

use wasmparser::WasmFeatures;

#[cfg(any(test, feature = "fuzzing"))]
pub use self::generate::fuzz;
pub use self::{error::Error, verify::Flaw};

/// A hash of this crate's sources, for the key under which compiled code is cached.
pub const SOURCE_DIGEST: &str = env!("FUMEHOOD_METER_DIGEST");

/// All that prepared code may use: WebAssembly 2.0 and exceptions.
pub const FEATURES: WasmFeatures = WasmFeatures::WASM2.union(WasmFeatures::EXCEPTIONS);

/// The name under which prepared code exports its fuel, a mutable `i64` global that starts at 0.
///
/// The code only ever lowers it. The host may set it before a call and during any call of the import.
pub const FUEL_EXPORT: &str = "fumehood_fuel";

/// The number with which prepared code calls `fumehood.syscall` when its fuel is below 0. The result is ignored.
pub const OUT_OF_FUEL: i64 = 3000;

/// What growing the memory costs. A host that gives less for a turn regains control after every growth.
pub const FUEL_FOR_GROWTH: u64 = 200_000;

/// A program that is ready to be compiled.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// The metered module. It defines and exports as `memory` one 32-bit memory, of minimum 0 and with no maximum.
    /// Instantiating it writes nothing to that memory and runs no code.
    pub code: Vec<u8>,
    /// What the memory starts with, from address 0 to the end of the last data segment. The rest is zero.
    pub memory: Vec<u8>,
    /// The size that the memory starts with.
    pub initial_bytes: u64,
}

/// Rewrites a program so that it can always be stopped, and verifies the result.
///
/// The program's only import must be `fumehood.syscall`, and it must export its 32-bit memory as `memory`.
pub fn prepare(wasm: &[u8]) -> Result<Prepared, Error> {
    let prepared = rewrite::rewrite(wasm)?;
    verify::verify(&prepared.code)?;
    Ok(prepared)
}
