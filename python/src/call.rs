//! One operation in progress, and what it has to tell Python.

use std::{
    collections::VecDeque,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::fd::{AsRawFd, RawFd},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fumehood::{Alert, Stream};
use fumehood_types::{drive, spin_until};
use parking_lot::{Condvar, Mutex};
use pyo3::{IntoPyObjectExt, prelude::*};
use serde::Serialize;

use crate::{
    failure::Failure,
    process::{Busy, Owned, runtime},
    question::{Review, TokenRequest},
    tool::ToolRequest,
};

tokio::task_local! {
    /// How a dispatcher's approver, alert sink and token provider find the call that they serve.
    static CURRENT: Arc<Mailbox>;
}

/// Python looks for signals between waits of this length.
const GLANCE: Duration = Duration::from_millis(20);

/// JSON, or a file's contents.
pub type Answer = Result<Vec<u8>, Failure>;

pub fn json(value: impl Serialize) -> Answer {
    serde_json::to_vec(&value).map_err(Failure::internal)
}

pub enum Event {
    Output(Stream, String),
    Alert(Alert),
    Review(Box<Review>),
    Token(TokenRequest),
    Tool(ToolRequest),
    /// The result of the batch's job with this index, as JSON.
    Finished(usize, Vec<u8>),
    End(Answer),
}

impl Event {
    fn into_python(self, py: Python<'_>) -> PyResult<(&'static str, Py<PyAny>)> {
        Ok(match self {
            Self::Output(Stream::Stdout, text) => ("stdout", text.into_py_any(py)?),
            Self::Output(Stream::Stderr, text) => ("stderr", text.into_py_any(py)?),
            Self::Alert(alert) => ("alert", json(alert)?.into_py_any(py)?),
            Self::Review(review) => ("review", (*review).into_py_any(py)?),
            Self::Token(request) => ("token", request.into_py_any(py)?),
            Self::Tool(request) => ("tool", request.into_py_any(py)?),
            Self::Finished(index, outcome) => ("finished", (index, outcome).into_py_any(py)?),
            Self::End(Ok(bytes)) => ("done", bytes.into_py_any(py)?),
            Self::End(Err(failure)) => ("failed", PyErr::from(failure).into_py_any(py)?),
        })
    }
}

/// The events that Python has yet to take.
#[derive(Default)]
pub struct Mailbox {
    queue: Mutex<Queue>,
    has_events: AtomicBool,
    filled: Condvar,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    has_ended: bool,
    /// For an event loop. It holds one byte exactly when there are events.
    pipe: Option<(PipeReader, PipeWriter)>,
}

impl Mailbox {
    /// The mailbox of the call that this task serves.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Arc::clone).ok()
    }

    /// Has another task serve this mailbox's call.
    pub fn serving<F: Future>(self: Arc<Self>, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub fn post(&self, event: Event) {
        self.leave(event);
        self.filled.notify_all();
    }

    /// [`Mailbox::post`] for an event that can wait for Python's next glance.
    pub fn leave(&self, event: Event) {
        let mut queue = self.queue.lock();
        if let Some((_, writer)) = queue.pipe.as_ref().filter(|_| queue.events.is_empty()) {
            // The pipe is empty and both its ends are open, so this neither waits nor fails.
            let _ = (&*writer).write_all(&[0]);
        }
        match (queue.events.back_mut(), event) {
            (Some(Event::Output(last, held)), Event::Output(stream, text)) if *last == stream => {
                held.push_str(&text);
            }
            (_, event) => queue.events.push_back(event),
        }
        self.has_events.store(true, Ordering::Release);
    }

    fn take(&self) -> Option<Event> {
        let mut queue = self.queue.lock();
        let event = queue.events.pop_front()?;
        if queue.events.is_empty() {
            self.has_events.store(false, Ordering::Release);
            let _ = (queue.pipe.as_ref()).map(|(reader, _)| (&*reader).read_exact(&mut [0]));
        }
        queue.has_ended |= matches!(event, Event::End(_));
        Some(event)
    }

    fn descriptor(&self) -> io::Result<RawFd> {
        let mut queue = self.queue.lock();
        if let Some((reader, _)) = &queue.pipe {
            return Ok(reader.as_raw_fd());
        }
        let (reader, mut writer) = io::pipe()?;
        writer.write_all(&[0][..queue.events.len().min(1)])?;
        Ok(queue.pipe.insert((reader, writer)).0.as_raw_fd())
    }

    fn wait(&self, spins: bool) {
        if spins {
            spin_until(&self.has_events);
        }
        let mut queue = self.queue.lock();
        if queue.events.is_empty() {
            self.filled.wait_for(&mut queue, GLANCE);
        }
    }
}

/// Ends the call even if its task panics, so that Python never waits for ever.
struct Ending(Arc<Mailbox>, Option<Answer>, Option<Busy>);

impl Drop for Ending {
    fn drop(&mut self) {
        let panicked = || Err(Failure::internal("fumehood panicked; see standard error"));
        let answer = self.1.take().unwrap_or_else(panicked);
        self.2 = None;
        self.0.post(Event::End(answer));
    }
}

/// An operation on fumehood's threads.
#[pyclass(frozen, module = "fumehood._native")]
pub struct Call(Owned<(Arc<Mailbox>, fumehood::CancellationToken)>);

impl Call {
    /// Starts `work`, which must watch `cancel`.
    pub fn start(
        cancel: fumehood::CancellationToken,
        work: impl Future<Output = Answer> + Send + 'static,
    ) -> Result<Self, Failure> {
        let (runtime, mailbox) = (runtime()?.handle().clone(), Arc::<Mailbox>::default());
        let ending = Ending(mailbox.clone(), None, Some(Busy::new()));
        let task = mailbox.clone().serving(async move {
            let mut ending = ending;
            ending.1 = Some(work.await);
        });
        drop(drive(runtime, task));
        Ok(Self(Owned::new((mailbox, cancel))))
    }
}

#[pymethods]
impl Call {
    /// A descriptor that is readable while `take` has an event to give.
    fn fileno(&self) -> Result<RawFd, Failure> {
        (self.0.get()?.0.descriptor())
            .map_err(|error| Failure::internal(format!("cannot make a pipe: {error}")))
    }

    /// Waits a short while for an event, without the GIL. `spins` if one is likely to come at once.
    fn wait(&self, py: Python<'_>, spins: bool) -> Result<(), Failure> {
        let mailbox = &self.0.get()?.0;
        py.detach(|| mailbox.wait(spins));
        Ok(())
    }

    fn take(&self, py: Python<'_>) -> PyResult<Option<(&'static str, Py<PyAny>)>> {
        let event = self.0.get()?.0.take();
        event.map(|event| event.into_python(py)).transpose()
    }

    /// Whether the last event has been taken. It is kept here, where no KeyboardInterrupt can lose it.
    #[getter]
    fn has_ended(&self) -> Result<bool, Failure> {
        Ok(self.0.get()?.0.queue.lock().has_ended)
    }

    fn cancel(&self) -> Result<(), Failure> {
        self.0.get()?.1.cancel();
        Ok(())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let _ = self.cancel();
    }
}

/// Stops the blocks that it was passed with. Any thread may cancel it.
#[pyclass(frozen, module = "fumehood")]
pub struct CancellationToken(pub fumehood::CancellationToken);

#[pymethods]
impl CancellationToken {
    #[new]
    fn new() -> Self {
        Self(fumehood::CancellationToken::new())
    }

    /// Ends the blocks as cancelled, whether they are running or awaiting approval.
    fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether `cancel` has been called.
    #[getter]
    fn cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}
