//! What an instance imports. Each function only posts a call and suspends; the scheduler answers it.

use std::{sync::Arc, task::Poll};

use wasmtime::{Caller, Engine, Linker, ResourceLimiter, Result};

use crate::backend::wasm::kernel::{Call, abi::sys, memory::MemoryBudget};

const WASI: &str = "wasi_snapshot_preview1";

/// One instance's side of the host.
pub struct Host {
    pub call: Option<Call>,
    pub reply: i64,
    budget: Arc<MemoryBudget>,
    /// What this instance has taken of the budget, and how much of that for the latest growth.
    taken: u64,
    last_growth: u64,
}

impl Host {
    pub fn new(budget: Arc<MemoryBudget>) -> Self {
        Self {
            call: None,
            reply: 0,
            budget,
            taken: 0,
            last_growth: 0,
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.budget.give_back(self.taken);
    }
}

impl ResourceLimiter for Host {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        let growth = desired.saturating_sub(current) as u64;
        let granted = self.budget.take(growth);
        self.last_growth = if granted { growth } else { 0 };
        self.taken += self.last_growth;
        Ok(granted)
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> Result<()> {
        let growth = std::mem::take(&mut self.last_growth);
        self.taken -= growth;
        self.budget.give_back(growth);
        self.budget.note_refusal();
        Ok(())
    }

    /// Our programs have no instruction that grows a table.
    fn table_growing(&mut self, current: usize, _: usize, _: Option<usize>) -> Result<bool> {
        Ok(current == 0)
    }
}

async fn post(mut caller: Caller<'_, Host>, number: u32, args: [u32; 6]) -> i64 {
    caller.data_mut().call = Some(Call { number, args });
    let mut posted = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut posted, true) {
            Poll::Ready(())
        } else {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
    caller.data().reply
}

/// WASI reports failure as a positive number, and these functions can fail only for a bad address.
async fn post_wasi(caller: Caller<'_, Host>, number: u32, first: u32, second: u32) -> u32 {
    const FAULT: u32 = 21;
    if post(caller, number, [first, second, 0, 0, 0, 0]).await as u32 == 0 {
        0
    } else {
        FAULT
    }
}

pub fn linker(engine: &Engine) -> Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap_async(
        "fumehood",
        "syscall",
        |caller, (number, a, b, c, d, e, f)| Box::new(post(caller, number, [a, b, c, d, e, f])),
    )?;
    for (name, number) in [
        ("args_sizes_get", sys::WASI_ARGS_SIZES),
        ("args_get", sys::WASI_ARGS),
        ("environ_sizes_get", sys::WASI_ENVIRON_SIZES),
        ("environ_get", sys::WASI_ENVIRON),
        ("random_get", sys::WASI_RANDOM),
    ] {
        linker.func_wrap_async(WASI, name, move |caller, (a, b)| {
            Box::new(post_wasi(caller, number, a, b))
        })?;
    }
    linker.func_wrap_async(
        WASI,
        "clock_time_get",
        |caller, (clock, _precision, address): (u32, u64, u32)| {
            Box::new(post_wasi(caller, sys::WASI_CLOCK_TIME, clock, address))
        },
    )?;
    Ok(linker)
}
