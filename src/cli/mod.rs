//! The command line. It lives in the library so that the Python package can install the same command.

#[cfg(feature = "mcp")]
mod approve;
mod args;
mod artifacts;
mod audit;
mod batch;
mod doctor;
mod input;
#[cfg(feature = "mcp")]
mod mcp;
mod packages;
mod prepare;
mod printer;
mod review;
mod run;
mod stop;

use std::{
    ffi::OsString,
    io::{self, ErrorKind, Write},
};

use args::{Cli, Command};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::json;

use crate::{Error, Report, text::clean};

const CANNOT_RUN: u8 = Report::CANNOT_RUN;
const CANCELLED: u8 = 125;

/// Runs the command with `args`, the first of which is the program's name, and returns its exit code.
///
/// It starts its own tokio runtime. `run` takes over the signals that would end the process, and sizes
/// its pool of WebAssembly instances for one session.
pub fn main(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let as_json = args.iter().any(|arg| arg == "--json");
    let command = match Cli::try_parse_from(args) {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() && as_json => {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default();
            return fail("usage", cause.trim_start_matches("error: "), true);
        }
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { CANNOT_RUN } else { 0 };
        }
    };
    execute(command).unwrap_or_else(|error| {
        let is_broken_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
        if error.downcast_ref().is_some_and(is_broken_pipe) {
            return CANNOT_RUN;
        }
        let kind = error.downcast_ref().map_or("io", Error::kind);
        fail(kind, &format!("{error:#}"), as_json)
    })
}

fn execute(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Run(args) => block_on(run::run(args)),
        Command::Batch(args) => block_on(batch::run(args)),
        #[cfg(feature = "mcp")]
        Command::Approve => block_on(approve::run()),
        Command::Audit(command) => audit::run(command),
        #[cfg(feature = "mcp")]
        Command::Mcp(args) => block_on(mcp::run(args)),
        Command::Packages(command) => block_on(packages::run(command)),
        Command::Prepare(args) => block_on(prepare::run(args)),
        Command::Doctor(settings) => block_on(doctor::run(settings)),
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<u8>>) -> anyhow::Result<u8> {
    // The one worker keeps timers and signals going while this thread waits on a slow reader.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let result = runtime.block_on(command);
    // A cancelled first run may still be compiling, and need not be waited for.
    runtime.shutdown_background();
    result
}

/// Counts a batch's blocks on standard error, if that is a terminal.
#[doc(hidden)]
pub fn progress_bar(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (
            ProgressBar::new(total),
            "{wide_bar} {human_pos}/{human_len} blocks, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{human_pos} blocks in {elapsed}"),
    };
    bar.with_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
    )
}

fn fail(kind: &str, message: &str, as_json: bool) -> u8 {
    let print = || io::stdout().write_all(error_line(kind, message, None)?.as_bytes());
    if !as_json || print().is_err() {
        let _ = writeln!(io::stderr(), "fumehood: {}", clean(message));
    }
    CANNOT_RUN
}

/// A failure as `--json` gives it, with what came of the blocks if there were any.
fn error_line(kind: &str, message: &str, report: Option<&Report>) -> io::Result<String> {
    let mut object = report.map_or_else(|| json!({}), |report| json!(report));
    object["error"] = json!({"kind": kind, "message": message});
    json_line(&object)
}

/// JSON lets some control characters stand unescaped, but a terminal would obey them.
fn json_line(value: &impl Serialize) -> io::Result<String> {
    let mut line = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if c.is_control() {
            line.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            line.push(c);
        }
    }
    Ok(line + "\n")
}
