//! One block as a process group on the host.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    path::Path,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use futures_util::future::{join, maybe_done};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
};

use crate::backend::{
    BackendError, End, OutputSink, Stream,
    os_process::{Launch, Stop},
};

/// How long to go on reading after the kill. Only a process that left the group can keep a pipe open.
const DRAIN: Duration = Duration::from_millis(500);

/// Kills a process group when dropped.
pub(super) struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

/// The leader of a new process group, and its pipes.
pub(super) struct Started {
    pub child: Child,
    pub group: Group,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

pub(super) fn cannot_run(error: io::Error) -> BackendError {
    BackendError::Unavailable(format!("the local backend cannot run a process: {error}"))
}

pub(super) fn start(
    launch: &Launch,
    dir: &Path,
    environment: &[(OsString, OsString)],
) -> io::Result<Started> {
    let mut child = Command::new(&launch.argv[0])
        .args(&launch.argv[1..])
        .current_dir(dir)
        .env_clear()
        .envs(environment.iter().cloned())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let (Some(group), Some(stdin), Some(stdout), Some(stderr)) = (
        leader.map(Group),
        child.stdin.take(),
        child.stdout.take(),
        child.stderr.take(),
    ) else {
        return Err(io::Error::other("the process came without its pipes"));
    };
    Ok(Started {
        child,
        group,
        stdin,
        stdout,
        stderr,
    })
}

/// Runs `launch` until it exits or `stop` resolves, and then kills whatever it started.
pub(super) async fn run(
    launch: Launch,
    dir: &Path,
    environment: &[(OsString, OsString)],
    output: &dyn OutputSink,
    stop: impl Future<Output = Stop>,
) -> io::Result<End> {
    let Started {
        mut child,
        group,
        stdin: mut lifeline,
        stdout,
        stderr,
    } = start(&launch, dir, environment)?;

    let mut copying = pin!(maybe_done(join(
        copy(stdout, Stream::Stdout, output),
        copy(stderr, Stream::Stderr, output),
    )));
    let feed_and_copy = async {
        // A launcher that fails before it reads says why on its standard error.
        let _ = join(lifeline.write_all(launch.stdin.as_bytes()), &mut copying).await;
        std::future::pending().await
    };
    let end = tokio::select! {
        status = child.wait() => End::Exited(exit_code(status?)),
        stop = stop => stop.into(),
        never = feed_and_copy => never,
    };
    drop(group);
    let _ = child.kill().await;
    let _ = tokio::time::timeout(DRAIN, copying).await;
    Ok(end)
}

async fn copy(mut pipe: impl AsyncRead + Unpin, stream: Stream, output: &dyn OutputSink) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        output.write(stream, &buffer[..length]);
    }
}

fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok())
        .unwrap_or(u8::MAX)
}
