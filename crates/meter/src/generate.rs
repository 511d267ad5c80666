//! Random programs in the shape of a guest, for the tests and the fuzzer.

use std::convert::Infallible;

use arbitrary::Unstructured;
use wasm_encoder::{
    CodeSection, EntityType, ExportKind, ExportSection, ImportSection, MemoryType, Module,
    SectionId, TypeSection, ValType,
    reencode::{Error as ReencodeError, Reencode, utils},
};
use wasm_smith::{Config, InstructionKind, InstructionKinds};
use wasmparser::{
    ExportSectionReader, FunctionBody, ImportSectionReader, Operator, Parser, TypeSectionReader,
};

use crate::{Error, prepare};

type Reencoded<T = ()> = Result<T, ReencodeError>;

/// The entry for a fuzzer. It takes any bytes, both as a program and as the choices from which one is generated.
///
/// # Panics
///
/// If the verifier rejects the rewriter's work, or if a generated program is refused.
pub fn fuzz(bytes: &[u8]) {
    if let Err(Error::Unsound(flaw)) = prepare(bytes) {
        panic!("the rewriter and the verifier disagree: {flaw:?}");
    }
    if let Some(program) = program(bytes) {
        prepare(&program).expect("a generated program is one that guests may be");
    }
}

/// A program that exports all its functions and globals.
pub fn program(choices: &[u8]) -> Option<Vec<u8>> {
    use InstructionKind::*;
    let mut choices = Unstructured::new(choices);
    let disallow_traps = choices.arbitrary().ok()?;
    let vectors = if choices.ratio(1, 4).ok()? {
        Vector
    } else {
        Control
    };
    let kinds = [
        NumericInt, Reference, Parametric, Variable, Memory, Control, vectors,
    ];
    let config = Config {
        allowed_instructions: InstructionKinds::new(&kinds),
        disallow_traps,
        canonicalize_nans: true,
        export_everything: true,
        allow_start_export: false,
        min_types: 3,
        max_types: 6,
        min_funcs: 3,
        max_funcs: 8,
        min_tags: 1,
        max_tags: 3,
        max_globals: 6,
        max_imports: 0,
        min_memories: 1,
        max_memory32_bytes: 1 << 20,
        max_table_elements: 16,
        max_element_segments: 3,
        max_data_segments: 0,
        max_instructions: 400,
        extended_const_enabled: false,
        gc_enabled: false,
        memory64_enabled: false,
        relaxed_simd_enabled: false,
        tail_call_enabled: false,
        threads_enabled: false,
        ..Config::default()
    };
    let generated = wasm_smith::Module::new(config, &mut choices)
        .ok()?
        .to_bytes();
    let mut module = Module::new();
    (AsGuest::default().parse_core_module(&mut module, Parser::new(0), &generated))
        .expect("wasm-smith makes valid modules");
    Some(module.finish())
}

/// Adds the import and the export that every guest has, and takes out the operators that none may have.
#[derive(Default)]
struct AsGuest {
    /// The system call's type, until the import has been added.
    signature: Option<u32>,
}

impl Reencode for AsGuest {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Reencoded<u32> {
        Ok(function + 1)
    }

    fn parse_type_section(&mut self, types: &mut TypeSection, old: TypeSectionReader) -> Reencoded {
        utils::parse_type_section(self, types, old)?;
        self.signature = Some(types.len());
        types.ty().function([ValType::I64; 7], [ValType::I64]);
        Ok(())
    }

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        _: ImportSectionReader,
    ) -> Reencoded {
        if let Some(signature) = self.signature.take() {
            imports.import("fumehood", "syscall", EntityType::Function(signature));
        }
        Ok(())
    }

    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        _: Option<SectionId>,
        before: Option<SectionId>,
    ) -> Reencoded {
        if before == Some(SectionId::Function)
            && let Some(signature) = self.signature.take()
        {
            let function = EntityType::Function(signature);
            module.section(ImportSection::new().import("fumehood", "syscall", function));
        }
        Ok(())
    }

    fn parse_function_body(&mut self, code: &mut CodeSection, body: FunctionBody) -> Reencoded {
        use Operator::*;
        let mut function = self.new_function_with_parsed_locals(&body)?;
        for operator in body.get_operators_reader()? {
            let operator = operator?;
            let kept: &[Operator] = match operator {
                ElemDrop { .. } => &[],
                TableSet { .. } => &[Drop, Drop],
                TableGrow { .. } => &[Drop, Drop, I32Const { value: -1 }],
                TableFill { .. } | TableCopy { .. } | TableInit { .. } => &[Drop, Drop, Drop],
                _ => std::slice::from_ref(&operator),
            };
            for operator in kept {
                function.instruction(&self.instruction(operator.clone())?);
            }
        }
        code.function(&function);
        Ok(())
    }

    fn memory_type(&mut self, memory: wasmparser::MemoryType) -> Reencoded<MemoryType> {
        Ok(MemoryType {
            maximum: None,
            ..memory.into()
        })
    }

    fn parse_export_section(
        &mut self,
        exports: &mut ExportSection,
        old: ExportSectionReader,
    ) -> Reencoded {
        // Generated names could be any, ours included.
        for (number, export) in old.into_iter().enumerate() {
            let name = &number.to_string();
            self.parse_export(exports, wasmparser::Export { name, ..export? })?;
        }
        exports.export("memory", ExportKind::Memory, 0);
        Ok(())
    }
}
