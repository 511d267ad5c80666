//! What a machine is made from, and what it is given for each block.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Instant,
};

use fumehood_kernel::{Channel, MemoryBudget, PathRules, Script, Setup, Volumes};
use fumehood_types::{Limits, OutputSink};
use parking_lot::{Condvar, Mutex};
use tokio_util::sync::CancellationToken;

use crate::Runtime;

/// What all of a session's machines have in common.
#[derive(Clone)]
pub struct Blueprint {
    /// The programs and the read-only files.
    pub runtime: Arc<Runtime>,
    /// The writable directories, if there are any.
    pub volumes: Option<Arc<Volumes>>,
    /// Where guests may write, and which paths are violations.
    pub paths: Arc<PathRules>,
    /// The limits of each block.
    pub limits: Limits,
    /// Whether a violation ends the block.
    pub stop_on_violation: bool,
    /// Whether the processes that a block leaves running last, and stand still until the next.
    pub keeps_jobs: bool,
}

impl Blueprint {
    /// What a kernel for this session is given, with `memory` as its budget.
    pub fn kernel_setup(&self, memory: Arc<MemoryBudget>) -> Setup {
        Setup {
            image: self.runtime.image.clone(),
            volumes: self.volumes.clone(),
            programs: self.runtime.names.clone(),
            limits: self.limits.clone(),
            memory,
            paths: self.paths.clone(),
        }
    }
}

/// A process that runs one block after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resident {
    /// A notebook's Python.
    Notebook,
    /// A kept shell.
    Shell,
}

/// One block.
pub struct Job {
    /// The command to start, unless `resident` is there already.
    pub command: Vec<Vec<u8>>,
    /// That command's variables, each as `NAME=value`.
    pub environment: Vec<Vec<u8>>,
    /// The real path of the directory in which it starts.
    pub directory: Vec<u8>,
    /// Who runs the block, and the path of its script. Without one, the block is the command.
    pub resident: Option<(Resident, Vec<u8>)>,
    /// The block's code, unless that is a file in the work directory, and its input.
    pub scripts: Vec<Script>,
    /// Takes what the block prints.
    pub output: Arc<dyn OutputSink>,
    /// Answers the calls of the host that are not a resident's own.
    pub channel: Option<Box<dyn Channel>>,
    /// Carries its connections to a network.
    pub outside: Option<Arc<dyn fumehood_kernel::Outside>>,
    /// Tells the block when either of those has a late answer.
    pub bell: Arc<Bell>,
    /// Stops the block.
    pub cancel: CancellationToken,
}

/// Wakes a block whose processes are all waiting.
#[derive(Default)]
pub struct Bell {
    has_rung: AtomicBool,
    awaited: AtomicUsize,
    lock: Mutex<()>,
    sleeper: Condvar,
}

impl Bell {
    /// Says that [`Bell::answer`] will be called, so that a block which waits for that is not taken to be stuck.
    pub fn expect_answer(&self) {
        self.awaited.fetch_add(1, SeqCst);
    }

    /// Has the block's waiting calls made again.
    pub fn answer(&self) {
        self.ring();
        self.awaited.fetch_sub(1, SeqCst);
    }

    /// Has the block's waiting calls made again, when no answer was expected.
    pub fn ring(&self) {
        let _not_between_look_and_sleep = self.lock.lock();
        self.has_rung.store(true, SeqCst);
        self.sleeper.notify_all();
    }

    pub(super) fn may_ring(&self) -> bool {
        self.awaited.load(SeqCst) > 0 || self.has_rung.load(SeqCst)
    }

    pub(super) fn take_ring(&self) -> bool {
        self.has_rung.swap(false, SeqCst)
    }

    pub(super) fn wait(&self, until: Option<Instant>) {
        let mut lock = self.lock.lock();
        match until {
            _ if self.has_rung.load(SeqCst) => {}
            Some(until) => _ = self.sleeper.wait_until(&mut lock, until),
            None => self.sleeper.wait(&mut lock),
        }
    }
}
