//! What every part of one kernel may use: its limits, its memory, and ways to wake waiters and to tell the host.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use fumehood_types::{Limits, OutputSink, Stream};
use parking_lot::Mutex;

use crate::{MemoryBudget, Outside};

/// A block that may go on after a violation could otherwise fill the host's memory with them.
const MAX_VIOLATIONS: usize = 16;
const MAX_QUOTED_BYTES: usize = 200;

/// Lower numbers belong to things of which a kernel has one, such as its standard output.
const FIRST_ID: u64 = 16;

pub struct Services {
    /// When the machine that guests see was started.
    pub booted: Instant,
    pub limits: Limits,
    pub memory: Arc<MemoryBudget>,
    /// How many descriptors of the host's this kernel holds.
    pub host_handles: AtomicU64,
    /// The current block's network, if it has one.
    pub outside: Mutex<Option<Arc<dyn Outside>>>,
    epoch: AtomicU64,
    next_id: AtomicU64,
    output: Mutex<Option<Arc<dyn OutputSink>>>,
    findings: Mutex<Findings>,
    /// The scheduler asks after every call.
    has_violation: AtomicBool,
}

/// What the current block has met.
#[derive(Default)]
pub struct Findings {
    pub violations: Vec<String>,
    pub advice: Vec<String>,
}

impl Services {
    pub fn new(limits: Limits, memory: Arc<MemoryBudget>) -> Self {
        Self {
            booted: Instant::now(),
            limits,
            memory,
            host_handles: 0.into(),
            outside: Mutex::default(),
            epoch: 0.into(),
            next_id: FIRST_ID.into(),
            output: Mutex::default(),
            findings: Mutex::default(),
            has_violation: false.into(),
        }
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    /// Has every waiting call made again.
    pub fn wake(&self) {
        self.epoch.fetch_add(1, Relaxed);
    }

    /// A number for an open file or an inode in memory, which this kernel never gives again.
    pub fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// Gives none of the numbers that `original` has given.
    pub fn continue_ids_of(&self, original: &Self) {
        self.next_id.store(original.next_id.load(Relaxed), Relaxed);
    }

    pub fn set_output(&self, output: Option<Arc<dyn OutputSink>>) {
        *self.output.lock() = output;
    }

    pub fn write_output(&self, stream: Stream, bytes: &[u8]) {
        if let Some(output) = &*self.output.lock() {
            output.write(stream, bytes);
        }
    }

    /// Tells the model, once, about a limit that its block met.
    pub fn advise(&self, sentence: String) {
        let advice = &mut self.findings.lock().advice;
        if !advice.contains(&sentence) {
            advice.push(sentence);
        }
    }

    /// Notes an attempt to reach outside the sandbox. It fails anyway; this is how the operator finds out.
    pub fn violation(&self, sentence: String) {
        let violations = &mut self.findings.lock().violations;
        if violations.len() < MAX_VIOLATIONS && !violations.contains(&sentence) {
            violations.push(sentence);
        }
        self.has_violation.store(true, Relaxed);
    }

    pub fn has_violation(&self) -> bool {
        self.has_violation.load(Relaxed)
    }

    pub fn take_findings(&self) -> Findings {
        self.has_violation.store(false, Relaxed);
        std::mem::take(&mut self.findings.lock())
    }
}

/// A guest's text, shortened, with control characters escaped.
pub fn quoted(text: &[u8]) -> String {
    let start = &text[..text.len().min(MAX_QUOTED_BYTES)];
    format!("{:?}", String::from_utf8_lossy(start))
}
