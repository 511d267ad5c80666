//! The crate's tests, with a builder of small programs and a host that runs them.

mod bulk;
mod generated;
mod host;
mod pauses;
mod refusals;
mod sabotage;

use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ElementSection, Elements, EntityType, ExportKind,
    ExportSection, Function, FunctionSection, ImportSection, InstructionSink, MemorySection,
    MemoryType, Module, RefType, StartSection, TableSection, TableType, TagKind, TagSection,
    TagType, TypeSection, ValType,
};

type Body<'a> = &'a dyn Fn(&mut InstructionSink);

/// The type of every function, which takes one `i32`. Local 1 is an `i64`.
const SIGNATURE: u32 = 1;

/// Function `n` has the `n`th body, counting from 1. Function 1 is exported as `main`, and is in the table.
struct Program<'a> {
    bodies: &'a [Body<'a>],
    import: (&'a str, u32),
    memory_export: &'a str,
    has_start: bool,
    /// An address, or `None` for a passive segment.
    data: &'a [(Option<i32>, &'a [u8])],
}

const PLAIN: Program = Program {
    bodies: &[&|_| {}],
    import: ("syscall", 0),
    memory_export: "memory",
    has_start: false,
    data: &[],
};

fn program(bodies: &[Body]) -> Vec<u8> {
    Program { bodies, ..PLAIN }.encode()
}

impl Program<'_> {
    fn encode(&self) -> Vec<u8> {
        let mut types = TypeSection::new();
        types.ty().function([ValType::I64; 7], [ValType::I64]);
        types.ty().function([ValType::I32], []);
        types.ty().function([], []);
        let (mut functions, mut code) = (FunctionSection::new(), CodeSection::new());
        for body in self.bodies {
            let mut function = Function::new([(1, ValType::I64)]);
            body(&mut function.instructions());
            function.instructions().end();
            functions.function(SIGNATURE);
            code.function(&function);
        }
        let mut data = DataSection::new();
        for &(address, bytes) in self.data {
            match address {
                Some(address) => data.active(0, &ConstExpr::i32_const(address), bytes.to_vec()),
                None => data.passive(bytes.to_vec()),
            };
        }
        let table = TableType {
            element_type: RefType::FUNCREF,
            table64: false,
            minimum: 1,
            maximum: None,
            shared: false,
        };
        let memory = MemoryType {
            minimum: 16,
            maximum: Some(32),
            memory64: false,
            shared: false,
            page_size_log2: None,
        };
        let tag = TagType {
            kind: TagKind::Exception,
            func_type_idx: 2,
        };
        let (name, signature) = self.import;
        let mut module = Module::new();
        module
            .section(&types)
            .section(ImportSection::new().import("fumehood", name, EntityType::Function(signature)))
            .section(&functions)
            .section(TableSection::new().table(table))
            .section(MemorySection::new().memory(memory))
            .section(TagSection::new().tag(tag))
            .section(
                ExportSection::new()
                    .export("main", ExportKind::Func, 1)
                    .export(self.memory_export, ExportKind::Memory, 0),
            );
        if self.has_start {
            module.section(&StartSection { function_index: 1 });
        }
        let main = Elements::Functions([1].into_iter().collect());
        module
            .section(ElementSection::new().active(None, &ConstExpr::i32_const(0), main))
            .section(&code)
            .section(&data);
        module.finish()
    }
}
