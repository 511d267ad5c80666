//! `fumehood run`.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use serde::Serialize;

use super::{
    CANCELLED, CANNOT_RUN,
    args::RunArgs,
    artifacts, error_line, input, json_line,
    prepare::make_backend,
    printer::{Printer, Unwritten},
    review::Review,
    stop,
};
use crate::{
    Alert, Approver, CancellationToken, Config, Decider, Decision, Dispatcher, Error, Outcome,
    Report, RunOptions, Status, Stream, TerminalApprover, approve_with_async, text::clean,
};

#[derive(Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(flatten)]
    review: Option<&'a Review>,
}

pub(super) async fn run(mut args: RunArgs) -> anyhow::Result<u8> {
    args.take_file_from_arguments();
    let (stdin, reply) = (input::read_stdin(&args)?, input::read(&args)?);
    let has_unread_stdin = input::has_unread_stdin(&args);
    let config = args.settings.into_config()?;
    let stop = CancellationToken::new();
    let printer = Printer::start(stop.clone())?;
    let dispatcher = dispatcher(&config, approver(args.yes, TerminalApprover), &printer)?;
    let mut session = dispatcher.session_with(config.session_options())?;

    // From here on all goes through the printer, since a signal does not end a write that nobody reads.
    stop::watch(&stop)?;
    let mut options = RunOptions::new().cancel(stop).args(args.args);
    if let Some(stdin) = stdin {
        options = options.stdin(stdin);
    }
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
            for artifact in &outcome.artifacts {
                let shown = format!("The block displayed {}", artifact.media_type);
                printer.say(match artifacts::save(artifact, args.artifacts.as_deref()) {
                    Ok(path) => format!("{shown}, saved as {}", path.display()),
                    Err(error) => format!("{shown}, which cannot be saved: {error}"),
                });
            }
        }
        // The next prompt must not overtake this block's output. A failure is reported at the end.
        let _ = printer.flush();
    };
    let result = session.run_observed(reply, &options, observe).await;
    let partial = session.partial_report().cloned();
    if has_unread_stdin() {
        printer.say("The piped input was not given to the blocks; pass it on with `--stdin -`.");
    }
    let mut review = None;
    if session.is_in_review() && result.is_ok() {
        review = Some(Review::of(&mut session, &options).await);
    }

    // The blocks' results stand even if cleaning up fails. A backend's failure to has raised an alert.
    if let Err(error @ Error::File(_)) = session.close().await {
        printer.say(error);
    }
    match (&result, args.json) {
        (Ok(report), true) => printer.output(
            Stream::Stdout,
            &json_line(&Printed {
                report,
                review: review.as_ref(),
            })?,
        ),
        (Ok(report), false) => report.notes.iter().for_each(|note| printer.say(note)),
        (Err(error), true) => {
            let line = error_line(error.kind(), &error.to_string(), partial.as_ref())?;
            printer.output(Stream::Stdout, &line);
        }
        // Its alert has said all that there is to say.
        (Err(Error::Unavailable(_)), false) => {}
        (Err(error), false) => printer.say(clean(&error.to_string())),
    }
    let mut exit_code = result.map_or(CANNOT_RUN, |report| report.exit_code);
    if let Some(review) = review {
        if !args.json {
            review.tell(&printer, args.yes);
        }
        exit_code = review.exit_code(exit_code);
    }
    Ok(match printer.flush() {
        Ok(()) => exit_code,
        Err(Unwritten::Closed) if args.json => CANNOT_RUN,
        Err(Unwritten::Closed) => exit_code,
        Err(Unwritten::Unread) => CANCELLED,
        Err(error) => {
            printer.say(format!("cannot write the output: {error}"));
            let _ = printer.flush();
            CANNOT_RUN
        }
    })
}

/// A dispatcher whose alerts go to `printer`.
pub(super) fn dispatcher(
    config: &Config,
    approver: Arc<dyn Approver>,
    printer: &Printer,
) -> Result<Dispatcher, Error> {
    let printer = printer.clone();
    config
        .builder_without_backend(approver)?
        .named_backend(&config.backend, make_backend(config, &config.backend)?)
        .alerts(move |alert: &Alert| printer.say(alert))
        .build()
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
