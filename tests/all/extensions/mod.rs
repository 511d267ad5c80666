//! Packages, helper modules, host tools and commands on the wasm backend. What holds on every backend is in
//! `backends/contract.rs`.

#[cfg(feature = "shell")]
mod commands;
mod helpers;
mod packages;
mod tools;

use fumehood::{ApproveAll, DispatcherBuilder};

use crate::{support::Rig, wasm::Sandbox};

fn sandbox(add: impl FnOnce(DispatcherBuilder) -> DispatcherBuilder) -> Sandbox {
    let rig = Rig::new();
    let session = add(rig.real_builder(ApproveAll)).build().unwrap().session();
    Sandbox { rig, session }
}

/// Why a dispatcher cannot be built so.
fn refusal(add: impl FnOnce(DispatcherBuilder) -> DispatcherBuilder) -> String {
    let built = add(Rig::new().real_builder(ApproveAll)).build();
    built.unwrap_err().to_string()
}
