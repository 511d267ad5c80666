//! The two functions that stand in for `memory.copy` and `memory.fill`.

use wasm_encoder::{BlockType, Function, InstructionSink, MemArg};

/// A fraction of a millisecond, even where every page is touched for the first time.
pub const STEP_BYTES: i32 = 256 << 10;
/// Up to this length, a few loads and stores do the work.
const SHORT_BYTES: i32 = 64;

/// The parameters of both functions. A fill has its byte in place of `FROM`.
const TO: u32 = 0;
const FROM: u32 = 1;
const LENGTH: u32 = 2;

const UNALIGNED: MemArg = MemArg {
    offset: 0,
    align: 0,
    memory_index: 0,
};

/// Where a piece starts.
#[derive(Clone, Copy)]
enum Place {
    FromStart(i32),
    FromEnd(i32),
    Middle,
}
use Place::{FromEnd, FromStart, Middle};

/// From the longest: a least length, and pieces of one width that overlap to cover any length up to the row before.
const COVERS: [(i32, u32, &[Place]); 5] = [
    (
        33,
        16,
        &[FromStart(0), FromStart(16), FromEnd(32), FromEnd(16)],
    ),
    (16, 16, &[FromStart(0), FromEnd(16)]),
    (8, 8, &[FromStart(0), FromEnd(8)]),
    (4, 4, &[FromStart(0), FromEnd(4)]),
    (1, 1, &[FromStart(0), Middle, FromEnd(1)]),
];

fn address(code: &mut InstructionSink, base: u32, place: Place) {
    code.local_get(base);
    match place {
        FromStart(offset) => code.i32_const(offset),
        FromEnd(offset) => code.local_get(LENGTH).i32_const(offset).i32_sub(),
        Middle => code.local_get(LENGTH).i32_const(1).i32_shr_u(),
    };
    code.i32_add();
}

/// Does the work and returns if the length is short. `piece` gives the value to store in a place.
fn if_short(code: &mut InstructionSink, piece: fn(&mut InstructionSink, u32, Place)) {
    code.local_get(LENGTH).i32_const(SHORT_BYTES).i32_le_u();
    code.if_(BlockType::Empty);
    for (least, width, places) in COVERS {
        code.local_get(LENGTH).i32_const(least).i32_ge_u();
        code.if_(BlockType::Empty);
        // The ranges may overlap, so all is read before anything is written.
        for &place in places {
            address(code, TO, place);
            piece(code, width, place);
        }
        for _ in places {
            match width {
                16 => code.v128_store(UNALIGNED),
                8 => code.i64_store(UNALIGNED),
                4 => code.i32_store(UNALIGNED),
                _ => code.i32_store8(UNALIGNED),
            };
        }
        code.return_().end();
    }
    code.return_().end();
}

fn loaded(code: &mut InstructionSink, width: u32, place: Place) {
    address(code, FROM, place);
    match width {
        16 => code.v128_load(UNALIGNED),
        8 => code.i64_load(UNALIGNED),
        4 => code.i32_load(UNALIGNED),
        _ => code.i32_load8_u(UNALIGNED),
    };
}

fn repeated(code: &mut InstructionSink, width: u32, _: Place) {
    code.local_get(FROM).i8x16_splat();
    match width {
        16 => code,
        8 => code.i64x2_extract_lane(0),
        _ => code.i32x4_extract_lane(0),
    };
}

/// A function that does `step` until at most one step's worth is left, and then `operation` on that.
fn in_steps(
    piece: fn(&mut InstructionSink, u32, Place),
    operation: fn(&mut InstructionSink),
    step: fn(&mut InstructionSink),
) -> Function {
    let mut function = Function::new([]);
    let code = &mut function.instructions();
    if_short(code, piece);
    code.local_get(LENGTH).i32_const(STEP_BYTES).i32_gt_u();
    code.if_(BlockType::Empty).loop_(BlockType::Empty);
    advance(code, LENGTH, -STEP_BYTES);
    step(code);
    code.local_get(LENGTH).i32_const(STEP_BYTES).i32_gt_u();
    code.br_if(0).end().end();
    operation(code.local_get(TO).local_get(FROM).local_get(LENGTH));
    code.end();
    function
}

