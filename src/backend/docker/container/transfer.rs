//! Moves files into and out of a container, outside the work directory.
//!
//! The engine's own copying cannot see a `tmpfs`, and acts as root. So `transfer.sh` does it, as the blocks' user.
//! A frozen container is not thawed, which would let its processes run outside a block: a second container that
//! shares its process table reaches its files through `/proc`.

use std::{io, ops::Range, path::Path, time::Duration};

use bollard::models::{ContainerCreateBody, ExecConfig};
use parking_lot::Mutex;

use super::{Container, copy, exit_code};
use crate::{
    backend::{
        FilePart, OutputSink, Stream,
        docker::spec::{self, SCRIPTS},
    },
    text::clean,
};

/// Room for the line that gives a file's length, and for any complaint.
const MAX_REMARK_BYTES: usize = 1024;

/// What a shell's arithmetic holds with room to spare.
const MAX_OFFSET: u64 = 1 << 62;

/// How a session's transfers are made.
pub(in super::super) struct Courier<'a> {
    pub container: &'a Container,
    /// What the container was made from.
    pub spec: ContainerCreateBody,
    pub user: String,
    pub patience: Duration,
}

impl Courier<'_> {
    /// Writes a file on one of the file systems that are mounted at `directories`.
    pub async fn write(self, path: &Path, contents: &[u8], directories: &[&str]) -> io::Result<()> {
        let mut request = vec!["write".to_owned(), contents.len().to_string()];
        request.extend(directories.iter().map(|&directory| directory.to_owned()));
        self.run(path, request, contents, 0).await.map(drop)
    }

    pub async fn read(self, path: &Path, range: Range<u64>) -> io::Result<FilePart> {
        let [start, end] = [range.start, range.end].map(|offset| offset.min(MAX_OFFSET));
        let request = vec!["read".to_owned(), start.to_string(), end.to_string()];
        let wanted = usize::try_from(end.saturating_sub(start)).unwrap_or(usize::MAX);
        let mut bytes = self.run(path, request, &[], wanted).await?;
        let line = bytes.iter().take_while(|&&byte| byte != b'\n').count();
        let size = String::from_utf8_lossy(&bytes[..line]).parse::<u64>();
        let size = size.map_err(|_| io::Error::other("the container gave no length for it"))?;
        bytes.drain(..bytes.len().min(line + 1));
        if bytes.len() as u64 != end.min(size).saturating_sub(start) {
            return Err(io::Error::other("it is not as long as it claims to be"));
        }
        Ok(FilePart { size, bytes })
    }

    async fn run(
        self,
        path: &Path,
        request: Vec<String>,
        input: &[u8],
        wanted: usize,
    ) -> io::Result<Vec<u8>> {
        let path = (path.to_str().filter(|path| !path.contains('\0')))
            .ok_or_else(|| io::Error::other("the Docker engine takes only UTF-8 paths"))?;
        let is_frozen = self.container.has_driver();
        let landmark = if is_frozen { SCRIPTS } else { "" };
        let script = include_str!("transfer.sh");
        let mut command = spec::strings(["/bin/sh", "-c", script, "sh", landmark, path]);
        command.extend(request);
        let config = ExecConfig {
            cmd: Some(command),
            user: Some(self.user),
            ..Default::default()
        };
        let answer = Answer {
            limit: wanted.saturating_add(MAX_REMARK_BYTES),
            streams: Mutex::default(),
        };
        let Container { daemon, lease, .. } = self.container;
        let transfer = async {
            let mut visitor = None;
            if is_frozen {
                let spec = spec::visitor(self.spec, &lease.name);
                visitor = Some(Container::start(daemon, spec).await?);
            }
            let container = visitor.as_ref().unwrap_or(self.container);
            let (exec, streams) = container.exec(config).await?;
            copy(streams, input, &answer).await;
            let code = exit_code(daemon, &exec).await;
            if let Some(visitor) = &mut visitor {
                visitor.remove().await?;
            }
            code
        };
        let code = (tokio::time::timeout(self.patience, transfer).await)
            .map_err(|_| {
                io::Error::new(io::ErrorKind::TimedOut, "it took longer than a block may")
            })?
            .map_err(io::Error::other)?;
        let [output, complaint] = answer.streams.into_inner();
        match (code, clean(&String::from_utf8_lossy(&complaint)).trim()) {
            (Some(0), _) => Ok(output),
            (_, "") => Err(io::Error::other(
                "its transfer was stopped in the container",
            )),
            (_, complaint) => Err(io::Error::new(kind_of(complaint), complaint)),
        }
    }
}

fn kind_of(complaint: &str) -> io::ErrorKind {
    match complaint {
        "No such file or directory" => io::ErrorKind::NotFound,
        "Permission denied" => io::ErrorKind::PermissionDenied,
        _ => io::ErrorKind::Other,
    }
}

/// What the script prints: standard output, then standard error.
struct Answer {
    limit: usize,
    streams: Mutex<[Vec<u8>; 2]>,
}

impl OutputSink for Answer {
    fn write(&self, stream: Stream, bytes: &[u8]) {
        let [output, complaint] = &mut *self.streams.lock();
        let (kept, limit) = match stream {
            Stream::Stdout => (output, self.limit),
            Stream::Stderr => (complaint, MAX_REMARK_BYTES),
        };
        kept.extend_from_slice(&bytes[..bytes.len().min(limit - kept.len())]);
    }
}
