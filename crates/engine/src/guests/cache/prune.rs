//! Removes what the cache no longer needs.

use std::{fs, io, time::Duration};

use super::{Cache, Stored, VARIANT};

/// Several versions may share a directory. These many of the newest stay, and so does all that is recent.
const KEPT_VERSIONS: usize = 3;
/// Likewise for the manifests that have an operator's packages.
const KEPT_VARIANTS: usize = 16;
const RECENT: Duration = Duration::from_secs(24 * 60 * 60);

/// Whether `name` is two groups of hexadecimal digits of these lengths, as our names are.
fn has_shape(name: &str, lengths: [usize; 2]) -> bool {
    name.split('-').map(str::len).eq(lengths)
        && name.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit())
}

impl Cache {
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

    /// Removes the files of old versions, and nothing that is not named like ours. Needs the lock.
    /// A process that runs such a version has its files open already.
    pub fn prune(&self) {
        if let Err(error) = self.remove_old_versions() {
            tracing::warn!(%error, "cannot remove old compiled code");
        }
    }

    fn remove_old_versions(&self) -> io::Result<()> {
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
}
