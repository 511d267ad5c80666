//! The files of one log, and the lock that orders their writers.
//!
//! Rotation renames `audit.jsonl` to `audit.jsonl.1`, then `.2` and so on, and does nothing else. A new
//! file finds its predecessor by name, so no moment is a bad one to be killed in.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

/// The lock is held for microseconds. Whoever keeps it this long is stopped or stuck.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// The rotated files of the log at `path` with their numbers, oldest first.
pub(super) fn rotated(path: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(Vec::new());
    };
    let mut found = Vec::new();
    for entry in fs::read_dir(parent)? {
        let other = entry?.path();
        let number = other.extension().and_then(|n| n.to_str()?.parse().ok());
        if let Some(number) = number.filter(|_| other.file_stem() == Some(name)) {
            found.push((number, other));
        }
    }
    found.sort_unstable();
    Ok(found)
}

/// Renames the log to the next free number. The caller holds its lock.
pub(super) fn rotate(path: &Path) -> io::Result<()> {
    let last = rotated(path)?.last().map_or(0, |(number, _)| *number);
    let next = last
        .checked_add(1)
        .ok_or_else(|| io::Error::other("there is no number left for a rotated file"))?;
    fs::rename(path, path.with_added_extension(next.to_string()))
}

/// Takes a lock on `file` with `attempt`, waiting a bounded time for other processes.
pub(super) fn lock(file: &File, attempt: fn(&File) -> Result<(), TryLockError>) -> io::Result<()> {
    let mut waiting_since = None;
    loop {
        match attempt(file) {
            Err(TryLockError::WouldBlock) => {}
            locked => return Ok(locked?),
        }
        if waiting_since.get_or_insert_with(Instant::now).elapsed() > LOCK_PATIENCE {
            return Err(io::Error::other("another process keeps it locked"));
        }
        thread::sleep(Duration::from_micros(50));
    }
}
