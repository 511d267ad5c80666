//! What stateful sessions cost on wasm, in time and in memory: `cargo bench --bench stateful`.

mod support;

use std::time::Duration;

use criterion::Criterion;
use fumehood::{Limits, Session, SessionOptions};
use support::Bench;

const IDLE_SESSIONS: usize = 1000;
const TIMEOUT: Duration = Duration::from_millis(100);

/// The process's resident memory that no file backs, in KiB.
fn private_memory() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    line.unwrap().trim().parse().unwrap()
}

/// A stateful session in which `x` is 1.
fn notebook(bench: &Bench, limits: Limits) -> Session {
    let options = SessionOptions::new().stateful(true).limits(limits);
    let mut session = bench.dispatcher.session_with(options).unwrap();
    assert!(bench.run(&mut session, "x = 1").is_success());
    session
}

fn one_session(criterion: &mut Criterion, bench: &Bench) {
    let mut session = notebook(bench, Limits::default());
    criterion.bench_function("a later block", |timer| {
        timer.iter(|| assert_eq!(bench.run(&mut session, "x").output, "1\n"));
    });
    criterion.bench_function("a fork, and a block in it", |timer| {
        timer.iter(|| {
            let mut copy = bench.runtime.block_on(session.fork()).unwrap();
            assert_eq!(bench.run(&mut copy, "x").output, "1\n");
        });
    });
    let mut limits = Limits::default();
    limits.timeout = TIMEOUT;
    let mut hasty = notebook(bench, limits);
    criterion.bench_function(
        &format!("an endless loop, stopped at {TIMEOUT:?}"),
        |timer| {
            timer.iter(|| assert!(!bench.run(&mut hasty, "while True: pass").state_lost));
        },
    );
}

fn many_sessions(criterion: &mut Criterion, bench: &Bench) {
    let before = private_memory();
    let mut idle: Vec<_> = (0..IDLE_SESSIONS)
        .map(|_| notebook(bench, Limits::default()))
        .collect();
    let each = private_memory().saturating_sub(before) / IDLE_SESSIONS;
    println!("{IDLE_SESSIONS} idle sessions hold {each} KiB of private memory each");

    criterion.bench_function("a first block, beside many idle sessions", |timer| {
        timer.iter(|| notebook(bench, Limits::default()));
    });
    let mut turns = (0..IDLE_SESSIONS).cycle();
    criterion.bench_function("a block in the longest idle session", |timer| {
        timer.iter(|| {
            let session = &mut idle[turns.next().unwrap()];
            assert_eq!(bench.run(session, "x").output, "1\n");
        });
    });
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let bench = Bench::new(|builder| builder);
    one_session(&mut criterion, &bench);
    many_sessions(&mut criterion, &bench);
    criterion.final_summary();
}
