//! The read-only files that every guest sees, as one file that is used in place.
//!
//! It holds a count, then a record for each entry, then keys and contents. A key is the parent's path,
//! a NUL and the name, so that sorted records keep a directory's children together.
//!
//! Such a file can lie over another as a layer: its entries win, and directories are merged.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use super::{
    DESCRIPTOR_LINKS, TERMINAL_DEVICES,
    path::{HOME, WORK_MOUNTS, parent_of},
};
use crate::{abi::mode, files::DEVICES};

/// Mode, then offset and length of the key, then of the content.
const RECORD_WORDS: usize = 5;

/// Directories that programs expect of a Linux, and make files in without making the directory first.
const USUAL_DIRECTORIES: [&str; 15] = [
    "/etc",
    "/media",
    "/opt",
    "/run",
    "/srv",
    "/usr/local/bin",
    "/usr/local/etc",
    "/usr/local/lib",
    "/usr/local/share",
    "/usr/local/src",
    "/usr/src",
    "/var/cache",
    "/var/lib",
    "/var/log",
    "/var/spool",
];

/// The read-only files, in one or more layers.
pub struct Image {
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    below: Option<Arc<Image>>,
    /// The index of this layer's first entry.
    first: usize,
    depth: u32,
}

/// A file, directory, link or device in an [`Image`].
pub struct ImageEntry<'a> {
    pub(crate) index: usize,
    /// Its type and permissions.
    pub mode: u32,
    /// How many layers lie below the one that holds it.
    pub(crate) depth: u32,
    key: &'a [u8],
    /// A file's bytes, a link's target or a device's name.
    pub content: &'a [u8],
}

fn key_of(path: &[u8]) -> Vec<u8> {
    match path.rsplit(|&byte| byte == b'/').next() {
        None | Some([]) => Vec::new(),
        Some(name) => [parent_of(path), b"\0", name].concat(),
    }
}

impl<'a> ImageEntry<'a> {
    /// The last name in its path.
    pub fn name(&self) -> &'a [u8] {
        self.key
            .rsplit(|&byte| byte == 0)
            .next()
            .unwrap_or_default()
    }

    pub(crate) fn kind(&self) -> u32 {
        self.mode & mode::TYPE
    }
}

impl Image {
    /// The image whose bytes an [`ImageBuilder`] gave.
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            bytes: Box::new(bytes),
            below: None,
            first: 0,
            depth: 0,
        }
    }

    /// This image with `layer` over it.
    pub fn under(self: &Arc<Self>, layer: impl AsRef<[u8]> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            below: Some(self.clone()),
            first: self.end(),
            depth: self.depth + 1,
            ..Self::new(layer)
        })
    }

    fn end(&self) -> usize {
        self.first + self.word(0).unwrap_or(0)
    }

    fn word(&self, index: usize) -> Option<usize> {
        let (words, _) = (*self.bytes).as_ref().as_chunks();
        Some(u32::from_le_bytes(*words.get(index)?) as usize)
    }

    pub(crate) fn entry(&self, index: usize) -> Option<ImageEntry<'_>> {
        let Some(own) = index.checked_sub(self.first) else {
            return self.below.as_ref()?.entry(index);
        };
        let field = |number| self.word(1 + own * RECORD_WORDS + number);
        let slice = |number| {
            (*self.bytes)
                .as_ref()
                .get(field(number)?..)?
                .get(..field(number + 1)?)
        };
        (index < self.end()).then_some(())?;
        Some(ImageEntry {
            index,
            mode: field(0)? as u32,
            depth: self.depth,
            key: slice(1)?,
            content: slice(3)?,
        })
    }

    /// The index of this layer's first entry whose key is not below `key`.
    fn lower_bound(&self, key: &[u8]) -> usize {
        let (mut low, mut high) = (self.first, self.end());
        while low < high {
            let middle = low.midpoint(high);
            if self.entry(middle).is_some_and(|entry| entry.key < key) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    fn own(&self, key: &[u8]) -> Option<ImageEntry<'_>> {
        self.entry(self.lower_bound(key))
            .filter(|entry| entry.key == key)
    }

    fn layers(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |layer| layer.below.as_deref())
    }

    /// The entry at an absolute path. No link is followed.
    pub fn find(&self, path: &[u8]) -> Option<ImageEntry<'_>> {
        let key = key_of(path);
        self.layers().find_map(|layer| layer.own(&key))
    }

    /// A directory's entries with their names.
    pub fn children(&self, path: &[u8]) -> impl Iterator<Item = (&[u8], ImageEntry<'_>)> + use<'_> {
        let entries = self.child_indices(path).map_while(|it| self.entry(it));
        entries.map(|entry| (entry.name(), entry))
    }

    pub(crate) fn child_indices(&self, path: &[u8]) -> impl Iterator<Item = usize> + use<> {
        let [start, end] = [b"\0", b"\x01"].map(|mark| [path, mark].concat());
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for layer in self.layers() {
            let range = layer.lower_bound(&start)..layer.lower_bound(&end);
            if ranges.iter().all(Range::is_empty) {
                ranges.push(range);
                continue;
            }
            let above = self.layers().take((self.depth - layer.depth) as usize);
            let is_shown = |entry: ImageEntry| above.clone().all(|it| it.own(entry.key).is_none());
            for index in range.filter(|&index| layer.entry(index).is_some_and(is_shown)) {
                match ranges.last_mut() {
                    Some(last) if last.end == index => last.end += 1,
                    _ => ranges.push(index..index + 1),
                }
            }
        }
        ranges.into_iter().flatten()
    }
}

