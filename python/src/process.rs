//! The one tokio runtime, and the guard against using it across a `fork`.

use std::{
    io,
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
};

use tokio::runtime::{Builder, Runtime};

use crate::failure::Failure;

/// The process that started the runtime, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Whether this is a fork of the process that has the runtime's threads.
fn is_forked() -> bool {
    ![0, std::process::id()].contains(&OWNER.load(Ordering::Relaxed))
}

fn refuse_fork() -> Result<(), Failure> {
    if is_forked() {
        let why = "this process was forked after its parent made a Dispatcher, and fumehood's threads do not \
                   survive a fork; make the first Dispatcher after forking, or use multiprocessing's \
                   \"spawn\" or \"forkserver\" start method";
        return Err(Failure::new("forked", why));
    }
    Ok(())
}

/// Started on first use, so that a process that has only imported the package can still fork.
pub fn runtime() -> Result<&'static Runtime, Failure> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    refuse_fork()?;
    OWNER.store(std::process::id(), Ordering::Relaxed);
    let start = || {
        let mut builder = Builder::new_multi_thread();
        builder.thread_name("fumehood").enable_all().build()
    };
    let started = RUNTIME.get_or_init(start).as_ref();
    started.map_err(|error| Failure::internal(format!("cannot start threads: {error}")))
}

/// A value that a forked child never touches or drops: it would clean up what its parent still uses, or wait
/// for a lock that a lost thread holds.
pub struct Owned<T>(Option<T>);

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> Result<&T, Failure> {
        refuse_fork()?;
        Ok(self.0.as_ref().expect("only Drop takes the value"))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        match runtime() {
            Ok(runtime) => {
                let _context = runtime.enter();
                self.0 = None;
            }
            Err(_) => std::mem::forget(self.0.take()),
        }
    }
}
