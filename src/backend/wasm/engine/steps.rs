//! Makes large copies and fills interruptible.
//!
//! `memory.copy` and `memory.fill` are single instructions however much they move, and a guest can be
//! stopped only between instructions. Each whose length is not a small constant becomes a call to a
//! function that we add, which works in steps.

use wasm_encoder::{
    BlockType, CodeSection, Encode, Function, InstructionSink, Module, RawSection, ValType,
};
use wasmparser::{FunctionBody, Operator, Parser, Payload, SectionLimited, TypeRef};
use wasmtime::Result;

/// A fraction of a millisecond, even where every page is touched for the first time.
const STEP_BYTES: i32 = 256 << 10;

/// The parameters of both functions. A fill has its byte in place of `FROM`.
const TO: u32 = 0;
const FROM: u32 = 1;
const LENGTH: u32 = 2;

pub fn with_bulk_memory_in_steps(program: &[u8]) -> Result<Vec<u8>> {
    let (mut module, mut code) = (Module::new(), CodeSection::new());
    let (mut new_type, mut functions, mut bodies) = (0, 0, 0);
    for payload in Parser::new(0).parse_all(program) {
        let payload = payload?;
        if let Payload::CodeSectionEntry(body) = &payload {
            code.raw(&rewritten(program, body, [functions, functions + 1])?);
            if code.len() == bodies {
                module.section(code.function(&copy()).function(&fill()));
            }
        }
        let Some((id, range)) = payload.as_section() else {
            continue;
        };
        let data = match payload {
            Payload::TypeSection(types) => {
                new_type = types.count();
                let mut entry = vec![0x60];
                [ValType::I32; 3][..].encode(&mut entry);
                entry.push(0);
                extended(program, &types, &[&entry])
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    functions += u32::from(matches!(import?.ty, TypeRef::Func(_)));
                }
                program[range].to_vec()
            }
            Payload::FunctionSection(declared) => {
                bodies = declared.count();
                functions += bodies;
                let mut entry = Vec::new();
                new_type.encode(&mut entry);
                extended(program, &declared, &[&entry, &entry])
            }
            Payload::CodeSectionStart { .. } => continue,
            _ => program[range].to_vec(),
        };
        module.section(&RawSection { id, data: &data });
    }
    Ok(module.finish())
}

/// A section's content with more entries at its end.
fn extended<T>(program: &[u8], section: &SectionLimited<T>, entries: &[&[u8]]) -> Vec<u8> {
    let mut data = Vec::new();
    (section.count() as usize + entries.len()).encode(&mut data);
    data.extend(&program[section.original_position()..section.range().end]);
    data.extend(entries.concat());
    data
}

fn rewritten(program: &[u8], body: &FunctionBody, [copy, fill]: [u32; 2]) -> Result<Vec<u8>> {
    let (mut bytes, mut done) = (Vec::new(), body.range().start);
    let (mut operators, mut is_small) = (body.get_operators_reader()?, false);
    while !operators.eof() {
        let (operator, start) = operators.read_with_offset()?;
        let replacement = match operator {
            Operator::MemoryCopy { .. } if !is_small => Some(copy),
            Operator::MemoryFill { .. } if !is_small => Some(fill),
            _ => None,
        };
        if let Some(function) = replacement {
            bytes.extend(&program[done..start]);
            InstructionSink::new(&mut bytes).call(function);
            done = operators.original_position();
        }
        is_small = matches!(
            operator,
            Operator::I32Const {
                value: 0..=STEP_BYTES
            }
        );
    }
    bytes.extend(&program[done..body.range().end]);
    Ok(bytes)
}

/// A function that does `step` until at most one step's worth is left, and then `operation` on that.
fn in_steps(operation: fn(&mut InstructionSink), step: fn(&mut InstructionSink)) -> Function {
    let mut function = Function::new([]);
    let code = &mut function.instructions();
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

fn copy() -> Function {
    in_steps(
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

fn fill() -> Function {
    in_steps(
        |code| _ = code.memory_fill(0),
        |code| {
            code.local_get(TO).local_get(FROM);
            code.i32_const(STEP_BYTES).memory_fill(0);
            advance(code, TO, STEP_BYTES);
        },
    )
}
