//! Why a program cannot be prepared.

use wasm_encoder::reencode;

use crate::{FUEL_EXPORT, Flaw};

/// Why a program cannot be prepared.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is malformed, or uses more than [`FEATURES`](crate::FEATURES).
    #[error("the program is not valid WebAssembly of the kind that guests may use")]
    Invalid(#[from] wasmparser::Error),
    /// It has an operator that is not on the list.
    #[error("the program uses the operator {name} at byte {offset:#x}, which guests may not use")]
    Operator {
        /// The operator, as wasmparser names it.
        name: &'static str,
        /// Where it is in the program.
        offset: usize,
    },
    /// It imports something besides the system call.
    #[error("the program imports {0:?}, but a guest may import only fumehood.syscall, once")]
    Import(String),
    /// It lacks the system call, or gives it another type.
    #[error("the program does not import fumehood.syscall as a function from seven i64 to one")]
    NoSystemCall,
    /// It does not export a memory under the expected name.
    #[error("the program does not export its memory as \"memory\"")]
    NoMemory,
    /// It defines no function.
    #[error("the program has no code")]
    NoCode,
    /// It has an export with the counter's name.
    #[error("the program exports {FUEL_EXPORT:?}, a name that is kept for its fuel")]
    ReservedExport,
    /// It has a start function.
    #[error("the program has a start function, which would run again for each thread")]
    StartFunction,
    /// The data segment with this index cannot be laid out beforehand.
    #[error("data segment {0} is not at a constant address within the initial memory")]
    DataSegment(usize),
    /// The re-encoder failed.
    #[error("the program cannot be encoded again")]
    Encode(#[from] reencode::Error),
    /// The verifier rejected what the rewriter made.
    #[error("the metered program failed its verification")]
    Unsound(#[from] Flaw),
}
