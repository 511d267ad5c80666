//! C++ exceptions, in a program that is in the tests' own bundle and in none that users get.

use std::{
    path::Path,
    sync::{Arc, LazyLock, Mutex},
};

use fumehood_engine::{Access, Blueprint, Bundle, Job, Runtime};
use fumehood_types::{End, Limits, OutputSink, Stream};
use sha2::{Digest, Sha256};

use super::dedent;
use crate::support::tests_bundle;

static BUNDLE: LazyLock<Bundle> = LazyLock::new(|| {
    let bytes = std::fs::read(tests_bundle()).unwrap().leak();
    let sha256 = hex::encode(Sha256::digest(&*bytes)).leak();
    Bundle { bytes, sha256 }
});

#[derive(Default)]
struct Printed(Mutex<Vec<u8>>);

impl OutputSink for Printed {
    fn write(&self, _: Stream, bytes: &[u8]) {
        self.0.lock().unwrap().extend(bytes);
    }
}

/// How the program ends in this mode, and what it prints.
async fn run(mode: &str) -> (End, String) {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cxx");
    let runtime = Runtime::get(&(*BUNDLE).into(), &cache, Access::Private, None).await;
    let mut limits = Limits::default();
    limits.fuel = Some(10_000_000);
    let blueprint = Blueprint {
        runtime: runtime.unwrap(),
        volumes: None,
        paths: Arc::default(),
        limits,
        stop_on_violation: true,
        keeps_jobs: false,
    };
    let printed = Arc::new(Printed::default());
    let job = Job {
        command: vec!["/usr/bin/cxx-test".into(), mode.into()],
        environment: Vec::new(),
        resident: None,
        directory: b"/".into(),
        scripts: Vec::new(),
        output: printed.clone(),
        channel: None,
        outside: None,
        bell: Arc::default(),
        cancel: Default::default(),
    };
    let (finished, _) = fumehood_engine::run(&blueprint, None, job).await.unwrap();
    let printed = printed.0.lock().unwrap().clone();
    (finished.end, String::from_utf8(printed).unwrap())
}

#[tokio::test]
async fn exceptions_cross_frames_the_library_and_threads() {
    let expected = "
        destroyed frame 3
        destroyed frame 2
        destroyed frame 1
        caught at depth 3
        out of range; the sum is 1099511627781
        rethrown 7
    ";
    assert_eq!(run("catch").await, (End::Exited(0), dedent(expected)));
}

#[tokio::test]
async fn an_uncaught_exception_aborts_the_program() {
    let (end, printed) = run("uncaught").await;
    assert_eq!(end, End::Exited(134), "{printed}");
    assert!(printed.contains("nobody catches this"), "{printed}");
}

#[tokio::test]
async fn a_loop_of_throws_runs_out_of_fuel() {
    assert_eq!(run("spin").await, (End::OutOfFuel, String::new()));
}
