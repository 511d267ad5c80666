//! Refuses a program that the passes could not make safe.

use wasmparser::{
    ExternalKind, FuncType, FunctionBody, Parser, Payload, TypeRef, ValType, Validator,
};

use super::operators;
use crate::{Error, FEATURES, FUEL_EXPORT};

pub fn admit(program: &[u8]) -> Result<(), Error> {
    let (mut signatures, mut system_call) = (Vec::new(), None);
    let (mut has_memory, mut has_code) = (false, false);
    for payload in Parser::new(0).parse_all(program) {
        match payload? {
            Payload::TypeSection(types) => {
                signatures = types
                    .into_iter_err_on_gc_types()
                    .collect::<Result<_, _>>()?;
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import?;
                    match (import.module, import.name, import.ty, system_call) {
                        ("fumehood", "syscall", TypeRef::Func(ty), None) => system_call = Some(ty),
                        (module, name, ..) => {
                            return Err(Error::Import(format!("{module}.{name}")));
                        }
                    }
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    if export.name == FUEL_EXPORT {
                        return Err(Error::ReservedExport);
                    }
                    has_memory |= export.name == "memory" && export.kind == ExternalKind::Memory;
                }
            }
            Payload::StartSection { .. } => return Err(Error::StartFunction),
            Payload::CodeSectionEntry(body) => {
                has_code = true;
                admit_operators(&body)?;
            }
            _ => {}
        }
    }
    // An index that is out of range here would come to name the counter, or something else that we add.
    Validator::new_with_features(FEATURES).validate_all(program)?;

    let expected = FuncType::new([ValType::I64; 7], [ValType::I64]);
    if system_call.and_then(|ty| signatures.get(ty as usize)) != Some(&expected) {
        Err(Error::NoSystemCall)
    } else if !has_memory {
        Err(Error::NoMemory)
    } else if !has_code {
        Err(Error::NoCode)
    } else {
        Ok(())
    }
}

fn admit_operators(body: &FunctionBody) -> Result<(), Error> {
    for operator in body.get_operators_reader()?.into_iter_with_offsets() {
        let (operator, offset) = operator?;
        if let Some(name) = operators::refused(&operator) {
            return Err(Error::Operator { name, offset });
        }
    }
    Ok(())
}
