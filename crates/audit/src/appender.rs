//! Appends records to the file, in turn with other processes. Everything here may block.
//!
//! An append locks the file, looks at its size, writes and unlocks. The end of the chain is read from the
//! file only if someone else has written since our last record.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Instant,
};

use fumehood_types::{digest::sha256, text::shorten};

use crate::{
    Event, Settings,
    chain::{Body, Link, unseal},
    error::Fault,
    segments,
    tail::Tail,
};

#[derive(Debug)]
pub(crate) struct Appender {
    path: PathBuf,
    rotate_at: u64,
    sync: bool,
    current: Option<Current>,
}

/// The file being appended to, as this process last saw it.
#[derive(Debug)]
struct Current {
    file: File,
    identity: (u64, u64),
    /// `None` until the end of the file has been read.
    length: Option<u64>,
    last: Link,
    sync: bool,
}

impl Appender {
    pub fn new(path: &Path, settings: &Settings) -> Self {
        Self {
            path: path.to_owned(),
            rotate_at: settings.rotate_at,
            sync: settings.sync,
            current: None,
        }
    }

    /// Makes the file ready for a record, and writes `body` if there is one. `deadline` and `locked_out` are those
    /// of [`segments::lock`].
    pub fn append(
        &mut self,
        body: Option<&Body>,
        deadline: Instant,
        locked_out: &dyn Fn(),
    ) -> Result<(), Fault> {
        // After a failure the file is closed, and the next record starts from what is on disk.
        let mut current = self.lock_current(deadline, locked_out)?;
        let written = body.map_or(Ok(()), |body| current.append(body));
        current.file.unlock()?;
        written?;
        self.current = Some(current);
        Ok(())
    }

    /// The file that is at the log's path: locked, with room, and with its last record known.
    fn lock_current(&mut self, deadline: Instant, locked_out: &dyn Fn()) -> Result<Current, Fault> {
        loop {
            let mut current = match self.current.take() {
                Some(current) => current,
                None => Current::open(&self.path, self.sync)?,
            };
            segments::lock(&current.file, File::try_lock, deadline, locked_out)?;
            let is_ready = self.make_ready(&mut current);
            if let Ok(true) = is_ready {
                return Ok(current);
            }
            // Closing would not be enough while a forked child holds a copy of the descriptor.
            current.file.unlock()?;
            is_ready?;
        }
    }

    fn make_ready(&self, current: &mut Current) -> Result<bool, Fault> {
        let length = match fs::metadata(&self.path) {
            Ok(meta) if (meta.dev(), meta.ino()) == current.identity => meta.len(),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            _ => return Ok(false),
        };
        if current.length != Some(length) {
            let is_new = current.length.is_none();
            current.catch_up(&self.path, length)?;
            // Only once it is known to be a log.
            if is_new && current.file.metadata()?.mode() & 0o777 != 0o600 {
                (current.file).set_permissions(Permissions::from_mode(0o600))?;
            }
        }
        if length >= self.rotate_at {
            segments::rotate(&self.path)?;
            return Ok(false);
        }
        Ok(true)
    }
}

impl Current {
    fn open(path: &Path, sync: bool) -> Result<Self, Fault> {
        let file = open_for_append(path)?;
        let meta = file.metadata()?;
        if let Some(parent) = path.parent().filter(|_| sync) {
            File::open(parent)?.sync_all()?;
        }
        Ok(Self {
            file,
            identity: (meta.dev(), meta.ino()),
            length: None,
            last: Link::origin(),
            sync,
        })
    }

    /// Learns the end of the chain from the file, and accounts for a torn record there.
    fn catch_up(&mut self, path: &Path, length: u64) -> Result<(), Fault> {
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
        self.append(&Body::of(&Event::Recovered {
            bytes: torn.len(),
            sha256: &sha256(&torn),
            text: &shorten(&String::from_utf8_lossy(&torn), 512),
        })?)
    }

    /// Starts an empty file, from the end of the newest rotated one if there is any.
    fn begin(&mut self, path: &Path) -> Result<(), Fault> {
        self.last = Link::origin();
        let Some((_, previous)) = segments::rotated(path)?.pop() else {
            return Ok(());
        };
        let from = previous.file_name().unwrap_or_default().to_string_lossy();
        let tail = File::open(&previous)
            .map_err(Fault::from)
            .and_then(|file| Tail::read(&file, file.metadata()?.len()))
            .map_err(|fault| Fault::Predecessor {
                name: from.to_string(),
                source: fault.into(),
            })?;
        let Some(last) = tail.last else {
            return Ok(());
        };
        self.last = last;
        self.append(&Body::of(&Event::Continued { from: &from })?)
    }

    fn append(&mut self, body: &Body) -> Result<(), Fault> {
        let (line, link) = body.seal(&self.last)?;
        let length = self.length.unwrap_or_default();
        if let Err(error) = self.file.write_all(&line) {
            // A full disk may have taken part of the line. If it stays, the next writer removes it.
            let _ = self.file.set_len(length);
            return Err(error.into());
        }
        (self.last, self.length) = (link, Some(length + line.len() as u64));
        if self.sync {
            self.file.sync_data()?;
        }
        Ok(())
    }
}

/// Makes sure that the file exists, and returns its real path, which is the one that rotates.
pub(crate) fn create(path: &Path) -> Result<PathBuf, Fault> {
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
            real => return Ok(real?),
        }
    }
}

fn open_for_append(path: &Path) -> Result<File, Fault> {
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    let meta = file.metadata()?;
    if !meta.is_file() || meta.nlink() == 0 {
        return Err(Fault::NotAFile);
    }
    Ok(file)
}
