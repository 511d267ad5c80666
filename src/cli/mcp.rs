//! `fumehood mcp`.

use anyhow::Context;
use clap::Args;

use super::{
    args::Settings,
    prepare::make_backend,
    run::{approver, cancel_on_signal},
};
use crate::mcp::{self, ElicitationApprover};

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
    let dispatcher = config
        .builder_without_backend(approver)?
        .named_backend(&config.backend, make_backend(&config, &config.backend)?)
        .build()?;
    let session = dispatcher.session_with(config.session_options().source(args.source))?;
    if config.backend == "wasm" {
        // A first start compiles the guests, which is best done before the model's first call.
        let mut spare = dispatcher.session();
        tokio::spawn(async move { spare.start().await });
    }
    let served = mcp::serve(session, !args.yes, cancel_on_signal()?).await;
    served.context("the MCP server failed")?;
    Ok(0)
}
