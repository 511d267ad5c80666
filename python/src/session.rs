//! A session that any thread may call. Calls take turns in the order in which they are made.

use std::{path::PathBuf, sync::Arc};

use fumehood::{Block, Limits, Report, RunOptions, Workspace};
use fumehood_types::{
    file_call::{FileAnswer, FileCall},
    turn::queue_for,
};
use pyo3::prelude::*;
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};

use crate::{
    call::{Answer, Call, CancellationToken, json},
    failure::Failure,
    options::{Options, streaming},
    process::{Owned, Owner},
};

type Token = fumehood::CancellationToken;
type Turn = OwnedMappedMutexGuard<Option<fumehood::Session>, fumehood::Session>;

#[pyclass(frozen, module = "fumehood._native")]
pub struct Session {
    #[pyo3(get)]
    id: String,
    #[pyo3(get)]
    stateful: bool,
    #[pyo3(get)]
    keep_shell: bool,
    #[pyo3(get)]
    review: bool,
    /// Whether the work directory is the caller's own.
    #[pyo3(get)]
    is_supplied: bool,
    limits: Limits,
    shared: Owned<Shared>,
    /// That of its dispatcher, which belongs to the first process that makes a call.
    dispatcher: Owner,
}

/// Where a fork is left, since a call's answer is only bytes.
#[pyclass(frozen, module = "fumehood._native")]
#[derive(Default)]
pub struct ForkSlot(Arc<parking_lot::Mutex<Option<Session>>>);

#[pymethods]
impl ForkSlot {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn take(&self) -> Result<Session, Failure> {
        let copy = self.0.lock().take();
        copy.ok_or_else(|| Failure::internal("no fork was made"))
    }
}

#[derive(Clone)]
struct Shared {
    /// `None` once it is closed.
    session: Arc<Mutex<Option<fumehood::Session>>>,
    closing: Token,
    workspace: Arc<Workspace>,
    /// What Python can read without waiting for a running block.
    seen: Arc<parking_lot::Mutex<Seen>>,
}

struct Seen {
    backend: String,
    halt: Option<String>,
}

impl Shared {
    async fn turn(
        &self,
        place: impl Future<Output = OwnedMutexGuard<Option<fumehood::Session>>>,
        cancel: &Token,
    ) -> Result<Turn, Failure> {
        let guard = tokio::select! {
            biased;
            guard = place => Some(guard),
            () = cancel.cancelled() => None,
        };
        if self.closing.is_cancelled() {
            return Err(closed());
        }
        let guard = guard.ok_or_else(cancelled)?;
        OwnedMutexGuard::try_map(guard, Option::as_mut).map_err(|_| closed())
    }
}

fn closed() -> Failure {
    Failure::new("closed", "the session is closed")
}

fn cancelled() -> Failure {
    Failure::new("cancelled", "the call was cancelled before it began")
}

/// The work of one call. It hands its turn back, so that what it changed can be noted.
trait Work: Future<Output = (Answer, Turn)> + Send + 'static {}
impl<F: Future<Output = (Answer, Turn)> + Send + 'static> Work for F {}

fn answer<T: serde::Serialize>(result: Result<T, fumehood::Error>) -> Answer {
    json(result?)
}

fn report(result: Result<Report, fumehood::Error>, session: &fumehood::Session) -> Answer {
    let failure = |error| Failure::from(error).with_report(session.partial_report());
    json(result.map_err(failure)?)
}

impl Session {
    pub fn new(session: fumehood::Session, dispatcher: Owner) -> Self {
        let seen = Seen {
            backend: session.backend().to_owned(),
            halt: None,
        };
        Self {
            id: session.id().to_owned(),
            stateful: session.is_stateful(),
            keep_shell: session.keeps_shell(),
            review: session.is_in_review(),
            is_supplied: session.workspace().supplied_path().is_some(),
            limits: session.limits().clone(),
            dispatcher,
            shared: Owned::new(Shared {
                workspace: session.workspace(),
                session: Arc::new(Mutex::new(Some(session))),
                closing: Token::new(),
                seen: Arc::new(seen.into()),
            }),
        }
    }

    /// Does `work` in its turn. Its token fires with `outer`, at the call's cancellation, and at close.
    fn call<W: Work>(
        &self,
        outer: Option<&CancellationToken>,
        work: impl FnOnce(Turn, Token) -> W + Send + 'static,
    ) -> Result<Call, Failure> {
        let shared = self.shared.get()?.clone();
        self.dispatcher.claim();
        let cancel = outer.map_or_else(Token::new, |outer| outer.0.child_token());
        // Here and not in the task, since tasks start in any order.
        let place = queue_for(shared.session.clone());
        Call::start(cancel.clone(), async move {
            let serve = async {
                let turn = shared.turn(place, &cancel).await?;
                let (answer, session) = work(turn, cancel.clone()).await;
                let mut seen = shared.seen.lock();
                seen.backend = session.backend().to_owned();
                seen.halt = session.halt().map(str::to_owned);
                answer
            };
            let cancel_at_close = async {
                shared.closing.cancelled().await;
                cancel.cancel();
                std::future::pending().await
            };
            tokio::select! {
                answer = serve => answer,
                never = cancel_at_close => never,
            }
        })
    }
}

#[pymethods]
impl Session {
    fn run_all(
        &self,
        blocks: Vec<(String, String)>,
        options: Option<Options>,
        cancel: Option<&CancellationToken>,
    ) -> Result<Call, Failure> {
        let blocks = (blocks.into_iter())
            .map(|(code, language)| Ok(Block::new(language.parse()?, code)))
            .collect::<Result<Vec<_>, Failure>>()?;
        let options = options.unwrap_or_default();
        let (streams, options) = (options.streams, options.into_run_options()?);
        self.call(cancel, move |mut session, cancel| async move {
            let options = streaming(options.cancel(cancel), streams);
            let result = session.run_all(blocks, &options).await;
            (report(result, &session), session)
        })
    }

