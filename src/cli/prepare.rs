//! `fumehood prepare`, and the progress that any command shows when the guests must be compiled.

use std::{
    io::{self, IsTerminal, Write},
    sync::Arc,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::args::{PrepareArgs, load_config};
use crate::{
    Config, Error,
    backend::{
        Backend, Extensions,
        wasm::{Progress, Wasm},
    },
    extension::Command,
};

const HEADING: &str = "fumehood: preparing the sandbox, once";

pub(super) async fn run(args: PrepareArgs) -> anyhow::Result<u8> {
    let mut config = load_config(args.config)?;
    args.packages.apply(&mut config);
    let wasm = config.wasm.backend().on_progress(show_progress());
    let prepared = match args.dir {
        Some(dir) => wasm.clone().cache_dir(dir).prepare_shared().await,
        None => wasm.prepare().await,
    };
    let dir = prepared.map_err(Error::from)?;
    let commands = config
        .commands
        .iter()
        .map(|(name, path)| Command::read(name, path));
    let extensions = Extensions {
        commands: commands.collect::<Result<_, _>>().map_err(Error::from)?,
        packages: config.packages.map(std::path::absolute).transpose()?,
        preload: config.preload,
        ..Extensions::default()
    };
    extensions.check().map_err(Error::from)?;
    let prepared = wasm.cache_dir(&dir).prepare_for(extensions).await;
    prepared.map_err(Error::from)?;
    writeln!(io::stdout(), "{}", dir.display())?;
    Ok(0)
}

/// [`Config::make_backend`], with progress on standard error.
pub(super) fn make_backend(config: &Config, name: &str) -> Result<Arc<dyn Backend>, Error> {
    match name {
        "wasm" => {
            if let Some(warning) = Wasm::warning() {
                let _ = writeln!(io::stderr(), "fumehood: warning: {warning}");
            }
            Ok(Arc::new(config.wasm.backend().on_progress(show_progress())))
        }
        _ => config.make_backend(name),
    }
}

/// A bar on a terminal, and otherwise a line for each step.
fn show_progress() -> impl Fn(&Progress) + Send + Sync + 'static {
    let shown = Mutex::new(None);
    move |progress| {
        let Progress {
            step, done, total, ..
        } = progress;
        let mut shown = shown.lock();
        if done >= total {
            *shown = None;
        } else if io::stderr().is_terminal() {
            let bar = shown.get_or_insert_with(new_bar);
            bar.set_length(*total as u64);
            bar.set_position(*done as u64);
            bar.set_message(step.clone());
        } else {
            let percent = 100 * *done as u64 / *total as u64;
            let _ = writeln!(io::stderr(), "{HEADING}: {step} ({percent}%)");
        }
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:16} {elapsed} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length()
        .with_style(style)
        .with_prefix(HEADING)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
