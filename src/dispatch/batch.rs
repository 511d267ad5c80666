//! Runs many blocks, each in a session of its own, on all cores.

use std::{collections::BTreeMap, sync::Arc};

use fumehood_types::{cores, drive};
use futures_util::{
    Stream, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesUnordered},
};
use tokio::{
    runtime::Handle,
    sync::{Mutex, Semaphore, mpsc},
};
use tokio_util::sync::CancellationToken;

use super::{Dispatcher, Outcome, RunOptions, Session, SessionOptions};
use crate::{Block, Error};

/// How many results may wait for an earlier, slower block before no more are started.
const MAX_AHEAD: usize = 4096;

/// One block of a batch, with what it is given. A [`Block`] converts to one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    block: Block,
    options: RunOptions,
    files: Vec<(String, Vec<u8>)>,
}

impl Job {
    /// `block`, with the input and limits of `options`. The batch's cancellation takes the place of theirs.
    pub fn new(block: Block, options: RunOptions) -> Self {
        Self {
            block,
            options,
            files: Vec::new(),
        }
    }

    /// [Uploads](Session::upload) a file before the block runs.
    pub fn file(mut self, name: impl Into<String>, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.into(), contents.into()));
        self
    }
}

impl From<Block> for Job {
    fn from(block: Block) -> Self {
        Self::new(block, RunOptions::new())
    }
}

/// The choices for [`Dispatcher::run_many`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BatchOptions {
    session: SessionOptions,
    jobs: Option<usize>,
    cancel: CancellationToken,
}

impl BatchOptions {
    /// As many blocks at once as there are cores, in sessions like those of [`Dispatcher::session`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the options of each block's session.
    pub fn session(mut self, options: SessionOptions) -> Self {
        self.session = options;
        self
    }

    /// Sets how many blocks run at once: at least one, and at most the dispatcher's concurrency.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.jobs = Some(jobs);
        self
    }

    /// When `token` fires, the running blocks end as cancelled and no others start.
    pub fn cancel(mut self, token: CancellationToken) -> Self {
        self.cancel = token;
        self
    }
}

impl Dispatcher {
    /// Runs each job in a fresh session, and gives the results in the order of the jobs. An error is that job's alone.
    ///
    /// Jobs are taken as they are needed, so there may be any number. Dropping the stream cancels the batch. This must
    /// be called within a tokio runtime.
    pub fn run_many<I>(
        &self,
        jobs: I,
        options: BatchOptions,
    ) -> impl Stream<Item = Result<Outcome, Error>> + Send + Unpin + use<I>
    where
        I: IntoIterator<Item: Into<Job> + Send + 'static, IntoIter: Send + 'static>,
    {
        let cancel = options.cancel.child_token();
        let room = Arc::new(Semaphore::new(MAX_AHEAD));
        let numbered = stream::iter(jobs).map(Into::into).enumerate();
        let admitted = numbered.then(move |(index, job)| {
            let place = room.clone().acquire_owned();
            async move { ((index, place.await), Ok(job)) }
        });
        let (sender, mut results) = mpsc::unbounded_channel();
        let finish = move |(index, place), result| _ = sender.send((index, (result, place)));
        let workers = self.workers(admitted, &options.cancel(cancel.clone()), finish);
        let mut workers =
            FuturesUnordered::from_iter(workers.into_iter().map(|it| drive(Handle::current(), it)));

        let (mut ahead, mut next, on_drop) = (BTreeMap::new(), 0, cancel.drop_guard());
        stream::poll_fn(move |context| {
            let _kept = &on_drop;
            loop {
                if let Some((result, _place)) = ahead.remove(&next) {
                    next += 1;
                    return Some(result).into();
                }
                match std::task::ready!(results.poll_recv(context)) {
                    Some((index, finished)) => _ = ahead.insert(index, finished),
                    // This passes on a panic of the caller's iterator.
                    None => match std::task::ready!(workers.poll_next_unpin(context)) {
                        Some(Ok(())) => {}
                        Some(Err(error)) => {
                            return Some(Err(Error::Unavailable(error.to_string()))).into();
                        }
                        None => return None.into(),
                    },
                }
            }
        })
    }

    /// The futures that share out `jobs` among themselves, for [`drive`] to run. Each result goes to `finish` with its
    /// job's tag, in the order in which they end.
    #[doc(hidden)]
    pub fn workers<T: Send + 'static>(
        &self,
        jobs: impl Stream<Item = (T, Result<Job, Error>)> + Send + 'static,
        options: &BatchOptions,
        finish: impl Fn(T, Result<Outcome, Error>) + Send + Sync + 'static,
    ) -> Vec<BoxFuture<'static, ()>> {
        let count =
            (options.jobs.unwrap_or_else(cores)).clamp(1, self.shared.concurrency.min(MAX_AHEAD));
        let shared = Arc::new((
            self.clone(),
            options.clone(),
            Mutex::new(jobs.fuse().boxed()),
            finish,
        ));
        let worker = |_| -> BoxFuture<'static, ()> {
            let shared = shared.clone();
            Box::pin(async move {
                let (dispatcher, options, jobs, finish) = &*shared;
                let next = || {
                    options
                        .cancel
                        .run_until_cancelled(async { jobs.lock().await.next().await })
                };
                while let Some(Some((tag, job))) = next().await {
                    finish(tag, async { dispatcher.run_job(job?, options).await }.await);
                }
            })
        };
        (0..count).map(worker).collect()
    }

    async fn run_job(&self, job: Job, options: &BatchOptions) -> Result<Outcome, Error> {
        let is_shared = options.session.work_dir.is_some() && !options.session.access.review;
        if is_shared && !job.files.is_empty() {
            let why = "a job cannot have files when all share one work directory; leave that out, or use review mode";
            return Err(Error::Input(why.into()));
        }
        let mut session = self.session_with(options.session.clone())?;
        let result = session.run_job(job, options.cancel.clone()).await;
        // The block's result stands even if cleaning up fails.
        if let Err(error) = session.close().await {
            tracing::warn!(%error, "a batch's session was not cleaned up");
        }
        result
    }
}

impl Session {
    async fn run_job(&mut self, job: Job, cancel: CancellationToken) -> Result<Outcome, Error> {
        for (name, contents) in job.files {
            self.upload(&name, contents).await?;
            self.note_unreviewed(&name);
        }
        self.run_with(job.block, &job.options.cancel(cancel)).await
    }
}
