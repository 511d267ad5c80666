//! The directory of compiled code.
//!
//! Its files are native code that this process will run, so nobody else may be able to write them.
//! Each is named after its input and its checksum, and appears whole or not at all. A manifest lists
//! the files for one bundle and engine.

mod prune;
mod seed;

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, Metadata, Permissions},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use fumehood_kernel::ImageBuilder;
use memmap2::Mmap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::seed::seed_caches_from;
use super::Guests;
use crate::{CacheError, Error, settings};

/// The sources that decide what the files hold, so that a change to one of them starts a new manifest.
const SOURCES: [&str; 4] = [
    include_str!("mod.rs"),
    include_str!("../compile.rs"),
    include_str!("../packages.rs"),
    include_str!("../../memory/image.rs"),
];
const LOCK: &str = "lock";
const PARTIAL: &str = ".partial";
/// How the manifests that have an operator's packages begin.
pub const VARIANT: &str = "packages-";

/// Who may read the directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Only this user.
    Private,
    /// Any user.
    Shared,
}

/// File names.
#[derive(Clone, Deserialize, Serialize)]
pub struct Manifest {
    pub image: String,
    /// Compiled code, by program.
    pub code: BTreeMap<String, String>,
    /// First memories, by program.
    pub memories: BTreeMap<String, StoredMemory>,
}

/// A memory of `size` bytes, of which the file holds those from `start` on that are not all zero.
#[derive(Clone, Deserialize, Serialize)]
pub struct StoredMemory {
    pub file: String,
    pub start: usize,
    pub size: usize,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    manifest: Manifest,
    /// What the file system said of each file when its checksum last held. While it says the same,
    /// the file has not been touched and need not be read again.
    stamps: Vec<[i64; 4]>,
}

pub struct Cache {
    directory: PathBuf,
    engine_key: u64,
    manifest_name: String,
}

impl Manifest {
    fn files(&self) -> impl Iterator<Item = &String> {
        let memories = self.memories.values().map(|it| &it.file);
        self.code.values().chain(memories).chain([&self.image])
    }
}

fn is_trusted(metadata: &Metadata) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid())
        && metadata.mode() & 0o022 == 0
}

impl Cache {
    pub fn open(directory: &Path, access: Access, guests: &Guests) -> Result<Self, Error> {
        let directory =
            Self::make(directory, access).map_err(|it| Error::Cache(directory.into(), it))?;
        let mut hasher = DefaultHasher::new();
        let compiler = settings::engine()?.precompile_compatibility_hash();
        (fumehood_meter::SOURCE_DIGEST, compiler).hash(&mut hasher);
        let engine_key = hasher.finish();
        // An empty image shows the format of all.
        (
            env!("CARGO_PKG_VERSION"),
            SOURCES,
            ImageBuilder::new().finish(),
        )
            .hash(&mut hasher);
        Ok(Self {
            directory,
            engine_key,
            manifest_name: format!("{:.16}-{:016x}.json", guests.key, hasher.finish()),
        })
    }

    fn make(directory: &Path, access: Access) -> Result<PathBuf, CacheError> {
        let mode = if access == Access::Shared {
            0o755
        } else {
            0o700
        };
        let made = DirBuilder::new()
            .recursive(true)
            .mode(mode)
            .create(directory);
        let metadata = made
            .and_then(|()| fs::metadata(directory))
            .map_err(CacheError::Make)?;
        if !is_trusted(&metadata) {
            return Err(CacheError::Untrusted);
        }
        if access == Access::Shared && metadata.mode() & mode != mode {
            fs::set_permissions(directory, Permissions::from_mode(mode))
                .map_err(CacheError::Make)?;
        }
        std::path::absolute(directory).map_err(CacheError::Make)
    }

    fn error(&self, kind: fn(io::Error) -> CacheError) -> impl Fn(io::Error) -> Error {
        move |source| Error::Cache(self.directory.clone(), kind(source))
    }

    /// The same directory, with a manifest of its own for an operator's additions.
    pub fn for_variant(mut self, prefix: &str) -> Self {
        self.manifest_name.insert_str(0, prefix);
        self
    }

    pub fn file(&self, name: &str) -> Result<File, Error> {
        self.trusted_file(name)
            .map_err(self.error(CacheError::Read))
    }

    #[expect(unsafe_code)]
    pub fn map(&self, file: &File) -> Result<Mmap, Error> {
        // SAFETY: the cache never changes a file in place, and only this user or root could.
        unsafe { Mmap::map(file) }.map_err(self.error(CacheError::Read))
    }

