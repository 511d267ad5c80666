//! A guest's thread: one store, one instance and one call, with the host's side of its only import.
//!
//! The call's future owns the store. While the guest runs, the host reaches the store only through the `Caller`, and
//! while it is paused, not at all.

use std::{pin::Pin, sync::Arc, task::Poll};

use fumehood_kernel::{Call, Charge, Effect, MemoryBudget, Pid, Pointer, Tid};
use fumehood_meter::{FUEL_EXPORT, FUEL_FOR_GROWTH, OUT_OF_FUEL};
use parking_lot::Mutex;
use wasmtime::{
    AsContextMut, Caller, Engine, Global, InstancePre, Linker, Memory, Result, Store, Trap,
    TypedFunc, Val, bail, error::Context,
};

use super::system::{Next, Pause, System};
use crate::memory::{NoStack, WASM_PAGE};

/// A fraction of a millisecond of work: how often a guest that makes no calls can be stopped.
const FUEL_PER_REFILL: i64 = FUEL_FOR_GROWTH.cast_signed() - 1;
/// The first touch of a page takes a thousand instructions' time and costs no fuel, so where there are many pages,
/// refills are smaller.
const LARGE_MEMORY_BYTES: usize = 48 << 20;
const FUEL_PER_SMALL_REFILL: i64 = 25_000;
/// Clear of what a leaf function keeps below the stack pointer.
const SIGNAL_STACK_GAP: u64 = 256;
/// The host's stacks are charged in whole units of this size.
const STACK_UNIT_BYTES: usize = 64 << 10;

// The reasons of `fumehood_enter`, in `runtimes/shim/include/fumehood.h`.
const ENTER_FORKED: u32 = 0;
const ENTER_THREAD: u32 = 1;
const ENTER_SIGNAL: u32 = 2;

/// Runs a thread, and ends only if it traps. Dropping it unwinds the stack, and runs none of the guest's code.
pub type Life = Pin<Box<dyn Future<Output = wasmtime::Error> + Send>>;

/// Where a thread begins.
#[derive(Clone, Copy)]
pub enum Entry {
    /// At the start of its program.
    Start,
    /// In a copy of its parent's memory, with the parent's stack pointer.
    Forked { stack: u64 },
    /// From the record at the top of its stack.
    Thread { stack: u64, locals: Locals },
}

/// The two words of a process's memory of which each thread has its own values.
#[derive(Clone, Copy, Default)]
pub struct Locals {
    /// An address of 0, or a bad one, stands for no word.
    pub addresses: [u64; 2],
    pub values: [u64; 2],
}

/// A store's data.
pub struct Host {
    pid: Pid,
    tid: Tid,
    system: Arc<Mutex<System>>,
    budget: Arc<MemoryBudget>,
    exports: Option<Arc<Exports>>,
    /// What the guest's fuel was when we last looked.
    fuel: i64,
    locals: Locals,
    stack: StackUse,
    is_in_handler: bool,
}

struct Exports {
    memory: Memory,
    fuel: Global,
    stack_pointer: Global,
    enter: TypedFunc<(u32, u64), ()>,
}

/// What a call has used of the host's stack, which stays resident until the call ends.
#[derive(Default)]
struct StackUse {
    highest: usize,
    charge: Option<Charge>,
}

impl Host {
    pub fn new(pid: Pid, tid: Tid, system: Arc<Mutex<System>>, budget: Arc<MemoryBudget>) -> Self {
        Self {
            pid,
            tid,
            system,
            budget,
            exports: None,
            fuel: 0,
            locals: Locals::default(),
            stack: StackUse::default(),
            is_in_handler: false,
        }
    }

    /// Host functions run on the guest's stack, so the address of a variable here says how deep that is.
    fn charge_for_stack(&mut self) -> Result<()> {
        let marker = 0_u8;
        let (address, stack) = ((&raw const marker).addr(), &mut self.stack);
        stack.highest = stack.highest.max(address);
        let depth = (stack.highest - address) / STACK_UNIT_BYTES * STACK_UNIT_BYTES;
        if depth > 0
            && !(stack.charge.get_or_insert_with(|| self.budget.charge())).raise_to(depth as u64)
        {
            return Err(Trap::StackOverflow.into());
        }
        Ok(())
    }
}

