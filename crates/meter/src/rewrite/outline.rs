//! What a pass needs to know of an admitted program before it starts.

use wasmparser::{FunctionBody, Parser, Payload};

use crate::Error;

/// The index of the only import.
pub const SYSTEM_CALL: u32 = 0;
/// The index of the function that has the first body.
pub const FIRST_DEFINED: u32 = 1;

#[derive(Default)]
pub struct Outline<'a> {
    pub types: u32,
    /// `None` if there is no section for them.
    pub globals: Option<u32>,
    pub bodies: Vec<FunctionBody<'a>>,
    /// How many parameters each body has.
    pub parameters: Vec<u32>,
}

impl<'a> Outline<'a> {
    pub fn of(program: &'a [u8]) -> Result<Self, Error> {
        let (mut outline, mut parameters_by_type) = (Self::default(), Vec::new());
        for payload in Parser::new(0).parse_all(program) {
            match payload? {
                Payload::TypeSection(types) => {
                    outline.types = types.count();
                    for signature in types.into_iter_err_on_gc_types() {
                        parameters_by_type.push(signature?.params().len() as u32);
                    }
                }
                Payload::FunctionSection(functions) => {
                    for ty in functions {
                        outline.parameters.push(parameters_by_type[ty? as usize]);
                    }
                }
                Payload::GlobalSection(globals) => outline.globals = Some(globals.count()),
                Payload::CodeSectionEntry(body) => outline.bodies.push(body),
                _ => {}
            }
        }
        Ok(outline)
    }

    /// The index that an added function gets.
    pub fn next_function(&self) -> u32 {
        FIRST_DEFINED + self.bodies.len() as u32
    }
}
