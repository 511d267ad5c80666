//! Decides where in each function fuel is charged, and where it is checked.

use wasmparser::{FunctionBody, Operator};
use wasmtime::Result;

/// The most that a loop's iteration is charged for itself, and what a checked call is charged.
const STEP: u64 = 32;
/// Code this long with no branch in it is charged in full.
const LONG_RUN: u64 = 128;
/// A call is checked if it could run more instructions than this outside any loop or checked call.
const LARGE_CALL: u64 = 1000;
/// Growing the memory ends the turn, since a larger memory may need shorter ones.
pub const GROWTH: u64 = 200_000;
/// wasmtime copies a constant length up to this without a call.
const INLINE_BYTES: i32 = 128;

/// Something to add at a byte offset of the program.
#[derive(Clone, Copy)]
pub enum Meter {
    /// Before `loop`, where it is the outermost that makes no calls and can keep the fuel in a local.
    Load,
    /// After `loop`.
    Iteration {
        cost: u64,
        in_local: bool,
    },
    Charge {
        cost: u64,
        in_local: bool,
    },
    /// For the length that is on top of the operand stack.
    ChargeLength,
    Check,
}

pub type Plan = Vec<(usize, Meter)>;

#[derive(Clone, Copy)]
enum Size {
    Unknown,
    /// The function is being planned, so a call of it closes a cycle.
    Open,
    /// Its instructions outside loops, with those of the calls that are not checked.
    Known(u64),
}

/// A block that has not ended yet.
enum Frame {
    Block,
    Loop {
        /// Its first entry in the plan, and the counts when it began.
        first: usize,
        instructions: u64,
        calls: u64,
        size_outside: u64,
    },
}

struct Planner<'a> {
    bodies: &'a [FunctionBody<'a>],
    imports: u32,
    sizes: Vec<Size>,
    plans: Vec<Plan>,
}

/// A plan for each body, in order of offset.
pub fn plans(bodies: &[FunctionBody], imports: u32) -> Result<Vec<Plan>> {
    let mut planner = Planner {
        bodies,
        imports,
        sizes: vec![Size::Unknown; bodies.len()],
        plans: vec![Plan::new(); bodies.len()],
    };
    for index in 0..bodies.len() {
        planner.size(index)?;
    }
    Ok(planner.plans)
}

impl Planner<'_> {
    /// `None` if a call of the function must be checked.
    fn size(&mut self, index: usize) -> Result<Option<u64>> {
        if let Some(Size::Unknown) = self.sizes.get(index) {
            self.sizes[index] = Size::Open;
            self.sizes[index] = Size::Known(self.plan(index)?);
        }
        Ok(match self.sizes.get(index) {
            Some(&Size::Known(size @ ..=LARGE_CALL)) => Some(size),
            _ => None,
        })
    }

    fn plan(&mut self, index: usize) -> Result<u64> {
        let mut operators = self.bodies[index].get_operators_reader()?;
        let (mut plan, mut frames) = (Plan::new(), Vec::new());
        let (mut size, mut instructions, mut calls, mut run) = (0, 0, 0, 0);
        let mut is_inline_length = false;
        while !operators.eof() {
            let (operator, before) = operators.read_with_offset()?;
            let after = operators.original_position();
            // A switch opens a block for each case, which takes no time.
            let cost = u64::from(!matches!(operator, Operator::Block { .. }));
            (size, instructions, run) = (size + cost, instructions + cost, run + cost);
            if ends_a_run(&operator) {
                if run >= LONG_RUN {
                    plan.push((before, charge(run)));
                }
                run = 0;
            }
            match operator {
                Operator::Block { .. } | Operator::If { .. } => frames.push(Frame::Block),
                Operator::Loop { .. } => {
                    frames.push(Frame::Loop {
                        first: plan.len(),
                        instructions,
                        calls,
                        size_outside: size,
                    });
                    let (cost, in_local) = (STEP, false);
                    plan.extend([
                        (before, Meter::Load),
                        (after, Meter::Iteration { cost, in_local }),
                    ]);
                }
                Operator::End => {
                    if let Some(Frame::Loop {
                        first,
                        instructions: instructions_before,
                        calls: calls_before,
                        size_outside,
                    }) = frames.pop()
                    {
                        size = size_outside;
                        let length = instructions - instructions_before;
                        end_loop(&mut plan, first, length, calls == calls_before);
                    }
                }
                // A call of the host's is a pause.
                Operator::Call { function_index } if function_index < self.imports => calls += 1,
                Operator::Call { .. } | Operator::CallIndirect { .. } => {
                    calls += 1;
                    let callee = match operator {
                        Operator::Call { function_index } => {
                            self.size((function_index - self.imports) as usize)?
                        }
                        _ => None,
                    };
                    match callee {
                        Some(callee) => size += callee,
                        // Checking afterwards keeps no more values alive than the call itself does.
                        None => plan.extend([(before, charge(STEP)), (after, Meter::Check)]),
                    }
                }
                Operator::MemoryCopy { .. } | Operator::MemoryFill { .. } if !is_inline_length => {
                    calls += 1;
                    plan.extend([(before, Meter::ChargeLength), (after, Meter::Check)]);
                }
                Operator::MemoryGrow { .. } => {
                    calls += 1;
                    plan.extend([(before, charge(GROWTH)), (after, Meter::Check)]);
                }
                _ => {}
            }
            is_inline_length = matches!(
                operator,
                Operator::I32Const {
                    value: 0..=INLINE_BYTES
                }
            );
        }
        self.plans[index] = plan;
        Ok(size)
    }
}

fn charge(cost: u64) -> Meter {
    Meter::Charge {
        cost,
        in_local: false,
    }
}

fn ends_a_run(operator: &Operator) -> bool {
    use Operator::*;
    matches!(
        operator,
        Loop { .. } | If { .. } | Else | End | Br { .. } | BrIf { .. } | BrTable { .. } | Return
    )
}

/// Settles the loop whose entries start at `first`.
fn end_loop(plan: &mut Plan, first: usize, length: u64, is_call_free: bool) {
    let mut inside = plan.split_off(first + 1);
    if let (_, Meter::Iteration { cost, .. }) = &mut inside[0] {
        *cost = length.min(STEP);
    }
    if is_call_free {
        inside.retain_mut(|(_, meter)| {
            if let Meter::Iteration { in_local, .. } | Meter::Charge { in_local, .. } = meter {
                *in_local = true;
            }
            !matches!(meter, Meter::Load)
        });
    } else {
        plan.pop();
    }
    plan.append(&mut inside);
}
