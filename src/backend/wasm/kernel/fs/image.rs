//! The read-only files that every guest sees, as one file that is used in place.
//!
//! It holds a count, then a record for each entry, then keys and contents. A key is the parent's path,
//! a NUL and the name, so that sorted records keep a directory's children together.
//!
//! Such a file can lie over another as a layer: its entries win, and directories are merged.

use std::{collections::BTreeMap, sync::Arc};

use super::{DESCRIPTORS, Volume, parent_of};
use crate::backend::wasm::kernel::abi::mode;

/// Mode, then offset and length of the key, then of the content.
const RECORD_WORDS: usize = 5;
const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];

pub struct Image {
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    below: Option<Arc<Image>>,
    /// The index of this layer's first entry.
    first: usize,
    depth: u32,
}

pub struct Entry<'a> {
    pub index: usize,
    pub mode: u32,
    /// How many layers lie below the one that holds it.
    pub depth: u32,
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

impl Image {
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

    pub fn entry(&self, index: usize) -> Option<Entry<'_>> {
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
        Some(Entry {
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

    fn own(&self, key: &[u8]) -> Option<Entry<'_>> {
        self.entry(self.lower_bound(key))
            .filter(|entry| entry.key == key)
    }

    fn layers(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |layer| layer.below.as_deref())
    }

    pub fn find(&self, path: &[u8]) -> Option<Entry<'_>> {
        let key = key_of(path);
        self.layers().find_map(|layer| layer.own(&key))
    }

    /// A directory's entries with their names, from the `skip`th on.
    pub fn children(
        &self,
        path: &[u8],
        skip: usize,
    ) -> impl Iterator<Item = (&[u8], Entry<'_>)> + use<'_> {
        let [start, end] = [b"\0", b"\x01"].map(|mark| [path, mark].concat());
        let (mut indices, mut skip) = (Vec::new(), skip);
        let mut is_merged = false;
        for layer in self.layers() {
            let range = layer.lower_bound(&start)..layer.lower_bound(&end);
            if is_merged {
                let above = self.layers().take((self.depth - layer.depth) as usize);
                let is_shown = |entry: Entry| above.clone().all(|it| it.own(entry.key).is_none());
                let shown = range.filter(|&index| layer.entry(index).is_some_and(is_shown));
                for index in shown {
                    match skip.checked_sub(1) {
                        Some(rest) => skip = rest,
                        None => indices.push(index..index + 1),
                    }
                }
            } else {
                is_merged = !range.is_empty();
                let skipped = skip.min(range.len());
                skip -= skipped;
                indices.push(range.start + skipped..range.end);
            }
        }
        indices.into_iter().flatten().map_while(move |index| {
            let entry = self.entry(index)?;
            Some((entry.key.get(start.len()..)?, entry))
        })
    }
}

/// Collects entries, of which a later one replaces an earlier one at the same path.
#[derive(Clone)]
pub struct ImageBuilder(BTreeMap<Vec<u8>, (u32, Vec<u8>)>);

impl ImageBuilder {
    /// An empty image, to lie over another.
    pub fn layer() -> Self {
        Self(BTreeMap::new())
    }

    /// An image with the devices and the mount points in it.
    pub fn new() -> Self {
        let mut builder = Self::layer();
        for path in Volume::ALL
            .map(Volume::mount)
            .into_iter()
            .chain([DESCRIPTORS])
        {
            builder.add(path, mode::DIRECTORY | 0o755, Vec::new());
        }
        for name in DEVICES {
            builder.add(
                format!("/dev/{name}").as_bytes(),
                mode::DEVICE | 0o666,
                name.into(),
            );
        }
        builder
    }

    pub fn add(&mut self, path: &[u8], mode: u32, content: Vec<u8>) {
        self.0.insert(key_of(path), (mode, content));
        if path != b"/" && !self.0.contains_key(&key_of(parent_of(path))) {
            self.add(parent_of(path), mode::DIRECTORY | 0o755, Vec::new());
        }
    }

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
