//! fumehood's side of `benches/run`: it times the requests that it reads, one JSON object a line.
//!
//! Each run is the whole public path with its defaults: a new session, gate, audit, run and close.

use std::{error::Error, io::BufRead, path::PathBuf, time::Instant};

use fumehood::{
    BatchOptions, Block, CancellationToken, Config, Dispatcher, Language, RunOptions, Session,
    SessionOptions, Status,
};
use futures_util::StreamExt;
use serde::Deserialize;

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    code: String,
    language: Language,
    runs: usize,
    /// Tasks that each make that many runs at once.
    tasks: usize,
    work_dir: Option<PathBuf>,
    #[serde(default)]
    review: bool,
    sessions: Sessions,
    /// Further sessions, which compute all the while.
    #[serde(default)]
    spinning: usize,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Sessions {
    New,
    /// One session, started before the clock is.
    Warm,
    /// New stateful sessions that stay open until the worker ends.
    Kept,
    /// New ones, by `run_many`. Each block must print its number, which stands for `{}` in the code.
    Batch,
}

#[derive(Default)]
struct Runs {
    seconds: Vec<f64>,
    outputs: Vec<String>,
    kept: Vec<Session>,
}

async fn batch(dispatcher: Dispatcher, request: Request) -> Result<Runs, Failure> {
    let block = move |number: usize| {
        Block::new(
            request.language,
            request.code.replace("{}", &number.to_string()),
        )
    };
    let mut outcomes = dispatcher.run_many((0..request.runs).map(block), BatchOptions::new());
    for number in 0..request.runs {
        let outcome = outcomes.next().await.ok_or("too few results")??;
        assert_eq!(outcome.output, format!("{number}\n"));
    }
    Ok(Runs::default())
}

/// Returns once a block is spinning, which it does until `stop` fires.
async fn spin(dispatcher: &Dispatcher, stop: CancellationToken) -> tokio::task::JoinHandle<()> {
    let (mut session, has_begun) = (dispatcher.session(), CancellationToken::new());
    let begin = has_begun.clone();
    let options = RunOptions::new()
        .cancel(stop)
        .on_output(move |_, _| begin.cancel());
    let spinner = tokio::spawn(async move {
        let block = Block::new(Language::Python, "print(flush=True)\nwhile True: pass");
        let outcome = session.run_with(block, &options).await;
        assert!(outcome.is_ok_and(|it| it.status == Status::Cancelled));
    });
    has_begun.cancelled().await;
    spinner
}

async fn time(dispatcher: Dispatcher, request: Request) -> Result<Runs, Failure> {
    if request.sessions == Sessions::Batch {
        return batch(dispatcher, request).await;
    }
    let open = || {
        let options = SessionOptions::new()
            .stateful(request.sessions == Sessions::Kept)
            .review(request.review);
        dispatcher.session_with(
            request
                .work_dir
                .iter()
                .fold(options, SessionOptions::work_dir),
        )
    };
    let mut runs = Runs::default();
    let mut warm = (request.sessions == Sessions::Warm)
        .then(open)
        .transpose()?;
    if let Some(session) = &mut warm {
        session.start().await?;
    }
    for _ in 0..request.runs {
        let started = Instant::now();
        let mut session = warm.take().map_or_else(open, Ok)?;
        let outcome = session
            .run(Block::new(request.language, &request.code))
            .await?;
        match request.sessions {
            Sessions::New | Sessions::Batch => session.close().await?,
            Sessions::Warm => warm = Some(session),
            Sessions::Kept => runs.kept.push(session),
        }
        runs.seconds.push(started.elapsed().as_secs_f64());
        runs.outputs.push(outcome.output);
    }
    if let Some(session) = warm {
        session.close().await?;
    }
    Ok(runs)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let Some(config) = std::env::var_os("WORKER_CONFIG") else {
        eprintln!("This is a part of benches/run.");
        return Ok(());
    };
    let dispatcher = Config::load(config)?
        .builder(fumehood::ApproveAll)?
        .build()?;
    let mut kept = Vec::new();
    for line in std::io::stdin().lock().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let (stop, mut spinners) = (CancellationToken::new(), Vec::new());
        for _ in 0..request.spinning {
            spinners.push(spin(&dispatcher, stop.clone()).await);
        }
        let started = Instant::now();
        let tasks: Vec<_> = (0..request.tasks)
            .map(|_| tokio::spawn(time(dispatcher.clone(), request.clone())))
            .collect();
        let mut all = Runs::default();
        for task in tasks {
            let runs = task.await??;
            all.seconds.extend(runs.seconds);
            all.outputs.extend(runs.outputs);
            kept.extend(runs.kept);
        }
        let wall = started.elapsed().as_secs_f64();
        stop.cancel();
        futures_util::future::try_join_all(spinners).await?;
        all.outputs.dedup();
        println!(
            "{}",
            serde_json::json!({"seconds": all.seconds, "outputs": all.outputs, "wall": wall})
        );
    }
    Ok(())
}
