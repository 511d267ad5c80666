//! One block's use of the network: its limits, its records, and the end of its connections.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use fumehood_audit::{Event, Passage, Receipt};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::Semaphore, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    Access, Policy,
    policy::{Remainder, Use},
};

/// Bounds the host's sockets and buffers. Further connections wait.
pub(crate) const MAX_OPEN: usize = 64;
const MAX_SENTENCES: usize = 8;
const MAX_REDIRECTS: usize = 256;
/// How long what a block has written may still take to leave, once the block has exited.
const LINGER: Duration = Duration::from_millis(250);

/// The dispatcher, as a gateway needs it.
pub trait Overseer: Send + Sync {
    /// Appends to the audit log.
    fn record(&self, event: &Event<'_>) -> Receipt;
    /// Tells the operator that something was refused at a listed destination.
    fn refused(&self, sentence: &str);
    /// The block has tried to reach what is not listed.
    fn violated(&self);
}

/// What a block has met, in sentences.
#[derive(Default)]
pub struct Findings {
    /// Its attempts to reach what is not listed.
    pub violations: Vec<String>,
    /// Why connections and requests failed.
    pub advice: Vec<String>,
}

/// The way out for one block. Its tasks hold it, so it must be [closed](Gateway::close).
pub struct Gateway {
    /// The session's network.
    pub access: Arc<Access>,
    session: String,
    block: u64,
    overseer: Box<dyn Overseer>,
    remainder: Remainder,
    runtime: Handle,
    pub(crate) open: Arc<Semaphore>,
    /// Fires when the block has ended.
    pub(crate) ending: CancellationToken,
    /// `None` once it is closed.
    tasks: Mutex<Option<JoinSet<()>>>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    findings: Findings,
    numbered: u64,
    /// Hashes of the URLs to which responses have redirected, and which have not been asked for yet.
    redirects: VecDeque<String>,
}

fn note(sentences: &mut Vec<String>, sentence: &str) -> bool {
    let is_new = sentences.len() < MAX_SENTENCES && !sentences.iter().any(|it| it == sentence);
    sentences.extend(is_new.then(|| sentence.to_owned()));
    is_new
}

impl Gateway {
    /// Its connections run on the current tokio runtime.
    pub fn new(
        access: Arc<Access>,
        session: String,
        block: u64,
        overseer: impl Overseer + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            remainder: Remainder::of(access.policy.for_block),
            access,
            session,
            block,
            overseer: Box::new(overseer),
            runtime: Handle::current(),
            open: Arc::new(Semaphore::new(MAX_OPEN)),
            ending: CancellationToken::new(),
            tasks: Mutex::new(Some(JoinSet::new())),
            notes: Mutex::default(),
        })
    }

    /// Runs `task` until the gateway closes. Any thread may call this.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(tasks) = &mut *self.tasks.lock() {
            while tasks.try_join_next().is_some() {}
            tasks.spawn_on(task, &self.runtime);
        }
    }

    /// Ends every connection at once.
    pub fn close(&self) {
        let _aborted_after_the_lock = self.tasks.lock().take();
    }

    /// Ends every connection, and waits until that is recorded. With `lingers`, what is on its way out gets a moment.
    pub async fn finish(&self, lingers: bool) -> Findings {
        self.ending.cancel();
        if lingers {
            let _ = tokio::time::timeout(LINGER, self.open.acquire_many(MAX_OPEN as u32)).await;
        }
        let tasks = self.tasks.lock().take();
        tasks.unwrap_or_default().shutdown().await;
        std::mem::take(&mut self.notes.lock().findings)
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.access.policy
    }

    /// Connections and requests share one series of numbers.
    pub(crate) fn next_number(&self) -> u64 {
        let mut notes = self.notes.lock();
        notes.numbered += 1;
        notes.numbered
    }

    pub(crate) fn passage(&self, number: u64) -> Passage<'_> {
        Passage {
            session: &self.session,
            block: self.block,
            number,
        }
    }

    pub(crate) fn record(&self, event: &Event<'_>) -> Receipt {
        self.overseer.record(event)
    }

    /// Waits for the record that must come before anything is sent.
    pub(crate) async fn recorded(&self, receipt: Receipt) -> io::Result<()> {
        (receipt.await).map_err(|_| {
            self.failure("The audit log cannot be written, so nothing was sent.".into())
        })
    }

    /// Tells the model.
    pub(crate) fn failure(&self, sentence: String) -> io::Error {
        note(&mut self.notes.lock().findings.advice, &sentence);
        io::Error::other(sentence)
    }

    /// Tells the operator too.
    pub(crate) fn refusal(&self, sentence: String) -> io::Error {
        let is_new = note(&mut self.notes.lock().findings.advice, &sentence);
        if is_new {
            self.overseer.refused(&sentence);
        }
        io::Error::new(io::ErrorKind::PermissionDenied, sentence)
    }

    pub(crate) fn violation(&self, sentence: String) -> io::Error {
        note(&mut self.notes.lock().findings.violations, &sentence);
        self.overseer.violated();
        io::Error::new(io::ErrorKind::PermissionDenied, sentence)
    }

    pub(crate) fn left(&self, what: Use) -> u64 {
        self.remainder
            .left(what)
            .min(self.access.remainder.left(what))
    }

    pub(crate) fn spend(&self, what: Use, amount: u64) -> io::Result<()> {
        let policy = self.policy();
        let (whose, limits) = match self.remainder.take(what, amount) {
            false => ("block", policy.for_block),
            true if self.access.remainder.take(what, amount) => return Ok(()),
            true => ("session", policy.for_session),
        };
        let name = ["connections", "requests", "bytes sent", "bytes received"][what as usize];
        Err(self.refusal(format!(
            "The {whose} reached its limit of {} {name} over the network.",
            limits[what as usize]
        )))
    }

    pub(crate) fn note_redirect(&self, hash: String) {
        let redirects = &mut self.notes.lock().redirects;
        redirects.truncate(MAX_REDIRECTS - 1);
        redirects.push_front(hash);
    }

    /// Whether a request for this URL follows a redirect. Each redirect counts once.
    pub(crate) fn follows_redirect(&self, hash: &str) -> bool {
        let redirects = &mut self.notes.lock().redirects;
        let index = redirects.iter().position(|it| it == hash);
        index.and_then(|it| redirects.remove(it)).is_some()
    }
}
