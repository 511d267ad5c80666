//! Runs work that may block on a thread of our own, so that it never stalls the caller's executor.
//!
//! tokio's blocking threads will not do: a runtime waits for them when it shuts down, a forked host has none, and
//! waking one costs a good part of what a short block takes. These threads are detached, and both sides spin for a
//! moment before they sleep unless there is more work than there are cores.

mod task;

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    pin::Pin,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    task::{Context, Poll, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub use self::task::{drive, start_put_off};

/// The longest that the caller's thread is kept. Most blocks end sooner.
const CALLER_SPIN: Duration = Duration::from_millis(1);
/// Long enough to bridge the gap between two blocks of a loop.
const WORKER_SPIN: Duration = Duration::from_micros(250);
/// About a microsecond.
const PAUSES: usize = 32;
const IDLE_LIFETIME: Duration = Duration::from_secs(10);

/// Does the work, calls its argument, and only then hands over the result.
type Job = Box<dyn FnOnce(&dyn Fn()) + Send>;

/// The idle threads, the latest last, with the process that has them.
static IDLE: Mutex<(u32, Vec<Idle>)> = Mutex::new((0, Vec::new()));
static BUSY: AtomicUsize = AtomicUsize::new(0);
static A_WORKER_SPINS: AtomicBool = AtomicBool::new(false);

struct Idle {
    thread: Thread,
    inbox: Arc<Slot<Job>>,
}

/// Passes a value from one thread to another, which can look for it without taking a lock.
struct Slot<T> {
    is_full: AtomicBool,
    content: Mutex<(Option<T>, Option<Waker>)>,
}

impl<T> Slot<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            is_full: AtomicBool::new(false),
            content: Mutex::new((None, None)),
        })
    }

    fn put(&self, value: T) {
        let mut content = self.content.lock();
        content.0 = Some(value);
        let waker = content.1.take();
        self.is_full.store(true, Ordering::Release);
        drop(content);
        waker.into_iter().for_each(Waker::wake);
    }

    /// The value, or else `waker` is woken when there is one.
    fn take(&self, waker: Option<&Waker>) -> Option<T> {
        let mut content = self.content.lock();
        self.is_full.store(false, Ordering::Relaxed);
        content.1 = waker.filter(|_| content.0.is_none()).cloned();
        content.0.take()
    }

    fn spin(&self, patience: Duration) {
        spin(&self.is_full, patience);
    }
}

fn spin(until: &AtomicBool, patience: Duration) {
    let started = Instant::now();
    while !until.load(Ordering::Acquire)
        && BUSY.load(Ordering::Relaxed) <= cores()
        && started.elapsed() < patience
    {
        // The other side may be waiting for this very core.
        thread::yield_now();
        // Or it may be on the core's other hyperthread, which system calls would slow down.
        for _ in (0..PAUSES).take_while(|_| !until.load(Ordering::Relaxed)) {
            std::hint::spin_loop();
        }
    }
}

/// Waits a moment for a flag that offloaded work will set, which is quicker than sleeping and being woken.
pub fn spin_until(flag: &AtomicBool) {
    spin(flag, CALLER_SPIN);
}

/// How many threads of this process can run at once.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// The result of [`offload`]. Dropping it leaves the work running.
pub struct Offloaded<T> {
    result: Arc<Slot<io::Result<thread::Result<T>>>>,
    has_spun: bool,
}

/// Hands over the result of some work, or else says that it was dropped undone.
struct Sender<T>(Option<Arc<Slot<io::Result<thread::Result<T>>>>>);

impl<T> Sender<T> {
    fn new() -> (Self, Offloaded<T>) {
        let (result, has_spun) = (Slot::new(), false);
        (Self(Some(result.clone())), Offloaded { result, has_spun })
    }

    fn send(mut self, outcome: thread::Result<T>) {
        self.0.take().inspect(|slot| slot.put(Ok(outcome)));
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if let Some(slot) = &self.0 {
            slot.put(Err(io::Error::other("the host refused a new thread")));
        }
    }
}

/// Starts `work` at once or, in a task of [`drive`]'s, as soon as that task waits. The future fails only if no thread
/// can be started, and passes on a panic.
pub fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Offloaded<T> {
    let (sender, mut offloaded) = Sender::new();
    let job: Job = Box::new(move |become_idle| {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        // First, so that the caller's next piece of work finds this thread.
        become_idle();
        sender.send(outcome);
    });
    match task::put_off(job) {
        Some(job) => _ = start(job),
        None => offloaded.has_spun = true,
    }
    offloaded
}

