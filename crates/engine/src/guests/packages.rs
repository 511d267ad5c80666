//! The operator's packages as a cached layer of the image, with their bytecode, and a snapshot of Python
//! that has imported some. Their code only ever runs, or is compiled, inside the sandbox.

use std::{
    collections::BTreeMap, io, os::unix::ffi::OsStrExt, panic::resume_unwind, path::Path, sync::Arc,
};

use fumehood_kernel::{ImageBuilder, abi::mode};
use fumehood_types::{
    cores,
    digest::{sha256, sha256_of_parts},
};

use super::{
    Access, ProgressCallback, Runtime,
    cache::{Cache, Manifest, VARIANT},
    compile::PYTHON,
    program::{first_memory, store_memory},
    report,
    sealed::Command,
};
use crate::Error;

/// Where the packages' modules go.
pub const SITE_PACKAGES: &str = "/usr/lib/python3.13/site-packages";
const MAX_COMPILERS: usize = 8;
const STEPS: usize = 4;

/// What an operator adds to Python.
pub struct Packages<'a> {
    /// The host's directory of packages, or an empty path.
    pub directory: &'a Path,
    /// Changes whenever what `files` gives would.
    pub stamp: &'a str,
    /// Reads the packages into a layer. It is `None` if there are none, and not called if they are cached.
    pub files: Option<&'a dyn Fn() -> io::Result<ImageBuilder>>,
    /// The modules to import before the snapshot.
    pub preload: &'a [String],
}

impl Runtime {
    /// This runtime with `packages`, from the cache in `directory`. Making them can take minutes.
    pub fn with_packages(
        &self,
        directory: &Path,
        packages: &Packages,
        progress: Option<&ProgressCallback>,
    ) -> Result<Self, Error> {
        let place = sha256(packages.directory.as_os_str().as_bytes());
        let stamp = sha256_of_parts(&[include_str!("packages.rs"), packages.stamp]);
        let family = format!("{VARIANT}{place:.16}-");
        let generation = format!("{family}{stamp:.16}-");
        let variant = format!(
            "{generation}{:.16}-",
            sha256(packages.preload.join(" ").as_bytes())
        );
        let cache = Cache::open(directory, Access::Private, &self.guests)?.for_variant(&variant);
        let manifest = cache.manifest_or(|| {
            let manifest = self.make(&cache, packages, &generation, progress)?;
            cache.publish(&manifest)?;
            cache.remove_variants(|name| {
                name.starts_with(&family) && !name.starts_with(&generation)
            });
            cache.prune();
            report(progress, "ready", STEPS, STEPS);
            Ok(manifest)
        })?;
        let mut runtime = self.with_layer(cache.map(&cache.file(&manifest.image)?)?);
        for (name, program) in self.names.iter().zip(&mut runtime.programs) {
            if let Some(memory) = manifest.memories.get(name) {
                program.memory = first_memory(&cache, memory)?;
            }
        }
        Ok(runtime)
    }

    fn make(
        &self,
        cache: &Cache,
        packages: &Packages,
        generation: &str,
        progress: Option<&ProgressCallback>,
    ) -> Result<Manifest, Error> {
        // Bytecode outlasts a rebuild of the guests, as long as Python's version stays.
        let python = self
            .guests
            .bundle
            .components()?
            .into_iter()
            .find(|it| it.name == "cpython");
        let key = format!(
            "{generation}{}",
            python.map(|it| it.version).unwrap_or_default()
        );
        let image = cache.keep(key.as_bytes(), || match packages.files {
            Some(files) => {
                report(progress, "compiling the packages", 0, STEPS);
                self.with_bytecode(
                    files().map_err(|error| Error::Packages(packages.directory.into(), error))?,
                )
            }
            None => Ok(ImageBuilder::layer().finish()),
        })?;
        report(progress, "importing the packages", STEPS - 1, STEPS);
        let preload = packages.preload.join(" ");
        let purpose = format!("Python cannot start with these packages and preload [{preload}]");
        let mut command = Command::new("/usr/libexec/python-cold --fumehood-snapshot", &purpose);
        command.variables.push(("FUMEHOOD_PRELOAD".into(), preload));
        let snapshot =
            command.snapshot(Arc::new(self.with_layer(cache.map(&cache.file(&image)?)?)))?;
        Ok(Manifest {
            image,
            code: BTreeMap::new(),
            memories: [(
                PYTHON.into(),
                store_memory(cache, &snapshot, snapshot.len())?,
            )]
            .into(),
        })
    }

    fn with_bytecode(&self, mut layer: ImageBuilder) -> Result<Vec<u8>, Error> {
        const PURPOSE: &str = "the packages cannot be compiled";
        let runtime = Arc::new(self.with_layer(layer.clone().finish()));
        let shares = cores().min(MAX_COMPILERS);
        let compile = |share: usize| {
            let line =
                format!("/usr/bin/python3 -m _fumehood.bytecode {SITE_PACKAGES} {share} {shares}");
            Command::new(&line, PURPOSE).output(runtime.clone())
        };
        let outputs: Result<Vec<Vec<u8>>, Error> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..shares)
                .map(|it| scope.spawn(move || compile(it)))
                .collect();
            (threads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic))))
            .collect()
        });
        for output in outputs? {
            let mut rest = &output[..];
            while !rest.is_empty() {
                let is_bytecode = |path: &&[u8]| {
                    path.starts_with(SITE_PACKAGES.as_bytes()) && path.ends_with(b".pyc")
                };
                let file = field(&mut rest).filter(is_bytecode).zip(field(&mut rest));
                let (path, code) = file.ok_or_else(|| Error::Command {
                    purpose: PURPOSE.into(),
                    reason: "their compiler was cut short, or named a stray file".into(),
                })?;
                layer.add(path, mode::FILE | 0o644, code.to_vec());
            }
        }
        Ok(layer.finish())
    }
}

/// Takes a length, and that many bytes.
fn field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, tail) = rest.split_first_chunk()?;
    let field;
    (field, *rest) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(field)
}
