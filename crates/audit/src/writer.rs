//! Appends records, in turn with other threads and processes.
//!
//! An append locks the file, looks at its size, writes and unlocks. The end of the chain is read from the
//! file only if someone else has written since our last record.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::{
    Event, Settings,
    chain::{Link, seal, unseal},
    segments,
    tail::Tail,
};
use fumehood_types::{Error, digest::sha256, text::shorten};

/// The most that [`Settings::max_output`] may be, which keeps a record within a reader's bound.
const MAX_RECORDED_OUTPUT: u64 = 4 << 20;
const MIN_ROTATION: u64 = 1024;

/// An open audit log.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    settings: Settings,
    current: Mutex<Option<Current>>,
}

/// The file being appended to, as this process last saw it.
#[derive(Debug)]
struct Current {
    file: File,
    identity: (u64, u64),
    /// A forked child shares its parent's lock, so it must open the file anew.
    opened_by: u32,
    /// `None` until the end of the file has been read.
    length: Option<u64>,
    last: Link,
    sync: bool,
}

impl Log {
    /// Opens or creates the log, and mends a record that was torn by a kill.
    pub fn open(settings: &Settings) -> Result<Self, Error> {
        if settings.max_output > MAX_RECORDED_OUTPUT || settings.rotate_at < MIN_ROTATION {
            return Err(Error::Config(
                "the audit log's max_output must be at most 4 MiB, and its rotate_at at least 1 KiB"
                    .into(),
            ));
        }
        let given = settings.resolved_path()?;
        let log = Self {
            path: create(&given).map_err(|error| unwritable(&given, &error))?,
            settings: settings.clone(),
            current: Mutex::new(None),
        };
        log.with_lock(|current| match current.file.metadata()?.mode() & 0o777 {
            0o600 => Ok(()),
            _ => current.file.set_permissions(Permissions::from_mode(0o600)),
        })?;
        Ok(log)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many bytes of a block's output a record takes.
    pub fn max_output(&self) -> usize {
        usize::try_from(self.settings.max_output).unwrap_or(usize::MAX)
    }

    pub fn append(&self, event: &Event<'_>) -> Result<(), Error> {
        self.with_lock(|current| current.append(event))
    }

    fn with_lock(&self, action: impl FnOnce(&mut Current) -> io::Result<()>) -> Result<(), Error> {
        let mut slot = self.current.lock();
        // After a failure the file is closed, and the next record starts from what is on disk.
        let locked = self.lock_current(slot.take()).and_then(|mut current| {
            let result = action(&mut current);
            current.file.unlock()?;
            result.map(|()| current)
        });
        *slot = Some(locked.map_err(|error| unwritable(&self.path, &error))?);
        Ok(())
    }

    /// The file that is now at the log's path: locked, with room, and with its last record known.
    fn lock_current(&self, mut cached: Option<Current>) -> io::Result<Current> {
        loop {
            let mut current = match cached.take() {
                Some(current) if current.opened_by == std::process::id() => current,
                _ => Current::open(&self.path, self.settings.sync)?,
            };
            segments::lock(&current.file, File::try_lock)?;
            let is_ready = self.make_ready(&mut current);
            if let Ok(true) = is_ready {
                return Ok(current);
            }
            // Closing would not be enough while a forked child holds a copy of the descriptor.
            current.file.unlock()?;
            is_ready?;
        }
    }

    fn make_ready(&self, current: &mut Current) -> io::Result<bool> {
        let length = match fs::metadata(&self.path) {
            Ok(meta) if (meta.dev(), meta.ino()) == current.identity => meta.len(),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => return Ok(false),
        };
        if current.length != Some(length) {
            current.catch_up(&self.path, length)?;
        }
        if length >= self.settings.rotate_at {
            segments::rotate(&self.path)?;
            return Ok(false);
        }
        Ok(true)
    }
}

impl Current {
    fn open(path: &Path, sync: bool) -> io::Result<Self> {
        let file = open_for_append(path)?;
        let meta = file.metadata()?;
        if let Some(parent) = path.parent().filter(|_| sync) {
            File::open(parent)?.sync_all()?;
        }
        Ok(Self {
            file,
            identity: (meta.dev(), meta.ino()),
            opened_by: std::process::id(),
            length: None,
            last: Link::origin(),
            sync,
        })
    }

    /// Learns the end of the chain from the file, and accounts for a torn record there.
    fn catch_up(&mut self, path: &Path, length: u64) -> io::Result<()> {
        let Tail { last, torn } = Tail::read(&self.file, length)?;
        if let Ok((_, whole)) = unseal(&torn) {
            // Only the line break is missing.
            self.file.write_all(b"\n")?;
            (self.last, self.length) = (whole, Some(length + 1));
            return Ok(());
        }
        let intact = length - torn.len() as u64;
        if !torn.is_empty() {
            self.file.set_len(intact)?;
        }
        self.length = Some(intact);
        match last {
            Some(last) => self.last = last,
            None => self.begin(path)?,
        }
        if torn.is_empty() {
            return Ok(());
        }
        self.append(&Event::Recovered {
            bytes: torn.len(),
            sha256: &sha256(&torn),
            text: &shorten(&String::from_utf8_lossy(&torn), 512),
        })
    }

    /// Starts an empty file, from the end of the newest rotated one if there is any.
    fn begin(&mut self, path: &Path) -> io::Result<()> {
        self.last = Link::origin();
        let Some((_, previous)) = segments::rotated(path)?.pop() else {
            return Ok(());
        };
        let from = previous.file_name().unwrap_or_default().to_string_lossy();
        let tail = File::open(&previous)
            .and_then(|file| Tail::read(&file, file.metadata()?.len()))
            .map_err(|error| io::Error::other(format!("it continues {from}: {error}")))?;
        let Some(last) = tail.last else {
            return Ok(());
        };
        self.last = last;
        self.append(&Event::Continued { from: &from })
    }

    fn append(&mut self, event: &Event<'_>) -> io::Result<()> {
        let (line, link) = seal(event, &self.last)?;
        let length = self.length.unwrap_or_default();
        if let Err(error) = self.file.write_all(&line) {
            // A full disk may have taken part of the line. If it stays, the next writer removes it.
            let _ = self.file.set_len(length);
            return Err(error);
        }
        (self.last, self.length) = (link, Some(length + line.len() as u64));
        if self.sync {
            self.file.sync_data()?;
        }
        Ok(())
    }
}

/// Makes sure that the file exists, and returns its real path, which is the one that rotates.
fn create(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    if let Some(parent) = path.parent() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(parent)?;
    }
    loop {
        open_for_append(&path)?;
        match path.canonicalize() {
            // Another writer rotated it just now.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            real => return real,
        }
    }
}

fn open_for_append(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    let meta = file.metadata()?;
    if !meta.is_file() || meta.nlink() == 0 {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::Audit(format!(
        "cannot write the audit log {}: {error}",
        path.display()
    ))
}
