//! Guesses which branches are rarely taken, so that the compiler moves their targets out of the usual path.
//! A wrong guess costs only time.

use wasm_encoder::{BranchHint, BranchHints, Module};
use wasmparser::{FunctionBody, Operator};

use super::outline::{FIRST_DEFINED, Outline};
use crate::Error;

/// A distant place that several conditions lead to handles errors, or unwinds the stack for Asyncify.
const DISTANT_BYTES: usize = 128;
const SEVERAL: usize = 3;

/// Adds the hints to a metered program, whose last function is the one that pauses for fuel.
pub fn with_hints(program: &[u8]) -> Result<Vec<u8>, Error> {
    let outline = Outline::of(program)?;
    let pause = outline.next_function() - 1;
    let mut hints = BranchHints::new();
    for (function, body) in (FIRST_DEFINED..).zip(&outline.bodies) {
        let unlikely = unlikely(body, pause)?.into_iter().map(|offset| BranchHint {
            branch_func_offset: (offset - body.range().start) as u32,
            branch_hint_value: 0,
        });
        hints.function_hints(function, unlikely);
    }
    let mut module = Module::new();
    module.section(&hints);
    Ok([module.as_slice(), &program[Module::HEADER.len()..]].concat())
}

fn unlikely(body: &FunctionBody, pause: u32) -> Result<Vec<usize>, Error> {
    let mut operators = body.get_operators_reader()?;
    // For each open block, the conditional branches to its end. Those to a loop go back, and are likely.
    let mut blocks: Vec<Option<Vec<usize>>> = vec![None];
    let (mut found, mut last_if) = (Vec::new(), None);
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        match operator {
            Operator::Block { .. } | Operator::If { .. } | Operator::TryTable { .. } => {
                blocks.push(Some(Vec::new()))
            }
            Operator::Loop { .. } => blocks.push(None),
            Operator::BrIf { relative_depth } => {
                if let Some(Some(branches)) = blocks.iter_mut().nth_back(relative_depth as usize) {
                    branches.push(offset);
                }
            }
            Operator::End => {
                let branches = blocks.pop().flatten().unwrap_or_default();
                if branches.len() >= SEVERAL
                    && branches
                        .last()
                        .is_some_and(|last| offset - last >= DISTANT_BYTES)
                {
                    found.extend(branches);
                }
            }
            Operator::Call { function_index } if function_index == pause => found.extend(last_if),
            Operator::Unreachable => found.extend(last_if),
            _ => {}
        }
        last_if = matches!(operator, Operator::If { .. }).then_some(offset);
    }
    found.sort_unstable();
    Ok(found)
}
