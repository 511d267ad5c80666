//! The one account of what a session has added to the disk.
//!
//! Blocks and uploads each have the limit to themselves. The account holds their sum, and the uploads that still
//! stand; the difference is what blocks have used.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use fumehood_types::Limits;
use parking_lot::Mutex;

/// An amount of disk, in the units of the limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The lengths of files, holes included.
    pub bytes: u64,
    /// Files, directories and links.
    pub files: u64,
}

/// The limit that a write would pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OverLimit {
    /// The limit on bytes.
    #[error("{} of disk", ByteSize(*.0))]
    Bytes(u64),
    /// The limit on files.
    #[error("{0} files")]
    Files(u64),
}

/// A session's net growth. It is below zero once blocks delete more of the operator's files than they write.
#[derive(Debug, Default)]
pub struct DiskAccount(Mutex<Ledger>);

#[derive(Clone, Debug, Default)]
struct Ledger {
    added: Balance,
    /// The sum of `uploads`.
    uploaded: Balance,
    uploads: HashMap<PathBuf, Usage>,
    /// What the work directory held before the session, once it has been measured.
    baseline: Option<Balance>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Balance {
    bytes: i128,
    files: i128,
}

impl From<Usage> for Balance {
    fn from(usage: Usage) -> Self {
        Self {
            bytes: usage.bytes.into(),
            files: usage.files.into(),
        }
    }
}

impl Balance {
    fn plus(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self {
            bytes: self.bytes + other.bytes,
            files: self.files + other.files,
        }
    }

    fn minus(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self {
            bytes: self.bytes - other.bytes,
            files: self.files - other.files,
        }
    }

    /// What may be added to this before it reaches `ceiling`.
    fn room_below(self, ceiling: Self) -> Usage {
        let room = ceiling.minus(self);
        let clamp = |room: i128| u64::try_from(room.max(0)).unwrap_or(u64::MAX);
        Usage {
            bytes: clamp(room.bytes),
            files: clamp(room.files),
        }
    }
}

fn allowance(limits: &Limits) -> Balance {
    Balance {
        bytes: limits.disk.into(),
        files: limits.files.into(),
    }
}

impl Ledger {
    fn left(&self, limits: &Limits) -> Usage {
        self.added.room_below(allowance(limits).plus(self.uploaded))
    }
}

impl DiskAccount {
    /// Counts a block's growth before it happens, or refuses it.
    pub fn take(&self, growth: Usage, limits: &Limits) -> Result<(), OverLimit> {
        let mut ledger = self.0.lock();
        let left = ledger.left(limits);
        if growth.bytes > left.bytes {
            return Err(OverLimit::Bytes(limits.disk));
        }
        if growth.files > left.files {
            return Err(OverLimit::Files(limits.files));
        }
        ledger.added = ledger.added.plus(growth);
        Ok(())
    }

    /// Counts what is on the disk already, whatever the limits.
    pub fn add(&self, growth: Usage) {
        let mut ledger = self.0.lock();
        ledger.added = ledger.added.plus(growth);
    }

    /// Counts what was removed, or was taken and then not written.
    pub fn give_back(&self, freed: Usage) {
        let mut ledger = self.0.lock();
        ledger.added = ledger.added.minus(freed);
    }

    /// What blocks may still add.
    pub fn left(&self, limits: &Limits) -> Usage {
        self.0.lock().left(limits)
    }

    /// Takes the size of the whole work directory, from a backend that cannot see each write.
    ///
    /// Gives the size that the directory may reach.
    pub fn observe(&self, total: Usage, limits: &Limits) -> Usage {
        let mut ledger = self.0.lock();
        let (total, added) = (Balance::from(total), ledger.added);
        let baseline = *ledger.baseline.get_or_insert(total.minus(added));
        ledger.added = total.minus(baseline);
        Balance::default().room_below(baseline.plus(ledger.uploaded).plus(allowance(limits)))
    }

    /// Whether an upload of `size` bytes to `path`, by which the disk grows by `growth`, is within the limits.
    pub(crate) fn has_room_to_upload(
        &self,
        path: &Path,
        size: u64,
        growth: Usage,
        limits: &Limits,
    ) -> bool {
        let ledger = self.0.lock();
        let earlier = ledger.uploads.get(path).copied();
        let others = ledger.uploaded.minus(earlier.unwrap_or_default());
        let count = ledger.uploads.len() as u64 + u64::from(earlier.is_none());
        // A block can rename an upload, which then counts as the block's own. So the sum has a limit too.
        let left = (ledger.added).room_below(allowance(limits).plus(allowance(limits)));
        size <= others.room_below(allowance(limits)).bytes
            && count <= limits.files
            && growth.bytes <= left.bytes
            && growth.files <= left.files
    }

    /// Marks `usage`, which has been counted, as the upload at `path`.
    pub(crate) fn note_upload(&self, path: &Path, mut usage: Usage) {
        let mut ledger = self.0.lock();
        let earlier = ledger.uploads.remove(path).unwrap_or_default();
        usage.files = usage.files.max(earlier.files);
        ledger.uploaded = ledger.uploaded.minus(earlier).plus(usage);
        ledger.uploads.insert(path.to_owned(), usage);
    }

    /// Releases the uploads that are gone or have shrunk, given the present length of a file.
    pub(crate) fn review_uploads(&self, length: impl Fn(&Path) -> Option<u64>) {
        let mut ledger = self.0.lock();
        let mut uploaded = Balance::default();
        ledger.uploads.retain(|path, usage| {
            let Some(length) = length(path) else {
                return false;
            };
            usage.bytes = usage.bytes.min(length);
            uploaded = uploaded.plus(*usage);
            true
        });
        ledger.uploaded = uploaded;
    }

    /// The session cannot have added more than `total`, which is all that its directories hold.
    pub(crate) fn cap(&self, total: Usage) {
        let added = &mut self.0.lock().added;
        added.bytes = added.bytes.min(total.bytes.into());
        added.files = added.files.min(total.files.into());
    }

    /// Gives blocks their whole allowance again, and takes the work directory as it is for their start.
    pub(crate) fn restart_blocks(&self) {
        let mut ledger = self.0.lock();
        (ledger.added, ledger.baseline) = (ledger.uploaded, None);
    }

    pub(crate) fn reset(&self) {
        *self.0.lock() = Ledger::default();
    }

    pub(crate) fn copy_from(&self, original: &Self) {
        let ledger = original.0.lock().clone();
        *self.0.lock() = ledger;
    }
}
