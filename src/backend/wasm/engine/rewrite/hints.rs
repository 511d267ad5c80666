//! Guesses which branches are rarely taken, so that the compiler moves their targets out of the usual path.
//! A wrong guess costs only time.

use wasm_encoder::{BranchHint, BranchHints, Module, RawSection};
use wasmparser::{FunctionBody, Operator, Parser, Payload, TypeRef};
use wasmtime::Result;

/// A distant place that several conditions lead to handles errors, or unwinds the stack for Asyncify.
const DISTANT_BYTES: usize = 128;
const SEVERAL: usize = 3;

/// The last function of `program` is the one that pauses for fuel.
pub fn with_hints(program: &[u8]) -> Result<Vec<u8>> {
    let (mut hints, mut function, mut last) = (BranchHints::new(), 0, 0);
    let mut sections = Vec::new();
    for payload in Parser::new(0).parse_all(program) {
        let payload = payload?;
        sections.extend(payload.as_section());
        match payload {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    function += u32::from(matches!(import?.ty, TypeRef::Func(_)));
                }
            }
            Payload::CodeSectionStart { count, .. } => last = function + count - 1,
            Payload::CodeSectionEntry(body) => {
                let unlikely = unlikely(&body, last)?.into_iter().map(|offset| BranchHint {
                    branch_func_offset: (offset - body.range().start) as u32,
                    branch_hint_value: 0,
                });
                hints.function_hints(function, unlikely);
                function += 1;
            }
            _ => {}
        }
    }
    let mut module = Module::new();
    module.section(&hints);
    for (id, range) in sections {
        let data = &program[range];
        module.section(&RawSection { id, data });
    }
    Ok(module.finish())
}

fn unlikely(body: &FunctionBody, pause: u32) -> Result<Vec<usize>> {
    let mut operators = body.get_operators_reader()?;
    // For each open block, the conditional branches to its end. Those to a loop go back, and are likely.
    let mut blocks: Vec<Option<Vec<usize>>> = vec![None];
    let (mut found, mut last_if) = (Vec::new(), None);
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        match operator {
            Operator::Block { .. } | Operator::If { .. } => blocks.push(Some(Vec::new())),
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
