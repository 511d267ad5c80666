//! Makes a program burn fuel, and pause when that of its turn is gone.
//!
//! wasmtime's own metering checks on entering every function, and so no function is a leaf. That makes CPython
//! a third slower. Code can run on without end only by looping or by calling, so it is enough to check at each
//! loop's head, and after each call that is indirect, closes a cycle, or starts a large tree of calls. A throw skips
//! the checks after the calls that it ends, so it has one of its own. Nested calls that pass no check are bounded by
//! the stack.
//!
//! The fuel is in a global, which a guest's memory cannot reach.

mod order;
mod plan;

use std::convert::Infallible;

use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, ExportKind, ExportSection, Function, FunctionSection,
    GlobalSection, GlobalType, InstructionSink, Module, SectionId, TypeSection, ValType,
    reencode::{Reencode, utils},
};
use wasmparser::{
    CodeSectionReader, ExportSectionReader, FunctionBody, FunctionSectionReader,
    GlobalSectionReader, TypeSectionReader,
};

use self::plan::{BYTES_SHIFT, Meter, Plan};
use super::{
    Reencoded, apply,
    outline::{Outline, SYSTEM_CALL},
};
use crate::{Error, FUEL_EXPORT, OUT_OF_FUEL};

pub fn metered(program: &[u8]) -> Result<Vec<u8>, Error> {
    let outline = Outline::of(program)?;
    let pass = Metering {
        counter: outline.globals.unwrap_or(0),
        pause: outline.next_function(),
        plans: plan::plans(&outline.bodies)?,
        outline,
    };
    apply(pass, program)
}

struct Metering<'a> {
    outline: Outline<'a>,
    plans: Vec<Plan>,
    /// The indices of the global and the function that we add.
    counter: u32,
    pause: u32,
}

impl Reencode for Metering<'_> {
    type Error = Infallible;

    fn parse_type_section(&mut self, types: &mut TypeSection, old: TypeSectionReader) -> Reencoded {
        utils::parse_type_section(self, types, old)?;
        types.ty().function([], []);
        Ok(())
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        old: FunctionSectionReader,
    ) -> Reencoded {
        utils::parse_function_section(self, functions, old)?;
        functions.function(self.outline.types);
        Ok(())
    }

    fn parse_global_section(
        &mut self,
        globals: &mut GlobalSection,
        old: GlobalSectionReader,
    ) -> Reencoded {
        utils::parse_global_section(self, globals, old)?;
        add_counter(globals);
        Ok(())
    }

    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        _: Option<SectionId>,
        before: Option<SectionId>,
    ) -> Reencoded {
        if before == Some(SectionId::Export) && self.outline.globals.is_none() {
            module.section(add_counter(&mut GlobalSection::new()));
        }
        Ok(())
    }

    fn parse_export_section(
        &mut self,
        exports: &mut ExportSection,
        old: ExportSectionReader,
    ) -> Reencoded {
        utils::parse_export_section(self, exports, old)?;
        exports.export(FUEL_EXPORT, ExportKind::Global, self.counter);
        Ok(())
    }

    fn parse_code_section(&mut self, code: &mut CodeSection, old: CodeSectionReader) -> Reencoded {
        for (index, body) in old.into_iter().enumerate() {
            code.function(&self.with_meters(index, &body?)?);
        }
        code.function(&pause());
        Ok(())
    }
}

impl Metering<'_> {
    fn with_meters(&mut self, index: usize, body: &FunctionBody) -> Reencoded<Function> {
        let (mut locals, mut first_free) = (Vec::new(), self.outline.parameters[index]);
        for group in body.get_locals_reader()? {
            let (count, ty) = group?;
            locals.push((count, self.val_type(ty)?));
            first_free += count;
        }
        locals.extend([(1, ValType::I64), (1, ValType::I32)]);

        let mut function = Function::new(locals);
        let plan = std::mem::take(&mut self.plans[index]);
        let mut meters = plan.into_iter().peekable();
        for operator in body.get_operators_reader()?.into_iter_with_offsets() {
            let (operator, offset) = operator?;
            while let Some((_, meter)) = meters.next_if(|&(at, _)| at == offset) {
                self.write(meter, &mut function.instructions(), first_free);
            }
            function.instruction(&self.instruction(operator)?);
        }
        Ok(function)
    }

    /// `fuel` is the local that holds a copy of the counter. The one after it holds a length.
    fn write(&self, meter: Meter, code: &mut InstructionSink, fuel: u32) {
        let (counter, length) = (self.counter, fuel + 1);
        match meter {
            Meter::Load => _ = code.global_get(counter).local_set(fuel),
            Meter::Charge { cost, in_local } => {
                // A tight loop would otherwise wait for its own last store.
                if in_local {
                    code.local_get(fuel)
                } else {
                    code.global_get(counter)
                };
                code.i64_const(cost.cast_signed()).i64_sub();
                code.local_tee(fuel).global_set(counter);
            }
            Meter::ChargeLength => {
                code.local_tee(length).global_get(counter).local_get(length);
                code.i64_extend_i32_u().i64_const(BYTES_SHIFT).i64_shr_u();
                code.i64_sub().global_set(counter);
            }
            Meter::Check => {
                code.local_get(fuel).i64_const(0).i64_lt_s();
                code.if_(BlockType::Empty).call(self.pause);
                code.global_get(counter).local_set(fuel).end();
            }
        }
    }
}

fn add_counter(globals: &mut GlobalSection) -> &mut GlobalSection {
    let ty = GlobalType {
        val_type: ValType::I64,
        mutable: true,
        shared: false,
    };
    globals.global(ty, &ConstExpr::i64_const(0))
}

fn pause() -> Function {
    let mut function = Function::new([]);
    let code = &mut function.instructions();
    code.i64_const(OUT_OF_FUEL);
    for _argument in 0..6 {
        code.i64_const(0);
    }
    code.call(SYSTEM_CALL).drop().end();
    function
}
