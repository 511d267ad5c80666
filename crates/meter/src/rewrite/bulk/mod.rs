//! Makes large copies and fills interruptible, and short ones quick.
//!
//! `memory.copy` and `memory.fill` are single instructions however much they move, and a guest can be
//! stopped only between instructions. Each is also a call to the host, which costs more than moving a few
//! bytes. So each whose length is not a small constant becomes a call to a function that we add.

mod routines;

use std::convert::Infallible;

use wasm_encoder::{
    CodeSection, FunctionSection, Instruction, TypeSection, ValType,
    reencode::{Reencode, utils},
};
use wasmparser::{
    CodeSectionReader, FunctionBody, FunctionSectionReader, Operator, TypeSectionReader,
};

use self::routines::STEP_BYTES;
use super::{Reencoded, apply, outline::Outline};
use crate::Error;

pub fn with_own_routines(program: &[u8]) -> Result<Vec<u8>, Error> {
    let outline = Outline::of(program)?;
    let pass = OwnRoutines {
        signature: outline.types,
        copy: outline.next_function(),
        fill: outline.next_function() + 1,
    };
    apply(pass, program)
}

/// The indices of what we add.
struct OwnRoutines {
    signature: u32,
    copy: u32,
    fill: u32,
}

impl Reencode for OwnRoutines {
    type Error = Infallible;

    fn parse_type_section(&mut self, types: &mut TypeSection, old: TypeSectionReader) -> Reencoded {
        utils::parse_type_section(self, types, old)?;
        types.ty().function([ValType::I32; 3], []);
        Ok(())
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        old: FunctionSectionReader,
    ) -> Reencoded {
        utils::parse_function_section(self, functions, old)?;
        functions.function(self.signature).function(self.signature);
        Ok(())
    }

    fn parse_code_section(&mut self, code: &mut CodeSection, old: CodeSectionReader) -> Reencoded {
        utils::parse_code_section(self, code, old)?;
        code.function(&routines::copy()).function(&routines::fill());
        Ok(())
    }

    fn parse_function_body(&mut self, code: &mut CodeSection, body: FunctionBody) -> Reencoded {
        let mut function = self.new_function_with_parsed_locals(&body)?;
        let mut is_small = false;
        for operator in body.get_operators_reader()? {
            let instruction = match operator? {
                Operator::MemoryCopy { .. } if !is_small => Instruction::Call(self.copy),
                Operator::MemoryFill { .. } if !is_small => Instruction::Call(self.fill),
                other => self.instruction(other)?,
            };
            is_small = matches!(instruction, Instruction::I32Const(0..=STEP_BYTES));
            function.instruction(&instruction);
        }
        code.function(&function);
        Ok(())
    }
}
