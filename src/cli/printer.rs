//! Writes to the standard streams from a thread of its own, so that a slow reader never holds up a block.
//! The queue is bounded by the output limit, past which a block is no longer streamed.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use crate::Stream;

enum Job {
    Output(Stream, String),
    EndLine,
    Flush(Sender<Option<io::ErrorKind>>),
}

#[derive(Clone)]
pub(super) struct Printer(Sender<Job>);

impl Printer {
    pub(super) fn start() -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel();
        thread::Builder::new().spawn(move || print(&jobs))?;
        Ok(Self(sender))
    }

    /// A block's own output.
    pub(super) fn output(&self, stream: Stream, text: &str) {
        let _ = self.0.send(Job::Output(stream, text.to_owned()));
    }

    /// Our own words, on lines of their own on standard error.
    pub(super) fn say(&self, text: impl Display) {
        for line in text.to_string().lines() {
            let _ = self.0.send(Job::EndLine);
            self.output(Stream::Stderr, &format!("fumehood: {line}\n"));
        }
    }

    /// Waits until all is written. Fails if output was lost, unless its reader had merely left.
    pub(super) fn flush(&self) -> io::Result<()> {
        let (sender, done) = mpsc::channel();
        let _ = self.0.send(Job::Flush(sender));
        match done.recv().map_err(io::Error::other)? {
            None | Some(io::ErrorKind::BrokenPipe) => Ok(()),
            Some(failure) => Err(failure.into()),
        }
    }
}

fn print(jobs: &Receiver<Job>) {
    let (mut stdout, mut stderr) = (io::stdout(), io::stderr());
    let share_a_screen = stdout.is_terminal() && stderr.is_terminal();
    let mut is_mid_line = false;
    let mut failure = None;
    for job in jobs {
        match job {
            Job::Output(Stream::Stdout, text) => {
                if share_a_screen {
                    is_mid_line = !text.ends_with('\n');
                }
                let written = stdout.write_all(text.as_bytes());
                let error = written.and_then(|()| stdout.flush()).err();
                failure = failure.or(error.map(|error| error.kind()));
            }
            Job::Output(Stream::Stderr, text) => {
                is_mid_line = !text.ends_with('\n');
                let _ = stderr.write_all(text.as_bytes());
            }
            Job::EndLine if std::mem::take(&mut is_mid_line) => {
                let _ = stderr.write_all(b"\n");
            }
            Job::EndLine => {}
            Job::Flush(done) => drop(done.send(failure)),
        }
    }
}
