//! Fills the cache: compiles each program, and takes Python's snapshot.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use wasmtime::{Engine, Result, format_err};

use super::{
    Runtime, bundle,
    cache::{Cache, Manifest},
    rewrite,
};
use crate::{
    Limits,
    backend::{
        OutputSink, Stream,
        wasm::{
            Progress, ProgressCallback,
            kernel::fs::FileSystem,
            machine::{Job, Machine},
            sandbox,
        },
    },
};

/// The names in `runtimes/recipes/python.sh`.
pub const PYTHON: &str = "python";
const COLD_PYTHON: &str = "python cold";

pub fn all(engine: &Engine, cache: &Cache, progress: Option<ProgressCallback>) -> Result<Manifest> {
    let report = |step: String, done, total| {
        progress.iter().for_each(|it| {
            it(&Progress {
                step: step.clone(),
                done,
                total,
            })
        })
    };
    report("unpacking the guests".into(), 0, 1);
    let contents = bundle::unpack()?;
    // Compile time goes with size, and the snapshot takes about as long as this much code.
    let total = contents.programs.values().map(Vec::len).sum::<usize>() + (1 << 20);
    let compiled = |module: &[u8]| cache.keep(module, || engine.precompile_module(module));

    let image = cache.keep(&contents.image, || Ok(contents.image.clone()))?;
    let (mut manifest, mut done) = (
        Manifest {
            image,
            programs: BTreeMap::new(),
        },
        0,
    );
    for (name, program) in &contents.programs {
        report(format!("compiling {name}"), done, total);
        let [code, memory] = rewrite::split(program)?;
        let code = cache.keep(&code, || {
            engine.precompile_module(&rewrite::stoppable(&code)?)
        })?;
        manifest
            .programs
            .insert(name.clone(), [code, compiled(&memory)?]);
        done += program.len();
    }

    report("starting Python".into(), done, total);
    let cold = manifest
        .programs
        .get(PYTHON)
        .ok_or_else(|| format_err!("the bundle of guests has no Python"))?
        .clone();
    let snapshot =
        rewrite::snapshot_module(&python_snapshot(Runtime::load(engine, cache, &manifest)?)?);
    manifest
        .programs
        .insert(PYTHON.into(), [cold[0].clone(), compiled(&snapshot)?]);
    manifest.programs.insert(COLD_PYTHON.into(), cold);
    cache.publish(&manifest)?;
    if let Err(error) = cache.prune() {
        tracing::warn!(%error, "cannot remove old compiled code");
    }
    report("ready".into(), total, total);
    Ok(manifest)
}

#[derive(Default)]
struct Transcript(Mutex<Vec<u8>>);

impl OutputSink for Transcript {
    fn write(&self, _: Stream, bytes: &[u8]) {
        self.0.lock().extend(bytes);
    }
}

/// A machine for a command of our own, with no session's files in reach.
pub fn sealed_machine(
    runtime: Arc<Runtime>,
    command: &str,
    variables: &[(String, String)],
    limits: Limits,
    output: Arc<dyn OutputSink>,
) -> Result<Machine> {
    let job = Job {
        command: command.split(' ').map(Into::into).collect(),
        environment: sandbox::environment(variables),
        fs: FileSystem::new(runtime.image.clone(), None, None),
        limits,
        stop_on_violation: true,
        output,
        cancel: Default::default(),
    };
    Machine::new(runtime, job)
}

/// Python's memory once it has started and preloaded its modules.
fn python_snapshot(runtime: Arc<Runtime>) -> Result<Vec<u8>> {
    let transcript = Arc::new(Transcript::default());
    let mut limits = Limits::default();
    limits.timeout = Duration::from_secs(600);
    let command = "/usr/bin/python3 --fumehood-snapshot";
    sealed_machine(runtime, command, &[], limits, transcript.clone())?
        .run_to_snapshot()
        .map_err(|error| {
            format_err!(
                "Python did not start: {error}\n{}",
                String::from_utf8_lossy(&transcript.0.lock())
            )
        })
}
