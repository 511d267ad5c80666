//! A stateful session's interpreter between two blocks.
//!
//! It keeps its instance, so that the next block starts at once whatever its size. But instances come from a
//! pool that running blocks need, so beyond [`MAX_AWAKE`] the longest idle give theirs up, and keep only the
//! pages in which they differ from a new one.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::{Result, bail};

use super::{
    instance::{Instance, Pages},
    turns::Task,
};
use crate::{
    Limits,
    backend::wasm::{
        engine::Runtime,
        kernel::{KeptProcess, Tid, fs::Volumes, memory::MemoryBudget},
    },
    workspace::Copies,
};

/// An eighth of the pool.
const MAX_AWAKE: usize = 128;

/// Threads that idle interpreters may have waiting, over all sessions. Each holds a stack from the pool, and keeps
/// its interpreter awake.
static WAITING_THREADS: Semaphore = Semaphore::const_new(256);

/// The longest idle first.
static AWAKE: Mutex<VecDeque<Weak<Mutex<Option<Interpreter>>>>> = Mutex::new(VecDeque::new());

pub struct Interpreter {
    pub(super) runtime: Arc<Runtime>,
    pub(super) process: KeptProcess,
    pub(super) body: Body,
    pub(super) memory: Arc<MemoryBudget>,
    pub(super) entry: u32,
    /// Its threads, the first apart.
    pub(super) tasks: BTreeMap<Tid, Task>,
    pub(super) _room_for_threads: SemaphorePermit<'static>,
}

pub(super) enum Body {
    Awake(Box<Instance>),
    Asleep(Arc<Pages>),
}

/// A session's hold on its idle interpreter.
pub struct Kept(Arc<Mutex<Option<Interpreter>>>);

pub(super) fn room_for_threads(count: usize) -> Option<SemaphorePermit<'static>> {
    WAITING_THREADS
        .try_acquire_many(count.try_into().ok()?)
        .ok()
}

impl Kept {
    pub fn new(interpreter: Interpreter) -> Self {
        let can_sleep = interpreter.tasks.is_empty() && matches!(interpreter.body, Body::Awake(_));
        let kept = Arc::new(Mutex::new(Some(interpreter)));
        if can_sleep {
            let mut awake = AWAKE.lock();
            awake.retain(|other| other.strong_count() > 0);
            awake.push_back(Arc::downgrade(&kept));
            let oldest = (awake.len() > MAX_AWAKE)
                .then(|| awake.pop_front()?.upgrade())
                .flatten();
            drop(awake);
            if let Some(oldest) = oldest
                && let Some(interpreter) = &mut *oldest.lock()
            {
                // With the pool full there is nothing to compare with, and it stays awake.
                match interpreter.pages() {
                    Ok(pages) => interpreter.body = Body::Asleep(pages),
                    Err(_) => AWAKE.lock().push_front(Arc::downgrade(&oldest)),
                }
            }
        }
        Self(kept)
    }

    pub(super) fn with<T>(&self, act: impl FnOnce(&mut Interpreter) -> T) -> Option<T> {
        self.0.lock().as_mut().map(act)
    }

    pub fn take(self) -> Option<Interpreter> {
        self.0.lock().take()
    }

    /// What a fork needs of the interpreter, for use on another thread.
    pub fn share(&self) -> Self {
        Self(self.0.clone())
    }

    /// The same interpreter for a forked session. `volumes` are the original's and its own.
    pub fn copy(&self, copies: &Copies, volumes: [&Volumes; 2], limits: &Limits) -> Result<Self> {
        let mut guard = self.0.lock();
        let Some(original) = guard.as_mut() else {
            bail!("its interpreter is in use");
        };
        let (true, Some(room)) = (original.tasks.is_empty(), room_for_threads(0)) else {
            bail!(
                "its interpreter has threads, which cannot be copied; let them end, or shut their executor down"
            );
        };
        let memory = Arc::new(MemoryBudget::new(limits.memory));
        Ok(Self::new(Interpreter {
            runtime: original.runtime.clone(),
            process: original.process.copy(copies, volumes, &memory)?,
            body: Body::Asleep(original.pages()?),
            memory,
            entry: original.entry,
            tasks: BTreeMap::new(),
            _room_for_threads: room,
        }))
    }
}

impl Interpreter {
    fn pages(&mut self) -> Result<Arc<Pages>> {
        match &mut self.body {
            Body::Asleep(pages) => Ok(pages.clone()),
            Body::Awake(instance) => {
                let unlimited = Arc::new(MemoryBudget::new(u64::MAX));
                let mut new = Instance::new(&self.runtime, instance.program, unlimited)?;
                Ok(Arc::new(instance.pages_unlike(&mut new)))
            }
        }
    }
}
