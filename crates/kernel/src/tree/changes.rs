//! The files in the work directory that a block has created or changed, learnt from its system calls.

use std::collections::BTreeSet;

use fumehood_types::{Finished, filename};

use super::path::{in_work_directory, parent_of};
use crate::abi::file::PATH_MAX;

/// Bounds the host's memory. It is room for far more names than a result lists, since many may be removed again.
const MAX_BYTES: usize = 8 << 20;
/// What the host holds for a name beside its text.
const NAME_OVERHEAD: usize = 64;

#[derive(Default)]
pub struct ChangedFiles {
    /// Paths below the work directory.
    paths: BTreeSet<Vec<u8>>,
    bytes: usize,
    has_overflowed: bool,
}

impl ChangedFiles {
    pub fn add(&mut self, path: &[u8]) {
        let is_bytecode = parent_of(path).ends_with(b"/__pycache__");
        let inside = in_work_directory(path).filter(|_| !is_bytecode && path.len() < PATH_MAX);
        let Some(inside) = inside.filter(|&it| !self.paths.contains(it)) else {
            return;
        };
        if self.bytes > MAX_BYTES {
            self.has_overflowed = true;
        } else {
            self.bytes += inside.len() + NAME_OVERHEAD;
            self.paths.insert(inside.to_vec());
        }
    }

    pub fn mark_incomplete(&mut self) {
        self.has_overflowed = true;
    }

    fn remove_inside(&mut self, inside: &[u8]) -> bool {
        let was_there = self.paths.remove(inside);
        if was_there {
            self.bytes -= inside.len() + NAME_OVERHEAD;
        }
        was_there
    }

    pub fn remove(&mut self, path: &[u8]) {
        if let Some(inside) = in_work_directory(path) {
            self.remove_inside(inside);
        }
    }

    /// Follows the files at and below `from` to their new paths.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) {
        let Some(from) = in_work_directory(from) else {
            return;
        };
        let [first, end] = [b'/', b'/' + 1].map(|byte| [from, &[byte]].concat());
        let below: Vec<_> = self.paths.range(first..end).cloned().collect();
        for path in below.iter().map(Vec::as_slice).chain([from]) {
            if self.remove_inside(path) {
                self.add(&[to, &path[from.len()..]].concat());
            }
        }
    }

    /// As many names as a result may list, and whether there were more.
    pub fn into_names(self) -> (Vec<String>, bool) {
        let listed = self.paths.iter().take(Finished::MAX_FILES);
        let is_cut = self.has_overflowed || self.paths.len() > Finished::MAX_FILES;
        (listed.map(|path| filename::encode(path)).collect(), is_cut)
    }
}
