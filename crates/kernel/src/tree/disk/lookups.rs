//! What a kernel has just learnt of the disk's directories. Paths are resolved a name at a time, and programs work
//! through one directory at a time, so this spares most of the host's calls.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use cap_std::fs::Dir;
use fumehood_workspace::{descend, if_present};

use crate::tree::Stat;

/// How long a change that another process makes to a directory can go unnoticed.
const FRESH_FOR: Duration = Duration::from_millis(2);
const MAX_OPEN: usize = 2;

#[derive(Default)]
pub struct Lookups {
    since: Option<Instant>,
    /// By the guest's path.
    directories: HashMap<Vec<u8>, Stat>,
    /// One for each of the latest tops, the latest last.
    open: Vec<Open>,
}

struct Open {
    top: Arc<Dir>,
    path: PathBuf,
    /// `None` if there is no directory at that path.
    dir: Option<Arc<Dir>>,
}

impl Lookups {
    pub fn forget(&mut self) {
        self.since = None;
        self.directories.clear();
        self.open.clear();
    }

    pub fn forget_if_stale(&mut self) {
        let now = Instant::now();
        if self.since.is_none_or(|since| now - since > FRESH_FOR) {
            self.forget();
            self.since = Some(now);
        }
    }

    pub fn directory(&self, path: &[u8]) -> Option<Stat> {
        self.directories.get(path).copied()
    }

    pub fn note_directory(&mut self, path: &[u8], stat: Stat) {
        self.directories.insert(path.to_vec(), stat);
    }

    /// Opens the directory at `path` below `top`. No link is followed, even if one has been put there since the lookup.
    pub fn open(&mut self, top: &Arc<Dir>, path: &Path) -> io::Result<Option<Arc<Dir>>> {
        if path.as_os_str().is_empty() {
            return Ok(Some(top.clone()));
        }
        let index = self.open.iter().position(|it| Arc::ptr_eq(&it.top, top));
        let known = index.map(|index| &self.open[index]);
        if let Some(known) = known.filter(|it| it.path.as_os_str() == path.as_os_str()) {
            return Ok(known.dir.clone());
        }
        let dir = match known.and_then(|it| Some((&it.dir, path.strip_prefix(&it.path).ok()?))) {
            Some((None, _)) => None,
            Some((Some(above), rest)) => if_present(descend(above, rest))?,
            None => if_present(descend(top, path))?,
        };
        if let Some(index) = index.or((self.open.len() == MAX_OPEN).then_some(0)) {
            self.open.remove(index);
        }
        let (top, path, dir) = (top.clone(), path.to_owned(), dir.map(Arc::new));
        self.open.push(Open {
            top,
            path,
            dir: dir.clone(),
        });
        Ok(dir)
    }
}
