//! The two functions that stand in for `memory.copy` and `memory.fill`.

use wasm_encoder::{BlockType, Function, InstructionSink, MemArg};

/// A fraction of a millisecond, even where every page is touched for the first time. It is a power of two.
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

/// A function that does `step` until less than one step's worth is left, and then `operation` on that.
fn in_steps(
    piece: fn(&mut InstructionSink, u32, Place),
    operation: fn(&mut InstructionSink),
    step: fn(&mut InstructionSink),
) -> Function {
    let mut function = Function::new([]);
    let code = &mut function.instructions();
    if_short(code, piece);
    code.local_get(LENGTH).i32_const(STEP_BYTES).i32_ge_u();
    code.if_(BlockType::Empty).loop_(BlockType::Empty);
    advance(code, LENGTH, -STEP_BYTES);
    step(code);
    code.local_get(LENGTH).i32_const(STEP_BYTES).i32_ge_u();
    code.br_if(0).end().end();
    code.local_get(TO).local_get(FROM).local_get(LENGTH);
    // The mask changes nothing, but shows the verifier that the length is bounded.
    operation(code.i32_const(STEP_BYTES - 1).i32_and());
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
