//! The operator's own commands, which are standard WASI modules. Only the operator can name one to be compiled.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

use fumehood_kernel::{ImageBuilder, abi::mode};
use fumehood_types::digest::sha256;
use wasmtime::{ExternType, InstancePre, Module};

use super::{
    Access, ProgressCallback, Runtime,
    cache::{Cache, Manifest, VARIANT},
    program::{Code, Program, first_memory, load_module, store_memory},
    report,
};
use crate::{
    Error,
    error::cause,
    machine::wasi::{self, Wasi},
    memory::WASM_PAGE,
    settings,
};

/// It comes first on the search path.
const DIRECTORY: &str = "/usr/local/bin";

impl Runtime {
    /// This runtime with the module `wasm` as the command `name`. It is compiled once, into the cache in `directory`.
    pub fn with_command(
        &self,
        directory: &Path,
        name: &str,
        wasm: &[u8],
        progress: Option<&ProgressCallback>,
    ) -> Result<Self, Error> {
        let (engine, mut hasher) = (settings::engine_for_commands()?, DefaultHasher::new());
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let key = format!(
            "{VARIANT}command-{}-{:016x}-",
            sha256(wasm),
            hasher.finish()
        );
        let refused = |error| Error::NotACommand(name.to_owned(), cause(error));
        let cache = Cache::open(directory, Access::Private, &self.guests)?.for_variant(&key);
        let manifest = cache.manifest_or(|| {
            report(progress, format!("compiling {name}"), 0, 1);
            let code = cache.keep(key.as_bytes(), || {
                settings::compile(engine, wasm).map_err(refused)
            });
            report(progress, "ready", 1, 1);
            // It fills its memory itself.
            let (code, memory) = (code?, store_memory(&cache, &[], WASM_PAGE)?);
            let manifest = Manifest {
                image: code,
                code: BTreeMap::new(),
                memories: [(String::new(), memory)].into(),
            };
            cache.publish(&manifest)?;
            Ok(manifest)
        })?;
        let module = load_module(engine, cache.file(&manifest.image)?)
            .map_err(|error| Error::Load(cause(error)))?;
        let code = Code::Wasi(link(&module).map_err(refused)?);

        let (program, mut layer) = (format!("wasi {name}"), ImageBuilder::layer());
        let path = format!("{DIRECTORY}/{name}");
        layer.add(
            path.as_bytes(),
            mode::FILE | 0o755,
            format!("\x7ffumehood {program}\n").into(),
        );
        let mut runtime = self.with_layer(layer.finish());
        runtime.names = self.names.iter().cloned().chain([program]).collect();
        for memory in manifest.memories.values() {
            let (code, memory) = (code.clone(), first_memory(&cache, memory)?);
            runtime.programs.push(Program { code, memory });
        }
        Ok(runtime)
    }
}

fn link(module: &Module) -> wasmtime::Result<InstancePre<Wasi>> {
    let starts = matches!(module.get_export("_start"), Some(ExternType::Func(_)));
    let has_memory = matches!(module.get_export("memory"), Some(ExternType::Memory(_)));
    wasmtime::ensure!(starts && has_memory, "it must export `_start` and `memory`");
    wasi::linker(module.engine())?.instantiate_pre(module)
}
