//! A batch that Python feeds with jobs. The results come as the events of one call.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use fumehood::{
    BatchOptions, Block, CancellationToken, Dispatcher, Error, Job, Language, Outcome,
    SessionOptions,
};
use fumehood_types::drive;
use futures_util::{future::try_join_all, stream};
use parking_lot::Mutex;
use pyo3::{prelude::*, pybacked::PyBackedBytes};
use tokio::{runtime::Handle, sync::mpsc};

use crate::{
    call::{Answer, Call, Event, Mailbox, json},
    failure::Failure,
    options::Options,
};

/// A job with its index and its language.
type Tagged = ((usize, Language), Result<Job, Error>);

#[pyclass(frozen, module = "fumehood._native")]
pub struct Batch {
    /// `None` once there are no more.
    jobs: Mutex<Option<mpsc::UnboundedSender<Tagged>>>,
    unfinished: Arc<AtomicUsize>,
}

impl Batch {
    pub fn start(
        dispatcher: &Dispatcher,
        session: SessionOptions,
        jobs: usize,
    ) -> Result<(Self, Call), Failure> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let (cancel, unfinished) = (CancellationToken::new(), Arc::new(AtomicUsize::new(0)));
        let (dispatcher, left, stop) = (dispatcher.clone(), unfinished.clone(), cancel.clone());
        let call = Call::start(cancel, async move {
            // Settings that no session could have are told once.
            dispatcher.session_with(session.clone())?.close().await?;
            let options = BatchOptions::new()
                .session(session)
                .jobs(jobs)
                .cancel(stop.clone());
            let mailbox =
                Mailbox::current().ok_or_else(|| Failure::internal("no call is in progress"))?;
            let (results, failure) = (mailbox.clone(), Arc::new(Mutex::new(None)));
            let first_failure = failure.clone();
            let finish = move |(index, language), result| {
                let outcome = match result {
                    Ok(outcome) => outcome,
                    Err(error @ Error::Audit(_)) => {
                        first_failure.lock().get_or_insert(error);
                        return stop.cancel();
                    }
                    Err(error) => Outcome::of_failed_job(language, &error),
                };
                let event = Event::Finished(index, json(outcome).unwrap_or_default());
                // Waking Python for each result would take a core from the blocks, so it is woken when they run short.
                match left.fetch_sub(1, Relaxed) <= 4 * jobs {
                    true => results.post(event),
                    false => results.leave(event),
                }
            };
            let workers = dispatcher.workers(
                stream::poll_fn(move |it| receiver.poll_recv(it)),
                &options,
                finish,
            );
            let driven = workers
                .into_iter()
                .map(|it| drive(Handle::current(), mailbox.clone().serving(it)));
            try_join_all(driven).await.map_err(Failure::internal)?;
            failure
                .lock()
                .take()
                .map_or_else(|| json(()), |error| Err(error.into()))
        })?;
        Ok((
            Self {
                jobs: Mutex::new(Some(sender)),
                unfinished,
            },
            call,
        ))
    }
}

#[pymethods]
impl Batch {
    fn add(
        &self,
        index: usize,
        block: (String, String),
        options: Option<Options>,
        files: Vec<(String, PyBackedBytes)>,
    ) -> Result<(), Failure> {
        let options = options
            .map(Options::into_run_options)
            .transpose()?
            .unwrap_or_default();
        let (code, language) = (block.0, block.1.parse::<Language>());
        let tag = (index, *language.as_ref().unwrap_or(&Language::Python));
        let job = language.map(|language| {
            let job = Job::new(Block::new(language, code), options);
            files
                .into_iter()
                .fold(job, |job, (name, contents)| job.file(name, &*contents))
        });
        self.unfinished.fetch_add(1, Relaxed);
        if let Some(jobs) = &*self.jobs.lock() {
            let _ = jobs.send((tag, job));
        }
        Ok(())
    }

    /// Says that there are no more jobs.
    fn end(&self) {
        self.jobs.lock().take();
    }
}

/// The outcome, as JSON, of a job that is not fit to run or whose worker has died.
#[pyfunction]
pub fn failed_job(language: &str, why: String, is_lost: bool) -> Answer {
    let error = if is_lost {
        Error::Unavailable(why)
    } else {
        Error::Input(why)
    };
    json(Outcome::of_failed_job(
        language.parse().unwrap_or(Language::Python),
        &error,
    ))
}

#[pyfunction]
pub fn cores() -> usize {
    fumehood_types::cores()
}

/// Counts blocks on standard error, if that is a terminal.
#[pyclass(frozen, module = "fumehood._native")]
pub struct ProgressBar(indicatif::ProgressBar);

#[pymethods]
impl ProgressBar {
    #[new]
    fn new(total: Option<u64>) -> Self {
        Self(fumehood::cli::progress_bar(total))
    }

    fn advance(&self) {
        self.0.inc(1);
    }

    fn close(&self) {
        self.0.finish_and_clear();
    }
}
