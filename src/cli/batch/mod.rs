//! `fumehood batch`.

mod input;
mod output;
mod resume;

use std::{
    io::{self, IsTerminal},
    num::NonZeroUsize,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use clap::Args;
use fumehood_types::drive;
use futures_util::{future::try_join_all, stream};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use tokio::runtime::Handle;

use self::{
    input::{Line, Lines},
    output::Output,
};
use super::{
    CANCELLED,
    args::Settings,
    json_line,
    printer::Printer,
    progress_bar,
    run::{approver, dispatcher},
    stop,
};
use crate::{
    BatchOptions, CancellationToken, Error, Job, Language, Outcome, RunOptions, Status,
    TerminalApprover, workspace::refuse_inside,
};

const SOME_DID_NOT_RUN: u8 = 1;
/// Time for the running blocks to stop. A worker may also be waiting for input, or for a reader.
const LAST_WAIT: Duration = Duration::from_secs(6);

#[derive(Debug, Args)]
pub(super) struct BatchArgs {
    /// JSON Lines, each with `code` and any of `id`, `language`, `stdin` and `files`; - is standard input
    file: PathBuf,
    /// Approve every block without asking; recorded as a standing approval
    #[arg(short, long)]
    yes: bool,
    /// How many blocks run at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Write the results here, and go on from those that an interrupted run has left
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Who sent the code, for the prompt, the record and the list of allowed sources
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

/// What ties a result to its line.
#[derive(Serialize)]
struct Tag {
    line: u64,
    id: Option<Box<RawValue>>,
    input_sha256: String,
    #[serde(skip)]
    language: Language,
}

#[derive(Serialize)]
struct ResultLine {
    #[serde(flatten)]
    tag: Tag,
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
}

struct Batch {
    output: Output,
    bar: ProgressBar,
    stop: CancellationToken,
    /// Lines that an earlier run finished.
    kept: u64,
    finished: u64,
    not_run: u64,
    failure: Option<anyhow::Error>,
}

impl Batch {
    /// The line, unless it is finished already.
    fn admit(&mut self, line: io::Result<Line>) -> Option<Line> {
        let expect = || {
            let line = line.context("cannot read the input")?;
            let is_new = self
                .output
                .expect(line.number)
                .context("cannot write the results")?;
            Ok(is_new.then_some(line))
        };
        let line = expect().map_err(|error| self.fail(error)).ok()?;
        if line.is_none() {
            self.kept += 1;
            self.bar.inc(1);
            self.bar.reset_eta();
        }
        line
    }

    fn finish(&mut self, tag: Tag, result: Result<Outcome, Error>) {
        let (outcome, error) = match result {
            Ok(outcome) if outcome.status == Status::Cancelled => return,
            Ok(outcome) => (outcome, None),
            Err(error @ Error::Audit(_)) => return self.fail(error.into()),
            Err(error) => (
                Outcome::of_failed_job(tag.language, &error),
                Some(json!({"kind": error.kind(), "message": error.to_string()})),
            ),
        };
        let (line, is_finished) = (tag.line, resume::is_finished(outcome.status));
        let text = json_line(&ResultLine {
            tag,
            outcome,
            error,
        });
        match text.and_then(|text| self.output.add(line, text.as_bytes())) {
            Ok(()) if is_finished => self.finished += 1,
            Ok(()) => self.not_run += 1,
            Err(error) => self.fail(anyhow::Error::from(error).context("cannot write the results")),
        }
        self.bar.inc(1);
    }

    fn fail(&mut self, error: anyhow::Error) {
        self.failure.get_or_insert(error);
        self.stop.cancel();
    }

    fn summary(&self, is_from_file: bool) -> String {
        let mut summary = format!("{} ran", self.finished);
        if self.kept > 0 {
            summary += &format!(", {} had run before", self.kept);
        }
        if self.not_run > 0 {
            summary += &format!(", {} could not run (their results say why)", self.not_run);
        }
        match (
            self.stop.is_cancelled(),
            is_from_file && self.output.can_resume(),
        ) {
            (false, _) => summary + ".",
            (true, true) => summary + ". The batch was stopped; the same command goes on with it.",
            (true, false) => {
                summary
                    + ". The batch was stopped; one that reads a file and has --output can be resumed."
            }
        }
    }
}

fn to_job(line: &Line, options: &RunOptions) -> (Tag, Result<Job, Error>) {
    let parsed = line.parse(options);
    let tag = Tag {
        line: line.number,
        id: line.id(),
        input_sha256: line.sha256(),
        language: parsed.as_ref().map_or(Language::Python, |it| it.0),
    };
    (tag, parsed.map(|it| it.1))
}

pub(super) async fn run(args: BatchArgs) -> anyhow::Result<u8> {
    let unreadable = |error| Error::Input(format!("cannot read {}: {error}", args.file.display()));
    let lines = Lines::open(&args.file).map_err(unreadable)?;
    let config = args.settings.into_config()?;
    let stop = CancellationToken::new();
    let printer = Printer::start(stop.clone())?;
    let dispatcher = dispatcher(&config, approver(args.yes, TerminalApprover), &printer)?;
    if let (Some(work_dir), Some(output), false) = (&config.work_dir, &args.output, config.review) {
        refuse_inside(work_dir, "the file of results", output)?;
    }
    // Settings that no session could have are told once.
    dispatcher
        .session_with(config.session_options())?
        .close()
        .await?;

    let output = match &args.output {
        Some(path) => resume::open(path, &args.file)
            .with_context(|| format!("cannot use {}", path.display()))?,
        None => Output::to_stream(io::stdout())?,
    };
    // The bar would run through prompts and results.
    let has_screen = args.yes
        && io::stderr().is_terminal()
        && (args.output.is_some() || !io::stdout().is_terminal());
    let bar = match has_screen {
        true if args.file.is_file() => {
            let total = Lines::open(&args.file)
                .map_err(unreadable)?
                .take_while(Result::is_ok)
                .count();
            progress_bar(Some(total as u64))
        }
        true => progress_bar(None),
        false => ProgressBar::hidden(),
    };
    let batch = Batch {
        output,
        bar,
        stop: stop.clone(),
        kept: 0,
        finished: 0,
        not_run: 0,
        failure: None,
    };
    let batch = Arc::new(Mutex::new(batch));
    stop::watch(&stop)?;

    let run_options = args
        .source
        .into_iter()
        .fold(RunOptions::new(), RunOptions::source);
    let (admitting, finishing, is_stopped) = (batch.clone(), batch.clone(), stop.clone());
    let jobs = (lines.take_while(move |_| !is_stopped.is_cancelled()))
        .filter_map(move |line| admitting.lock().admit(line))
        .map(move |line| to_job(&line, &run_options));
    let options = BatchOptions::new()
        .session(config.session_options())
        .cancel(stop.clone());
    let options = args
        .jobs
        .into_iter()
        .map(usize::from)
        .fold(options, BatchOptions::jobs);
    let finish = move |tag, result| finishing.lock().finish(tag, result);
    let workers = dispatcher.workers(stream::iter(jobs), &options, finish);
    tokio::select! {
        ended = try_join_all(workers.into_iter().map(|it| drive(Handle::current(), it))) => drop(ended?),
        () = async { stop.cancelled().await; tokio::time::sleep(LAST_WAIT).await } => {}
    }

    let Some(mut batch) = batch.try_lock() else {
        return Ok(CANCELLED);
    };
    batch.bar.finish_and_clear();
    printer.say(batch.summary(args.file.is_file()));
    let _ = printer.flush();
    batch.output.finish()?;
    match batch.failure.take() {
        Some(failure) => Err(failure),
        None if stop.is_cancelled() => Ok(CANCELLED),
        None => Ok(if batch.not_run > 0 {
            SOME_DID_NOT_RUN
        } else {
            0
        }),
    }
}