impl<T> Future for Offloaded<T> {
    type Output = io::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if !std::mem::replace(&mut self.has_spun, true) {
            self.result.spin(CALLER_SPIN);
        }
        match self.result.take(Some(context.waker())) {
            Some(result) => Poll::Ready(result.map(|it| it.unwrap_or_else(|it| resume_unwind(it)))),
            None => Poll::Pending,
        }
    }
}

fn start(job: Job) -> io::Result<()> {
    let (process, mut idle) = (std::process::id(), IDLE.lock());
    if idle.0 != process {
        *idle = (process, Vec::new());
        BUSY.store(0, Ordering::Relaxed);
        A_WORKER_SPINS.store(false, Ordering::Relaxed);
    }
    BUSY.fetch_add(1, Ordering::Relaxed);
    if let Some(Idle { thread, inbox }) = idle.1.pop() {
        drop(idle);
        inbox.put(job);
        thread.unpark();
        return Ok(());
    }
    drop(idle);
    let thread = thread::Builder::new().name("fumehood-worker".into());
    thread.spawn(|| serve(job)).map(drop).inspect_err(|_| {
        BUSY.fetch_sub(1, Ordering::Relaxed);
    })
}

fn serve(first: Job) {
    let inbox = Slot::new();
    let become_idle = || {
        BUSY.fetch_sub(1, Ordering::Relaxed);
        let (thread, inbox) = (thread::current(), inbox.clone());
        IDLE.lock().1.push(Idle { thread, inbox });
    };
    let mut next = Some(first);
    while let Some(job) = next {
        job(&become_idle);
        next = wait_for_job(&inbox);
    }
}

/// `None` once the thread has been idle for so long that it has left the list.
fn wait_for_job(inbox: &Arc<Slot<Job>>) -> Option<Job> {
    if !A_WORKER_SPINS.swap(true, Ordering::Relaxed) {
        inbox.spin(WORKER_SPIN);
        A_WORKER_SPINS.store(false, Ordering::Relaxed);
    }
    let since = Instant::now();
    loop {
        if let Some(job) = inbox.take(None) {
            return Some(job);
        }
        if since.elapsed() >= IDLE_LIFETIME {
            let idle = &mut IDLE.lock().1;
            if let Some(index) = idle.iter().position(|it| Arc::ptr_eq(&it.inbox, inbox)) {
                idle.remove(index);
                return None;
            }
        }
        thread::park_timeout(IDLE_LIFETIME);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn wait<T>(mut work: Offloaded<T>) -> T {
        loop {
            match Pin::new(&mut work).poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(result) => return result.unwrap(),
                Poll::Pending => thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    #[test]
    fn work_that_blocks_holds_up_no_other() {
        let (release, held) = mpsc::channel();
        let blocked = offload(move || held.recv().unwrap());
        assert_eq!(wait(offload(|| 6 * 7)), 42);
        release.send("released").unwrap();
        assert_eq!(wait(blocked), "released");
    }

    fn driven<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> T {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        wait(drive(runtime.handle().clone(), task))
    }

    #[test]
    fn a_driven_task_does_its_work_on_its_own_thread() {
        let here = || thread::current().id();
        let threads = driven(async move { [here(), offload(here).await.unwrap(), here()] });
        assert_eq!(threads, [threads[0]; 3]);
        assert_ne!(threads[0], here());
    }

    #[test]
    fn a_driven_task_goes_on_while_its_work_is_stuck() {
        let (release, held) = mpsc::channel();
        let answer = driven(async move {
            let mut stuck = offload(move || held.recv().unwrap());
            assert!(
                tokio::time::timeout(Duration::from_millis(5), &mut stuck)
                    .await
                    .is_err()
            );
            release.send("released").unwrap();
            stuck.await.unwrap()
        });
        assert_eq!(answer, "released");
    }

    #[test]
    fn work_that_a_driven_task_leaves_behind_is_done() {
        let (sender, done) = mpsc::channel();
        driven(async move {
            for (number, sender) in [sender.clone(), sender].into_iter().enumerate() {
                drop(offload(move || sender.send(number)));
            }
        });
        assert_eq!(done.iter().count(), 2);
    }

    #[test]
    #[should_panic = "in the task"]
    fn a_driven_tasks_panic_reaches_the_caller() {
        driven(async { panic!("in the task") })
    }

    #[test]
    #[should_panic = "in the work"]
    fn a_panic_reaches_the_caller() {
        wait(offload(|| panic!("in the work")))
    }
}
