//! Checks what lies outside the functions, and finds the counter and the functions that pause.

use wasmparser::{
    ExternalKind, FunctionBody, Operator, Parser, Payload, TypeRef, ValType, Validator,
};

use super::Flaw;
use crate::{FEATURES, FUEL_EXPORT, OUT_OF_FUEL};

/// Function 0 is the import, so function `n` has body `n - 1`.
pub struct Module<'a> {
    pub bodies: Vec<FunctionBody<'a>>,
    /// The global that the host knows as the fuel.
    pub counter: u32,
    /// The functions that do nothing but tell the host that the fuel is gone.
    pub pauses: Vec<u32>,
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), Flaw> {
    holds.then_some(()).ok_or(Flaw::Interface(otherwise))
}

impl<'a> Module<'a> {
    pub fn read(code: &'a [u8]) -> Result<Self, Flaw> {
        let types = Validator::new_with_features(FEATURES).validate_all(code)?;
        let (mut bodies, mut imports, mut exports) = (Vec::new(), Vec::new(), Vec::new());
        for payload in Parser::new(0).parse_all(code) {
            match payload? {
                Payload::ImportSection(all) => {
                    imports = all.into_imports().collect::<Result<_, _>>()?
                }
                Payload::ExportSection(all) => {
                    exports = all.into_iter().collect::<Result<_, _>>()?
                }
                Payload::StartSection { .. } => require(false, "has a start function")?,
                Payload::DataSection(all) => require(all.count() == 0, "has data segments")?,
                Payload::CodeSectionEntry(body) => bodies.push(body),
                _ => {}
            }
        }
        require(
            matches!(imports[..], [only] if (only.module, only.name) == ("fumehood", "syscall")
                && matches!(only.ty, TypeRef::Func(_))),
            "does not have the system call as its only import",
        )?;

        let types = types.as_ref();
        let exported = |name, kind| {
            let mut exports = exports.iter();
            exports.find_map(|it| (it.name == name && it.kind == kind).then_some(it.index))
        };
        let memory = exported("memory", ExternalKind::Memory).map(|index| types.memory_at(index));
        require(
            memory.is_some_and(|memory| memory.initial == 0 && memory.maximum.is_none()),
            "does not export a memory whose size is left to the host",
        )?;
        let counter = exported(FUEL_EXPORT, ExternalKind::Global)
            .filter(|&index| {
                let global = types.global_at(index);
                global.mutable && global.content_type == ValType::I64
            })
            .ok_or(Flaw::Interface("does not export its fuel as a mutable i64"))?;

        let mut pauses = Vec::new();
        for (index, body) in (1..).zip(&bodies) {
            if only_pauses(body)? {
                pauses.push(index);
            }
        }
        Ok(Self {
            bodies,
            counter,
            pauses,
        })
    }
}

fn only_pauses(body: &FunctionBody) -> Result<bool, Flaw> {
    use Operator::{Call, Drop, End, I64Const};
    let start = body.get_operators_reader()?.into_iter().take(11);
    Ok(match &start.collect::<Result<Vec<_>, _>>()?[..] {
        [
            I64Const { value: OUT_OF_FUEL },
            arguments @ ..,
            Call { function_index: 0 },
            Drop,
            End,
        ] => arguments == [const { I64Const { value: 0 } }; 6],
        _ => false,
    })
}