    fn run_reply(
        &self,
        reply: String,
        options: Option<Options>,
        cancel: Option<&CancellationToken>,
    ) -> Result<Call, Failure> {
        let options = options.unwrap_or_default();
        let (streams, options) = (options.streams, options.into_run_options()?);
        self.call(cancel, move |mut session, cancel| async move {
            let options = streaming(options.cancel(cancel), streams);
            let result = session.run_reply(&reply, &options).await;
            (report(result, &session), session)
        })
    }

    fn upload(&self, name: String, contents: &[u8]) -> Result<Call, Failure> {
        let contents = contents.to_vec();
        self.call(None, |mut session, _| async move {
            (answer(session.upload(&name, contents).await), session)
        })
    }

    fn download(&self, name: String) -> Result<Call, Failure> {
        self.call(None, |mut session, _| async move {
            (session.download(&name).await.map_err(Into::into), session)
        })
    }

    fn list_files(&self) -> Result<Call, Failure> {
        self.call(None, |mut session, _| async move {
            (answer(session.list_files().await), session)
        })
    }

    /// `call` is a [`FileCall`] as JSON, and `contents` are those to write.
    fn file_call(&self, call: &str, contents: &[u8]) -> Result<Call, Failure> {
        let mut call: FileCall =
            serde_json::from_str(call).map_err(|error| Failure::new("input", error))?;
        if let FileCall::Write {
            contents: empty, ..
        } = &mut call
        {
            *empty = contents.to_vec();
        }
        self.call(None, |mut session, _| async move {
            let answer = match session.serve_file_call(call).await {
                Ok(Ok(FileAnswer::Contents(bytes))) => Ok(bytes),
                Ok(Ok(answer)) => json(answer),
                Ok(Err(error)) => Err(Failure::of_file(&error)),
                Err(error) => Err(error.into()),
            };
            (answer, session)
        })
    }

    /// The hash of a block and the prompt that the approver would get for it now, or null if it would be rejected unasked.
    fn preview(
        &self,
        code: String,
        language: &str,
        options: Option<Options>,
    ) -> Result<Call, Failure> {
        let (block, options) = (
            Block::new(language.parse()?, code),
            options.unwrap_or_default().into_run_options()?,
        );
        self.call(None, move |session, _| async move {
            (
                json(
                    session
                        .preview(&block, &options)
                        .map(|it| (it.hash.clone(), it.prompt())),
                ),
                session,
            )
        })
    }

    fn changes(&self) -> Result<Call, Failure> {
        self.call(None, |mut session, _| async move {
            (answer(session.changes().await), session)
        })
    }

    fn commit(&self) -> Result<Call, Failure> {
        self.call(None, |mut session, cancel| async move {
            (
                answer(session.commit_with(&RunOptions::new().cancel(cancel)).await),
                session,
            )
        })
    }

    fn discard(&self) -> Result<Call, Failure> {
        self.call(None, |mut session, _| async move {
            (answer(session.discard().await), session)
        })
    }

    fn describe(&self) -> Result<Call, Failure> {
        self.call(None, |session, cancel| async move {
            let described = cancel.run_until_cancelled(session.describe()).await;
            (described.ok_or_else(cancelled).and_then(answer), session)
        })
    }

    fn start(&self) -> Result<Call, Failure> {
        self.call(None, |mut session, cancel| async move {
            let started = cancel.run_until_cancelled(session.start()).await;
            (started.ok_or_else(cancelled).and_then(answer), session)
        })
    }

    fn restart(&self) -> Result<Call, Failure> {
        self.call(None, |mut session, _| async move {
            (answer(session.restart().await), session)
        })
    }

    fn carry_to(&self, backend: String) -> Result<Call, Failure> {
        self.call(None, |mut session, _| async move {
            (answer(session.carry_to(&backend).await), session)
        })
    }

    fn fork(&self, into: &ForkSlot) -> Result<Call, Failure> {
        let (slot, dispatcher) = (into.0.clone(), self.dispatcher.clone());
        self.call(None, |mut session, _| async move {
            let forked = session.fork().await;
            (
                answer(forked.map(|copy| *slot.lock() = Some(Self::new(copy, dispatcher)))),
                session,
            )
        })
    }

    fn resume(&self) -> Result<Call, Failure> {
        self.call(None, |mut session, _| async move {
            (answer(session.resume_async().await), session)
        })
    }

    /// Cancels the other calls, then cleans up. Closing again does nothing.
    fn close(&self) -> Result<Call, Failure> {
        let shared = self.shared.get()?.clone();
        shared.closing.cancel();
        Call::start(Token::new(), async move {
            let mut guard = shared.session.lock().await;
            match guard.take() {
                Some(session) => answer(session.close().await),
                None => json(()),
            }
        })
    }

    #[getter]
    fn backend(&self) -> Result<String, Failure> {
        Ok(self.shared.get()?.seen.lock().backend.clone())
    }

    #[getter]
    fn halt(&self) -> Result<Option<String>, Failure> {
        Ok(self.shared.get()?.seen.lock().halt.clone())
    }

    #[getter]
    fn work_dir(&self, py: Python<'_>) -> Result<PathBuf, Failure> {
        let shared = self.shared.get()?;
        if shared.closing.is_cancelled() {
            return Err(closed());
        }
        let failed =
            |error| Failure::new("file", format!("cannot make the work directory: {error}"));
        py.detach(|| shared.workspace.host_path()).map_err(failed)
    }

    #[getter]
    fn limits(&self) -> Answer {
        json(&self.limits)
    }
}
