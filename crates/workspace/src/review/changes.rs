//! What a commit would do to the original.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use cap_std::fs::Dir;
use fumehood_types::{digest::sha256_of_parts, filename, text::quote};
use serde::{Deserialize, Serialize};

use super::{
    diff::Differ,
    version::{PERMISSIONS, Version, are_same},
};
use crate::{Workspace, list::walk};

const USUAL_DIRECTORY_MODE: u32 = 0o755;

/// What has happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    /// The host has nothing there.
    Added,
    /// Its content, its target or its mode differs from the host's.
    Modified,
    /// Only the host has it.
    Deleted,
}

impl ChangeKind {
    /// The name in results and records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One path that differs between what blocks see and the real work directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// Its path in the work directory. A byte that is not UTF-8 is written as `\xNN`.
    pub path: String,
    /// What has happened to it.
    pub kind: ChangeKind,
    /// A unified diff in git's form, which also names modes, links and directories. It is a block's own text: spell
    /// out its hidden characters before a person sees it.
    pub diff: String,
    /// Whether `diff` only names the content, by its size and hash, because that is binary or too large.
    pub opaque: bool,
    /// Whether the host has changed this path meanwhile, so that nothing can be committed.
    pub conflict: bool,
}

/// What the original has at a path, and what it is to have.
pub(super) struct Edit {
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
    is_conflict: bool,
}

/// The changes at one moment, and all that it takes to make exactly those.
pub struct Plan {
    /// Sorted by path.
    pub changes: Vec<Change>,
    /// SHA-256 over every path, mode and content that would be written or removed.
    pub hash: String,
    /// Each directory comes before what it holds.
    pub(super) edits: Vec<Edit>,
}

impl Plan {
    /// The paths that the host has changed meanwhile.
    pub fn conflicts(&self) -> Vec<String> {
        let conflicts = self.changes.iter().filter(|it| it.conflict);
        conflicts.map(|it| it.path.clone()).collect()
    }
}

pub(super) fn name_of(path: &Path) -> String {
    filename::encode(path.as_os_str().as_bytes())
}

pub(super) fn naming(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", quote(&name_of(path))))
}

fn is_cache_directory(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == "__pycache__")
}

/// Python's bytecode is never written to the host, since nobody can review it and the host's Python would run it.
fn is_bytecode(path: &Path) -> bool {
    path.parent().is_some_and(is_cache_directory) && path.extension().is_some_and(|it| it == "pyc")
}

impl Edit {
    fn has_dir(version: &Option<Version>) -> bool {
        version.as_ref().is_some_and(Version::is_dir)
    }

    pub(super) fn makes_dir(&self) -> bool {
        Self::has_dir(&self.after) && !Self::has_dir(&self.before)
    }

    pub(super) fn removes_dir(&self) -> bool {
        Self::has_dir(&self.before) && !Self::has_dir(&self.after)
    }

    /// Whether this goes without saying, once the changes below it are shown.
    fn is_implied(&self) -> bool {
        match (&self.before, &self.after) {
            _ if self.is_conflict => false,
            (None, Some(new)) => new.is_dir() && new.mode & PERMISSIONS == USUAL_DIRECTORY_MODE,
            (Some(old), None) => old.is_dir(),
            _ => false,
        }
    }

    fn hash(&self) -> String {
        let side = |version: &Option<Version>| {
            let known = version.as_ref().map(|it| (it.mode, &it.sha256));
            format!("{known:?}")
        };
        sha256_of_parts(&[
            &name_of(&self.path),
            &side(&self.before),
            &side(&self.after),
        ])
    }
}

