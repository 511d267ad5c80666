//! Takes the memory out of a program, into a module of its own.
//!
//! A memory module has no code and compiles at once, so a snapshot costs no second compilation.

use wasm_encoder::{
    ConstExpr, DataSection, Encode, EntityType, ExportKind, ExportSection, MemorySection,
    MemoryType, Module, RawSection,
};
use wasmparser::{Parser, Payload};
use wasmtime::Result;

pub const PAGE_BYTES: usize = 64 << 10;

fn memory_type(pages: u64) -> MemoryType {
    MemoryType {
        minimum: pages,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    }
}

fn memory_module(pages: u64, data: &impl wasm_encoder::Section) -> Vec<u8> {
    let mut module = Module::new();
    module.section(MemorySection::new().memory(memory_type(pages)));
    module.section(ExportSection::new().export("memory", ExportKind::Memory, 0));
    module.section(data);
    module.finish()
}

/// The program with its memory as its last import, and the module that has that memory.
pub fn split(program: &[u8]) -> Result<[Vec<u8>; 2]> {
    let (mut code, mut memory, mut pages) = (Module::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(program) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else {
            continue;
        };
        let section = RawSection {
            id,
            data: &program[range],
        };
        match payload {
            Payload::ImportSection(reader) => {
                let mut data = Vec::new();
                (reader.count() + 1).encode(&mut data);
                data.extend(&program[reader.original_position()..reader.range().end]);
                "fumehood".encode(&mut data);
                "memory".encode(&mut data);
                EntityType::Memory(memory_type(1)).encode(&mut data);
                code.section(&RawSection { id, data: &data });
            }
            Payload::MemorySection(reader) => {
                pages = reader
                    .into_iter()
                    .next()
                    .transpose()?
                    .map_or(0, |it| it.initial)
            }
            Payload::DataSection(_) => memory = memory_module(pages, &section),
            Payload::DataCountSection { .. } => {}
            _ => _ = code.section(&section),
        }
    }
    Ok([code.finish(), memory])
}

/// A module whose memory starts as these bytes.
pub fn snapshot_module(memory: &[u8]) -> Vec<u8> {
    let start = memory.iter().position(|&byte| byte != 0).unwrap_or(0);
    let end = memory
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(start, |last| last + 1);
    let mut data = DataSection::new();
    data.active(
        0,
        &ConstExpr::i32_const(start as i32),
        memory[start..end].iter().copied(),
    );
    memory_module((memory.len() / PAGE_BYTES) as u64, &data)
}
