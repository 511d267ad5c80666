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

use crate::error::Fault;

/// The lock is held for microseconds. Whoever keeps it this long is stopped or stuck.
pub(super) const LOCK_PATIENCE: Duration = Duration::from_secs(10);
/// Longer than a busy neighbour makes anyone wait.
const USUAL_WAIT: Duration = Duration::from_millis(10);
const SHORTEST_PAUSE: Duration = Duration::from_micros(50);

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
pub(super) fn rotate(path: &Path) -> Result<(), Fault> {
    let last = rotated(path)?.last().map_or(0, |(number, _)| *number);
    let next = last.checked_add(1).ok_or(Fault::NoNumberLeft)?;
    Ok(fs::rename(
        path,
        path.with_added_extension(next.to_string()),
    )?)
}

/// Takes a lock on `file` with `attempt`, waiting for other processes until `deadline`. It calls `locked_out`
/// while the wait is unusually long.
pub(super) fn lock(
    file: &File,
    attempt: fn(&File) -> Result<(), TryLockError>,
    deadline: Instant,
    locked_out: &dyn Fn(),
) -> Result<(), Fault> {
    let mut waiting_since = None;
    loop {
        match attempt(file) {
            Err(TryLockError::WouldBlock) => {}
            locked => return Ok(locked.map_err(io::Error::from)?),
        }
        let now = Instant::now();
        if now >= deadline {
            return Err(Fault::Locked);
        }
        let waited = now - *waiting_since.get_or_insert(now);
        if waited > USUAL_WAIT {
            locked_out();
        }
        thread::sleep((waited / 100).clamp(SHORTEST_PAUSE, USUAL_WAIT));
    }
}
