//! How soon a block stops, in fuel and not by the clock, and what happens if it does not.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use fumehood::{
    CancellationToken, Limits, RunOptions, Status, Stream,
    backend::{End, Finished, OutputSink, wasm::Wasm},
};
use fumehood_engine::{Access, Blueprint, Bundle, Job, Runtime, environment};
use fumehood_meter::FUEL_FOR_GROWTH;

use super::Sandbox;
use crate::support::python;

/// The slowest guest burns this in a few milliseconds, which keeps the promise to stop within fifty.
const MOST_FUEL_AFTER_A_STOP: u64 = 2 * FUEL_FOR_GROWTH;

/// Called on the block's own thread, in the middle of its first write.
struct OnWrite<F>(F);

impl<F: Fn() + Send + Sync> OutputSink for OnWrite<F> {
    fn write(&self, _: Stream, _: &[u8]) {
        self.0();
    }
}

async fn run(
    command: &[&str],
    limits: Limits,
    cancel: CancellationToken,
    on_write: impl Fn() + Send + Sync + 'static,
) -> Finished {
    let bundle = Bundle {
        bytes: std::fs::read(env!("FUMEHOOD_BUNDLE_PATH")).unwrap().leak(),
        sha256: env!("FUMEHOOD_BUNDLE_SHA256"),
    };
    let cache = Wasm::new().prepare().await.unwrap();
    let blueprint = Blueprint {
        runtime: Runtime::get(&bundle.into(), &cache, Access::Private, None)
            .await
            .unwrap(),
        volumes: None,
        paths: Arc::default(),
        limits,
        stop_on_violation: true,
        keeps_jobs: false,
    };
    let job = Job {
        command: command.iter().map(|&word| word.into()).collect(),
        environment: environment(&[]),
        resident: None,
        directory: b"/".into(),
        scripts: Vec::new(),
        output: Arc::new(OnWrite(on_write)),
        channel: None,
        outside: None,
        bell: Arc::default(),
        cancel,
    };
    fumehood_engine::run(&blueprint, None, job).await.unwrap().0
}

/// Each prints, and then never calls the host again.
const SPINNERS: [&[&str]; 4] = [
    &[
        "/usr/bin/python3",
        "-uc",
        "print(end='x')\nwhile True: pass",
    ],
    &["/usr/bin/python3", "-uc", "print(end='x'); 9 ** 9 ** 9"],
    &[
        "/usr/bin/python3",
        "-uc",
        "import re; print(end='x'); re.match('(a+)+b', 'a' * 99)",
    ],
    &["/usr/bin/awk", "BEGIN { print 1; fflush(); while (1) i++ }"],
];

#[tokio::test]
async fn g10_a_cancelled_block_burns_next_to_no_more_fuel() {
    for command in SPINNERS {
        let cancel = CancellationToken::new();
        let at_the_write = run(command, Limits::default(), cancel.clone(), move || {
            cancel.cancel()
        })
        .await;
        assert_eq!(at_the_write.end, End::Cancelled);

        // With less fuel than that, the write is never reached. So nearly all of it was burnt before the stop.
        let mut limits = Limits::default();
        limits.fuel = Some(
            at_the_write
                .fuel_used
                .saturating_sub(MOST_FUEL_AFTER_A_STOP)
                .max(1),
        );
        let starved = run(command, limits, CancellationToken::new(), || {
            panic!("it wrote")
        })
        .await;
        assert_eq!(starved.end, End::OutOfFuel, "{command:?}");
    }
}

#[tokio::test]
async fn g10_a_guest_that_makes_no_calls_is_looked_at_with_every_refill_of_fuel() {
    const LIMIT: u64 = 50_000_000;
    for command in SPINNERS {
        let mut limits = Limits::default();
        limits.fuel = Some(LIMIT);
        let finished = run(command, limits, CancellationToken::new(), || {}).await;
        assert_eq!(
            (finished.end, finished.was_abandoned),
            (End::OutOfFuel, false)
        );
        // The look that finds the fuel gone is the one that would find a cancellation or a deadline.
        let beyond = finished.fuel_used - LIMIT;
        assert!(beyond <= MOST_FUEL_AFTER_A_STOP, "{command:?}: {beyond}");
    }
}

#[tokio::test]
async fn g10_the_watchdog_abandons_a_block_that_does_not_come_back() {
    let (release, held) = mpsc::channel::<()>();
    let held = parking_lot::Mutex::new(held);
    let mut limits = Limits::default();
    limits.timeout = Duration::from_millis(500);
    let stuck = run(SPINNERS[0], limits, CancellationToken::new(), move || {
        _ = held.lock().recv()
    });
    let (finished, other) = tokio::join!(stuck, super::python_prints("print(1)", "1\n"));
    assert_eq!(
        (finished.end, finished.was_abandoned, other),
        (End::Timeout, true, ())
    );
    drop(release);
}

#[tokio::test]
async fn g10_dropping_a_block_that_does_not_come_back_returns() {
    let ((release, held), is_stuck) = (mpsc::channel::<()>(), CancellationToken::new());
    let (held, signal) = (parking_lot::Mutex::new(held), is_stuck.clone());
    let stuck = run(
        SPINNERS[0],
        Limits::default(),
        CancellationToken::new(),
        move || {
            signal.cancel();
            let _ = held.lock().recv();
        },
    );
    assert!(is_stuck.run_until_cancelled(stuck).await.is_none());
    // It is still in its write, or nobody would be listening.
    release.send(()).unwrap();
}

#[tokio::test]
async fn g10_a_callback_that_never_returns_leaves_the_caller_its_outcome() {
    let (release, held) = mpsc::channel::<()>();
    let (held, cancel) = (parking_lot::Mutex::new(held), CancellationToken::new());
    let options = RunOptions::new()
        .cancel(cancel.clone())
        .on_output(move |_, _| {
            cancel.cancel();
            let _ = held.lock().recv();
        });
    let mut sandbox = Sandbox::new();
    let outcome = sandbox.session.run_with(python("print(end='x')"), &options);
    let outcome = outcome.await.unwrap();
    assert_eq!((outcome.status, &*outcome.stdout), (Status::Cancelled, "x"));
    assert_eq!(sandbox.rig.alerts().len(), 1);
    drop(release);
}

#[tokio::test]
async fn a_callback_can_spawn_tasks_on_the_callers_runtime() {
    let (sender, mut texts) = tokio::sync::mpsc::unbounded_channel();
    let options = RunOptions::new().on_output(move |_, text| {
        let (sender, text) = (sender.clone(), text.to_owned());
        tokio::spawn(async move { sender.send(text) });
    });
    let mut sandbox = Sandbox::new();
    let outcome = sandbox.session.run_with(python("print(end='x')"), &options);
    outcome.await.unwrap();
    drop(options);
    assert_eq!(texts.recv().await.as_deref(), Some("x"));
}