impl Workspace {
    /// The changes that await review. Its cost follows them, and not the size of the original.
    #[doc(hidden)]
    pub fn plan(&self) -> io::Result<Plan> {
        let (mut changes, mut edits) = (Vec::new(), Vec::new());
        if let (Some(overlay), Some(original), Some(upper)) =
            (&self.overlay, self.original(), self.existing_dir())
        {
            let origins = overlay.0.lock().origins.clone();
            edits = compare(&original, &upper, &origins)?;
            let mut differ = Differ::new(&original, &upper);
            for (index, edit) in edits.iter().enumerate() {
                let has_more_below = edits
                    .get(index + 1)
                    .is_some_and(|next| next.path.starts_with(&edit.path));
                if has_more_below && edit.is_implied() {
                    continue;
                }
                let (diff, opaque) = differ.diff(edit).map_err(naming(&edit.path))?;
                changes.push(Change {
                    path: name_of(&edit.path),
                    kind: match (&edit.before, &edit.after) {
                        (None, _) => ChangeKind::Added,
                        (_, None) => ChangeKind::Deleted,
                        _ => ChangeKind::Modified,
                    },
                    diff,
                    opaque,
                    conflict: edit.is_conflict,
                });
            }
        }
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        let hashes: Vec<String> = edits.iter().map(Edit::hash).collect();
        let hash = sha256_of_parts(&hashes.iter().map(String::as_str).collect::<Vec<_>>());
        Ok(Plan {
            changes,
            hash,
            edits,
        })
    }
}

fn compare(
    original: &Dir,
    upper: &Dir,
    origins: &BTreeMap<PathBuf, Version>,
) -> io::Result<Vec<Edit>> {
    let mut paths: BTreeSet<PathBuf> = origins.keys().cloned().collect();
    let closed = walk(upper, |path, _| {
        paths.insert(path.to_owned());
        true
    });
    if let Some(error) = closed.map_err(io::Error::other)? {
        return Err(error);
    }
    // The directories that there will be once the edits so far are made.
    let (mut edits, mut directories) = (Vec::<Edit>::new(), HashSet::from([PathBuf::new()]));
    for path in paths {
        let (before, after) = versions(original, upper, &path).map_err(naming(&path))?;
        let origin = origins.get(&path);
        let is_left_out =
            is_bytecode(&path) && after.as_ref().is_some_and(|it| it.kind().is_file());
        let is_change = !is_left_out
            && [origin, before.as_ref()]
                .into_iter()
                .all(|it| !are_same(after.as_ref(), it));
        if Edit::has_dir(if is_change { &after } else { &before }) {
            directories.insert(path.clone());
        }
        if is_change {
            let has_no_place =
                after.is_some() && !path.parent().is_some_and(|it| directories.contains(it));
            edits.push(Edit {
                is_conflict: has_no_place || !are_same(before.as_ref(), origin),
                path,
                before,
                after,
            });
        }
    }
    let removed: HashSet<PathBuf> = edits
        .iter()
        .filter(|it| it.after.is_none())
        .map(|it| it.path.clone())
        .collect();
    for edit in edits.iter_mut().filter(|it| it.removes_dir()) {
        for entry in original.read_dir(&edit.path).map_err(naming(&edit.path))? {
            edit.is_conflict |= !removed.contains(&edit.path.join(entry?.file_name()));
        }
    }
    let parents: HashSet<PathBuf> = edits
        .iter()
        .filter_map(|it| Some(it.path.parent()?.to_owned()))
        .collect();
    edits.retain(|it| {
        !(is_cache_directory(&it.path) && it.before.is_none() && it.makes_dir())
            || parents.contains(&it.path)
    });
    Ok(edits)
}

fn versions(
    original: &Dir,
    upper: &Dir,
    path: &Path,
) -> io::Result<(Option<Version>, Option<Version>)> {
    let (mut before, after) = (
        Version::of_original(original, path)?,
        Version::with_hash(upper, path)?,
    );
    // A large file that was only opened to be written is no change.
    if let (Some(old), Some(new)) = (&before, &after)
        && old.sha256.is_none()
        && old.stamp.size == new.stamp.size
    {
        before = Version::with_hash(original, path)?;
    }
    Ok((before, after))
}
