//! Word of whether a queued record was written.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use fumehood_types::{Offloaded, start_put_off};
use parking_lot::{Condvar, Mutex};

use crate::error::WriteError;

/// A future that is ready once its record is in the file, or has failed to get there.
#[must_use = "only the receipt tells whether the record was written"]
pub struct Receipt {
    letterbox: Arc<Letterbox>,
    /// The work that writes this record and no other. Awaiting it is quicker than being woken.
    work: Option<Offloaded<()>>,
}

/// The writer's end of a [`Receipt`].
#[derive(Debug)]
pub(crate) struct Delivery(Arc<Letterbox>);

#[derive(Debug, Default)]
struct Letterbox {
    content: Mutex<Content>,
    filled: Condvar,
}

#[derive(Debug, Default)]
struct Content {
    result: Option<Result<(), WriteError>>,
    waker: Option<Waker>,
}

impl Receipt {
    pub(crate) fn new() -> (Self, Delivery) {
        let letterbox = Arc::<Letterbox>::default();
        let delivery = Delivery(letterbox.clone());
        let work = None;
        (Self { letterbox, work }, delivery)
    }

    pub(crate) fn of_failure(error: WriteError) -> Self {
        let (receipt, delivery) = Self::new();
        delivery.deliver(Err(error));
        receipt
    }

    pub(crate) fn after(mut self, work: Offloaded<()>) -> Self {
        self.work = Some(work);
        self
    }

    /// Blocks the thread until the result is known.
    pub fn wait(self) -> Result<(), WriteError> {
        start_put_off();
        let mut content = self.letterbox.content.lock();
        loop {
            match content.result.take() {
                Some(result) => return result,
                None => self.letterbox.filled.wait(&mut content),
            }
        }
    }

    pub(crate) fn arrives_within(&self, patience: Duration) -> bool {
        start_put_off();
        let Letterbox { content, filled } = &*self.letterbox;
        let mut content = content.lock();
        filled.wait_while_for(&mut content, |it| it.result.is_none(), patience);
        content.result.is_some()
    }
}

impl Future for Receipt {
    type Output = Result<(), WriteError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(work) = &mut self.work {
            // A failure to start it is delivered like any other.
            let _ = ready!(Pin::new(work).poll(context));
            self.work = None;
        }
        let mut content = self.letterbox.content.lock();
        if content.result.is_none() {
            content.waker = Some(context.waker().clone());
        }
        content.result.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Delivery {
    pub fn deliver(self, result: Result<(), WriteError>) {
        let mut content = self.0.content.lock();
        content.result = Some(result);
        let waker = content.waker.take();
        drop(content);
        self.0.filled.notify_one();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Letterbox {
    /// A failure that nobody waited for is still told.
    fn drop(&mut self) {
        if let Some(Err(error)) = &self.content.get_mut().result {
            tracing::error!(%error, "a record was not written");
        }
    }
}
