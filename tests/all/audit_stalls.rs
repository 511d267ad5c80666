//! A log that another process has locked, or whose disk hangs.
//!
//! Each test has one thread, and frees the log only after it has seen other work done. So a wait that held that
//! thread would never end well, and no test needs a clock.

use std::{
    fs::{self, File},
    path::PathBuf,
    pin::pin,
    time::Duration,
};

use fumehood::{AlertKind, ApproveAll, Budget, CancellationToken, RunOptions, Status, audit};
use futures_util::FutureExt;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::support::{Rig, assert_has, python};

enum Obstacle {
    Lock(File),
    /// A new log looks into its predecessor, and opening a FIFO hangs in the kernel as on a dead disk.
    Disk(PathBuf),
}

const OBSTACLES: [fn(&Rig) -> Obstacle; 2] = [Obstacle::lock, Obstacle::disk];

impl Obstacle {
    fn lock(rig: &Rig) -> Self {
        let file = File::open(rig.log()).unwrap();
        file.lock().unwrap();
        Self::Lock(file)
    }

    fn disk(rig: &Rig) -> Self {
        let fifo = rig.path("audit.jsonl.1");
        mkfifoat(CWD, &fifo, Mode::RWXU).unwrap();
        fs::remove_file(rig.log()).unwrap();
        Self::Disk(fifo)
    }

    fn clear(self) {
        match self {
            Self::Lock(file) => file.unlock().unwrap(),
            Self::Disk(fifo) => {
                File::create(&fifo).unwrap();
                fs::remove_file(fifo).unwrap();
            }
        }
    }
}

/// Lets `call` go as far as it can, which must not be its end.
async fn assert_waits(call: impl Future) {
    let ended = tokio::time::timeout(Duration::from_millis(50), call).await;
    assert!(ended.is_err());
}

#[tokio::test]
async fn g11_a_block_waits_for_its_intent_and_other_logs_go_on() {
    for obstruct in OBSTACLES {
        let (rig, other) = (Rig::new(), Rig::new());
        let mut session = rig.dispatcher().session();
        let obstacle = obstruct(&rig);
        let mut call = pin!(session.run(python("# filename: a.py")));
        assert_waits(&mut call).await;
        let mut elsewhere = other.dispatcher().session();
        assert!(elsewhere.run(python("")).await.unwrap().is_success());
        assert!(rig.backend.seen().ran.is_empty());

        obstacle.clear();
        assert!(call.await.unwrap().is_success());
        assert_eq!(audit::verify(rig.log()).unwrap().records, 2);
    }
}

#[tokio::test]
async fn g10_a_block_that_waits_for_the_log_can_be_cancelled_or_dropped() {
    for obstruct in OBSTACLES {
        let rig = Rig::new();
        let mut session = rig.dispatcher().session();
        let obstacle = obstruct(&rig);
        let cancel = CancellationToken::new();
        let options = RunOptions::new().cancel(cancel.clone());
        let blocks = [python("out cancelled"), python("out skipped")];
        let mut call = session.run_all(blocks, &options).boxed();
        assert_waits(&mut call).await;
        cancel.cancel();
        assert_eq!(call.await.unwrap().blocks[0].status, Status::Cancelled);
        assert_waits(session.run(python("out dropped"))).await;

        obstacle.clear();
        session.run(python("out later")).await.unwrap();
        assert_eq!(rig.backend.seen().ran, ["out later"]);
        assert_eq!(rig.records("intent").len(), 4);
        let statuses = ["cancelled", "skipped", "cancelled", "exited"];
        assert_eq!(rig.recorded("result", "status"), statuses);
    }
}

#[tokio::test]
async fn g10_a_running_block_meets_its_limit_and_alerts_while_records_wait() {
    let rig = Rig::new();
    let mut budget = Budget::default();
    budget.total_time = Duration::from_millis(300);
    let dispatcher = rig.builder(ApproveAll).budget(budget).build().unwrap();
    let (mut first, mut second) = (dispatcher.session(), dispatcher.session());
    let mut running = pin!(first.run(python("hang")));
    tokio::select! {
        biased;
        _ = &mut running => panic!("it hangs"),
        () = rig.backend.started(1) => {}
    }
    let obstacle = Obstacle::lock(&rig);
    let mut waiting = pin!(second.upload("a", "b"));
    while rig.alerts() != [AlertKind::BudgetExhausted] {
        assert_waits(&mut waiting).await;
        assert_waits(&mut running).await;
    }

    obstacle.clear();
    assert_eq!(running.await.unwrap().status, Status::Timeout);
    waiting.await.unwrap();
    assert_eq!(audit::verify(rig.log()).unwrap().records, 4);
}

#[tokio::test]
async fn a_halt_lasts_until_its_end_is_recorded() {
    let rig = Rig::new();
    let mut session = rig.dispatcher().session();
    session.run(python("violate a door")).await.unwrap();
    let obstacle = Obstacle::lock(&rig);
    assert_waits(session.resume_async()).await;
    assert!(session.halt().is_some());
    obstacle.clear();
    session.resume_async().await.unwrap();
    assert!(session.halt().is_none());
}

#[tokio::test]
async fn g11_a_dispatcher_is_made_without_the_lock_and_runs_nothing_if_it_never_comes() {
    let rig = Rig::new();
    fs::write(rig.log(), "").unwrap();
    let _obstacle = Obstacle::lock(&rig);
    let mut session = rig.dispatcher().session();
    let error = session.run(python("")).await.unwrap_err();
    assert_has(error, "another process keeps it locked; no block ran");
    assert!(rig.backend.seen().ran.is_empty());
}
