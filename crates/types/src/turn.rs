//! Keeps calls in the order in which they were made, though each is served by a task of its own.

use std::{
    sync::Arc,
    task::{Context, Poll, Waker},
};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    task::unconstrained,
};

/// Takes a place in the queue for `mutex` at once, rather than when the future is first polled. Dropping the
/// future gives the place up.
pub fn queue_for<T: Send>(mutex: Arc<Mutex<T>>) -> impl Future<Output = OwnedMutexGuard<T>> + Send {
    // The mutex is fair from a waiter's first poll, which a task's used-up budget would otherwise put off.
    let mut turn = Box::pin(unconstrained(mutex.lock_owned()));
    let first = turn.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    async move {
        match first {
            Poll::Ready(guard) => guard,
            Poll::Pending => turn.await,
        }
    }
}
