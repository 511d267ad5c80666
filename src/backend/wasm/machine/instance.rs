//! One process's WebAssembly instance, and the threads in it.

#[cfg(target_os = "linux")]
mod pages;
mod reentry;

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use wasmtime::{
    Extern, Global, Memory, PoolConcurrencyLimitError, Result, Store, Trap, TypedFunc, Val,
    error::Context as _, format_err,
};

pub use self::reentry::Pages;
use super::{
    fibers::{FiberId, Fibers},
    host::Host,
    stacks::{Gauge, Stack},
};
use crate::backend::wasm::{
    engine::{FUEL_EXPORT, FUEL_FOR_GROWTH, Runtime},
    kernel::{self, Call, Tid, abi::sys, memory::MemoryBudget},
};

const PAGE_BYTES: usize = 64 << 10;
/// A fraction of a millisecond of work: how often a guest that makes no calls can be stopped.
const FUEL_PER_TURN: i64 = FUEL_FOR_GROWTH.cast_signed() - 1;
/// The first touch of a page takes a thousand instructions' time and costs no fuel. Where there are many, turns are shorter.
const LARGE_MEMORY_BYTES: usize = 40 << 20;
const FUEL_PER_SHORT_TURN: i64 = 25_000;
/// Clear of what a leaf function keeps below the stack pointer.
const SIGNAL_STACK_GAP: u32 = 256;

/// The reasons of `fumehood_enter`, in `runtimes/shim/include/fumehood.h`.
const ENTER_FORKED: u32 = 0;
const ENTER_THREAD: u32 = 1;
const ENTER_SIGNAL: u32 = 2;

/// Why a thread stopped running.
pub enum Pause {
    Call(Call),
    /// It has burnt its share of fuel, or finished a signal handler.
    Turn,
    Trap(wasmtime::Error),
}

/// What the instance has only one of, but each thread needs its own of.
#[derive(Clone, Copy, Default)]
struct Registers {
    stack: u32,
    words: [u32; 2],
}

struct Thread {
    call: FiberId,
    stack: Stack,
    handler: Option<Handler>,
    saved: Registers,
}

/// A signal handler that has interrupted a thread.
struct Handler {
    call: FiberId,
    stack: Stack,
    /// The stack pointer to go back to.
    interrupted_at: u32,
}

pub struct Instance {
    pub program: usize,
    fibers: Fibers<Host>,
    gauge: Gauge,
    memory: Memory,
    stack_pointer: Global,
    start: TypedFunc<(), ()>,
    enter: TypedFunc<(u32, u32), ()>,
    threads: BTreeMap<Tid, Thread>,
    /// The thread whose registers are in the instance.
    current: Tid,
    /// Where the thread-local words are; 0 for none.
    word_addresses: [u32; 2],
    /// What is left of this turn's. The scheduler holds the block's one budget, and draws on it as each instance reports.
    fuel: Global,
    fuel_left: i64,
    fuel_burnt: u64,
}

/// Instantiation runs none of the guest's code, so nothing here waits.
fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            return value;
        }
    }
}

impl Instance {
    pub fn new(runtime: &Runtime, program: usize, budget: Arc<MemoryBudget>) -> Result<Self> {
        let engine = runtime.linker.engine();
        let modules = runtime.programs.get(program).context("no such program")?;
        let (code, memory) = (modules.code.module(engine)?, modules.memory.module(engine)?);
        let mut store = Store::new(engine, Host::new(budget.clone()));
        store.limiter(|host| host);

        let holder = finish(wasmtime::Instance::new_async(&mut store, memory, &[]))?;
        let memory = holder
            .get_memory(&mut store, "memory")
            .context("no memory")?;
        let imports = code.imports().map(|import| match import.name() {
            "memory" => Ok(Extern::Memory(memory)),
            name => runtime.linker.get(&mut store, import.module(), name),
        });
        let imports = imports.collect::<Result<Vec<_>>>()?;
        let instance = finish(wasmtime::Instance::new_async(&mut store, code, &imports))?;
        let fuel = instance
            .get_global(&mut store, FUEL_EXPORT)
            .context("no fuel")?;
        fuel.set(&mut store, Val::I64(FUEL_PER_SHORT_TURN))?;
        let instance = Self {
            program,
            memory,
            stack_pointer: instance
                .get_global(&mut store, "__stack_pointer")
                .context("no stack pointer")?,
            start: instance.get_typed_func(&mut store, "_start")?,
            enter: instance.get_typed_func(&mut store, "fumehood_enter")?,
            fuel,
            fuel_left: FUEL_PER_SHORT_TURN,
            fuel_burnt: 0,
            fibers: Fibers::new(store),
            gauge: Gauge::new(budget),
            threads: BTreeMap::new(),
            current: 0,
            word_addresses: [0; 2],
        };
        #[cfg(target_os = "linux")]
        pages::count_instance();
        Ok(instance)
    }

    pub fn memory(&mut self) -> &mut [u8] {
        self.memory.data_mut(self.fibers.store())
    }

    fn add_first_thread(&mut self, tid: Tid, call: FiberId) {
        self.current = tid;
        self.threads.insert(
            tid,
            Thread {
                call,
                stack: Stack::default(),
                handler: None,
                saved: Registers::default(),
            },
        );
    }

    pub fn start(&mut self, tid: Tid) {
        let call = self.fibers.start(self.start.clone(), ());
        self.add_first_thread(tid, call);
    }