/// A linker with the one function that guests import.
pub fn linker(engine: &Engine) -> Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap_async(
        "fumehood",
        "syscall",
        |caller, (number, a, b, c, d, e, f)| {
            let args = [a, b, c, d, e, f];
            Box::new(system_call(caller, Call { number, args }))
        },
    )?;
    Ok(linker)
}

pub fn start(program: InstancePre<Host>, host: Host, entry: Entry) -> Life {
    Box::pin(async move {
        let Err(error) = run(program, host, entry).await;
        error
    })
}

async fn run(
    program: InstancePre<Host>,
    host: Host,
    entry: Entry,
) -> Result<std::convert::Infallible> {
    let mut store = Store::new(program.module().engine(), host);
    let instance = program.instantiate_async(&mut store).await?;
    let exports = Arc::new(Exports {
        memory: instance
            .get_memory(&mut store, "memory")
            .context("no memory")?,
        fuel: instance
            .get_global(&mut store, FUEL_EXPORT)
            .context("no fuel")?,
        stack_pointer: (instance.get_global(&mut store, "__stack_pointer"))
            .context("no stack pointer")?,
        enter: instance.get_typed_func(&mut store, "fumehood_enter")?,
    });
    store.data_mut().exports = Some(exports.clone());
    if let Entry::Thread { locals, .. } = entry {
        store.data_mut().locals = locals;
    }
    exports.begin_turn(&mut store)?;
    exports.refill(&mut store)?;
    match entry {
        Entry::Start => {
            let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;
            start.call_async(&mut store, ()).await?;
        }
        Entry::Forked { stack } => {
            exports.set_stack_pointer(&mut store, stack)?;
            exports
                .enter
                .call_async(&mut store, (ENTER_FORKED, 0))
                .await?;
        }
        Entry::Thread { stack, .. } => {
            exports.set_stack_pointer(&mut store, stack)?;
            exports
                .enter
                .call_async(&mut store, (ENTER_THREAD, stack))
                .await?;
        }
    }
    bail!("the program returned without exiting")
}

async fn system_call(mut caller: Caller<'_, Host>, call: Call) -> Result<i64> {
    let exports = caller.data().exports.clone().context("not yet started")?;
    caller.data_mut().charge_for_stack()?;
    let mut burnt = exports.take_burnt_fuel(&mut caller)?;
    if call.number == OUT_OF_FUEL.cast_unsigned() {
        return exports.end_of_fuel(&mut caller, burnt).await.map(|()| 0);
    }
    loop {
        let next = {
            let (memory, host) = exports.memory.data_and_store_mut(&mut caller);
            let mut system = host.system.lock();
            system.fuel_used = system.fuel_used.saturating_add(std::mem::take(&mut burnt));
            let next = system.call(host.pid, host.tid, memory, call);
            if let Some(Effect::Thread { words, .. }) = system.effects.back() {
                host.locals.addresses = *words;
            }
            next
        };
        match next {
            Next::Return(reply) => return Ok(reply),
            Next::PauseAndRetry(pause) => exports.pause(&mut caller, pause).await?,
            Next::PauseAndReturn(reply) => {
                exports.pause(&mut caller, Pause::Ready).await?;
                let host = caller.data();
                let system = host.system.lock();
                let reply = system.turn.refusal.map_or(reply, |errno| errno.reply());
                // A signal may have come meanwhile.
                return Ok(reply | i64::from(system.kernel.handler_is_due(host.tid)));
            }
        }
    }
}

/// Goes back to the scheduler, which needs no waking.
pub async fn yield_once() {
    let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
    std::future::poll_fn(|_| polls.next().unwrap_or(Poll::Ready(()))).await;
}

impl Exports {
    fn stack_pointer(&self, store: impl AsContextMut) -> u64 {
        self.stack_pointer
            .get(store)
            .i64()
            .unwrap_or(0)
            .cast_unsigned()
    }

