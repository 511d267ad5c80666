//! `fumehood mcp`.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use clap::Args;

use super::{
    args::Settings,
    printer::Printer,
    run::{approver, dispatcher},
    stop,
};
use crate::{
    CancellationToken, Config,
    approval::desk,
    config::parse_duration,
    mcp::{self, UserApprover},
    workspace::refuse_inside,
};

/// After this long, clients that are built on the usual TypeScript library give up on a call.
const CLIENTS_PATIENCE: Duration = Duration::from_secs(60);
/// Time to stop a block and to answer.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Debug, Args)]
pub(super) struct McpArgs {
    /// Approve every block without asking; recorded as a standing approval
    #[arg(short, long)]
    yes: bool,
    /// The client's name in prompts, records and the list of allowed sources
    #[arg(long, value_name = "NAME", default_value = "mcp")]
    source: String,
    /// Answer each call within this time, with the output so far [default: 55s, or no limit if --timeout is above 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    call_timeout: Option<Duration>,
    #[command(flatten)]
    settings: Settings,
}

pub(super) async fn run(args: McpArgs) -> anyhow::Result<u8> {
    let config = args.settings.into_config()?;
    let approver = approver(
        args.yes,
        UserApprover {
            desk: desk_directory(&config),
        },
    );
    let stop = CancellationToken::new();
    // A client need not read standard error.
    let printer = Printer::start(stop.clone())?;
    let dispatcher = dispatcher(&config, approver, &printer)?;
    let session = dispatcher.session_with(config.session_options().source(args.source))?;
    if config.backend == "wasm" {
        // A first start compiles the guests, which is best done before the model's first call.
        let mut spare = dispatcher.session();
        tokio::spawn(async move { spare.start().await });
    }
    stop::watch(&stop)?;
    let usual = (config.limits.timeout <= CLIENTS_PATIENCE).then_some(CLIENTS_PATIENCE - MARGIN);
    let served = mcp::serve(session, !args.yes, args.call_timeout.or(usual), stop).await;
    let _ = printer.flush();
    served.context("the MCP server failed")?;
    Ok(0)
}

/// Where `fumehood approve` listens, unless a block could listen there in its place.
fn desk_directory(config: &Config) -> Result<PathBuf, String> {
    let directory = desk::directory().map_err(|error| error.to_string())?;
    let mounts = config
        .mounts
        .iter()
        .filter(|it| it.writable)
        .map(|it| &it.host);
    #[cfg(feature = "docker")]
    let mounts = mounts.chain(
        config
            .docker
            .mounts
            .iter()
            .filter(|it| it.writable)
            .map(|it| &it.source),
    );
    for writable in config.work_dir.iter().chain(mounts) {
        refuse_inside(writable, "its directory", &directory).map_err(|error| error.to_string())?;
    }
    Ok(directory)
}
