//! Decides where in each function fuel is charged, and where it is checked.

use wasmparser::{FunctionBody, Operator};

use super::order::callees_first;
use crate::{
    Error, FUEL_FOR_GROWTH,
    rewrite::outline::{FIRST_DEFINED, SYSTEM_CALL},
};

/// The most that a loop's iteration is charged for itself, and what a checked call is charged.
const STEP: u64 = 32;
/// Code this long with no branch in it is charged in full.
const LONG_RUN: u64 = 128;
/// A call is checked if it could run more instructions than this outside any loop or checked call.
const LARGE_CALL: u64 = 1000;
/// For a throw, the host allocates the exception and searches the stack for its handler.
const THROW: u64 = 1000;
/// wasmtime copies a constant length up to this without a call.
const INLINE_BYTES: i32 = 128;
/// A copy or a fill costs a unit for each eight bytes.
pub const BYTES_SHIFT: i64 = 3;

/// Something to add to a function. Each function has a local for a copy of the counter.
#[derive(Clone, Copy)]
pub enum Meter {
    /// Brings the copy up to date.
    Load,
    /// Lowers the counter and the copy. It starts from the copy if `in_local`, and from the counter otherwise.
    Charge { cost: u64, in_local: bool },
    /// Lowers the counter for the length that is on top of the operand stack.
    ChargeLength,
    /// Pauses if the copy is below 0.
    Check,
}

/// Meters in order, each with the offset of the operator that it goes before.
pub type Plan = Vec<(usize, Meter)>;

/// A plan for each body.
pub fn plans(bodies: &[FunctionBody]) -> Result<Vec<Plan>, Error> {
    let (mut plans, mut sizes) = (vec![Plan::new(); bodies.len()], vec![None; bodies.len()]);
    for index in callees_first(bodies)? {
        let mut planner = Planner::default();
        let mut operators = bodies[index].get_operators_reader()?;
        while !operators.eof() {
            let (operator, before) = operators.read_with_offset()?;
            planner.add(&operator, [before, operators.original_position()], &sizes);
        }
        sizes[index] = Some(planner.size).filter(|&size| size <= LARGE_CALL);
        plans[index] = planner.plan;
    }
    Ok(plans)
}

/// A loop's first entry in the plan, and the planner's counts when it began.
struct LoopStart {
    first: usize,
    size: u64,
    instructions: u64,
    calls: u64,
}

/// Plans one function.
#[derive(Default)]
struct Planner {
    plan: Plan,
    /// The blocks that have not ended yet, with the start of each that is a loop.
    open: Vec<Option<LoopStart>>,
    /// Instructions outside loops, with those of the calls that are not checked.
    size: u64,
    instructions: u64,
    /// Instructions since the last branch.
    run: u64,
    /// Calls, and whatever else may leave the copy of the counter out of date.
    calls: u64,
    /// The last operator's value, if it was a 32-bit constant.
    constant: Option<i32>,
}

impl Planner {
    /// `sizes` has the size of each body that may be called without a check. Those not planned yet close a cycle.
    fn add(
        &mut self,
        operator: &Operator,
        around @ [before, after]: [usize; 2],
        sizes: &[Option<u64>],
    ) {
        use Operator::*;
        self.count(operator, before);
        match (operator, self.constant.take()) {
            (&I32Const { value }, _) => self.constant = Some(value),
            (Block { .. } | If { .. }, _) => self.open.push(None),
            (TryTable { .. }, _) => {
                self.calls += 1;
                self.open.push(None);
            }
            (Loop { .. }, _) => self.begin_loop(before, after),
            (End, _) => {
                if let Some(start) = self.open.pop().flatten() {
                    self.end_loop(&start);
                }
            }
            // The host has control during its call, and needs no check to regain it.
            (
                &Call {
                    function_index: SYSTEM_CALL,
                },
                _,
            ) => self.calls += 1,
            (&Call { function_index }, _) => match sizes[(function_index - FIRST_DEFINED) as usize]
            {
                Some(size) => (self.size, self.calls) = (self.size + size, self.calls + 1),
                None => self.checked(charge(STEP), around),
            },
            (CallIndirect { .. }, _) => self.checked(charge(STEP), around),
            (Throw { .. } | ThrowRef, _) => {
                self.calls += 1;
                self.plan
                    .extend([(before, charge(THROW)), (before, Meter::Check)]);
            }
            (MemoryCopy { .. } | MemoryFill { .. }, Some(0..=INLINE_BYTES)) => {}
            (MemoryCopy { .. } | MemoryFill { .. }, _) => self.checked(Meter::ChargeLength, around),
            (MemoryGrow { .. }, _) => self.checked(charge(FUEL_FOR_GROWTH), around),
            _ => {}
        }
    }

    fn count(&mut self, operator: &Operator, before: usize) {
        use Operator::*;
        // A switch opens a block for each case, which takes no time.
        let cost = u64::from(!matches!(operator, Block { .. }));
        self.size += cost;
        self.instructions += cost;
        self.run += cost;
        let ends_a_run = matches!(
            operator,
            Loop { .. }
                | If { .. }
                | Else
                | End
                | Br { .. }
                | BrIf { .. }
                | BrTable { .. }
                | Return
                | Throw { .. }
                | ThrowRef
        );
        if ends_a_run {
            let run = std::mem::take(&mut self.run);
            if run >= LONG_RUN {
                self.plan.push((before, charge(run)));
            }
        }
    }

    /// Checking afterwards keeps no more values alive than a call itself does.
    fn checked(&mut self, charge: Meter, [before, after]: [usize; 2]) {
        self.calls += 1;
        self.plan.extend([
            (before, charge),
            (after, Meter::Load),
            (after, Meter::Check),
        ]);
    }

    fn begin_loop(&mut self, before: usize, after: usize) {
        self.open.push(Some(LoopStart {
            first: self.plan.len(),
            size: self.size,
            instructions: self.instructions,
            calls: self.calls,
        }));
        self.plan.extend([
            (before, Meter::Load),
            (after, charge(STEP)),
            (after, Meter::Check),
        ]);
    }

    /// The outermost loop that makes no calls loads the copy once, and all charges within it start from the copy.
    fn end_loop(&mut self, start: &LoopStart) {
        self.size = start.size;
        let mut inside = self.plan.split_off(start.first + 1);
        inside[0].1 = charge((self.instructions - start.instructions).min(STEP));
        if self.calls == start.calls {
            inside.retain_mut(|(_, meter)| {
                if let Meter::Charge { in_local, .. } = meter {
                    *in_local = true;
                }
                !matches!(meter, Meter::Load)
            });
        } else {
            self.plan.pop();
        }
        self.plan.append(&mut inside);
    }
}

fn charge(cost: u64) -> Meter {
    Meter::Charge {
        cost,
        in_local: false,
    }
}
