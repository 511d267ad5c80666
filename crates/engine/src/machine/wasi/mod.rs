//! An operator's own command: a standard WASI preview 1 module, whose calls are turned into the kernel's.
//!
//! wasmtime-wasi decodes the calls, and wasmtime's own fuel meters the code. The command is one thread, with no signal
//! handlers.

mod calls;
mod directories;
mod line;
mod translate;

use std::{collections::HashMap, convert::Infallible, future::poll_fn, pin::pin, sync::Arc};

use fumehood_kernel::{MemoryBudget, Pid, number};
use parking_lot::Mutex;
use wasmtime::{Engine, InstancePre, Linker, Result, Store, StoreLimits, StoreLimitsBuilder};
use wasmtime_wasi::{I32Exit, p1::wasi_snapshot_preview1::add_to_linker};

use self::{
    directories::Listing,
    line::{Frame, Line},
};
use super::{
    system::{Pause, System},
    thread::Life,
};

/// A fraction of a millisecond of work: how often a command that makes no calls can be stopped.
const FUEL_PER_YIELD: u64 = 50_000;
/// Tables are not charged to the block's memory, so they are kept small.
const MAX_TABLE_ELEMENTS: usize = 200_000;
const MAX_TABLES: usize = 4;

/// A store's data.
pub struct Wasi {
    line: Line,
    budget: Arc<MemoryBudget>,
    limits: StoreLimits,
    /// Each ends with a NUL.
    arguments: Vec<Vec<u8>>,
    environment: Vec<Vec<u8>>,
    /// The names of the directories that are open from descriptor 3 on.
    preopened: Vec<Vec<u8>>,
    listings: HashMap<u32, Listing>,
}

pub fn linker(engine: &Engine) -> Result<Linker<Wasi>> {
    let mut linker = Linker::new(engine);
    add_to_linker(&mut linker, |wasi: &mut Wasi| wasi)?;
    Ok(linker)
}

pub fn start(
    program: InstancePre<Wasi>,
    pid: Pid,
    system: Arc<Mutex<System>>,
    budget: Arc<MemoryBudget>,
) -> Life {
    let limits = StoreLimitsBuilder::new()
        .table_elements(MAX_TABLE_ELEMENTS)
        .tables(MAX_TABLES);
    let wasi = Wasi {
        line: Line {
            pid,
            system: system.clone(),
        },
        budget,
        limits: limits.build(),
        arguments: Vec::new(),
        environment: Vec::new(),
        preopened: Vec::new(),
        listings: HashMap::new(),
    };
    Box::pin(async move {
        let mut running = pin!(run(program, wasi));
        let Err(error) = poll_fn(|context| {
            let polled = running.as_mut().poll(context);
            let mut system = system.lock();
            // Without a pause of ours, it is wasmtime that has yielded, after so much fuel.
            if polled.is_pending() && system.turn.pause.is_none() {
                system.fuel_used = system.fuel_used.saturating_add(FUEL_PER_YIELD);
                system.turn.pause = system.turn_is_over().then_some(Pause::Ready);
            }
            polled
        })
        .await;
        error
    })
}

async fn run(program: InstancePre<Wasi>, mut wasi: Wasi) -> Result<Infallible> {
    wasi.read_start_strings()?;
    wasi.preopen().await?;
    let mut store = Store::new(program.module().engine(), wasi);
    store.limiter(|wasi| &mut wasi.limits);
    store.set_fuel(u64::MAX)?;
    store.fuel_async_yield_interval(Some(FUEL_PER_YIELD))?;
    let instance = program.instantiate_async(&mut store).await?;
    let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;
    let code = match start.call_async(&mut store, ()).await {
        Ok(()) => 0,
        Err(error) => error.downcast::<I32Exit>()?.0,
    };
    let (uncounted, line) = (
        (u64::MAX - store.get_fuel()?) % FUEL_PER_YIELD,
        &store.data().line,
    );
    line.system.lock().fuel_used += uncounted;
    line.call(
        number::EXIT_GROUP,
        &mut Frame::new(),
        &[code.cast_unsigned().into()],
    )
    .await?;
    wasmtime::bail!("the program returned from its exit")
}

impl Wasi {
    fn read_start_strings(&mut self) -> Result<()> {
        let mut frame = Frame::new();
        let counts = frame.reserve(size_of::<[u64; 2]>());
        let size = (self.line).call_at_once(number::START_STRINGS, &mut frame, &[0, 0, counts])?;
        let [arguments, _]: [u64; 2] = frame.read(counts)?;
        let text = frame.reserve(size as usize);
        (self.line).call_at_once(number::START_STRINGS, &mut frame, &[text, size, counts])?;
        let mut strings = frame
            .bytes(text, size)
            .split_inclusive(|&byte| byte == 0)
            .map(<[u8]>::to_vec);
        self.arguments = strings.by_ref().take(arguments as usize).collect();
        self.environment = strings.collect();
        Ok(())
    }
}
