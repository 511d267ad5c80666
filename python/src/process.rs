//! The process's tokio runtime, and the guards against using what belongs to another across a `fork`.

use std::sync::{
    Arc,
    atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use crate::failure::Failure;

/// With the process that has its threads. A child leaves its parent's where it is.
static RUNTIME: Mutex<Option<(u32, &'static Runtime)>> = Mutex::new(None);
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// Counts a call as in progress.
pub struct Busy(());

impl Busy {
    pub fn new() -> Self {
        CALLS.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, Relaxed);
    }
}

fn forked(when: &str) -> Failure {
    let why = format!(
        "this process was forked {when}; make a new Dispatcher after forking at a quiet moment, or use \
         multiprocessing's \"spawn\" or \"forkserver\" start method"
    );
    Failure::new("forked", why)
}

/// Started by the first call, so that a process that has only made a dispatcher can still fork.
pub fn runtime() -> Result<&'static Runtime, Failure> {
    let mut kept = RUNTIME.lock();
    match *kept {
        Some((process, runtime)) if process == std::process::id() => return Ok(runtime),
        // Its threads are gone, and may have held any lock.
        Some(_) if CALLS.load(Relaxed) > 0 => {
            return Err(forked("while its parent was in a call of fumehood's"));
        }
        _ => {}
    }
    let started = Builder::new_multi_thread()
        .thread_name("fumehood")
        .enable_all()
        .build();
    let runtime =
        started.map_err(|error| Failure::internal(format!("cannot start threads: {error}")))?;
    Ok(kept
        .insert((std::process::id(), Box::leak(Box::new(runtime))))
        .1)
}

/// The process that something belongs to, if it belongs to one yet.
#[derive(Clone, Default)]
pub struct Owner(Arc<AtomicU32>);

impl Owner {
    pub fn this_process() -> Self {
        Self(Arc::new(std::process::id().into()))
    }

    pub fn claim(&self) {
        let _ = self
            .0
            .compare_exchange(0, std::process::id(), Relaxed, Relaxed);
    }

    fn is_another(&self) -> bool {
        ![0, std::process::id()].contains(&self.0.load(Relaxed))
    }
}

/// A value that a forked child never touches or drops: it would clean up what its parent still uses.
pub struct Owned<T>(Option<T>, pub Owner);

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value), Owner::this_process())
    }

    /// One that any process may use, until one of them claims it.
    pub fn unclaimed(value: T) -> Self {
        Self(Some(value), Owner::default())
    }

    pub fn get(&self) -> Result<&T, Failure> {
        if self.1.is_another() {
            return Err(forked(
                "after its parent had begun to use this dispatcher or session",
            ));
        }
        Ok(self.0.as_ref().expect("only Drop takes the value"))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.1.is_another() {
            return std::mem::forget(self.0.take());
        }
        let runtime = RUNTIME.lock().filter(|it| it.0 == std::process::id());
        let _context = runtime.map(|it| it.1.enter());
        self.0 = None;
    }
}
