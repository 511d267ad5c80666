//! The host's end of the line to `spawner.sh`. The engine takes several times as long to start a process as that does.

use std::{fmt::Write, pin::Pin};

use bollard::{container::LogOutput, exec::StartExecResults, models::ExecConfig};
use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::{
    super::spec::{SPAWNER, strings},
    Container, DRAIN,
};
use crate::{
    backend::{BackendError, OutputSink, Stream},
    digest::random_name,
};

/// The second half of the command for a block that a spawner starts.
pub(in super::super) const SPAWNED: &str = include_str!("spawned.sh");

/// No UTF-8 text has this byte, so ordinary output is never held back as a mark's possible start.
const BEFORE_MARK: u8 = 0xff;
const STATUS_DIGITS: usize = 3;

pub(super) struct Spawner {
    pub exec: String,
    password: String,
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: BoxStream<'static, Result<LogOutput, bollard::errors::Error>>,
}

impl Container {
    /// Whether the next block will be started by a spawner, which is given the user and variables of `config`. There is
    /// none where the image or the runtime cannot hide one from the blocks.
    pub async fn has_spawner(&mut self, config: ExecConfig) -> Result<bool, BackendError> {
        let spawner = self.spawner.get_mut();
        // It says nothing between blocks, unless it has ended.
        spawner.take_if(|it| it.output.next().now_or_never().is_some());
        if spawner.is_none() && self.can_hide_spawner {
            let started = self.start_spawner(config).await?;
            self.can_hide_spawner = started.is_some();
            *self.spawner.get_mut() = started;
        }
        Ok(self.spawner.get_mut().is_some())
    }

    async fn start_spawner(&self, config: ExecConfig) -> Result<Option<Spawner>, BackendError> {
        let cmd = Some(strings([SPAWNER, "-c", include_str!("spawner.sh")]));
        let (exec, streams) = self.exec(ExecConfig { cmd, ..config }).await?;
        let StartExecResults::Attached {
            mut output,
            mut input,
        } = streams
        else {
            return Ok(None);
        };
        let password = random_name();
        let _ = input.write_all(format!("{password}\n").as_bytes()).await;
        let answer = timeout(DRAIN, output.next()).await;
        let is_ready =
            matches!(answer, Ok(Some(Ok(LogOutput::StdOut { message }))) if message == "ready\n");
        Ok(is_ready.then_some(Spawner {
            exec,
            password,
            input,
            output,
        }))
    }
}

impl Spawner {
    /// The command's exit code, or `None` if the spawner ended first.
    pub async fn run(
        mut self,
        command: Vec<String>,
        stdin: &[u8],
        sink: &dyn OutputSink,
    ) -> Option<(u8, Self)> {
        let mark = random_name();
        let mut request = format!("\n{}\n{mark} {}\n", self.password, command.len());
        for argument in command {
            let _ = writeln!(request, "{}\n{argument}", argument.split('\n').count());
        }
        let feed = async {
            // A launcher that fails before it reads says why in its output.
            let _ = self
                .input
                .write_all(&[request.as_bytes(), stdin].concat())
                .await;
            std::future::pending().await
        };
        let [mut stdout, mut stderr] =
            [Stream::Stdout, Stream::Stderr].map(|it| UpToMark::new(it, &mark, sink));
        let read = async {
            while stdout.status.is_none() || stderr.status.is_none() {
                match self.output.next().await?.ok()? {
                    LogOutput::StdErr { message } => stderr.take(&message),
                    other => stdout.take(&other.into_bytes()),
                }
            }
            stdout.status
        };
        let status = tokio::select! {
            status = read => status,
            never = feed => never,
        };
        Some((status?, self))
    }
}

/// Passes on one stream, as far as the mark.
struct UpToMark<'a> {
    stream: Stream,
    mark: Vec<u8>,
    sink: &'a dyn OutputSink,
    held: Vec<u8>,
    status: Option<u8>,
}

impl<'a> UpToMark<'a> {
    fn new(stream: Stream, mark: &str, sink: &'a dyn OutputSink) -> Self {
        let mark = [&[BEFORE_MARK], mark.as_bytes()].concat();
        Self {
            stream,
            mark,
            sink,
            held: Vec::new(),
            status: None,
        }
    }

    fn take(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(bytes);
        let fits = |&start: &usize| {
            self.held[start..]
                .iter()
                .zip(&self.mark)
                .all(|(it, wanted)| it == wanted)
        };
        let start = memchr::memchr_iter(BEFORE_MARK, &self.held)
            .find(fits)
            .unwrap_or(self.held.len());
        self.pass(start);
        if let Some(digits) = self
            .held
            .get(self.mark.len()..self.mark.len() + STATUS_DIGITS)
        {
            self.status = Some(String::from_utf8_lossy(digits).parse().unwrap_or(u8::MAX));
            self.held.clear();
        }
    }

    fn pass(&mut self, count: usize) {
        if count > 0 {
            self.sink
                .write(self.stream, self.held.drain(..count).as_slice());
        }
    }
}

impl Drop for UpToMark<'_> {
    fn drop(&mut self) {
        self.pass(self.held.len());
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    struct Kept(Mutex<Vec<u8>>);

    impl OutputSink for Kept {
        fn write(&self, _: Stream, bytes: &[u8]) {
            self.0.lock().extend(bytes);
        }
    }

    #[test]
    fn the_mark_is_found_however_the_stream_is_cut() {
        let output = b"a\xff\xffmar\xffm";
        let all = [&output[..], b"\xffmark042"].concat();
        for size in 1..=all.len() {
            let kept = Kept(Mutex::default());
            let mut stream = UpToMark::new(Stream::Stdout, "mark", &kept);
            all.chunks(size).for_each(|it| stream.take(it));
            assert_eq!((stream.status, &kept.0.lock()[..]), (Some(42), &output[..]));
        }
    }
}
