//! The files in the work directory that a block has created or changed, learnt from its system calls.

use std::collections::BTreeSet;

use fumehood_types::{Finished, filename};

use super::path::{below, in_work_directory, parent_of};
use crate::abi::file::PATH_MAX;

/// Paths below the work directory.
#[derive(Default)]
pub struct ChangedFiles(BTreeSet<Vec<u8>>);

impl ChangedFiles {
    /// Keeps one more than a result may list, so that whoever makes the result can say that the list is cut.
    pub fn add(&mut self, path: &[u8]) {
        let is_bytecode = parent_of(path).ends_with(b"/__pycache__");
        if let Some(inside) = in_work_directory(path)
            && !is_bytecode
            && path.len() < PATH_MAX
            && self.0.len() <= Finished::MAX_FILES
        {
            self.0.insert(inside.to_vec());
        }
    }

    pub fn remove(&mut self, path: &[u8]) {
        if let Some(inside) = in_work_directory(path) {
            self.0.remove(inside);
        }
    }

    /// Follows the files at and below `from` to their new paths.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) {
        let Some(from) = in_work_directory(from) else {
            return;
        };
        let moved = self.0.extract_if(.., |path| below(path, from).is_some());
        for path in moved.collect::<Vec<_>>() {
            self.add(&[to, &path[from.len()..]].concat());
        }
    }

    pub fn into_names(self) -> Vec<String> {
        self.0.iter().map(|path| filename::encode(path)).collect()
    }
}
