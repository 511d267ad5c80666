//! The directory of compiled code.
//!
//! Its files are native code that this process will run, so nobody else may be able to write them.
//! Each is named after its input and its checksum, and appears whole or not at all. A manifest lists
//! the files for one bundle and engine.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, Metadata, Permissions},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wasmtime::{Engine, Result, bail, error::Context};

use super::bundle;

/// Changes with the layout of the directory or of a file in it, and with how programs are rewritten or a
/// snapshot is taken.
const FORMAT: u32 = 3;
const PARTIAL: &str = ".partial";
/// Several versions may share a directory. These many of the newest stay, and so does all that is recent.
const KEPT_VERSIONS: usize = 3;
/// Likewise for the manifests that have an operator's packages.
const KEPT_VARIANTS: usize = 16;
pub const VARIANT: &str = "packages-";
const RECENT: Duration = Duration::from_secs(24 * 60 * 60);

/// Who may read the directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Private,
    Shared,
}

/// File names.
#[derive(Clone, Deserialize, Serialize)]
pub struct Manifest {
    pub image: String,
    /// Code and memory, by program.
    pub programs: BTreeMap<String, [String; 2]>,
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
        self.programs.values().flatten().chain([&self.image])
    }
}

fn is_trusted(metadata: &Metadata) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid())
        && metadata.mode() & 0o022 == 0
}

/// Whether `name` is two groups of hexadecimal digits of these lengths, as our names are.
fn has_shape(name: &str, lengths: [usize; 2]) -> bool {
    name.split('-').map(str::len).eq(lengths)
        && name.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit())
}

impl Cache {
    pub fn open(directory: &Path, access: Access, engine: &Engine) -> Result<Self> {
        let mode = if access == Access::Shared {
            0o755
        } else {
            0o700
        };
        DirBuilder::new()
            .recursive(true)
            .mode(mode)
            .create(directory)
            .context("cannot make the directory")?;
        let metadata = fs::metadata(directory)?;
        if !is_trusted(&metadata) {
            bail!(
                "another user could write the directory; run `chmod go-w` on it, or choose one of your own"
            );
        }
        if access == Access::Shared && metadata.mode() & mode != mode {
            fs::set_permissions(directory, Permissions::from_mode(mode))?;
        }
        let mut hasher = DefaultHasher::new();
        (
            FORMAT,
            env!("CARGO_PKG_VERSION"),
            engine.precompile_compatibility_hash(),
        )
            .hash(&mut hasher);
        let engine_key = hasher.finish();
        let manifest_name = format!("{}-{engine_key:016x}.json", &bundle::SHA256[..16]);
        Ok(Self {
            directory: std::path::absolute(directory)?,
            engine_key,
            manifest_name,
        })
    }

    /// The same directory, with a manifest of its own for an operator's additions.
    pub fn for_variant(mut self, prefix: &str) -> Self {
        self.manifest_name.insert_str(0, prefix);
        self
    }

    /// Removes the variants whose manifests' names are stale, with the files that only they use.
    pub fn remove_variants(&self, is_stale: impl Fn(&str) -> bool) {
        let files_of = |name: &String| {
            let text = fs::read_to_string(self.directory.join(name)).ok()?;
            let stored: Stored = serde_json::from_str(text.split_once('\n')?.1).ok()?;
            Some(stored.manifest.files().cloned().collect::<Vec<_>>())
        };
        let names = self.names_from("").unwrap_or_default().into_iter();
        let manifests = names.filter(|name| name.ends_with(".json"));
        let (stale, live): (Vec<_>, Vec<_>) = manifests.partition(|name| is_stale(name));
        let used: Vec<_> = live.iter().filter_map(files_of).flatten().collect();
        let files: Vec<_> = stale.iter().filter_map(files_of).flatten().collect();
        for name in stale.iter().chain(&files) {
            if !used.contains(name) && !name.contains('/') {
                // What stays only takes room.
                let _ = fs::remove_file(self.directory.join(name));
            }
        }
    }

    pub fn file(&self, name: &str) -> io::Result<File> {
        let file = File::open(self.directory.join(name))?;
        if is_trusted(&file.metadata()?) {
            Ok(file)
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }

    /// Keeps other processes from compiling the same code, and removes what a killed one left.
    pub fn lock(&self) -> Result<File> {
        let advice = "it lacks code for this version and machine and cannot be written; run `fumehood prepare --dir` on it";
        let lock = File::create(self.directory.join("lock")).context(advice)?;
        lock.lock()?;
        for name in self.names_from(PARTIAL)? {
            fs::remove_file(self.directory.join(name))?;
        }
        Ok(lock)
    }

    /// Removes the files of old versions, and nothing that is not named like ours. Needs the lock.
    /// A process that runs such a version has its files open already.
    pub fn prune(&self) -> io::Result<()> {
        let age = |name: &str| {
            let metadata = fs::symlink_metadata(self.directory.join(name));
            let age = metadata.and_then(|it| it.modified()).map(|it| it.elapsed());
            age.ok().and_then(Result::ok).unwrap_or_default()
        };
        let is_manifest = |name: &str| {
            name.strip_suffix(".json")
                .is_some_and(|it| has_shape(it, [16, 16]))
        };
        let is_variant = |name: &str| name.starts_with(VARIANT) && name.ends_with(".json");
        let mut names = self.names_from("")?;
        names.retain(|name| is_manifest(name) || is_variant(name) || has_shape(name, [32, 8]));
        names.sort_by_cached_key(|name| age(name));
        // Read as text, since another version's manifest may have another format.
        let mut wanted = String::new();
        let versions = names.iter().filter(|name| is_manifest(name)).enumerate();
        let variants = names.iter().filter(|name| is_variant(name)).enumerate();
        for (index, name) in versions.chain(variants) {
            let kept = if is_variant(name) {
                KEPT_VARIANTS
            } else {
                KEPT_VERSIONS
            };
            if index < kept || age(name) < RECENT {
                wanted += name;
                wanted += &String::from_utf8_lossy(&fs::read(self.directory.join(name))?);
            }
        }
        names
            .iter()
            .filter(|name| age(name) >= RECENT && !wanted.contains(name.as_str()))
            .try_for_each(|name| fs::remove_file(self.directory.join(name)))
    }

    fn names_from(&self, prefix: &str) -> io::Result<Vec<String>> {
        let names = fs::read_dir(&self.directory)?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Ok(names.filter(|name| name.starts_with(prefix)).collect())
    }

    /// `None` if the manifest or any of its files is missing or damaged.
    pub fn manifest(&self) -> Option<Manifest> {
        let mut text = String::new();
        self.file(&self.manifest_name)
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
        let Ok(mut file) = self.file(name) else {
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
    pub fn keep(&self, input: &[u8], make: impl FnOnce() -> Result<Vec<u8>>) -> Result<String> {
        let digest = Sha256::new()
            .chain_update(self.engine_key.to_le_bytes())
            .chain_update(input)
            .finalize();
        let key = hex::encode(&digest[..16]);
        if let Some(name) = self
            .names_from(&key)?
            .into_iter()
            .find(|name| self.is_whole(name))
        {
            return Ok(name);
        }
        let content = make()?;
        let name = format!("{key}-{}", checksum_of(&content));
        self.write(&name, &content)?;
        Ok(name)
    }

    pub fn publish(&self, manifest: &Manifest) -> Result<()> {
        let json = serde_json::to_string(&Stored {
            manifest: manifest.clone(),
            stamps: self.stamps(manifest)?,
        })?;
        self.write(
            &self.manifest_name,
            format!("{}\n{json}", checksum_of(json.as_bytes())).as_bytes(),
        )
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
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
