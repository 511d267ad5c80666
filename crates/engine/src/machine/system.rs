//! What the scheduler and the running thread share: the kernel, the block's fuel, and the terms of the turn.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use fumehood_kernel::{Call, Effect, Errno, Kernel, Pid, Reply, Tid};
use tokio_util::sync::CancellationToken;

/// What the block's caller and its thread can tell each other without a lock.
#[derive(Default)]
pub struct Pulse {
    /// Goes up with every turn.
    pub beats: AtomicU64,
    /// Nobody waits for the block any more, so it must do nothing further.
    pub is_dropped: AtomicBool,
}

pub struct System {
    pub kernel: Kernel,
    /// What the kernel has asked of the scheduler.
    pub effects: VecDeque<Effect>,
    pub turn: Turn,
    pub fuel_used: u64,
    pub fuel_limit: u64,
    pub stop_on_violation: bool,
    pub cancel: CancellationToken,
    pub pulse: Arc<Pulse>,
}

/// The scheduler fills this in before a thread runs, and the thread adds to it when it pauses.
pub struct Turn {
    pub ends: Instant,
    /// The size of the process's memory, which another thread may have grown.
    pub memory_bytes: usize,
    /// Why the fork or thread that the last call made could not be had after all.
    pub refusal: Option<Errno>,
    pub pause: Option<Pause>,
    pub stack_pointer: u64,
}

/// When a thread that has paused can go on.
#[derive(Clone, Copy)]
pub enum Pause {
    Ready,
    /// Once the kernel has left this epoch, or at this time.
    Waiting {
        epoch: u64,
        until: Option<Instant>,
    },
    /// Never, since it has ended or its program is being replaced.
    Gone,
}

/// What a thread does after a call.
pub enum Next {
    Return(i64),
    PauseAndReturn(i64),
    PauseAndRetry(Pause),
}

impl Turn {
    pub fn new(ends: Instant, memory_bytes: usize, refusal: Option<Errno>) -> Self {
        Self {
            ends,
            memory_bytes,
            refusal,
            pause: None,
            stack_pointer: 0,
        }
    }
}

impl System {
    pub fn new(kernel: Kernel) -> Self {
        Self {
            kernel,
            effects: VecDeque::new(),
            turn: Turn::new(Instant::now(), 0, None),
            fuel_used: 0,
            fuel_limit: 0,
            stop_on_violation: true,
            cancel: CancellationToken::new(),
            pulse: Arc::default(),
        }
    }

    pub fn is_out_of_fuel(&self) -> bool {
        self.fuel_used > self.fuel_limit
    }

    pub fn has_violation(&self) -> bool {
        self.stop_on_violation && self.kernel.has_violation()
    }

    pub fn is_dropped(&self) -> bool {
        self.pulse.is_dropped.load(Relaxed)
    }

    /// Whether the running thread must let the scheduler look at the block.
    pub fn turn_is_over(&self) -> bool {
        self.is_out_of_fuel()
            || self.is_dropped()
            || self.cancel.is_cancelled()
            || Instant::now() >= self.turn.ends
    }

    pub fn collect_effects(&mut self) {
        self.effects
            .extend(std::iter::from_fn(|| self.kernel.take_effect()));
    }

    pub fn call(&mut self, pid: Pid, tid: Tid, memory: &mut [u8], call: Call) -> Next {
        if self.is_out_of_fuel() || self.is_dropped() {
            return Next::PauseAndRetry(Pause::Ready);
        }
        let reply = self.kernel.call(tid, memory, call);
        self.collect_effects();
        match reply {
            Reply::Done(value) => {
                let must_pause =
                    !self.effects.is_empty() || self.has_violation() || self.kernel.is_stopped(pid);
                if must_pause || self.turn_is_over() {
                    Next::PauseAndReturn(value)
                } else {
                    Next::Return(value)
                }
            }
            Reply::Wait(until) => {
                let epoch = self.kernel.epoch();
                Next::PauseAndRetry(Pause::Waiting { epoch, until })
            }
            Reply::Again => Next::PauseAndRetry(Pause::Ready),
            Reply::Gone => Next::PauseAndRetry(Pause::Gone),
        }
    }
}