    fn set_stack_pointer(&self, store: impl AsContextMut, address: u64) -> Result<()> {
        self.stack_pointer
            .set(store, Val::I64(address.cast_signed()))
    }

    fn refill(&self, mut store: impl AsContextMut<Data = Host>) -> Result<()> {
        let fuel = match self.memory.data_size(&store) {
            ..=LARGE_MEMORY_BYTES => FUEL_PER_REFILL,
            _ => FUEL_PER_SMALL_REFILL,
        };
        store.as_context_mut().data_mut().fuel = fuel;
        self.fuel.set(store, Val::I64(fuel))
    }

    fn take_burnt_fuel(&self, caller: &mut Caller<'_, Host>) -> Result<u64> {
        let left = self.fuel.get(&mut *caller).i64().unwrap_or(0);
        let burnt = std::mem::replace(&mut caller.data_mut().fuel, left).abs_diff(left);
        if left < 0 {
            self.refill(caller)?;
        }
        Ok(burnt)
    }

    async fn end_of_fuel(&self, caller: &mut Caller<'_, Host>, burnt: u64) -> Result<()> {
        let turn_is_over = {
            let mut system = caller.data().system.lock();
            system.fuel_used = system.fuel_used.saturating_add(burnt);
            system.turn_is_over()
        };
        if !turn_is_over {
            return Ok(());
        }
        self.pause(caller, Pause::Ready).await?;
        let host = caller.data();
        // Only once in a turn, so that the thread gets on even if the shim puts the signal off.
        if !host.is_in_handler && host.system.lock().kernel.handler_is_due(host.tid) {
            self.run_handlers(caller).await?;
        }
        Ok(())
    }

    /// Runs the shim's signal handlers, as a nested call, on top of a thread that makes no calls of its own.
    async fn run_handlers(&self, caller: &mut Caller<'_, Host>) -> Result<()> {
        let stack_pointer = self.stack_pointer(&mut *caller);
        self.set_stack_pointer(&mut *caller, stack_pointer.saturating_sub(SIGNAL_STACK_GAP))?;
        let outer_stack = std::mem::take(&mut caller.data_mut().stack);
        caller.data_mut().is_in_handler = true;
        let handled = self.enter.call_async(&mut *caller, (ENTER_SIGNAL, 0)).await;
        let host = caller.data_mut();
        (host.stack, host.is_in_handler) = (outer_stack, false);
        match handled {
            // Without a stack for the handler, the signal stays pending until a later turn.
            Err(error) if !error.is::<NoStack>() => Err(error),
            _ => self.set_stack_pointer(caller, stack_pointer),
        }
    }

    /// Goes back to the scheduler, until that gives the thread another turn.
    async fn pause(&self, caller: &mut Caller<'_, Host>, pause: Pause) -> Result<()> {
        let stack_pointer = self.stack_pointer(&mut *caller);
        {
            let (memory, host) = self.memory.data_and_store_mut(&mut *caller);
            let memory = fumehood_kernel::Memory::new(memory);
            host.locals.values =
                (host.locals.addresses).map(|it| memory.read(Pointer::new(it)).unwrap_or(0));
            let turn = &mut host.system.lock().turn;
            (turn.pause, turn.stack_pointer) = (Some(pause), stack_pointer);
        }
        yield_once().await;
        self.begin_turn(caller)
    }

    /// Catches up with what the process's other threads have done to its memory.
    fn begin_turn(&self, mut store: impl AsContextMut<Data = Host>) -> Result<()> {
        let size = store.as_context().data().system.lock().turn.memory_bytes;
        let missing = size.saturating_sub(self.memory.data_size(&store)) / WASM_PAGE;
        if missing > 0 {
            self.memory.grow(&mut store, missing as u64)?;
        }
        let (memory, host) = self.memory.data_and_store_mut(store.as_context_mut());
        let mut memory = fumehood_kernel::Memory::new(memory);
        for (address, value) in host.locals.addresses.into_iter().zip(host.locals.values) {
            let _ = memory.write(Pointer::new(address), value);
        }
        Ok(())
    }
}