    /// Makes ready to be a copy of `parent`, whose stack the shim has unwound into its memory. That
    /// memory is still to be copied.
    pub fn start_forked(&mut self, tid: Tid, parent: &mut Self) -> Result<()> {
        let growth = parent.memory().len().saturating_sub(self.memory().len()) / PAGE_BYTES;
        self.memory.grow(self.fibers.store(), growth as u64)?;
        let call = self.fibers.start(self.enter.clone(), (ENTER_FORKED, 0));
        self.add_first_thread(tid, call);
        self.set_stack(parent.stack());
        Ok(())
    }

    pub fn start_thread(&mut self, tid: Tid, stack: u32, pointer: u32, word_addresses: [u32; 2]) {
        self.word_addresses = word_addresses;
        let call = self.fibers.start(self.enter.clone(), (ENTER_THREAD, stack));
        self.threads.insert(
            tid,
            Thread {
                call,
                stack: Stack::default(),
                handler: None,
                saved: Registers {
                    stack,
                    words: [pointer, 0],
                },
            },
        );
    }

    pub fn end_thread(&mut self, tid: Tid) {
        if let Some(thread) = self.threads.remove(&tid) {
            thread
                .handler
                .into_iter()
                .for_each(|handler| self.fibers.cancel(handler.call));
            self.fibers.cancel(thread.call);
        }
    }

    /// Runs the shim's signal handlers on top of a thread that makes no calls.
    pub fn interrupt(&mut self, tid: Tid) {
        self.switch_to(tid);
        let stack = self.stack();
        if let Some(thread) = self
            .threads
            .get_mut(&tid)
            .filter(|thread| thread.handler.is_none())
        {
            thread.handler = Some(Handler {
                call: self.fibers.start(self.enter.clone(), (ENTER_SIGNAL, 0)),
                stack: Stack::default(),
                interrupted_at: stack,
            });
            self.set_stack(stack.saturating_sub(SIGNAL_STACK_GAP));
        }
    }

    /// Runs a thread until it pauses, first giving it the reply to its call, if it made one.
    pub fn resume(&mut self, tid: Tid, reply: i64) -> Pause {
        self.switch_to(tid);
        let Some(thread) = self.threads.get_mut(&tid) else {
            return Pause::Trap(format_err!("the thread is gone"));
        };
        self.fibers.store().data_mut().reply = reply;
        let (call, stack) = match &mut thread.handler {
            Some(handler) => (handler.call, &mut handler.stack),
            None => (thread.call, &mut thread.stack),
        };
        let poll = match self.fibers.resume(call, &self.gauge.waker) {
            Poll::Pending if !self.gauge.count(stack) => {
                Poll::Ready(Err(Trap::StackOverflow.into()))
            }
            // With no stack to be had for a handler, the signal stays pending until a later turn.
            Poll::Ready(Err(error))
                if thread.handler.is_some() && error.is::<PoolConcurrencyLimitError>() =>
            {
                Poll::Ready(Ok(()))
            }
            poll => poll,
        };
        match poll {
            Poll::Pending => self
                .fibers
                .store()
                .data_mut()
                .call
                .take()
                .filter(|call| call.number != sys::END_TURN)
                .map_or(Pause::Turn, Pause::Call),
            Poll::Ready(Err(trap)) => Pause::Trap(trap),
            Poll::Ready(Ok(())) => match thread.handler.take() {
                Some(handler) => {
                    self.set_stack(handler.interrupted_at);
                    Pause::Turn
                }
                None => Pause::Trap(format_err!("the program returned without exiting")),
            },
        }
    }

    /// The fuel burnt since this was last asked. If none is left, the instance gets another turn's.
    pub fn take_fuel_used(&mut self) -> u64 {
        let left = self.fuel.get(self.fibers.store()).i64().unwrap_or(0);
        let used = std::mem::replace(&mut self.fuel_left, left).abs_diff(left);
        self.fuel_burnt = self.fuel_burnt.saturating_add(used);
        if left < 0 {
            self.fuel_left = match self.memory().len() {
                ..=LARGE_MEMORY_BYTES => FUEL_PER_TURN,
                _ => FUEL_PER_SHORT_TURN,
            };
            // Fails only for a global of another type, and `new` has set this one.
            let _ = self.fuel.set(self.fibers.store(), Val::I64(self.fuel_left));
        }
        used
    }

    fn stack(&mut self) -> u32 {
        self.stack_pointer
            .get(self.fibers.store())
            .i32()
            .unwrap_or(0)
            .cast_unsigned()
    }

    fn set_stack(&mut self, stack: u32) {
        // Fails only for a global of another type, and this one is the linker's.
        let _ = self
            .stack_pointer
            .set(self.fibers.store(), Val::I32(stack.cast_signed()));
    }

    fn switch_to(&mut self, tid: Tid) {
        if self.current == tid {
            return;
        }
        let Some(next) = self.threads.get(&tid).map(|thread| thread.saved) else {
            return;
        };
        let mut last = Registers {
            stack: self.stack(),
            words: [0; 2],
        };
        self.set_stack(next.stack);
        for (index, address) in self.word_addresses.into_iter().enumerate() {
            // An address of 0, or a bad one, swaps nothing.
            let mut memory = kernel::memory::Memory(self.memory());
            last.words[index] = memory.word(address).unwrap_or(0);
            let _ = memory.put_words(address, &[next.words[index]]);
        }
        self.threads
            .entry(std::mem::replace(&mut self.current, tid))
            .and_modify(|thread| thread.saved = last);
    }
}
