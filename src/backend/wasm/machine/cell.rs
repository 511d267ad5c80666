//! A block of a stateful session: it takes the interpreter over from the last, and hands it on to the next.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;
use wasmtime::{PoolConcurrencyLimitError, Result};

use super::{
    Job, Machine, SLICE,
    instance::Instance,
    kept::{Body, Interpreter, Kept, room_for_threads},
    turns::Task,
};
use crate::backend::{
    End, Finished,
    wasm::{engine::Runtime, kernel::Cell},
};

/// How long an interrupted block has to end by itself, before it goes with the interpreter.
const PATIENCE: Duration = Duration::from_millis(35);
/// Its least number of slices for that, so that a busy host does not cost a session its state.
const LEAST_SLICES: u32 = 10;

/// A block that has been sent `SIGINT`.
pub(super) struct Interruption {
    cause: End,
    until: Instant,
    pub slices: u32,
}

impl Kept {
    /// Makes sure that the interpreter has an instance, waiting for a slot in the pool if need be.
    pub async fn wake(&self) -> Result<()> {
        loop {
            match self.with(|interpreter| interpreter.wake()) {
                Some(Err(error)) if error.is::<PoolConcurrencyLimitError>() => {
                    tokio::time::sleep(SLICE).await
                }
                result => return result.unwrap_or(Ok(())),
            }
        }
    }
}

impl Interpreter {
    fn wake(&mut self) -> Result<()> {
        if let Body::Asleep(pages) = &self.body {
            let mut instance = Instance::new(&self.runtime, pages.program, self.memory.clone())?;
            instance.restore(pages)?;
            self.body = Body::Awake(Box::new(instance));
        }
        Ok(())
    }
}

impl Machine {
    /// Runs `cell` in the kept interpreter, or else in a new one that the job's command starts.
    pub fn for_cell(
        runtime: Arc<Runtime>,
        job: Job,
        cell: Cell,
        kept: Option<Kept>,
    ) -> Result<Self> {
        let mut machine = match kept.and_then(Kept::take) {
            None => Self::new(runtime, job)?,
            Some(mut interpreter) => {
                interpreter.wake()?;
                interpreter.memory.begin_block();
                let mut machine = Self::without_processes(runtime, job, interpreter.memory);
                let first = machine.kernel.adopt(interpreter.process);
                (machine.first, machine.tasks) = (first, interpreter.tasks);
                machine.tasks.values_mut().for_each(Task::look_again);
                if let Body::Awake(mut instance) = interpreter.body {
                    instance.reenter(first, interpreter.entry);
                    machine.add_process(first, *instance);
                }
                machine
            }
        };
        machine.kernel.cell = Some(cell);
        Ok(machine)
    }

    /// How a cell ends, given why an ordinary block would be stopped now.
    pub(super) fn end_of_cell(&mut self, stop: Option<End>, now: Instant) -> Option<End> {
        if let Some(ended) = self.kernel.cell.as_ref()?.ended {
            return Some(match self.interruption.take() {
                Some(interruption) => interruption.cause,
                None if ended.code != 0 && self.memory.was_refused() => End::OutOfMemory,
                None => End::Exited(ended.code),
            });
        }
        if let Some(interruption) = &self.interruption {
            let is_late = now >= interruption.until && interruption.slices >= LEAST_SLICES;
            let has_died = self.kernel.status(self.first).is_some();
            return (is_late || has_died).then(|| interruption.cause.clone());
        }
        let until = now + PATIENCE;
        self.interruption = Some(Interruption {
            cause: stop?,
            until,
            slices: 0,
        });
        (self.deadline, self.cancel) = (Some(until), CancellationToken::new());
        self.kernel.interrupt();
        self.apply_effects(self.first);
        None
    }

    /// The result of a cell, and the interpreter if it is fit for another.
    pub fn finish_cell(&mut self, end: End) -> (Finished, Option<Kept>) {
        let cell = self.kernel.cell.take();
        let entry = cell
            .as_ref()
            .and_then(|cell| cell.ended)
            .map(|ended| ended.entry);
        let interpreter = entry.and_then(|entry| self.keep_interpreter(entry));
        let mut finished = self.finish(end);
        if let Some(cell) = cell {
            cell.artifacts.hand_to(&mut finished);
        }
        (finished, interpreter.map(Kept::new))
    }

    fn keep_interpreter(&mut self, entry: u32) -> Option<Interpreter> {
        if self.kernel.end_others() {
            self.kernel.advise("Child processes were stopped when the block ended; wait for them to let them finish.".into());
        }
        self.apply_effects(self.first);
        self.tasks.remove(&self.first);
        let Some(room) = room_for_threads(self.tasks.len()) else {
            self.kernel.advise("The host has no room for threads that outlive their block; let them end before it does.".into());
            return None;
        };
        let mut instance = self.instances.remove(&self.first)?;
        instance.leave(self.first);
        Some(Interpreter {
            runtime: self.runtime.clone(),
            process: self.kernel.keep_process(),
            body: Body::Awake(Box::new(instance)),
            memory: self.memory.clone(),
            entry,
            tasks: std::mem::take(&mut self.tasks),
            _room_for_threads: room,
        })
    }
}
