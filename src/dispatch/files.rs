//! Moves files into and out of a session.

use std::{fmt::Display, io, ops::Range};

use fumehood_types::filename::{self, Location};
use fumehood_workspace::{FilePart, ReadError, WriteError};

use super::{Session, session::guarded};
use crate::{Error, FileEntry, Workspace, audit::Event, digest::sha256, text::quote};

impl Session {
    /// Writes a file, with any directories above it, and records its name and hash. If that fails, an earlier
    /// file of the same name is left whole.
    ///
    /// A relative name, or one under `/workspace` or `/mnt/data`, is in the work directory. The uploads there are
    /// together held to the disk and file limits. Any other absolute name is a path in the sandbox.
    pub async fn upload(&mut self, name: &str, contents: impl Into<Vec<u8>>) -> Result<(), Error> {
        let location = filename::to_create(name).map_err(Error::File)?;
        self.check_reach(&location)?;
        self.check_not_halted()?;
        let (name, contents, limits) = (location.name(), contents.into(), self.limits.clone());
        let size = contents.len() as u64;
        let failed = |error: io::Error| cannot("write", &name, error);
        match location.clone() {
            Location::Work(path) => {
                let limits = limits.clone();
                let check = self.on_disk(move |it| it.check_upload(&path, size, &limits));
                check.await.map_err(failed)?;
            }
            Location::Elsewhere(_) if size > limits.disk => {
                let (bytes, files) = (limits.disk, limits.files);
                return Err(failed(WriteError::UploadQuota { bytes, files }.into()));
            }
            Location::Elsewhere(_) => self.start().await?,
        }
        self.record_upload(&name, &contents).await?;
        let written = match location {
            Location::Work(path) => {
                (self.on_disk(move |it| it.upload(&path, &contents, &limits))).await
            }
            Location::Elsewhere(path) => {
                let sandbox = self.sandbox().await?;
                let written = guarded(async { Ok(sandbox.write_file(&path, contents).await) });
                written.await.map_err(|error| self.backend_failed(error))?
            }
        };
        written.map_err(failed)
    }

    /// Reads a regular file, no larger than the disk limit. A link that leads out of the sandbox is refused.
    ///
    /// The name is read as by [`Session::upload`], and may also be any that [`Session::list_files`] gives. A
    /// download from outside the work directory is recorded.
    pub async fn download(&mut self, name: &str) -> Result<Vec<u8>, Error> {
        self.download_within(name, self.limits.disk).await
    }

    /// [`Session::download`], refusing a file of more than `limit` bytes.
    pub(crate) async fn download_within(
        &mut self,
        name: &str,
        limit: u64,
    ) -> Result<Vec<u8>, Error> {
        if let Location::Work(path) = filename::to_read(name).map_err(Error::File)? {
            let read = self.on_disk(move |it| it.read_file(&path, limit)).await;
            return read.map_err(|error| cannot_read(name, &error));
        }
        let size = self.download_part(name, 0..0).await?.size;
        if size > limit {
            return Err(cannot("read", name, ReadError::TooLarge { size, limit }));
        }
        Ok(self.download_part(name, 0..size).await?.bytes)
    }

    /// Reads a part of a file, and nothing else of it.
    pub(crate) async fn download_part(
        &mut self,
        name: &str,
        range: Range<u64>,
    ) -> Result<FilePart, Error> {
        let location = filename::to_read(name).map_err(Error::File)?;
        self.check_reach(&location)?;
        let (plain_name, offset) = (location.name(), range.start);
        let path = match location {
            Location::Work(path) => {
                let read = self.on_disk(move |it| it.read_part(&path, range)).await;
                return read.map_err(|error| cannot_read(name, &error));
            }
            Location::Elsewhere(path) => path,
        };
        let sandbox = self.sandbox().await?;
        let read = guarded(async { Ok(sandbox.read_file(&path, range).await) }).await;
        let part = (read.map_err(|error| self.backend_failed(error))?)
            .map_err(|error| cannot_read(name, &error))?;
        if !part.bytes.is_empty() {
            self.record_download(&plain_name, offset, &part.bytes)
                .await?;
        }
        Ok(part)
    }

    pub(super) async fn record_upload(&self, name: &str, contents: &[u8]) -> Result<(), Error> {
        let upload = Event::Upload {
            session: &self.id,
            source: self.source.as_deref(),
            name,
            bytes: contents.len(),
            sha256: &sha256(contents),
        };
        self.shared.log.append(&upload).await?;
        Ok(())
    }

    pub(super) async fn record_download(
        &self,
        name: &str,
        offset: u64,
        contents: &[u8],
    ) -> Result<(), Error> {
        let download = Event::Download {
            session: &self.id,
            source: self.source.as_deref(),
            name,
            offset,
            bytes: contents.len(),
            sha256: &sha256(contents),
        };
        self.shared.log.append(&download).await?;
        Ok(())
    }

    /// The regular files of the work directory and its subdirectories, sorted by name.
    pub async fn list_files(&mut self) -> Result<Vec<FileEntry>, Error> {
        self.on_disk(|it| it.list_files().map_err(io::Error::other))
            .await
            .map_err(|error| Error::File(format!("cannot list the work directory: {error}")))
    }

    /// Saves a block under the name on its `# filename:` line, or says why not.
    pub(super) async fn save_block(&self, name: &str, code: &str) -> Result<(), String> {
        let (path, code, limits) = (name.to_owned(), code.to_owned(), self.limits.clone());
        let saved = self.on_disk(move |it| it.write_file(path, code.as_bytes(), &limits));
        (saved.await).map_err(|error| format!("It cannot be saved as {}: {error}.", quote(name)))
    }

    /// Does file work of unknown size away from the host's executor.
    pub(super) async fn on_disk<T: Send + 'static, E: Into<io::Error>>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T, E> + Send + 'static,
    ) -> io::Result<T> {
        let workspace = self.workspace.clone();
        tokio::task::spawn_blocking(move || work(&workspace).map_err(Into::into)).await?
    }

    pub(super) fn check_not_halted(&self) -> Result<(), Error> {
        match &self.halt {
            Some(cause) => Err(Error::Halted(format!(
                "the session is halted until the operator resumes it. {cause}"
            ))),
            None => Ok(()),
        }
    }

    fn check_reach(&self, location: &Location) -> Result<(), Error> {
        if matches!(location, Location::Work(_)) || self.backend.backend.has_own_root() {
            return Ok(());
        }
        Err(Error::File(format!(
            "the file name {} leaves the workspace, and the {} backend transfers no other files; give a relative path",
            quote(&location.name()),
            self.backend()
        )))
    }
}

fn cannot(verb: &str, name: &str, cause: impl Display) -> Error {
    Error::File(format!("cannot {verb} {}: {cause}", quote(name)))
}

/// If a missing file's name is an odd one, that is the likely cause.
fn cannot_read(name: &str, error: &io::Error) -> Error {
    match filename::to_create(name) {
        Err(oddity) if error.kind() == io::ErrorKind::NotFound => {
            cannot("read", name, format!("{error}; note that {oddity}"))
        }
        _ => cannot("read", name, error),
    }
}