    fn trusted_file(&self, name: &str) -> io::Result<File> {
        let file = File::open(self.directory.join(name))?;
        if is_trusted(&file.metadata()?) {
            Ok(file)
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }

    /// Keeps other processes from compiling the same code, and removes what a killed one left.
    fn lock(&self) -> Result<File, Error> {
        let kind = |error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                CacheError::ReadOnly(error)
            }
            _ => CacheError::Write(error),
        };
        let lock = File::create(self.directory.join(LOCK)).map_err(self.error(kind))?;
        let tidy = || {
            lock.lock()?;
            (self.names_from(PARTIAL)?.iter())
                .try_for_each(|name| fs::remove_file(self.directory.join(name)))
        };
        tidy().map_err(self.error(CacheError::Write))?;
        Ok(lock)
    }

    fn names_from(&self, prefix: &str) -> io::Result<Vec<String>> {
        let names = fs::read_dir(&self.directory)?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Ok(names.filter(|name| name.starts_with(prefix)).collect())
    }

    /// The manifest, which `make` makes and publishes under the lock if it is not there.
    pub fn manifest_or(
        &self,
        make: impl FnOnce() -> Result<Manifest, Error>,
    ) -> Result<Manifest, Error> {
        if let Some(manifest) = self.manifest() {
            return Ok(manifest);
        }
        let _one_at_a_time = self.lock()?;
        if let Some(manifest) = self.manifest() {
            return Ok(manifest);
        }
        self.sow();
        self.manifest().map_or_else(make, Ok)
    }

    /// `None` if the manifest or any of its files is missing or damaged.
    fn manifest(&self) -> Option<Manifest> {
        let mut text = String::new();
        self.trusted_file(&self.manifest_name)
            .ok()?
            .read_to_string(&mut text)
            .ok()?;
        let (checksum, json) = text.split_once('\n')?;
        (checksum == checksum_of(json.as_bytes())).then_some(())?;
        let Stored { manifest, stamps } = serde_json::from_str(json).ok()?;
        if self.stamps(&manifest).ok()? != stamps {
            manifest
                .files()
                .all(|name| self.is_whole(name))
                .then_some(())?;
            // A read-only copy is simply checked again next time.
            let _ = self.publish(&manifest);
        }
        Some(manifest)
    }

    fn stamps(&self, manifest: &Manifest) -> io::Result<Vec<[i64; 4]>> {
        let stamp = |it: Metadata| {
            [
                it.ino().cast_signed(),
                it.size().cast_signed(),
                it.ctime(),
                it.ctime_nsec(),
            ]
        };
        manifest
            .files()
            .map(|name| fs::metadata(self.directory.join(name)).map(stamp))
            .collect()
    }

    fn is_whole(&self, name: &str) -> bool {
        let (mut checksum, mut buffer) = (crc32fast::Hasher::new(), vec![0; 256 << 10]);
        let Ok(mut file) = self.trusted_file(name) else {
            return false;
        };
        loop {
            match file.read(&mut buffer) {
                Ok(0) => return name.ends_with(&format!("-{:08x}", checksum.finalize())),
                Ok(count) => checksum.update(&buffer[..count]),
                Err(_) => return false,
            }
        }
    }

    /// The name of the file that `make` makes of `input`, which is not called if that is here already.
    pub fn keep(
        &self,
        input: &[u8],
        make: impl FnOnce() -> Result<Vec<u8>, Error>,
    ) -> Result<String, Error> {
        let digest = Sha256::new()
            .chain_update(self.engine_key.to_le_bytes())
            .chain_update(input)
            .finalize();
        let key = hex::encode(&digest[..16]);
        if let Some(name) = self
            .names_from(&key)
            .map_err(self.error(CacheError::Read))?
            .into_iter()
            .find(|name| self.is_whole(name))
        {
            return Ok(name);
        }
        let content = make()?;
        let name = format!("{key}-{}", checksum_of(&content));
        self.write(&name, &content)
            .map_err(self.error(CacheError::Write))?;
        Ok(name)
    }

    pub fn publish(&self, manifest: &Manifest) -> Result<(), Error> {
        self.write_manifest(manifest)
            .map_err(self.error(CacheError::Write))
    }

    fn write_manifest(&self, manifest: &Manifest) -> io::Result<()> {
        let json = serde_json::to_string(&Stored {
            manifest: manifest.clone(),
            stamps: self.stamps(manifest)?,
        })?;
        self.write(
            &self.manifest_name,
            format!("{}\n{json}", checksum_of(json.as_bytes())).as_bytes(),
        )
    }

    fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let mut file = tempfile::Builder::new()
            .prefix(PARTIAL)
            .tempfile_in(&self.directory)?;
        file.write_all(content)?;
        // The directory's mode decides who can read. A stamp must never vouch for unwritten data.
        file.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        file.as_file().sync_data()?;
        file.persist(self.directory.join(name))?;
        Ok(())
    }
}

fn checksum_of(content: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(content))
}
