//! `Dispatcher::run_many`.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use fumehood::{ApproveAll, BatchOptions, Error, Job, RunOptions};
use futures_util::StreamExt;

use crate::support::{Rig, python, wait_until};

#[tokio::test]
async fn results_come_in_order_and_an_error_is_one_jobs_alone() {
    let rig = Rig::new();
    let dispatcher = rig.real_builder(ApproveAll).build().unwrap();
    let jobs = [
        python("import time; time.sleep(0.2); print(0)").into(),
        Job::from(python("pass")).file("../a", ""),
        Job::new(
            python("print(input(), open('a').read())"),
            RunOptions::new().stdin("1"),
        )
        .file("a", "2"),
    ];
    let results: Vec<_> = dispatcher
        .run_many(jobs, BatchOptions::new().jobs(3))
        .collect()
        .await;
    let [Ok(first), Err(Error::File(_)), Ok(third)] = &results[..] else {
        panic!("{results:?}");
    };
    assert_eq!((&*first.stdout, &*third.stdout), ("0\n", "1 2\n"));
}

#[tokio::test]
async fn a_straggler_holds_the_batch_back_only_so_far_and_dropping_cancels_it() {
    let rig = Rig::new();
    let dispatcher = rig.real_builder(ApproveAll).build().unwrap();
    let taken = Arc::new(AtomicUsize::new(0));
    let counter = taken.clone();
    // The others are refused unasked, and so are quick.
    let jobs = std::iter::repeat_with(move || match counter.fetch_add(1, Relaxed) {
        0 => Job::from(python("import time; time.sleep(3600)")),
        _ => Job::from(python("pass")).file("..", ""),
    });
    let results = dispatcher.run_many(jobs, BatchOptions::new().jobs(2));
    wait_until("the limit", || {
        taken.load(Relaxed) >= 4097 && rig.records("intent").len() == 1
    });
    drop(results);
    wait_until("the cancellation", || {
        rig.recorded("result", "status") == ["cancelled"]
    });
    assert_eq!(taken.load(Relaxed), 4097);
}
