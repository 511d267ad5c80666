//! The rewriter: a check of the input, and then one pass for each change.
//!
//! Whatever a pass adds comes last in its index space, so no index of the program's changes.

mod admit;
mod bulk;
mod fuel;
mod hints;
mod memory;
mod operators;
mod outline;

use wasm_encoder::{Module, reencode::Reencode};
use wasmparser::Parser;

use crate::{Error, Prepared};

/// What a method of the re-encoder returns.
type Reencoded<T = ()> = Result<T, wasm_encoder::reencode::Error>;

pub fn rewrite(program: &[u8]) -> Result<Prepared, Error> {
    admit::admit(program)?;
    let (memory, initial_bytes) = memory::initial(program)?;
    let code = memory::without_data(program)?;
    let code = bulk::with_own_routines(&code)?;
    let code = fuel::metered(&code)?;
    Ok(Prepared {
        code: hints::with_hints(&code)?,
        memory,
        initial_bytes,
    })
}

fn apply(
    mut pass: impl Reencode<Error = std::convert::Infallible>,
    program: &[u8],
) -> Result<Vec<u8>, Error> {
    let mut module = Module::new();
    pass.parse_core_module(&mut module, Parser::new(0), program)?;
    Ok(module.finish())
}
