//! Takes the memory's content and size out of a program.
//!
//! Each thread is an instance of its own over the process's one memory, so instantiating must leave memory alone.

use std::convert::Infallible;

use wasm_encoder::{DataSection, MemoryType, Module, reencode::Reencode};
use wasmparser::{CustomSectionReader, Data, DataKind, Operator, Parser, Payload};

use super::{Reencoded, apply};
use crate::Error;

const PAGE_BYTES: u64 = 64 << 10;

/// The data segments, laid out from address 0, and the memory's size.
pub fn initial(program: &[u8]) -> Result<(Vec<u8>, u64), Error> {
    let (mut content, mut size) = (Vec::new(), 0);
    for payload in Parser::new(0).parse_all(program) {
        match payload? {
            Payload::MemorySection(memories) => {
                for memory in memories {
                    size = memory?.initial * PAGE_BYTES;
                }
            }
            Payload::DataSection(segments) => {
                for (index, segment) in segments.into_iter().enumerate() {
                    let segment = segment?;
                    let start = address(&segment)
                        .filter(|start| (start + segment.data.len()) as u64 <= size)
                        .ok_or(Error::DataSegment(index))?;
                    let end = start + segment.data.len();
                    content.resize(end.max(content.len()), 0);
                    content[start..end].copy_from_slice(segment.data);
                }
            }
            _ => {}
        }
    }
    Ok((content, size))
}

fn address(segment: &Data) -> Option<usize> {
    let DataKind::Active { offset_expr, .. } = &segment.kind else {
        return None;
    };
    // Without extended constant expressions, the first operator is the only one.
    match offset_expr.get_operators_reader().read() {
        Ok(Operator::I32Const { value }) => Some(value.cast_unsigned() as usize),
        _ => None,
    }
}

pub fn without_data(program: &[u8]) -> Result<Vec<u8>, Error> {
    apply(WithoutData, program)
}

struct WithoutData;

impl Reencode for WithoutData {
    type Error = Infallible;

    fn memory_type(&mut self, memory: wasmparser::MemoryType) -> Reencoded<MemoryType> {
        Ok(MemoryType {
            minimum: 0,
            maximum: None,
            ..memory.into()
        })
    }

    fn data_count(&mut self, _: u32) -> Reencoded<u32> {
        Ok(0)
    }

    fn parse_data(&mut self, _: &mut DataSection, _: Data) -> Reencoded {
        Ok(())
    }

    /// Custom sections describe the data, or offsets in the code, which the passes move.
    fn parse_custom_section(&mut self, _: &mut Module, _: CustomSectionReader) -> Reencoded {
        Ok(())
    }
}
