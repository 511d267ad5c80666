//! The files in the work directory that a block has created, changed or deleted, learnt from its system calls.

use std::collections::BTreeMap;

use fumehood_types::{Finished, filename};

use super::path::{in_work_directory, parent_of};
use crate::abi::file::PATH_MAX;

/// Bounds the host's memory. It is room for far more names than a result lists, since many may be removed again.
const MAX_BYTES: usize = 8 << 20;
/// What the host holds for a name beside its text.
const NAME_OVERHEAD: usize = 64;

/// What has become of a path since the block began.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Created,
    Changed,
    Deleted,
}

#[derive(Default)]
pub struct ChangedFiles {
    /// By their paths below the work directory.
    fates: BTreeMap<Vec<u8>, Fate>,
    bytes: usize,
    has_overflowed: bool,
}

/// As many names of each kind as a result may list.
pub struct Touched {
    pub changed: Vec<String>,
    pub deleted: Vec<String>,
    /// Whether there were more.
    pub is_cut: bool,
}

impl ChangedFiles {
    pub fn note(&mut self, path: &[u8], fate: Fate) {
        let is_bytecode = parent_of(path).ends_with(b"/__pycache__");
        let Some(inside) =
            in_work_directory(path).filter(|_| !is_bytecode && path.len() < PATH_MAX)
        else {
            return;
        };
        match (self.fates.get_mut(inside), fate) {
            (Some(Fate::Created), Fate::Deleted) => {
                self.fates.remove(inside);
                self.bytes -= inside.len() + NAME_OVERHEAD;
            }
            (Some(Fate::Created), _) => {}
            (Some(known), Fate::Deleted) => *known = Fate::Deleted,
            (Some(known), _) => *known = Fate::Changed,
            (None, _) if self.bytes > MAX_BYTES => self.has_overflowed = true,
            (None, _) => {
                self.bytes += inside.len() + NAME_OVERHEAD;
                self.fates.insert(inside.to_vec(), fate);
            }
        }
    }

    pub fn mark_incomplete(&mut self) {
        self.has_overflowed = true;
    }

    /// What follows `directory` in the paths of the files below it that are known to be there.
    pub fn known_below(&self, directory: &[u8]) -> Vec<Vec<u8>> {
        let Some(inside) = in_work_directory(directory) else {
            return Vec::new();
        };
        let [first, end] = [b'/', b'/' + 1].map(|byte| [inside, &[byte]].concat());
        let present = (self.fates.range(first..end)).filter(|&(_, &fate)| fate != Fate::Deleted);
        present
            .map(|(path, _)| path[inside.len()..].to_vec())
            .collect()
    }

    pub fn into_names(self) -> Touched {
        let mut is_cut = self.has_overflowed;
        let [changed, deleted] = [false, true].map(|is_deleted| {
            let mut paths =
                (self.fates.iter()).filter(|&(_, &fate)| (fate == Fate::Deleted) == is_deleted);
            let listed = paths.by_ref().take(Finished::MAX_FILES);
            let names = listed.map(|(path, _)| filename::encode(path)).collect();
            is_cut |= paths.next().is_some();
            names
        });
        Touched {
            changed,
            deleted,
            is_cut,
        }
    }
}
