//! Packs of compiled libraries. `scripts/test` builds them, and names their directories in the environment.

mod data;
mod finding;
mod science;

use std::path::PathBuf;

use fumehood::{ApproveAll, Limits, SessionOptions, backend::wasm::Wasm};

use crate::{
    support::{Rig, skip_outside_ci},
    wasm::Sandbox,
};

/// The directory that has the data pack alone.
pub fn data_pack() -> Option<PathBuf> {
    let directory = std::env::var_os("FUMEHOOD_TEST_DATA_PACK");
    if directory.is_none() {
        skip_outside_ci("needs the data pack, which scripts/test builds");
    }
    directory.map(PathBuf::from)
}

fn sandbox(packs: PathBuf, options: SessionOptions) -> Sandbox {
    let rig = Rig::new();
    let builder = rig.real_builder(ApproveAll);
    let dispatcher = builder.backend(Wasm::new().pack_dirs([packs])).build();
    let session = dispatcher.unwrap().session_with(options).unwrap();
    Sandbox { rig, session }
}

fn with_data(options: SessionOptions) -> Option<Sandbox> {
    Some(sandbox(data_pack()?, options))
}

fn limited(change: impl FnOnce(&mut Limits)) -> SessionOptions {
    let mut limits = Limits::default();
    change(&mut limits);
    SessionOptions::new().limits(limits)
}