/// Collects the entries of an [`Image`]. A later one replaces an earlier one at its path, unless that is a directory.
#[derive(Clone)]
pub struct ImageBuilder(BTreeMap<Vec<u8>, (u32, Vec<u8>)>);

impl ImageBuilder {
    /// An empty image, to lie over another.
    pub fn layer() -> Self {
        Self(BTreeMap::new())
    }

    /// An image with the devices, the mount points and the usual directories in it.
    #[allow(
        clippy::new_without_default,
        reason = "an empty layer would be as good a default"
    )]
    pub fn new() -> Self {
        let mut builder = Self::layer();
        let usual = USUAL_DIRECTORIES.map(str::as_bytes).into_iter();
        for path in
            usual
                .chain(WORK_MOUNTS)
                .chain([HOME.as_bytes(), DESCRIPTOR_LINKS, TERMINAL_DEVICES])
        {
            builder.add(path, mode::DIRECTORY | 0o755, Vec::new());
        }
        for path in ["/tmp", "/dev/shm"] {
            builder.add(path.as_bytes(), mode::DIRECTORY | 0o1777, Vec::new());
        }
        builder.add(b"/var/run", mode::LINK | 0o777, "/run".into());
        for name in DEVICES {
            let path = format!("/dev/{name}");
            builder.add(path.as_bytes(), mode::DEVICE | 0o666, name.into());
        }
        builder
    }

    /// Adds an entry at an absolute path, and the directories above it.
    pub fn add(&mut self, path: &[u8], mode: u32, content: Vec<u8>) {
        let key = key_of(path);
        if (self.0.get(&key)).is_some_and(|(old, _)| old & mode::TYPE == mode::DIRECTORY) {
            return;
        }
        self.0.insert(key, (mode, content));
        if path != b"/" && !self.0.contains_key(&key_of(parent_of(path))) {
            self.add(parent_of(path), mode::DIRECTORY | 0o755, Vec::new());
        }
    }

    /// The image's bytes.
    pub fn finish(self) -> Vec<u8> {
        let start = 4 * (1 + self.0.len() * RECORD_WORDS);
        let keys_length: usize = self.0.keys().map(Vec::len).sum();
        let (mut words, mut keys, mut contents) = (vec![self.0.len()], Vec::new(), Vec::new());
        for (key, (mode, content)) in self.0 {
            words.extend([
                mode as usize,
                start + keys.len(),
                key.len(),
                start + keys_length + contents.len(),
                content.len(),
            ]);
            keys.extend(key);
            contents.extend(content);
        }
        words
            .into_iter()
            .flat_map(|word| (word as u32).to_le_bytes())
            .chain(keys)
            .chain(contents)
            .collect()
    }
}
