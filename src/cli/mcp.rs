//! `fumehood mcp`.

use anyhow::Context;
use clap::Args;

use super::{args::Settings, prepare::make_backend, printer::Printer, run::approver, stop};
use crate::{
    Alert, CancellationToken,
    mcp::{self, ElicitationApprover},
};

#[derive(Debug, Args)]
pub(super) struct McpArgs {
    /// Approve every block without asking; recorded as a standing approval
    #[arg(short, long)]
    yes: bool,
    /// The client's name in prompts, records and the list of allowed sources
    #[arg(long, value_name = "NAME", default_value = "mcp")]
    source: String,
    #[command(flatten)]
    settings: Settings,
}

pub(super) async fn run(args: McpArgs) -> anyhow::Result<u8> {
    let config = args.settings.into_config()?;
    let approver = approver(args.yes, ElicitationApprover);
    let stop = CancellationToken::new();
    // A client need not read standard error.
    let printer = Printer::start(stop.clone())?;
    let alerts = printer.clone();
    let dispatcher = config
        .builder_without_backend(approver)?
        .named_backend(&config.backend, make_backend(&config, &config.backend)?)
        .alerts(move |alert: &Alert| alerts.say(alert))
        .build()?;
    let session = dispatcher.session_with(config.session_options().source(args.source))?;
    if config.backend == "wasm" {
        // A first start compiles the guests, which is best done before the model's first call.
        let mut spare = dispatcher.session();
        tokio::spawn(async move { spare.start().await });
    }
    stop::watch(&stop)?;
    let served = mcp::serve(session, !args.yes, stop).await;
    let _ = printer.flush();
    served.context("the MCP server failed")?;
    Ok(0)
}
