//! The writing end of a log, which never makes its caller wait for the disk.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    Event, Receipt, Settings,
    appender::{self, Appender},
    chain::Body,
    error::{Fault, OpenError, WriteError},
    queue::Queue,
};

/// The most that [`Settings::max_output`] may be, which keeps a record within a reader's bound.
const MAX_RECORDED_OUTPUT: u64 = 4 << 20;
const MIN_ROTATION: u64 = 1024;
/// How often a thread that waits for the log looks whether it has stalled.
const GLANCE: Duration = Duration::from_millis(2);

/// An open audit log. Records are written in the order in which they are appended, by another thread.
#[derive(Debug)]
pub struct Log {
    queue: Arc<Queue>,
    max_output: usize,
}

impl Log {
    /// Opens or creates the log, and mends a record that was torn by a kill. If another process holds its lock,
    /// looking at its end is left to the first record.
    pub fn open(settings: &Settings) -> Result<Self, OpenError> {
        if settings.max_output > MAX_RECORDED_OUTPUT || settings.rotate_at < MIN_ROTATION {
            return Err(OpenError::Settings);
        }
        let given = settings.file()?;
        let path = appender::create(&given).map_err(|source| WriteError {
            path: given,
            source,
        })?;
        let mut appender = Appender::new(&path, settings);
        match appender.append(None, Instant::now(), &|| ()) {
            Ok(()) | Err(Fault::Locked) => Ok(Self {
                queue: Queue::new(path, settings.clone(), appender),
                max_output: usize::try_from(settings.max_output).unwrap_or(usize::MAX),
            }),
            Err(source) => Err(WriteError { path, source }.into()),
        }
    }

    /// The real path of the file.
    pub fn path(&self) -> &Path {
        self.queue.path()
    }

    /// How many bytes of a block's output a record takes.
    pub fn max_output(&self) -> usize {
        self.max_output
    }

    /// Queues a record. It is written whether or not the receipt is kept.
    pub fn append(&self, event: &Event<'_>) -> Receipt {
        match Body::of(event) {
            Ok(body) => self.queue.push(Some(body)),
            Err(fault) => Receipt::of_failure(self.queue.failure(fault)),
        }
    }

    /// Queues no record. The receipt comes after those of all earlier records, and says whether the log could
    /// take another.
    pub fn flush(&self) -> Receipt {
        self.queue.push(None)
    }

    /// Whether records are held up, by another process's lock or by a slow disk.
    pub fn is_stalled(&self) -> bool {
        self.queue.is_stalled()
    }

    /// Blocks until the records so far are written or the log is stalled, for code that cannot await.
    pub fn flush_unless_stalled(&self) {
        if !self.queue.is_idle() {
            let flushed = self.flush();
            while !self.is_stalled() && !flushed.arrives_within(GLANCE) {}
        }
    }
}

impl Drop for Log {
    /// The process may be about to exit.
    fn drop(&mut self) {
        self.flush_unless_stalled();
    }
}
