//! wasmtime's settings.

use std::sync::{
    OnceLock,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use rustix::process::{Resource, getrlimit};
use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig, Result, WasmFeatures, format_err,
};

/// Processes, and threads, that can be alive at once over all blocks.
static POOL_SLOTS: AtomicU32 = AtomicU32::new(1024);
/// Three times Linux's, since the shell's frames are larger here. Only what is used becomes resident.
const STACK_BYTES: usize = 24 << 20;
/// Where addresses are scarce.
const SMALL_STACK_BYTES: usize = 8 << 20;
/// What our host functions and wasmtime's may need on top.
const HOST_STACK_BYTES: usize = 512 << 10;
/// The shim keeps addresses below this.
const MAX_MEMORY_BYTES: usize = 2 << 30;

/// Each slot adds to the time that the engine takes to start and end, so a short-lived process asks for fewer.
#[cfg(feature = "cli")]
pub fn shrink_pool(slots: u32) {
    POOL_SLOTS.fetch_min(slots, Relaxed);
}

/// The one engine of the process.
pub fn engine() -> Result<Engine> {
    static ENGINE: OnceLock<Result<Engine, String>> = OnceLock::new();
    let engine = ENGINE.get_or_init(|| new_engine().map_err(|error| format!("{error:#}")));
    engine
        .clone()
        .map_err(|error| format_err!("cannot start wasmtime: {error}"))
}

fn new_engine() -> Result<Engine> {
    let mut config = Config::new();
    config
        // Our metering of fuel does not follow these. Exceptions and stack switching are off already.
        .wasm_tail_call(false)
        .wasm_gc(false)
        .wasm_exceptions(false)
        .gc_support(false)
        .wasm_features(WasmFeatures::FUNCTION_REFERENCES, false)
        .wasm_branch_hinting(true)
        .max_wasm_stack(STACK_BYTES)
        .async_stack_size(STACK_BYTES + HOST_STACK_BYTES)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false)
        .memory_guaranteed_dense_image_size(MAX_MEMORY_BYTES as u64);
    use_common_instructions(&mut config)?;

    // The pool reserves 4 GiB of addresses for each slot, which spares every bounds check.
    if getrlimit(Resource::As).current.is_some() {
        return Engine::new(
            config
                .max_wasm_stack(SMALL_STACK_BYTES)
                .async_stack_size(SMALL_STACK_BYTES + HOST_STACK_BYTES)
                .memory_reservation(0)
                .memory_reservation_for_growth(16 << 20)
                .memory_guard_size(64 << 10),
        );
    }
    // Zeroing gives a deep recursion's stack back to the system.
    Engine::new(
        config
            .clone()
            .async_stack_zeroing(true)
            .allocation_strategy(pool()),
    )
    .or_else(|_| Engine::new(&config))
}

fn pool() -> PoolingAllocationConfig {
    // With pagemap_scan, resetting a slot copies only the pages that were written, and keeps them.
    // Without it all that is kept would be copied, so the kernel drops the pages instead.
    let resident = if PoolingAllocationConfig::is_pagemap_scan_available() {
        4 << 20
    } else {
        0
    };
    let slots = POOL_SLOTS.load(Relaxed);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_memories(slots)
        .total_tables(slots)
        .total_stacks(slots)
        .total_core_instances(2 * slots)
        .max_memory_size(MAX_MEMORY_BYTES)
        .max_unused_warm_slots(32)
        .pagemap_scan(Enabled::Auto)
        .linear_memory_keep_resident(resident)
        .table_keep_resident(128 << 10)
        .async_stack_keep_resident(64 << 10);
    pool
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
