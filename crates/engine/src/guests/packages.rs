//! The operator's packages as a cached layer of the image, with their bytecode, and a snapshot of Python
//! that has imported some. Their code only ever runs, or is compiled, inside the sandbox.

use std::{
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::{Result, bail, error::Context, format_err};

use super::{
    Access, Runtime,
    cache::{Cache, Manifest, VARIANT},
    compile::{PYTHON, sealed_machine},
    components, rewrite,
};
use crate::{
    Limits,
    backend::{
        BackendError, Extensions, OutputSink, Stream,
        wasm::{
            Progress, ProgressCallback,
            kernel::{abi::mode, fs::image::ImageBuilder},
            machine::Machine,
        },
    },
    digest::{sha256, sha256_of_parts},
    extension::packages::{Listing, script_body},
    text::shorten,
};

const SITE: &str = "/usr/lib/python3.13/site-packages";
/// Holds the hash of the packages' files, for the record.
pub const DIGEST_PATH: &[u8] = b"/usr/share/fumehood/packages-sha256";
/// Changes with what a layer holds.
const FORMAT: &str = "1";
const MAX_COMPILERS: usize = 8;

/// `base` with the packages and the preloaded imports of `extensions`, from the cache in `directory`.
pub async fn with_packages(
    base: Arc<Runtime>,
    directory: &Path,
    extensions: Arc<Extensions>,
    progress: Option<ProgressCallback>,
) -> Result<Arc<Runtime>, BackendError> {
    let directory = directory.to_owned();
    let work = move || load_or_make(&base, &directory, &extensions, progress);
    super::on_own_thread("fumehood-packages", "preparing the packages", work).await
}

fn load_or_make(
    base: &Runtime,
    directory: &Path,
    extensions: &Extensions,
    progress: Option<ProgressCallback>,
) -> Result<Arc<Runtime>> {
    let source = extensions.packages().unwrap_or(Path::new(""));
    let unreadable = || format!("cannot read the packages in {}", source.display());
    let listing = extensions.packages().map(Listing::of).transpose();
    let listing = listing.with_context(unreadable)?;
    let place = sha256(source.as_os_str().as_bytes());
    let stamp = sha256_of_parts(&[FORMAT, listing.as_ref().map_or("", |it| &it.stamp)]);
    let family = format!("{VARIANT}{place:.16}-");
    let generation = format!("{family}{stamp:.16}-");
    let preload = extensions.preload.join(" ");
    let variant = format!("{generation}{:.16}-", sha256(preload.as_bytes()));

    let engine = base.linker.engine();
    let cache = Cache::open(directory, Access::Private, engine)?.for_variant(&variant);
    if let Some(manifest) = cache.manifest() {
        return load(base, &cache, &manifest);
    }
    let _one_at_a_time = cache.lock()?;
    if let Some(manifest) = cache.manifest() {
        return load(base, &cache, &manifest);
    }
    let report = |step: &str, done| {
        let (step, total) = (step.to_owned(), 4);
        if let Some(callback) = &progress {
            callback(&Progress { step, done, total });
        }
    };
    // Bytecode outlasts a rebuild of the guests, as long as Python's version stays.
    let python = components()?.into_iter().find(|it| it.name == "cpython");
    let key = format!("{generation}{}", python.context("no Python")?.version);
    let image = cache.keep(key.as_bytes(), || match &listing {
        Some(listing) => {
            report("compiling the packages", 0);
            with_bytecode(base, sources(listing).with_context(unreadable)?)
        }
        None => Ok(ImageBuilder::layer().finish()),
    })?;
    report("importing the packages", 3);
    let cold = base.with_image(base.image.under(Runtime::map(&cache, &image)?));
    let snapshot = rewrite::snapshot_module(&snapshot(Arc::new(cold), &preload)?);
    let memory = cache.keep(&snapshot, || engine.precompile_module(&snapshot))?;
    let manifest = Manifest {
        image,
        programs: [(PYTHON.to_owned(), [memory.clone(), memory])].into(),
    };
    cache.publish(&manifest)?;
    cache.remove_variants(|name| name.starts_with(&family) && !name.starts_with(&generation));
    if let Err(error) = cache.prune() {
        tracing::warn!(%error, "cannot remove old compiled code");
    }
    report("ready", 4);
    load(base, &cache, &manifest)
}

/// Of the manifest's pair of files, only the memory is used: the code is the base's.
fn load(base: &Runtime, cache: &Cache, manifest: &Manifest) -> Result<Arc<Runtime>> {
    let [_, memory] = manifest.programs.get(PYTHON).context("no snapshot")?;
    let runtime = base.with_image(base.image.under(Runtime::map(cache, &manifest.image)?));
    Ok(Arc::new(runtime.with_memory(PYTHON, cache, memory)?))
}

fn sources(listing: &Listing) -> Result<ImageBuilder> {
    let (mut layer, mut digest) = (ImageBuilder::layer(), Sha256::new());
    for entry in &listing.entries {
        let (name, metadata) = (entry.path.as_os_str().as_bytes(), &entry.metadata);
        // Native code cannot be loaded, and bytecode is made afresh.
        if metadata.is_file() && (name.ends_with(b".so") || name.ends_with(b".pyc")) {
            continue;
        }
        let content = listing.content(entry)?;
        for part in [name, &content] {
            digest.update((part.len() as u64).to_le_bytes());
            digest.update(part);
        }
        if let Some((command, body)) = name.strip_prefix(b"bin/").zip(script_body(&content)) {
            let script = [b"#!/usr/bin/python3", body].concat();
            layer.add(
                &[b"/usr/local/bin/", command].concat(),
                mode::FILE | 0o555,
                script,
            );
            continue;
        }
        let mode = match metadata.mode() & mode::TYPE {
            mode::LINK => mode::LINK | 0o777,
            mode::DIRECTORY => mode::DIRECTORY | 0o755,
            _ => mode::FILE | 0o644,
        };
        layer.add(&[SITE.as_bytes(), b"/", name].concat(), mode, content);
    }
    let digest = hex::encode(digest.finalize());
    layer.add(DIGEST_PATH, mode::FILE | 0o644, digest.into());
    Ok(layer)
}

fn with_bytecode(base: &Runtime, mut layer: ImageBuilder) -> Result<Vec<u8>> {
    let runtime = Arc::new(base.with_image(base.image.under(layer.clone().finish())));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let shares = cores.min(MAX_COMPILERS);
    let compile = |share: usize| {
        let arguments = format!("/usr/bin/python3 -m _fumehood.bytecode {SITE} {share} {shares}");
        let (machine, transcript) = machine(runtime.clone(), &arguments, &[])?;
        let ran = machine.run_to_success();
        ran.map_err(|error| transcript.explain("the packages cannot be compiled", &error))?;
        Ok(std::mem::take(&mut *transcript.stdout.lock()))
    };
    let outputs: Result<Vec<Vec<u8>>> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..shares)
            .map(|it| scope.spawn(move || compile(it)))
            .collect();
        let stopped = |_| Err(format_err!("compiling the packages stopped unexpectedly"));
        threads
            .into_iter()
            .map(|it| it.join().unwrap_or_else(stopped))
            .collect()
    });
    for output in outputs? {
        let mut rest = &output[..];
        while !rest.is_empty() {
            let (path, code) = (field(&mut rest)?, field(&mut rest)?);
            if !path.starts_with(SITE.as_bytes()) || !path.ends_with(b".pyc") {
                bail!("the compiler of the packages named a stray file");
            }
            layer.add(path, mode::FILE | 0o644, code.to_vec());
        }
    }
    Ok(layer.finish())
}

