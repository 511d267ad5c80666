//! Moves files into and out of a session.

use bytesize::ByteSize;

use super::Session;
use crate::{
    Error, FileEntry, Workspace, audit::Event, block::relative_name, digest::sha256, text::quote,
};

impl Session {
    /// Writes a file into the work directory, with any directories above it, and records its name and hash.
    ///
    /// A session's uploads together are held to its disk and file limits.
    pub async fn upload(&mut self, name: &str, contents: impl Into<Vec<u8>>) -> Result<(), Error> {
        let (name, contents) = (relative_name(name).map_err(Error::File)?, contents.into());
        if let Some(cause) = &self.halt {
            return Err(Error::Halted(format!(
                "the session is halted until the operator resumes it. {cause}"
            )));
        }
        let size = contents.len() as u64;
        self.check_upload_quota(&name, size)?;
        self.shared.log.append(&Event::Upload {
            session: &self.id,
            source: self.source.as_deref(),
            name: &name,
            bytes: contents.len(),
            sha256: &sha256(&contents),
        })?;
        let target = name.clone();
        self.on_disk(move |workspace| workspace.write_file(&target, &contents))
            .await
            .map_err(|error| Error::File(format!("cannot write {}: {error}", quote(&name))))?;
        self.uploaded.insert(name, size);
        Ok(())
    }

    /// Reads a regular file of the work directory, no larger than the disk limit. A link that leads out of
    /// the directory is refused.
    pub async fn download(&mut self, name: &str) -> Result<Vec<u8>, Error> {
        self.download_within(name, self.limits.disk).await
    }

    /// [`Session::download`], refusing a file of more than `limit` bytes.
    pub(crate) async fn download_within(&self, name: &str, limit: u64) -> Result<Vec<u8>, Error> {
        let target = relative_name(name).map_err(Error::File)?;
        self.on_disk(move |workspace| workspace.read_file(&target, limit))
            .await
            .map_err(|error| Error::File(format!("cannot read {}: {error}", quote(name))))
    }

    /// The regular files of the work directory and its subdirectories, sorted by name.
    pub async fn list_files(&mut self) -> Result<Vec<FileEntry>, Error> {
        self.on_disk(Workspace::list_files)
            .await
            .map_err(|error| Error::File(format!("cannot list the work directory: {error}")))
    }

    fn check_upload_quota(&self, name: &str, size: u64) -> Result<(), Error> {
        let others = self.uploaded.iter().filter(|(other, _)| *other != name);
        let (files, bytes) = others.fold((1, size), |(files, bytes), (_, size)| {
            (files + 1, bytes + size)
        });
        if files > self.limits.files || bytes > self.limits.disk {
            return Err(Error::File(format!(
                "cannot write {}: a session's uploads are limited to {} in {} files",
                quote(name),
                ByteSize(self.limits.disk),
                self.limits.files
            )));
        }
        Ok(())
    }
}
