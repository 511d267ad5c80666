//! Makes a program burn fuel, and pause when that of its turn is gone.
//!
//! wasmtime's own metering checks on entering every function, and so no function is a leaf. That makes CPython
//! a third slower. Code can run on without end only by looping or by calling, so it is enough to check at each
//! loop's head and after each call that is indirect, closes a cycle, or starts a large tree of calls. Nested calls
//! that pass no check are bounded by the stack. The engine refuses every other way to transfer control.
//!
//! The fuel is in a global, which a guest's memory cannot reach.

mod plan;

use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, Encode, ExportKind, Function, GlobalType, InstructionSink,
    Module, RawSection, ValType,
};
use wasmparser::{FunctionBody, Parser, Payload, TypeRef};
use wasmtime::{Result, error::Context};

pub use self::plan::GROWTH;
use self::plan::{Meter, Plan};
use super::extended;
use crate::backend::wasm::kernel::abi::sys;

/// The name under which the global is exported.
pub const GAUGE: &str = "fumehood_fuel";
/// A copy or a fill costs a unit for each eight bytes.
const BYTES_SHIFT: i64 = 3;

/// The indices of what we add.
#[derive(Clone, Copy, Default)]
struct Added {
    gauge: u32,
    pause: u32,
}

pub fn metered(program: &[u8]) -> Result<Vec<u8>> {
    let payloads = Parser::new(0)
        .parse_all(program)
        .collect::<Result<Vec<_>, _>>()?;
    let bodies: Vec<_> = (payloads.iter())
        .filter_map(|payload| match payload {
            Payload::CodeSectionEntry(body) => Some(body.clone()),
            _ => None,
        })
        .collect();
    let (mut module, mut added, mut imports, mut syscall) =
        (Module::new(), Added::default(), 0, None);
    let (mut parameters_by_type, mut parameters) = (Vec::new(), Vec::new());
    for payload in payloads {
        let Some((id, range)) = payload.as_section() else {
            continue;
        };
        let mut entry = Vec::new();
        let data = match payload {
            Payload::TypeSection(types) => {
                for signature in types.clone().into_iter_err_on_gc_types() {
                    parameters_by_type.push(signature?.params().len() as u32);
                }
                extended(program, &types, &[&[0x60, 0, 0]])
            }
            Payload::ImportSection(reader) => {
                for import in reader.into_imports() {
                    let import = import?;
                    syscall = syscall.or((import.name == "syscall").then_some(imports));
                    imports += u32::from(matches!(import.ty, TypeRef::Func(_)));
                    added.gauge += u32::from(matches!(import.ty, TypeRef::Global(_)));
                }
                program[range].to_vec()
            }
            Payload::FunctionSection(declared) => {
                for signature in declared.clone() {
                    parameters.push(
                        *parameters_by_type
                            .get(signature? as usize)
                            .context("no such type")?,
                    );
                }
                added.pause = imports + declared.count();
                parameters_by_type.len().encode(&mut entry);
                extended(program, &declared, &[&entry])
            }
            Payload::GlobalSection(globals) => {
                added.gauge += globals.count();
                let (val_type, mutable, shared) = (ValType::I64, true, false);
                GlobalType {
                    val_type,
                    mutable,
                    shared,
                }
                .encode(&mut entry);
                ConstExpr::i64_const(0).encode(&mut entry);
                extended(program, &globals, &[&entry])
            }
            Payload::ExportSection(exports) => {
                GAUGE.encode(&mut entry);
                ExportKind::Global.encode(&mut entry);
                added.gauge.encode(&mut entry);
                extended(program, &exports, &[&entry])
            }
            Payload::CodeSectionStart { .. } => {
                let mut code = CodeSection::new();
                let planned = bodies.iter().zip(plan::plans(&bodies, imports)?);
                for ((body, plan), &parameters) in planned.zip(&parameters) {
                    code.raw(&with_meters(program, body, &plan, parameters, added)?);
                }
                code.function(&pause(syscall.context("the program cannot call the host")?));
                module.section(&code);
                continue;
            }
            _ => program[range].to_vec(),
        };
        module.section(&RawSection { id, data: &data });
    }
    Ok(module.finish())
}

fn pause(syscall: u32) -> Function {
    let mut function = Function::new([]);
    let code = &mut function.instructions();
    code.i32_const(sys::END_TURN.cast_signed());
    for _argument in 0..6 {
        code.i32_const(0);
    }
    code.call(syscall).drop().end();
    function
}

fn with_meters(
    program: &[u8],
    body: &FunctionBody,
    plan: &Plan,
    parameters: u32,
    Added { gauge, pause }: Added,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut declared = body.get_locals_reader()?;
    let (groups, start) = (declared.get_count(), declared.original_position());
    let mut fuel = parameters;
    for _ in 0..groups {
        fuel += declared.read()?.0;
    }
    let (length, mut done) = (fuel + 1, declared.original_position());
    (groups + 2).encode(&mut bytes);
    bytes.extend(&program[start..done]);
    for local in [ValType::I64, ValType::I32] {
        1_u32.encode(&mut bytes);
        local.encode(&mut bytes);
    }

    for &(offset, meter) in plan {
        bytes.extend(&program[done..offset]);
        done = offset;
        let code = &mut InstructionSink::new(&mut bytes);
        match meter {
            Meter::Load | Meter::Check => _ = code.global_get(gauge).local_set(fuel),
            Meter::Iteration { cost, in_local } | Meter::Charge { cost, in_local } => {
                // A tight loop would otherwise wait for its own last store.
                if in_local {
                    code.local_get(fuel)
                } else {
                    code.global_get(gauge)
                };
                code.i64_const(cost.cast_signed()).i64_sub();
                code.local_tee(fuel).global_set(gauge);
            }
            Meter::ChargeLength => {
                code.local_tee(length).global_get(gauge).local_get(length);
                code.i64_extend_i32_u().i64_const(BYTES_SHIFT).i64_shr_u();
                code.i64_sub().global_set(gauge);
            }
        }
        if let Meter::Iteration { .. } | Meter::Check = meter {
            code.local_get(fuel).i64_const(0).i64_lt_s();
            code.if_(BlockType::Empty).call(pause);
            code.global_get(gauge).local_set(fuel).end();
        }
    }
    bytes.extend(&program[done..body.range().end]);
    Ok(bytes)
}

#[cfg(test)]
mod tests;