/// Takes a length, and that many bytes.
fn field<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let cut = "the compiler of the packages was cut short";
    let (length, tail) = rest.split_first_chunk().context(cut)?;
    let length = u32::from_le_bytes(*length) as usize;
    let (field, tail) = tail.split_at_checked(length).context(cut)?;
    *rest = tail;
    Ok(field)
}

fn snapshot(runtime: Arc<Runtime>, preload: &str) -> Result<Vec<u8>> {
    let variables = [("FUMEHOOD_PRELOAD".to_owned(), preload.to_owned())];
    let command = "/usr/libexec/python-cold --fumehood-snapshot";
    let (machine, transcript) = machine(runtime, command, &variables)?;
    let what = format!("Python cannot start with these packages and preload [{preload}]");
    (machine.run_to_snapshot()).map_err(|error| transcript.explain(&what, &error))
}

fn machine(
    runtime: Arc<Runtime>,
    command: &str,
    variables: &[(String, String)],
) -> Result<(Machine, Arc<Transcript>)> {
    let transcript = Arc::new(Transcript::default());
    let mut limits = Limits::default();
    (limits.timeout, limits.memory) = (Duration::from_secs(1800), 1 << 30);
    let machine = sealed_machine(runtime, command, variables, limits, transcript.clone())?;
    Ok((machine, transcript))
}

#[derive(Default)]
struct Transcript {
    stdout: Mutex<Vec<u8>>,
    stderr: Mutex<Vec<u8>>,
}

impl Transcript {
    /// The last line of a traceback says what an operator needs.
    fn explain(&self, what: &str, error: &wasmtime::Error) -> wasmtime::Error {
        let stderr = self.stderr.lock();
        match String::from_utf8_lossy(&stderr).lines().last() {
            Some(line) => format_err!("{what}: {}", shorten(line, 500)),
            None => format_err!("{what}: {error}"),
        }
    }
}

impl OutputSink for Transcript {
    fn write(&self, stream: Stream, bytes: &[u8]) {
        let (mut kept, limit) = match stream {
            Stream::Stdout => (self.stdout.lock(), 1 << 28),
            Stream::Stderr => (self.stderr.lock(), 1 << 20),
        };
        if kept.len() < limit {
            kept.extend(bytes);
        }
    }
}
