//! Runs programs under wasmtime, whose own fuel measures the work between our pauses independently.

use std::sync::LazyLock;

use wasmtime::{
    Caller, Config, Engine, Func, Instance, Memory, Module, OptLevel, ResourceLimiter, Result,
    Store, Trap, Val, bail,
};

use crate::{FUEL_EXPORT, OUT_OF_FUEL, prepare};

/// Our fuel for a turn, and the turns after which a call is taken to be endless.
pub const TURN: i64 = 2000;
const TURNS: u32 = 50;
/// The most of wasmtime's fuel that one turn may take.
const MOST_WORK: u64 = 2_000_000;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut config = Config::new();
    config.consume_fuel(true).max_wasm_stack(32 << 10);
    config
        .cranelift_opt_level(OptLevel::None)
        .parallel_compilation(false);
    Engine::new(&config).unwrap()
});

#[derive(Debug)]
pub enum End {
    Returned(Vec<Val>),
    Threw,
    /// `Trap::OutOfFuel` means that the program ran on without a pause.
    Trapped(Trap),
    KeptPausing,
}

#[derive(Default)]
pub struct Host {
    turns_left: u32,
    burnt: i64,
}

impl ResourceLimiter for Host {
    fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        Ok(desired <= 2 << 20)
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool> {
        Ok(true)
    }
}

pub struct Guest {
    pub store: Store<Host>,
    pub instance: Instance,
    pub memory: Memory,
    /// How many turns each call gets.
    pub turns: u32,
}

#[expect(clippy::too_many_arguments)]
fn system_call(
    mut caller: Caller<Host>,
    number: i64,
    _: i64,
    _: i64,
    _: i64,
    _: i64,
    _: i64,
    _: i64,
) -> Result<i64> {
    assert_eq!(number, OUT_OF_FUEL);
    let fuel = caller
        .get_export(FUEL_EXPORT)
        .unwrap()
        .into_global()
        .unwrap();
    let left = fuel.get(&mut caller).unwrap_i64();
    assert!(left < 0, "paused with {left} left");
    fuel.set(&mut caller, Val::I64(TURN))?;
    caller.set_fuel(MOST_WORK)?;
    let host = caller.data_mut();
    host.burnt += TURN - left;
    host.turns_left -= 1;
    if host.turns_left == 0 {
        bail!("no more turns");
    }
    Ok(-1)
}

impl Guest {
    pub fn unmetered(program: &[u8]) -> Result<Self> {
        let mut store = Store::new(&ENGINE, Host::default());
        store.limiter(|host| host);
        store.set_fuel(MOST_WORK)?;
        let import = Func::wrap(&mut store, system_call).into();
        let instance = Instance::new(&mut store, &Module::new(&ENGINE, program)?, &[import])?;
        let memory = instance.get_memory(&mut store, "memory").unwrap();
        Ok(Self {
            store,
            instance,
            memory,
            turns: TURNS,
        })
    }

    pub fn metered(program: &[u8]) -> Result<Self> {
        let prepared = prepare(program)?;
        let mut guest = Self::unmetered(&prepared.code)?;
        assert_eq!(guest.memory.size(&guest.store), 0);
        guest
            .memory
            .grow(&mut guest.store, prepared.initial_bytes >> 16)?;
        guest.memory.write(&mut guest.store, 0, &prepared.memory)?;
        Ok(guest)
    }

    /// How the call ended, and how much of our fuel it burnt.
    pub fn call(&mut self, name: &str, arguments: &[Val]) -> (End, i64) {
        let store = &mut self.store;
        *store.data_mut() = Host {
            turns_left: self.turns,
            burnt: 0,
        };
        store.set_fuel(MOST_WORK).unwrap();
        let fuel = self.instance.get_global(&mut *store, FUEL_EXPORT);
        if let Some(fuel) = fuel {
            fuel.set(&mut *store, Val::I64(TURN)).unwrap();
        }
        let function = self.instance.get_func(&mut *store, name).unwrap();
        let mut results = vec![Val::I32(0); function.ty(&*store).results().len()];
        let end = match function.call(&mut *store, arguments, &mut results) {
            Ok(()) => End::Returned(results),
            Err(_) if store.data().turns_left == 0 => End::KeptPausing,
            Err(_) if store.take_pending_exception().is_some() => End::Threw,
            Err(error) => End::Trapped(error.downcast().unwrap()),
        };
        let left = fuel.map_or(TURN, |fuel| fuel.get(&mut *store).unwrap_i64());
        (end, store.data().burnt + TURN - left)
    }
}
