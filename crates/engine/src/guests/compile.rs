//! Fills the cache: meters and compiles each program, and takes Python's snapshot.

use std::collections::BTreeMap;

use super::{
    Guests, ProgressCallback, Runtime,
    cache::{Cache, Manifest},
    program::store_memory,
    report,
    sealed::Command,
};
use crate::{Error, error::cause, settings};

/// The names in `runtimes/recipes/python/build.sh`.
pub const PYTHON: &str = "python";
const COLD_PYTHON: &str = "python cold";

pub fn all(
    guests: &Guests,
    cache: &Cache,
    progress: Option<&ProgressCallback>,
) -> Result<Manifest, Error> {
    report(progress, "unpacking the guests", 0, 1);
    let (contents, engine) = (guests.unpack()?, settings::engine()?);
    // Compile time goes with size, and the snapshot takes about as long as this much code.
    let total = contents.programs.values().map(Vec::len).sum::<usize>() + (1 << 20);
    let image = contents.image.finish();
    let mut manifest = Manifest {
        image: cache.keep(&image, || Ok(image.clone()))?,
        code: BTreeMap::new(),
        memories: BTreeMap::new(),
    };
    let mut done = 0;
    for (name, wasm) in &contents.programs {
        report(progress, format!("compiling {name}"), done, total);
        let prepared =
            fumehood_meter::prepare(wasm).map_err(|error| Error::Meter(name.clone(), error))?;
        let code = cache.keep(&prepared.code, || {
            let compiled = settings::compile(engine, &prepared.code);
            compiled.map_err(|error| Error::Compile(name.clone(), cause(error)))
        })?;
        let memory = store_memory(cache, &prepared.memory, prepared.initial_bytes as usize)?;
        manifest.code.insert(name.clone(), code);
        manifest.memories.insert(name.clone(), memory);
        done += wasm.len();
    }
    if let Some(code) = manifest.code.get(PYTHON).cloned() {
        report(progress, "starting Python", done, total);
        let command = Command::new(
            "/usr/bin/python3 --fumehood-snapshot",
            "Python did not start",
        );
        let snapshot = command.snapshot(Runtime::load(guests, cache, &manifest)?)?;
        let snapshot = store_memory(cache, &snapshot, snapshot.len())?;
        let cold = manifest.memories.insert(PYTHON.into(), snapshot);
        manifest
            .memories
            .extend(cold.map(|cold| (COLD_PYTHON.into(), cold)));
        manifest.code.insert(COLD_PYTHON.into(), code);
    }
    cache.publish(&manifest)?;
    cache.prune();
    report(progress, "ready", total, total);
    Ok(manifest)
}
