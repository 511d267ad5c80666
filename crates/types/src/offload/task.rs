//! Tasks that do their offloaded work on the thread that polled them.
//!
//! When every core is busy, handing a short block and its two records to other threads costs as much as running it.
//! Here the thread lets go of the task, does the work, and takes the task up again. If something else wakes the task
//! meanwhile, such as its watchdog, another thread polls it. So stuck work still holds up nothing.

use std::{
    cell::{Cell, RefCell},
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{Job, Offloaded, Sender, start};

thread_local! {
    /// Set while this thread polls a task, and holds the work that it will do afterwards.
    static PUT_OFF: RefCell<Option<Option<Job>>> = const { RefCell::new(None) };
}

/// Keeps `job` for when the current task waits, or gives it back.
pub(super) fn put_off(job: Job) -> Option<Job> {
    PUT_OFF.with_borrow_mut(|place| match place {
        Some(place @ None) => place.replace(job),
        _ => Some(job),
    })
}

/// Gives any work that this thread has put off to another. Code that may block in a task calls this first.
pub fn start_put_off() {
    if let Some(job) = PUT_OFF.with_borrow_mut(|place| place.as_mut()?.take()) {
        _ = start(job);
    }
}

struct Task {
    runtime: Handle,
    /// `None` once it has ended.
    future: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    /// A thread polls it, or is about to.
    Taken,
    /// That thread must poll it once more.
    Woken,
}

/// Runs `future` on fumehood's own threads, with the timers and sockets of `runtime`. Dropping the result leaves it
/// running.
pub fn drive<T: Send + 'static>(
    runtime: Handle,
    future: impl Future<Output = T> + Send + 'static,
) -> Offloaded<T> {
    let (sender, mut offloaded) = Sender::new();
    offloaded.has_spun = true;
    let whole = async move {
        let mut future = pin!(future);
        let caught = std::future::poll_fn(|context| {
            match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context))) {
                Ok(polled) => polled.map(Ok),
                Err(panic) => Poll::Ready(Err(panic)),
            }
        });
        sender.send(caught.await);
    };
    let task = Arc::new(Task {
        runtime,
        future: Mutex::new(Some(Box::pin(whole))),
        state: Mutex::new(State::Waiting),
    });
    task.wake();
    offloaded
}

impl Task {
    /// Whether this thread is now the one to poll it. If not, the thread that is will poll it again.
    fn take(&self) -> bool {
        let mut state = self.state.lock();
        let is_free = *state == State::Waiting;
        *state = if is_free { State::Taken } else { State::Woken };
        is_free
    }

    /// Fails if it was woken meanwhile.
    fn let_go(&self) -> bool {
        let mut state = self.state.lock();
        let is_quiet = *state == State::Taken;
        *state = if is_quiet {
            State::Waiting
        } else {
            State::Taken
        };
        is_quiet
    }

    fn run(self: &Arc<Self>) {
        let waker = Waker::from(self.clone());
        loop {
            *self.state.lock() = State::Taken;
            let job = self.poll(&waker);
            if !self.let_go() {
                job.map(start);
                continue;
            }
            let (Some(job), is_ours) = (job, Cell::new(false)) else {
                return;
            };
            job(&|| is_ours.set(self.take()));
            if !is_ours.get() {
                return;
            }
        }
    }

    /// Returns the work that it put off.
    fn poll(&self, waker: &Waker) -> Option<Job> {
        let (_context, mut future) = (self.runtime.enter(), self.future.lock());
        PUT_OFF.set(Some(None));
        future.take_if(|it| it.as_mut().poll(&mut Context::from_waker(waker)).is_ready());
        PUT_OFF.take().flatten()
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if !self.take() {
            return;
        }
        let task = self.clone();
        let started = start(Box::new(move |become_idle| {
            task.run();
            become_idle();
        }));
        if started.is_err() {
            // Which tells whoever waits for it.
            let _context = self.runtime.enter();
            self.future.lock().take();
        }
    }
}