fn advance(code: &mut InstructionSink, local: u32, by: i32) {
    code.local_get(local).i32_const(by).i32_add();
    code.local_set(local);
}

pub fn copy() -> Function {
    in_steps(
        loaded,
        |code| _ = code.memory_copy(0, 0),
        |code| {
            // The ranges may overlap, so a copy upwards starts from the end.
            code.local_get(TO).local_get(FROM).i32_gt_u();
            code.if_(BlockType::Empty);
            for local in [TO, FROM] {
                code.local_get(local).local_get(LENGTH).i32_add();
            }
            code.i32_const(STEP_BYTES).memory_copy(0, 0).else_();
            code.local_get(TO).local_get(FROM);
            code.i32_const(STEP_BYTES).memory_copy(0, 0);
            advance(code, TO, STEP_BYTES);
            advance(code, FROM, STEP_BYTES);
            code.end();
        },
    )
}

pub fn fill() -> Function {
    in_steps(
        repeated,
        |code| _ = code.memory_fill(0),
        |code| {
            code.local_get(TO).local_get(FROM);
            code.i32_const(STEP_BYTES).memory_fill(0);
            advance(code, TO, STEP_BYTES);
        },
    )
}

#[cfg(test)]
mod tests {
    use wasm_encoder::{
        CodeSection, ExportKind, ExportSection, FunctionSection, MemorySection, MemoryType, Module,
        TypeSection, ValType,
    };
    use wasmtime::{Engine, Instance, Store};

    use super::*;

    fn module() -> Vec<u8> {
        let (mut module, mut types, mut exports) =
            (Module::new(), TypeSection::new(), ExportSection::new());
        types.ty().function([ValType::I32; 3], []);
        exports.export("copy", ExportKind::Func, 0);
        exports.export("fill", ExportKind::Func, 1);
        exports.export("memory", ExportKind::Memory, 0);
        module
            .section(&types)
            .section(FunctionSection::new().function(0).function(0));
        module.section(MemorySection::new().memory(MemoryType {
            minimum: 16,
            maximum: None,
            memory64: false,
            shared: false,
            page_size_log2: None,
        }));
        module
            .section(&exports)
            .section(CodeSection::new().function(&copy()).function(&fill()));
        module.finish()
    }

    #[test]
    fn every_length_and_overlap_gives_what_the_instruction_would() -> wasmtime::Result<()> {
        let mut store = Store::new(&Engine::default(), ());
        let module = wasmtime::Module::new(store.engine(), module())?;
        let instance = Instance::new(&mut store, &module, &[])?;
        let memory = instance.get_memory(&mut store, "memory").unwrap();
        let copy = instance.get_typed_func::<(u32, u32, u32), ()>(&mut store, "copy")?;
        let fill = instance.get_typed_func::<(u32, u32, u32), ()>(&mut store, "fill")?;
        let step = STEP_BYTES as usize;
        for length in (0..=70).chain([step, step + 1, 2 * step + 5]) {
            for to in [0, 67, 99, 100, 101, 117, 200] {
                let mut expected: Vec<_> = (0..length + 300).map(|at| (at % 251) as u8).collect();
                memory.write(&mut store, 0, &expected)?;
                copy.call(&mut store, (to as u32, 100, length as u32))?;
                expected.copy_within(100..100 + length, to);
                assert!(
                    memory.data(&store).starts_with(&expected),
                    "copy of {length} to {to}"
                );
                fill.call(&mut store, (to as u32, 0x1ab, length as u32))?;
                expected[to..to + length].fill(0xab);
                assert!(
                    memory.data(&store).starts_with(&expected),
                    "fill of {length} at {to}"
                );
            }
        }
        Ok(())
    }
}
