//! Orders functions so that each comes after those that it calls, except where a call closes a cycle.

use wasmparser::{FunctionBody, Operator};

use crate::{Error, rewrite::outline::FIRST_DEFINED};

/// Indices of `bodies`. The search keeps its own stack, since a chain of calls can be as long as the program.
pub fn callees_first(bodies: &[FunctionBody]) -> Result<Vec<usize>, Error> {
    let (mut order, mut seen, mut open) = (Vec::new(), vec![false; bodies.len()], Vec::new());
    for root in 0..bodies.len() {
        let mut visit = Some(root);
        loop {
            if let Some(index) = visit.take().filter(|&index| !seen[index]) {
                seen[index] = true;
                open.push((index, bodies[index].get_operators_reader()?));
            }
            let Some((index, operators)) = open.last_mut() else {
                break;
            };
            if operators.eof() {
                order.push(*index);
                open.pop();
            } else if let Operator::Call { function_index } = operators.read()? {
                visit = (function_index.checked_sub(FIRST_DEFINED)).map(|body| body as usize);
            }
        }
    }
    Ok(order)
}
