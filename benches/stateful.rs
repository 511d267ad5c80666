//! What stateful sessions cost on wasm, in time and in memory: `cargo bench --bench stateful`. It needs Linux.

use std::{
    error::Error,
    time::{Duration, Instant},
};

use fumehood::{ApproveAll, Block, Dispatcher, Language, Limits, Outcome, Session, SessionOptions};

const SESSIONS: usize = 1000;
const ROUNDS: usize = 200;
const TIMEOUT: Duration = Duration::from_millis(100);

async fn run(session: &mut Session, code: &str) -> Result<Outcome, fumehood::Error> {
    session.run(Block::new(Language::Python, code)).await
}

/// The process's resident memory that no file backs, in KiB.
fn private_memory() -> Result<usize, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    Ok(line
        .ok_or("no RssAnon")?
        .trim_end_matches("kB")
        .trim()
        .parse()?)
}

/// Prints the median time of `step`.
async fn time(
    name: &str,
    rounds: usize,
    mut step: impl AsyncFnMut(usize) -> Result<(), fumehood::Error>,
) -> Result<(), fumehood::Error> {
    let mut times = Vec::new();
    for round in 0..rounds {
        let started = Instant::now();
        step(round).await?;
        times.push(started.elapsed());
    }
    times.sort();
    println!("{name:<44} median {:>9.1?}", times[rounds / 2]);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let dispatcher = Dispatcher::builder(ApproveAll)
        .audit_log(directory.path().join("audit.jsonl"))
        .build()?;
    let options = SessionOptions::new().stateful(true);
    let mut first = dispatcher.session_with(options.clone())?;
    run(&mut first, "x = 1").await?;

    time("a later block", ROUNDS, async |_| {
        assert_eq!(run(&mut first, "x").await?.output, "1\n");
        Ok(())
    })
    .await?;
    time("a fork, and a block in it", ROUNDS, async |_| {
        assert_eq!(run(&mut first.fork().await?, "x").await?.output, "1\n");
        Ok(())
    })
    .await?;

    let mut limits = Limits::default();
    limits.timeout = TIMEOUT;
    let mut hasty = dispatcher.session_with(options.clone().limits(limits))?;
    time(
        &format!("an endless loop, with a timeout of {TIMEOUT:?}"),
        20,
        async |_| {
            assert!(!run(&mut hasty, "while True: pass").await?.state_lost);
            Ok(())
        },
    )
    .await?;

    let (before, mut idle) = (private_memory()?, Vec::new());
    time(
        "a first block, beside many idle sessions",
        SESSIONS,
        async |number| {
            let mut session = dispatcher.session_with(options.clone())?;
            assert!(
                run(&mut session, &format!("x = {number}"))
                    .await?
                    .is_success()
            );
            idle.push(session);
            Ok(())
        },
    )
    .await?;
    let each = private_memory()?.saturating_sub(before) / SESSIONS;
    time(
        "a block in one of the longest idle",
        ROUNDS,
        async |number| {
            assert_eq!(
                run(&mut idle[number], "x").await?.output,
                format!("{number}\n")
            );
            Ok(())
        },
    )
    .await?;
    println!("{SESSIONS} idle sessions hold {each} KiB of private memory each");
    Ok(())
}
