//! What is done to a program's WebAssembly before it is compiled.

mod bulk;
mod fuel;
mod hints;
mod split;

use wasm_encoder::Encode;
use wasmparser::SectionLimited;
use wasmtime::Result;

pub use self::{
    fuel::{GAUGE as FUEL_EXPORT, GROWTH as FUEL_FOR_GROWTH},
    split::{snapshot_module, split},
};

/// The code of a program that can be stopped at any time.
pub fn stoppable(code: &[u8]) -> Result<Vec<u8>> {
    hints::with_hints(&fuel::metered(&bulk::with_own_routines(code)?)?)
}

/// A section's content with more entries at its end.
fn extended<T>(program: &[u8], section: &SectionLimited<T>, entries: &[&[u8]]) -> Vec<u8> {
    let mut data = Vec::new();
    (section.count() as usize + entries.len()).encode(&mut data);
    data.extend(&program[section.original_position()..section.range().end]);
    data.extend(entries.concat());
    data
}
