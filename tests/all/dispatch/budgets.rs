use std::time::Duration;

use fumehood::{
    AlertKind, ApproveAll, Budget, CancellationToken, RunOptions, Session, Status,
    approve_with_async,
};
use futures_util::FutureExt;

use crate::support::{Rig, assert_has, python};

fn session_with(rig: &Rig, change: impl FnOnce(&mut Budget)) -> Session {
    let mut budget = Budget::default();
    change(&mut budget);
    rig.builder(ApproveAll)
        .budget(budget)
        .build()
        .unwrap()
        .session()
}

#[tokio::test]
async fn g10_a_session_runs_only_so_many_blocks_restart_or_not() {
    let rig = Rig::new();
    let mut session = session_with(&rig, |budget| budget.blocks = 2);
    for _ in 0..2 {
        assert!(session.run(python("")).await.unwrap().is_success());
        session.restart().await.unwrap();
    }
    let outcome = session.run(python("")).await.unwrap();
    assert_eq!(outcome.status, Status::Rejected);
    assert_has(outcome.output, "budget of 2 blocks");
    assert_eq!(rig.alerts(), [AlertKind::BudgetExhausted]);
}

#[tokio::test]
async fn g10_a_sessions_total_time_stops_the_block_that_reaches_it() {
    let rig = Rig::new();
    let mut session = session_with(&rig, |budget| budget.total_time = Duration::from_millis(30));
    let token = CancellationToken::new();
    let options = RunOptions::new().cancel(token.clone());
    let outcome = session
        .run_with(python("out early\nhang"), &options)
        .await
        .unwrap();
    assert_eq!(
        (outcome.status, outcome.stdout.as_str()),
        (Status::Timeout, "early\n")
    );
    assert!(!token.is_cancelled());
    assert_eq!(rig.alerts(), [AlertKind::BudgetExhausted]);
    assert_eq!(
        session.run(python("")).await.unwrap().status,
        Status::Rejected
    );
}

#[tokio::test]
async fn g10_failures_in_a_row_halt_the_session() {
    let rig = Rig::new();
    let mut session = session_with(&rig, |budget| budget.consecutive_failures = 3);
    for code in ["exit 1", "exit 1", "exit 0", "exit 1", "timeout"] {
        session.run(python(code)).await.unwrap();
        assert_eq!(session.halt(), None);
    }
    session.run(python("# filename: ../x")).await.unwrap();
    assert_eq!(
        session.run(python("")).await.unwrap().status,
        Status::Rejected
    );
    assert_eq!(rig.alerts(), [AlertKind::RepeatedFailures]);
    session.resume().unwrap();
    session.run(python("exit 1")).await.unwrap();
    assert_eq!(session.halt(), None);
}

#[tokio::test]
async fn g10_blocks_beyond_the_concurrency_limit_wait_and_can_be_cancelled_there() {
    let rig = Rig::new();
    let dispatcher = rig.builder(ApproveAll).concurrency(2).build().unwrap();
    let tokens: [_; 4] = std::array::from_fn(|_| CancellationToken::new());
    let [first, _second, third, _fourth] = tokens.clone().map(|token| {
        let (mut session, options) = (dispatcher.session(), RunOptions::new().cancel(token));
        tokio::spawn(async move { session.run_with(python("hang"), &options).await.unwrap() })
    });
    rig.backend.started(2).await;
    tokens[2].cancel();
    assert_eq!(third.await.unwrap().status, Status::Cancelled);
    assert_eq!(rig.backend.seen().ran.len(), 2);

    tokens[0].cancel();
    assert_eq!(first.await.unwrap().exit_code, Some(125));
    rig.backend.started(3).await;
}

#[tokio::test]
async fn g10_dropping_the_future_is_a_recorded_cancellation() {
    let rig = Rig::new();
    let dispatcher = rig.builder(ApproveAll).concurrency(1).build().unwrap();
    let mut session = dispatcher.session();
    tokio::select! {
        _ = session.run(python("out so far\nhang")) => panic!("it should hang"),
        () = rig.backend.started(1) => {}
    }
    assert_eq!(rig.recorded("result", "status"), ["cancelled"]);
    assert_has(&rig.recorded("result", "output")[0], "so far");
    assert!(session.run(python("")).await.unwrap().is_success());
}

#[tokio::test]
async fn g10_a_block_that_awaits_approval_can_be_cancelled_or_dropped() {
    let rig = Rig::new();
    let silent = approve_with_async(|_| std::future::pending::<bool>());
    let mut session = rig.builder(silent).build().unwrap().session();
    assert!(session.run(python("")).now_or_never().is_none());

    let token = CancellationToken::new();
    let options = RunOptions::new().cancel(token.clone());
    let (outcome, ()) = tokio::join!(session.run_with(python(""), &options), async {
        token.cancel()
    });
    assert_eq!(outcome.unwrap().status, Status::Cancelled);
    assert_eq!(rig.recorded("intent", "decision"), ["none", "none"]);
    assert_eq!(rig.recorded("result", "status"), ["cancelled", "cancelled"]);
}

#[tokio::test]
async fn g10_cancellation_ends_a_block_even_if_its_backend_does_not_listen() {
    let rig = Rig::new();
    let mut session = rig.dispatcher().session();
    let token = CancellationToken::new();
    let options = RunOptions::new().cancel(token.clone());
    let cancel = rig.backend.started(1).map(|()| token.cancel());
    let (outcome, ()) = tokio::join!(session.run_with(python("deaf"), &options), cancel);
    assert_eq!(outcome.unwrap().status, Status::Cancelled);
}
