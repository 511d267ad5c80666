//! The verifier, which is given only the rewritten module and shares no logic with the rewriter.
//!
//! It accepts a module if all of these hold:
//!
//! - The counter is used only by sequences that lower it, or that pause when it is below 0 ([`steps`]).
//! - Every cycle in a function, through branches or handlers, passes a charge and a check ([`flow`]).
//! - Every throw is charged and checked first. Every indirect call, growth and long copy is charged, and checked
//!   afterwards. The direct calls that are not form no cycle, and each is short ([`calls`]).
//!
//! Between two checks a guest can then only run forward through its code and deeper into its stack, and both end.

mod calls;
mod flow;
mod module;
mod steps;

/// What the verifier found wrong. A number is the index of a function.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// The module does not validate.
    #[error("it is not valid WebAssembly")]
    Invalid(#[from] wasmparser::Error),
    /// The module's imports, exports, memory or segments are not what the host relies on.
    #[error("it {0}")]
    Interface(&'static str),
    /// An operator is one whose effect on control the verifier does not know.
    #[error("function {0} has an operator that the verifier does not follow")]
    UnknownOperator(u32),
    /// The counter, or the local that holds its copy, is used outside a charge or a check.
    #[error("function {0} touches the fuel")]
    TouchesFuel(u32),
    /// A charge or a check may read a copy that differs from the counter.
    #[error("function {0} relies on a copy of the fuel that may be out of date")]
    StaleFuel(u32),
    /// A cycle within a function lacks a charge or a check.
    #[error("function {0} can loop without being charged and checked")]
    UncheckedLoop(u32),
    /// A throw, an indirect call, a growth, a copy or a fill lacks its charge, its check or a bound on its length.
    #[error("function {0} has an unmetered {1}")]
    Unmetered(u32, &'static str),
    /// Direct calls without checks form a cycle.
    #[error("function {0} can reach a cycle of calls that are not checked")]
    UncheckedRecursion(u32),
    /// A direct call without a check can run long.
    #[error("function {0} makes a long call that is not checked")]
    UncheckedLongCall(u32),
}

pub fn verify(code: &[u8]) -> Result<(), Flaw> {
    let module = module::Module::read(code)?;
    let mut functions = Vec::new();
    for (index, body) in (1..).zip(&module.bodies) {
        let steps = steps::read(index, body, &module)?;
        let flow = flow::Flow::of(index, steps)?;
        calls::check_costly_steps(index, &flow.steps)?;
        functions.push(flow);
    }
    calls::check_call_graph(&functions)
}
