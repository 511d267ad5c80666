//! Serves the file tools of agent frameworks. A call runs no code, so it is recorded but not put to the approver, who is
//! told afterwards which files were written in this way.

use std::io::{self, ErrorKind};

use fumehood_kernel::{SandboxFiles, abi::file::PATH_MAX};
use fumehood_types::{
    file_call::{FileAnswer, FileCall},
    filename::{self, Location},
    offload,
};
use futures_util::FutureExt;

use super::{Session, session::guarded};
use crate::{Error, audit::Event, text::shorten};

/// How many such files a request names.
const MAX_UNREVIEWED: usize = 20;

impl Session {
    /// Acts on the sandbox's files with a block's permissions. The inner error is the file's, and the outer the session's.
    #[doc(hidden)]
    pub async fn serve_file_call(
        &mut self,
        mut call: FileCall,
    ) -> Result<io::Result<FileAnswer>, Error> {
        let (operation, name) = call.subject();
        let (name, argument) = (name.to_owned(), call.argument());
        if name.len().max(argument.as_ref().map_or(0, String::len)) > PATH_MAX {
            let why = format!("a path or a text to find may have {PATH_MAX} bytes");
            return Ok(Err(io::Error::new(ErrorKind::InvalidFilename, why)));
        }
        if !call.only_reads() {
            self.check_not_halted()?;
        }
        match &mut call {
            FileCall::Read { limit, .. } => *limit = self.limits.disk.min(*limit),
            FileCall::Write { contents, .. } => self.record_upload(&name, contents).await?,
            _ => {
                let event = Event::File {
                    session: &self.id,
                    source: self.source.as_deref(),
                    operation,
                    name: &name,
                    argument: argument.as_deref(),
                };
                self.shared.log.append(&event).await?;
            }
        }
        let filled = call.fills().map(str::to_owned);
        let answer = self.route_file_call(call).await?;
        if let Ok(FileAnswer::Contents(contents)) = &answer {
            self.record_download(&name, 0, contents).await?;
        }
        if let Some(name) = filled.filter(|_| answer.is_ok()) {
            self.note_unreviewed(&name);
        }
        Ok(answer)
    }

    pub(super) fn note_unreviewed(&mut self, name: &str) {
        let name = shorten(name, 256).into_owned();
        self.unreviewed.retain(|other| *other != name);
        self.unreviewed.truncate(MAX_UNREVIEWED - 1);
        self.unreviewed.insert(0, name);
    }

    async fn route_file_call(&mut self, call: FileCall) -> Result<io::Result<FileAnswer>, Error> {
        let backend = self.backend.backend.clone();
        let location = filename::to_read(call.subject().1)
            .ok()
            .filter(|_| backend.has_own_root());
        let served = match (call, location) {
            (call, _) if backend.scopes_access() => {
                let sandbox = self.sandbox().await?;
                guarded(async { Ok(sandbox.serve_file_call(call).await) }).await
            }
            (FileCall::Write { contents, .. }, Some(Location::Elsewhere(path))) => {
                let sandbox = self.sandbox().await?;
                guarded(async {
                    Ok(sandbox
                        .write_file(&path, contents)
                        .await
                        .map(|()| FileAnswer::Done))
                })
                .await
            }
            (FileCall::Read { limit, .. }, Some(Location::Elsewhere(path))) => {
                let sandbox = self.sandbox().await?;
                let read = async {
                    match sandbox.read_file(&path, 0..limit).await? {
                        part if part.size > limit => Err(ErrorKind::FileTooLarge.into()),
                        part => Ok(FileAnswer::Contents(part.bytes)),
                    }
                };
                guarded(read.map(Ok)).await
            }
            (call, _) => {
                let (workspace, limits) = (self.workspace.clone(), self.limits.clone());
                let serve = move || SandboxFiles::of_work_directory(workspace, limits)?.serve(call);
                Ok(offload(serve).await.flatten())
            }
        };
        served.map_err(|error| self.backend_failed(error))
    }
}
