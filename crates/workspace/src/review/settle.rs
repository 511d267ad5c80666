//! Empties the overlay once the original has all that it holds.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use super::{
    FileId,
    version::{Stamp, Version},
};
use crate::{Workspace, list, temporary, view::descend};

impl Workspace {
    /// Notes that a process has opened a file, or that the last one has closed it.
    #[doc(hidden)]
    pub fn set_open(&self, id: FileId, is_open: bool) {
        if let Some(overlay) = &self.overlay {
            let open = &mut overlay.0.lock().open;
            let count = open.remove(&id).unwrap_or(0) + if is_open { 1 } else { -1 };
            open.extend((count > 0).then_some((id, count)));
        }
    }

    /// A file that a notebook or a kept shell has open stays, so that what is written to it later is a further change.
    #[doc(hidden)]
    pub fn settle(&self) -> io::Result<()> {
        let (Some(overlay), Some(original), Some(upper)) =
            (&self.overlay, self.original(), self.existing_dir())
        else {
            return Ok(());
        };
        let (open, mut entries, mut kept) =
            (overlay.0.lock().open.clone(), Vec::new(), HashSet::new());
        let walked = list::walk(&upper, |path, metadata| {
            if open.contains_key(&Stamp::of(metadata).id) {
                kept.extend(path.ancestors().map(Path::to_owned));
            }
            entries.push((path.to_owned(), metadata.is_dir()));
            true
        });
        walked.map_err(io::Error::other)?;
        if kept.is_empty() {
            return self.discard();
        }
        let (before, mut origins) = (
            list::measure(&upper).unwrap_or_default(),
            BTreeMap::<PathBuf, Version>::new(),
        );
        let has_kept_parent = |path: &Path| path.parent().is_some_and(|it| kept.contains(it));
        for (path, is_dir) in entries.into_iter().filter(|it| has_kept_parent(&it.0)) {
            if kept.contains(&path) {
                // Our own version, where that can be compared, makes a conflict of anything that the host does meanwhile.
                let origin = match Version::of_original(&original, &path)? {
                    Some(theirs) if theirs.sha256.is_some() => Version::of_original(&upper, &path)?,
                    theirs => theirs,
                };
                origins.extend(origin.map(|it| (path, it)));
            } else if is_dir {
                temporary::empty(&descend(&upper, &path)?)?;
                upper.remove_dir(&path)?;
            } else {
                upper.remove_file(&path)?;
            }
        }
        self.disk.give_back(before);
        self.disk.add(list::measure(&upper).unwrap_or(before));
        let mut notes = overlay.0.lock();
        notes.origins = origins;
        notes.reads.clear();
        Ok(())
    }
}
