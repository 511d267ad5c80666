//! The line between a server that has no way to ask its user, and `fumehood approve` in a terminal of that user's.
//!
//! The terminal, or *desk*, is the one that listens, so nothing can approve a block until the user opens it. Each
//! question is a connection with one line of JSON each way. A server withdraws its question by hanging up.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::process::geteuid;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

/// More than the prompt of the largest block or commit.
const MAX_MESSAGE_BYTES: u64 = 256 << 20;

#[derive(Deserialize, Serialize)]
pub(crate) struct Question {
    /// Which server asks.
    pub from: String,
    pub shown: String,
    pub question: String,
}

#[derive(Deserialize, Serialize)]
struct Answer {
    approved: bool,
}

/// It depends on `HOME` alone, since MCP clients start their servers without most other variables.
pub(crate) fn directory() -> io::Result<PathBuf> {
    Ok(etcetera::home_dir()
        .map_err(io::Error::other)?
        .join(".local/state/fumehood/approve"))
}

/// The socket's directory, which has been found to be this user's alone.
struct Private(File, PathBuf);

impl Private {
    fn open(path: &Path) -> io::Result<Self> {
        let directory = File::open(path)?;
        let metadata = directory.metadata()?;
        if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
            let why = format!("{} must belong to you, with the mode 700", path.display());
            return Err(io::Error::new(ErrorKind::PermissionDenied, why));
        }
        Ok(Self(directory, path.to_owned()))
    }

    /// A socket's address has only about 100 bytes, which a home directory can use up.
    fn socket(&self) -> PathBuf {
        match cfg!(target_os = "linux") {
            true => format!("/proc/self/fd/{}/socket", self.0.as_raw_fd()).into(),
            false => self.1.join("socket"),
        }
    }
}

/// One end of a connection.
pub(crate) struct Line(BufReader<UnixStream>);

impl Line {
    fn new(stream: UnixStream) -> io::Result<Self> {
        if stream.peer_cred()?.uid() != geteuid().as_raw() {
            return Err(io::Error::new(
                ErrorKind::PermissionDenied,
                "another user is at the far end",
            ));
        }
        Ok(Self(BufReader::new(stream)))
    }

    /// `None` if no desk is open.
    pub async fn to_desk(directory: &Path) -> io::Result<Option<Self>> {
        let connect = async {
            let directory = Private::open(directory)?;
            UnixStream::connect(directory.socket()).await
        };
        match connect.await {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::ConnectionRefused
                ) =>
            {
                Ok(None)
            }
            stream => Self::new(stream?).map(Some),
        }
    }

    pub async fn ask(mut self, question: &Question) -> io::Result<bool> {
        self.send(question).await?;
        Ok(self.receive::<Answer>().await?.approved)
    }

    pub async fn question(&mut self) -> io::Result<Question> {
        self.receive().await
    }

    pub async fn withdrawn(&mut self) {
        let _ = self.0.read_u8().await;
    }

    pub async fn answer(mut self, approved: bool) -> io::Result<()> {
        self.send(&Answer { approved }).await
    }

    async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0
            .write_all((serde_json::to_string(message)? + "\n").as_bytes())
            .await
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        (&mut self.0)
            .take(MAX_MESSAGE_BYTES)
            .read_line(&mut line)
            .await?;
        Ok(serde_json::from_str(&line)?)
    }
}

/// The listening end. A user has one at a time.
pub(crate) struct Desk {
    listener: UnixListener,
    /// It holds the lock.
    _directory: Private,
}

impl Desk {
    pub fn open(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let directory = Private::open(path)?;
        directory.0.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::other("`fumehood approve` is running in another terminal")
            }
            TryLockError::Error(error) => error,
        })?;
        let _ = fs::remove_file(directory.socket());
        Ok(Self {
            listener: UnixListener::bind(directory.socket())?,
            _directory: directory,
        })
    }

    /// The next server of this user's with a question.
    pub async fn next(&self) -> io::Result<Line> {
        loop {
            if let Ok(line) = Line::new(self.listener.accept().await?.0) {
                return Ok(line);
            }
        }
    }
}
