//! Makes large copies and fills interruptible, and short ones quick.
//!
//! `memory.copy` and `memory.fill` are single instructions however much they move, and a guest can be
//! stopped only between instructions. Each is also a call to the host, which costs more than moving a few
//! bytes. So each whose length is not a small constant becomes a call to a function that we add.

mod routines;

use wasm_encoder::{CodeSection, Encode, InstructionSink, Module, RawSection, ValType};
use wasmparser::{FunctionBody, Operator, Parser, Payload, TypeRef};
use wasmtime::Result;

use self::routines::{STEP_BYTES, copy, fill};
use super::extended;

pub fn with_own_routines(program: &[u8]) -> Result<Vec<u8>> {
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
