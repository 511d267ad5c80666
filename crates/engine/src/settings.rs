//! wasmtime's settings.

use std::sync::{Arc, LazyLock, OnceLock};

use rustix::process::{Resource, getrlimit};
use wasmtime::{Config, Engine, Result, WasmFeatures};

use crate::{
    Error,
    error::cause,
    memory::{Creator, EXCEPTION_HEAP_BYTES, Region},
    traps,
};

/// What our host functions and wasmtime's may need on a guest's stack.
const HOST_STACK_BYTES: usize = 512 << 10;

/// An operator's command is not charged for its stack, so that is kept small.
const COMMAND_STACK_BYTES: usize = 1 << 20;

/// How guests' memories lie in this process's address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Each has every address that a guest can form, so no access needs a check, and used ones are pooled.
    Spacious,
    /// Each has little more than it uses, since the host limits addresses. Every access is checked.
    Compact,
}

impl Layout {
    /// The layout of this process, which is chosen once.
    pub fn of_process() -> Self {
        static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
            let has_room = || Region::reserve(64 * Layout::Spacious.reservation(), 0).is_ok();
            if getrlimit(Resource::As).current.is_none() && has_room() {
                Layout::Spacious
            } else {
                Layout::Compact
            }
        });
        *LAYOUT
    }

    /// What the operator should know, if guests run more slowly than they could.
    pub fn warning(self) -> Option<&'static str> {
        (self == Self::Compact).then_some(
            "this process's address space is limited (see `ulimit -v`), so guests run without the pool of memories \
             and with every access checked, which is slower",
        )
    }

    /// The addresses from a memory's start on which compiled code relies.
    pub(crate) fn reservation(self) -> usize {
        match self {
            Self::Spacious => 4 << 30,
            Self::Compact => 0,
        }
    }

    /// The inaccessible addresses on each side of a memory.
    pub(crate) fn guard(self) -> usize {
        match self {
            Self::Spacious => 32 << 20,
            Self::Compact => 64 << 10,
        }
    }

    /// A thread's stack on the host. Only what is used becomes resident.
    pub(crate) fn stack(self) -> usize {
        HOST_STACK_BYTES
            + match self {
                // Three times Linux's, since the shell's frames are larger here.
                Self::Spacious => 24 << 20,
                Self::Compact => 8 << 20,
            }
    }
}

type Made = OnceLock<Result<Engine, String>>;

fn made_once(slot: &'static Made, make: fn() -> Result<Engine>) -> Result<&'static Engine, Error> {
    let engine = slot.get_or_init(|| make().map_err(|error| cause(error).to_string()));
    (engine.as_ref()).map_err(|error| Error::Wasmtime(error.as_str().into()))
}

/// The process's one engine for our guests.
pub fn engine() -> Result<&'static Engine, Error> {
    static ENGINE: Made = OnceLock::new();
    made_once(&ENGINE, || {
        if let Some(warning) = Layout::of_process().warning() {
            tracing::warn!("{warning}");
        }
        let engine = Engine::new(&config(fumehood_meter::FEATURES, Creator::OF_VIEWS)?)?;
        traps::remember_wasmtimes_handler();
        Ok(engine)
    })
}

/// The engine for the operator's commands, which wasmtime meters.
pub fn engine_for_commands() -> Result<&'static Engine, Error> {
    static ENGINE: Made = OnceLock::new();
    // The first engine installs the handler of traps.
    engine()?;
    made_once(&ENGINE, || {
        let features =
            (WasmFeatures::WASM2 | WasmFeatures::TAIL_CALL | WasmFeatures::EXTENDED_CONST)
                - WasmFeatures::GC_TYPES;
        let mut config = config(features, Creator::OF_WHOLE_MEMORIES)?;
        Engine::new(
            config
                .consume_fuel(true)
                .max_wasm_stack(COMMAND_STACK_BYTES),
        )
    })
}

/// Compiles on threads of its own, since rayon's usual ones would be missing in a forked host.
pub fn compile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>> {
    let threads = rayon::ThreadPoolBuilder::new().build()?;
    threads.install(|| engine.precompile_module(wasm))
}

fn config(features: WasmFeatures, creator: Creator) -> Result<Config> {
    let layout = Layout::of_process();
    let mut config = Config::new();
    config
        // Only these, whichever features of wasmtime another crate turns on.
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(features, true)
        .wasm_branch_hinting(true)
        .max_wasm_stack(layout.stack() - HOST_STACK_BYTES)
        .async_stack_size(layout.stack())
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false)
        .with_host_memory(Arc::new(creator))
        .with_host_stack(Arc::new(creator))
        .memory_init_cow(false)
        .memory_reservation(layout.reservation() as u64)
        .memory_guard_size(layout.guard() as u64)
        .memory_may_move(layout == Layout::Compact)
        .gc_heap_reservation(EXCEPTION_HEAP_BYTES as u64)
        .gc_heap_guard_size(Layout::Compact.guard() as u64)
        .gc_heap_may_move(false);
    use_common_instructions(&mut config)?;
    Ok(config)
}

/// Compiles for x86-64-v3 and not for this very processor, so that a prepared cache works on others.
#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code)]
fn use_common_instructions(config: &mut Config) -> Result<()> {
    macro_rules! enable_all_or_none {
        ($($feature:tt => $flag:literal),*) => {
            if $(is_x86_feature_detected!($feature))&&* {
                config.target(env!("FUMEHOOD_TARGET"))?;
                // SAFETY: the processor has each of these, and wasmtime checks again when it loads code.
                unsafe { $(config.cranelift_flag_enable($flag);)* }
            }
        };
    }
    enable_all_or_none!(
        "sse3" => "has_sse3", "ssse3" => "has_ssse3", "sse4.1" => "has_sse41", "sse4.2" => "has_sse42",
        "popcnt" => "has_popcnt", "avx" => "has_avx", "avx2" => "has_avx2", "fma" => "has_fma",
        "bmi1" => "has_bmi1", "bmi2" => "has_bmi2", "lzcnt" => "has_lzcnt"
    );
    Ok(())
}

#[cfg(not(target_arch = "x86_64"))]
fn use_common_instructions(_: &mut Config) -> Result<()> {
    Ok(())
}
