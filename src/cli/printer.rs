//! Writes to the standard streams from a thread of its own, so that a slow reader never holds up a block.
//! The queue is bounded by the output limit, past which a block is no longer streamed.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use crate::{CancellationToken, Stream};

/// How long a command that is asked to stop still waits for its reader.
const LAST_WAIT: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(50);

/// Why some output was not written.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Unwritten {
    #[error("its reader has left")]
    Closed,
    #[error("the command was stopped while nobody read it")]
    Unread,
    #[error(transparent)]
    Failed(Arc<io::Error>),
}

enum Job {
    Output(Stream, String),
    EndLine,
    Flush(Sender<Result<(), Unwritten>>),
}

#[derive(Clone)]
pub(super) struct Printer {
    jobs: Sender<Job>,
    stop: CancellationToken,
    has_given_up: Arc<AtomicBool>,
}

impl Printer {
    /// `stop` ends the waiting for a reader, and is fired when standard output fails.
    pub(super) fn start(stop: CancellationToken) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let on_failure = stop.clone();
        thread::Builder::new().spawn(move || print(&queue, &on_failure))?;
        Ok(Self {
            jobs,
            stop,
            has_given_up: Arc::default(),
        })
    }

    /// A block's own output.
    pub(super) fn output(&self, stream: Stream, text: &str) {
        let _ = self.jobs.send(Job::Output(stream, text.to_owned()));
    }

    /// Our own words, on lines of their own on standard error.
    pub(super) fn say(&self, text: impl Display) {
        for line in text.to_string().lines() {
            let _ = self.jobs.send(Job::EndLine);
            self.output(Stream::Stderr, &format!("fumehood: {line}\n"));
        }
    }

    /// Waits until all is written.
    pub(super) fn flush(&self) -> Result<(), Unwritten> {
        let (sender, done) = mpsc::channel();
        let _ = self.jobs.send(Job::Flush(sender));
        while !self.has_given_up.load(Ordering::Relaxed) {
            let is_last = self.stop.is_cancelled();
            match done.recv_timeout(if is_last { LAST_WAIT } else { GLANCE }) {
                Ok(written) => return written,
                Err(RecvTimeoutError::Timeout) if !is_last => {}
                Err(_) => self.has_given_up.store(true, Ordering::Relaxed),
            }
        }
        Err(Unwritten::Unread)
    }
}

fn print(jobs: &Receiver<Job>, stop: &CancellationToken) {
    let (mut stdout, mut stderr) = (io::stdout(), io::stderr());
    let share_a_screen = stdout.is_terminal() && stderr.is_terminal();
    let mut is_mid_line = false;
    let mut state = Ok(());
    for job in jobs {
        match job {
            Job::Output(Stream::Stdout, text) => {
                if share_a_screen {
                    is_mid_line = !text.ends_with('\n');
                }
                let written = stdout.write_all(text.as_bytes());
                if let Err(error) = written.and_then(|()| stdout.flush()) {
                    stop.cancel();
                    state = state.and(Err(match error.kind() {
                        io::ErrorKind::BrokenPipe => Unwritten::Closed,
                        _ => Unwritten::Failed(error.into()),
                    }));
                }
            }
            Job::Output(Stream::Stderr, text) => {
                is_mid_line = !text.ends_with('\n');
                let _ = stderr.write_all(text.as_bytes());
            }
            Job::EndLine if std::mem::take(&mut is_mid_line) => {
                let _ = stderr.write_all(b"\n");
            }
            Job::EndLine => {}
            Job::Flush(done) => drop(done.send(state.clone())),
        }
    }
}
