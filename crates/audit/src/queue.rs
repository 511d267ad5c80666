//! The records that wait to be written, and the thread that writes them while there are any.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use fumehood_types::offload;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    Receipt, Settings,
    appender::Appender,
    chain::Body,
    error::{Fault, WriteError},
    receipt::Delivery,
    segments::LOCK_PATIENCE,
};

/// Callers that give up leave their records behind, and a disk may hang for ever.
const MAX_WAITING_BYTES: usize = 256 << 20;
/// A record that has waited this long is held up by the disk.
const SLOW: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Queue {
    path: PathBuf,
    settings: Settings,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// A forked child has neither its parent's thread nor its parent's records to write.
    process: u32,
    waiting: VecDeque<Entry>,
    waiting_bytes: usize,
    /// Set while there is a [`Writer`]: when the record that it works on was queued.
    busy_since: Option<Instant>,
    is_locked_out: bool,
    /// The open file, between writers.
    appender: Option<Appender>,
}

#[derive(Debug)]
struct Entry {
    body: Option<Body>,
    queued: Instant,
    delivery: Delivery,
}

impl State {
    fn new(appender: Option<Appender>) -> Self {
        Self {
            process: std::process::id(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            busy_since: None,
            is_locked_out: false,
            appender,
        }
    }
}

impl Queue {
    pub fn new(path: PathBuf, settings: Settings, appender: Appender) -> Arc<Self> {
        Arc::new(Self {
            path,
            settings,
            state: Mutex::new(State::new(Some(appender))),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn failure(&self, source: Fault) -> WriteError {
        let path = self.path.clone();
        WriteError { path, source }
    }

    pub fn is_idle(&self) -> bool {
        self.own_state().busy_since.is_none()
    }

    pub fn is_stalled(&self) -> bool {
        let state = self.own_state();
        state.is_locked_out || state.busy_since.is_some_and(|it| it.elapsed() > SLOW)
    }

    pub fn push(self: &Arc<Self>, body: Option<Body>) -> Receipt {
        let (bytes, queued) = (body.as_ref().map_or(0, Body::len), Instant::now());
        let mut state = self.own_state();
        if state.waiting_bytes + bytes > MAX_WAITING_BYTES {
            return Receipt::of_failure(self.failure(Fault::Backlog));
        }
        let (receipt, delivery) = Receipt::new();
        state.waiting_bytes += bytes;
        state.waiting.push_back(Entry {
            body,
            queued,
            delivery,
        });
        if state.busy_since.is_some() {
            return receipt;
        }
        state.busy_since = Some(queued);
        let writer = Writer {
            queue: self.clone(),
            appender: state.appender.take(),
            is_done: false,
        };
        drop(state);
        receipt.after(offload(move || writer.write_first()))
    }

    fn own_state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if state.process != std::process::id() {
            *state = State::new(None);
        }
        state
    }
}

/// The right to write a queue's records, which one thread has at a time.
struct Writer {
    queue: Arc<Queue>,
    appender: Option<Appender>,
    is_done: bool,
}

impl Writer {
    /// Whoever queued the first record waits for this call, and so must not wait for the others.
    fn write_first(mut self) {
        self.write_next();
        if !self.is_done {
            drop(offload(move || {
                while !self.is_done {
                    self.write_next();
                }
            }));
        }
    }

    fn write_next(&mut self) {
        let queue = &*self.queue;
        let entry = queue.state.lock().waiting.pop_front();
        let entry = entry.expect("a writer stops at the last record");
        let appender =
            (self.appender).get_or_insert_with(|| Appender::new(&queue.path, &queue.settings));
        let locked_out = || queue.state.lock().is_locked_out = true;
        let deadline = entry.queued + LOCK_PATIENCE;
        let written = appender.append(entry.body.as_ref(), deadline, &locked_out);

        let mut state = queue.state.lock();
        state.is_locked_out = false;
        state.waiting_bytes -= entry.body.as_ref().map_or(0, Body::len);
        state.busy_since = state.waiting.front().map(|next| next.queued);
        if state.busy_since.is_none() {
            state.appender = self.appender.take();
            self.is_done = true;
        }
        drop(state);
        (entry.delivery).deliver(written.map_err(|fault| queue.failure(fault)));
    }
}

impl Drop for Writer {
    /// If no thread could be started, nobody is left waiting for one.
    fn drop(&mut self) {
        if !self.is_done {
            let lost = std::mem::replace(&mut *self.queue.state.lock(), State::new(None));
            for entry in lost.waiting {
                (entry.delivery).deliver(Err(self.queue.failure(Fault::NoWriter)));
            }
        }
    }
}
