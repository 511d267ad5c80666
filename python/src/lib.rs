//! The native half of the Python package.
//!
//! No thread of ours ever enters the interpreter. Work runs on fumehood's threads and posts to a [`call::Call`],
//! which Python waits on directly or as a file descriptor. So one mechanism serves blocking and asyncio callers, callbacks
//! run where the caller is, and the interpreter can exit at any moment.

mod batch;
mod call;
mod dispatcher;
mod failure;
mod options;
mod process;
mod question;
mod session;
mod tool;

use std::{ffi::OsString, path::PathBuf};

use fumehood::{Block, Language, backend::wasm::Wasm};
use pyo3::prelude::*;

use crate::failure::Failure;

/// Runs the `fumehood` command.
#[pyfunction]
fn main(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| fumehood::cli::main(args))
}

#[pyfunction]
fn wrap_untrusted(text: &str) -> String {
    fumehood::text::wrap_untrusted(text)
}

/// Fails unless `name` is a language or one of its aliases.
#[pyfunction]
fn check_language(name: &str) -> Result<(), Failure> {
    name.parse::<Language>()?;
    Ok(())
}

/// What the operator should know if the wasm backend runs more slowly in this process than it could.
#[pyfunction]
fn wasm_warning() -> Option<&'static str> {
    Wasm::warning()
}

#[pyfunction]
fn default_audit_log() -> Result<PathBuf, Failure> {
    Ok(fumehood::audit::default_path()?)
}

/// Names the directory of a pack that came as a wheel.
#[pyfunction]
fn add_wheel_pack(directory: PathBuf) {
    Wasm::add_wheel_pack(directory);
}

/// Names the directory of the compiled code that came in the wheel.
#[pyfunction]
fn add_wheel_code(directory: PathBuf) {
    Wasm::add_wheel_code(directory);
}

/// The valid name on the code's `# filename:` line, if there is one.
#[pyfunction]
fn declared_filename(code: &str) -> Option<String> {
    let block = Block::new(Language::Python, code);
    block.filename().map(str::to_owned)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        add_wheel_code, add_wheel_pack,
        batch::{Batch, ProgressBar, cores, failed_job},
        call::{Call, CancellationToken},
        check_language, declared_filename, default_audit_log,
        dispatcher::Dispatcher,
        main,
        question::{Review, TokenRequest},
        session::{ForkSlot, Session},
        tool::ToolRequest,
        wasm_warning, wrap_untrusted,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
