//! Reads a function as the steps that matter to metering.
//!
//! The few sequences that may use the counter each become one step. None has a label inside that a branch could
//! enter by, and none raises the counter or leaves its value where the guest's own code could read it.

use wasmparser::{BinaryReader, BlockType, Catch, FunctionBody, Operator};

use super::{Flaw, module::Module};

#[derive(Debug, PartialEq)]
pub enum Step {
    /// This many instructions that each take a short time and go on to the next.
    Work(u64),
    /// Sets the copy, a local, to the counter.
    Load,
    /// Sets the counter and the copy to one of them less a positive constant.
    Charge {
        from_copy: bool,
    },
    /// Lowers the counter, but not the copy, in proportion to the value on top of the stack.
    ChargeLength,
    /// Pauses and loads the copy, if the copy is below 0.
    Check,
    Block,
    Loop,
    If,
    Else,
    /// A block with handlers, each of which branches to the label at this depth outside it.
    Try(Box<[u32]>),
    End,
    /// Goes to the label at one of these depths or, if it is conditional, on.
    Branch {
        depths: Box<[u32]>,
        is_conditional: bool,
    },
    Return,
    Trap,
    Throw,
    Call(u32),
    CallIndirect,
    Grow,
    /// A copy or a fill, with the most bytes that it can move, if that is evident.
    Bulk(Option<u32>),
}

pub fn read(function: u32, body: &FunctionBody, module: &Module) -> Result<Vec<Step>, Flaw> {
    let mut operators = Vec::new();
    for operator in body.get_operators_reader()?.into_iter_with_offsets() {
        let (operator, offset) = operator?;
        if !is_understood(&body.as_bytes()[offset - body.range().start..])? {
            return Err(Flaw::UnknownOperator(function));
        }
        operators.push(operator);
    }

    let (mut steps, mut copies, mut own_locals) = (Vec::new(), Vec::new(), Vec::new());
    // `own_end` is where the latest of the guest's own instructions ends.
    let (mut at, mut own_end) = (0, 0);
    while let Some(operator) = operators.get(at) {
        if let Some((step, local, length)) = sequence(&operators[at..], module) {
            at += length;
            if step == Step::ChargeLength {
                own_locals.push(local);
            } else {
                copies.push(local);
            }
            steps.push(step);
            continue;
        }
        match *operator {
            Operator::GlobalGet { global_index } | Operator::GlobalSet { global_index }
                if global_index == module.counter =>
            {
                return Err(Flaw::TouchesFuel(function));
            }
            Operator::LocalGet { local_index }
            | Operator::LocalSet { local_index }
            | Operator::LocalTee { local_index } => own_locals.push(local_index),
            _ => {}
        }
        match (own_step(operator, &operators[..own_end])?, steps.last_mut()) {
            (Step::Work(more), Some(Step::Work(sum))) => *sum += more,
            (step, _) => steps.push(step),
        }
        at += 1;
        own_end = at;
    }
    copies.dedup();
    match copies[..] {
        [] => Ok(steps),
        [copy] if !own_locals.contains(&copy) => Ok(steps),
        _ => Err(Flaw::TouchesFuel(function)),
    }
}

/// Goes by the binary encoding, so that an operator which wasmparser learns later is never taken for plain work.
fn is_understood(encoding: &[u8]) -> Result<bool, Flaw> {
    let mut reader = BinaryReader::new(encoding, 0);
    Ok(match reader.read_u8()? {
        // Control, with `throw`, `throw_ref` and `try_table`, but no tail call and no call of a reference.
        0x00..=0x05 | 0x08 | 0x0a..=0x11 | 0x1f => true,
        // Operands, variables and `table.get`; memory and numbers; plain references.
        0x1a..=0x1c | 0x20..=0x25 | 0x28..=0xc4 | 0xd0..=0xd2 => true,
        // Saturating conversions, `memory.copy`, `memory.fill` and `table.size`.
        0xfc => matches!(reader.read_var_u32()?, 0..=7 | 10 | 11 | 16),
        // Vectors.
        0xfd => reader.read_var_u32()? <= 0xff,
        _ => false,
    })
}

/// The metering sequence that `code` starts with: its step, its local and its length.
#[rustfmt::skip]
fn sequence(code: &[Operator], module: &Module) -> Option<(Step, u32, usize)> {
    use Operator::*;
    let counter = module.counter;
    match *code {
        [GlobalGet { global_index }, LocalSet { local_index }, ..] if global_index == counter => {
            Some((Step::Load, local_index, 2))
        }
        [ref source, I64Const { value: 1..=0xffff_ffff }, I64Sub, LocalTee { local_index }, GlobalSet { global_index }, ..]
            if global_index == counter =>
        {
            let from_copy = *source == LocalGet { local_index };
            (from_copy || *source == GlobalGet { global_index }).then_some((Step::Charge { from_copy }, local_index, 5))
        }
        [
            LocalTee { local_index }, GlobalGet { global_index: read }, LocalGet { local_index: length },
            I64ExtendI32U, I64Const { value: 0..=3 }, I64ShrU, I64Sub, GlobalSet { global_index: written }, ..
        ] if [read, written] == [counter; 2] && length == local_index => Some((Step::ChargeLength, length, 8)),
        [
            LocalGet { local_index }, I64Const { value: 0 }, I64LtS, If { blockty: BlockType::Empty },
            Call { function_index }, GlobalGet { global_index }, LocalSet { local_index: loaded }, End, ..
        ] if global_index == counter && loaded == local_index && module.pauses.contains(&function_index) => {
            Some((Step::Check, local_index, 8))
        }
        _ => None,
    }
}

/// `earlier` ends with the instruction that made the top of the stack. Metering sequences leave the stack as it is.
fn own_step(operator: &Operator, earlier: &[Operator]) -> Result<Step, Flaw> {
    use Operator::*;
    Ok(match operator {
        Block { .. } => Step::Block,
        Loop { .. } => Step::Loop,
        If { .. } => Step::If,
        Else => Step::Else,
        TryTable { try_table } => Step::Try(try_table.catches.iter().map(label).collect()),
        End => Step::End,
        Br { relative_depth } | BrIf { relative_depth } => Step::Branch {
            depths: [*relative_depth].into(),
            is_conditional: matches!(operator, BrIf { .. }),
        },
        BrTable { targets } => Step::Branch {
            depths: (targets.targets().chain([Ok(targets.default())])).collect::<Result<_, _>>()?,
            is_conditional: false,
        },
        Return => Step::Return,
        Unreachable => Step::Trap,
        Throw { .. } | ThrowRef => Step::Throw,
        Call { function_index } => Step::Call(*function_index),
        CallIndirect { .. } => Step::CallIndirect,
        MemoryGrow { .. } => Step::Grow,
        MemoryCopy { .. } | MemoryFill { .. } => Step::Bulk(match earlier {
            [.., I32Const { value }] | [.., I32Const { value }, I32And] => {
                Some(value.cast_unsigned())
            }
            _ => None,
        }),
        _ => Step::Work(1),
    })
}

fn label(catch: &Catch) -> u32 {
    match *catch {
        Catch::One { label, .. }
        | Catch::OneRef { label, .. }
        | Catch::All { label }
        | Catch::AllRef { label } => label,
    }
}
