//! `fumehood run`.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use anyhow::Context;
use futures_util::FutureExt;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    CANNOT_RUN, args::RunArgs, input, prepare::make_backend, print_json, printer::Printer,
};
use crate::{
    Alert, Approver, Artifact, CancellationToken, Decider, Decision, Error, Outcome, RunOptions,
    Status, TerminalApprover, approve_with_async, backend::wasm::Wasm,
};

pub(super) async fn run(args: RunArgs) -> anyhow::Result<u8> {
    let reply = input::read(&args)?;
    let config = args.settings.into_config()?;
    Wasm::expect_one_session(&config.limits, config.stateful);
    let printer = Printer::start()?;
    let alerts = printer.clone();
    let dispatcher = config
        .builder_without_backend(approver(args.yes, TerminalApprover))?
        .named_backend(&config.backend, make_backend(&config, &config.backend)?)
        .alerts(move |alert: &Alert| alerts.say(alert))
        .build()?;
    let mut session = dispatcher.session_with(config.session_options())?;

    let mut options = RunOptions::new().cancel(cancel_on_signal()?);
    if let Some(source) = args.source {
        options = options.source(source);
    }
    if !args.json {
        let printer = printer.clone();
        options = options.on_output(move |stream, text| printer.output(stream, text));
    }
    let observe = |outcome: &Outcome| {
        if !args.json {
            printer.say(epilogue(outcome));
            for Artifact { media_type, data } in &outcome.artifacts {
                printer.say(format!(
                    "The block displayed {} bytes of {media_type}, which --json returns.",
                    data.len()
                ));
            }
        }
        // The next prompt must not overtake this block's output. A failure is reported at the end.
        let _ = printer.flush();
    };
    let result = session.run_observed(reply, &options, observe).await;

    // The blocks' results stand even if cleaning up fails. A backend's failure to has raised an alert.
    if let Err(error @ Error::File(_)) = session.close().await {
        printer.say(error);
    }
    if let (Ok(report), false) = (&result, args.json) {
        report.notes.iter().for_each(|note| printer.say(note));
    }
    printer.flush().context("cannot write the output")?;
    let report = match result {
        // Its alert has said all that there is to say.
        Err(Error::Unavailable(_)) if !args.json => return Ok(CANNOT_RUN),
        result => result?,
    };
    if args.json {
        print_json(&report).context("cannot write the result")?;
    }
    Ok(report.exit_code)
}

/// The standing approval of `--yes`, or else `ask`.
pub(super) fn approver(yes: bool, ask: impl Approver + 'static) -> Arc<dyn Approver> {
    if yes {
        let approve = |_| async { Decision::approve(Decider::standing("--yes")) };
        Arc::new(approve_with_async(approve))
    } else {
        Arc::new(ask)
    }
}

/// What a person is told after a block, beyond its output and any alert.
fn epilogue(outcome: &Outcome) -> String {
    match (&outcome.message, outcome.exit_code) {
        _ if outcome.status == Status::Denied => String::new(),
        (Some(message), _) => message.clone(),
        (None, Some(code @ 1..)) if io::stderr().is_terminal() => {
            format!("The block exited with code {code}.")
        }
        _ => String::new(),
    }
}

/// The first Ctrl-C or termination signal cancels in good order; a second ends the process at once.
pub(super) fn cancel_on_signal() -> io::Result<CancellationToken> {
    const INTERRUPTED: i32 = 130;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Some(()) = interrupt.recv() => {}
                Some(()) = terminate.recv() => {}
                else => return,
            }
            if cancel.is_cancelled() {
                std::process::exit(INTERRUPTED);
            }
            cancel.cancel();
            // Wrappers such as `timeout` signal both the process and its group, which is one request.
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            let _ = (
                interrupt.recv().now_or_never(),
                terminate.recv().now_or_never(),
            );
        }
    });
    Ok(token)
}
