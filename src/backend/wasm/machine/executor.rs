//! Where blocks run. Most end within one slice, on the caller's thread, sooner than another thread
//! could be woken. The rest move to threads of our own, so that they cannot starve the host's.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::oneshot};
use wasmtime::Result;

use super::{Machine, SLICE, State};
use crate::backend::End;

/// Stops a block that runs on another thread.
struct StopOnDrop(Weak<Mutex<Machine>>);

impl Drop for StopOnDrop {
    /// Waits for the slice to end, so that the block does nothing once its caller has moved on.
    fn drop(&mut self) {
        if let Some(machine) = self.0.upgrade() {
            let mut machine = machine.lock();
            machine.cancel.cancel();
            // A cell would be given time to end by itself.
            machine.kernel.cell = None;
            machine.kernel.close_all();
        }
    }
}

/// Runs a block to its end, and then `finish`. Dropping the future ends the block.
pub async fn run<T: Send + 'static>(
    mut machine: Machine,
    finish: fn(&mut Machine, End) -> T,
) -> Result<T> {
    if is_time_to_yield() {
        tokio::task::yield_now().await;
    }
    let mut state = slice(&mut machine);
    if let State::Ended(end) = state {
        return Ok(finish(&mut machine, end));
    }
    let (sender, receiver) = oneshot::channel();
    let machine = Arc::new(Mutex::new(machine));
    let mut stop = StopOnDrop(Arc::downgrade(&machine));
    threads()?.spawn(async move {
        let end = loop {
            match state {
                State::Ended(end) => break end,
                State::Runnable => tokio::task::yield_now().await,
                State::Idle(until) => {
                    let cancel = machine.lock().cancel.clone();
                    let tool_reply = machine.lock().kernel.tool_reply();
                    tokio::select! {
                        () = cancel.cancelled() => {}
                        () = tool_reply => {}
                        () = sleep(until) => {}
                    }
                }
            }
            state = slice(&mut machine.lock());
        };
        // Sent first: the caller need not wait while a large memory is given back.
        let finished = finish(&mut machine.lock(), end);
        let _ = sender.send(finished);
    });
    let finished = receiver.await?;
    stop.0 = Weak::new();
    Ok(finished)
}

/// A loop of short blocks must not keep the host's other tasks waiting, but yielding can cost a thread's waking.
fn is_time_to_yield() -> bool {
    thread_local!(static LAST: Cell<Option<Instant>> = const { Cell::new(None) });
    let is_due = LAST.get().is_none_or(|last| last.elapsed() >= 2 * SLICE);
    if is_due {
        LAST.set(Some(Instant::now()));
    }
    is_due
}

/// No guest input is known to panic the kernel; if one does, only its block is lost.
fn slice(machine: &mut Machine) -> State {
    catch_unwind(AssertUnwindSafe(|| machine.run_slice()))
        .unwrap_or_else(|_| State::Ended(End::Crashed("the sandbox met an internal error".into())))
}

async fn sleep(until: Option<Instant>) {
    match until {
        Some(until) => tokio::time::sleep_until(until.into()).await,
        None => std::future::pending().await,
    }
}

fn threads() -> Result<Handle> {
    /// With the process that started them: a forked host has none of its parent's threads.
    static THREADS: Mutex<Option<(u32, Handle)>> = Mutex::new(None);
    let mut threads = THREADS.lock();
    if let Some((_, handle)) = threads
        .as_ref()
        .filter(|(owner, _)| *owner == std::process::id())
    {
        return Ok(handle.clone());
    }
    // By default timers are looked at only after 61 polls, and each of ours takes a slice.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_name("fumehood-guest")
        .enable_time()
        .event_interval(1)
        .build()?;
    let handle = Box::leak(Box::new(runtime)).handle().clone();
    *threads = Some((std::process::id(), handle.clone()));
    Ok(handle)
}
