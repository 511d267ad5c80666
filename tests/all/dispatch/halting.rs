use std::sync::Arc;

use fumehood::{
    Alert, AlertKind, ApproveAll, Decider, Decision, Error, OnViolation, RunOptions,
    SessionOptions, Status, approve_with,
};

use crate::support::{Rig, assert_has, python, scripted::Scripted};

#[tokio::test]
async fn g4_an_unavailable_backend_halts_and_alerts_and_nothing_falls_back() {
    let rig = Rig::new();
    let spare = Scripted::default();
    let builder = rig
        .builder(ApproveAll)
        .named_backend("spare", Arc::new(spare.clone()));
    let mut session = builder.build().unwrap().session();
    rig.backend.seen().is_down = true;
    let blocks = [python("out a"), python("out b")];
    let error = session
        .run_all(blocks, &RunOptions::new())
        .await
        .unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)));
    assert_eq!(rig.alerts(), [AlertKind::BackendUnavailable]);
    assert_eq!(
        rig.recorded("result", "status"),
        ["backend_unavailable", "skipped"]
    );

    rig.backend.seen().is_down = false;
    let halted = session.run(python("out c")).await.unwrap();
    assert_eq!(halted.status, Status::Rejected);
    assert_has(halted.output, "the script is down");
    session.resume().unwrap();
    session.run(python("out d")).await.unwrap();
    assert_eq!(rig.backend.seen().ran, ["out d"]);
    assert_eq!(spare.seen().opened, 0);
}

#[tokio::test]
async fn g4_a_backend_that_fails_in_mid_block_is_not_asked_again() {
    for code in ["out so far\nbreak", "out so far\npanic"] {
        let rig = Rig::new();
        let mut session = rig.dispatcher().session();
        let error = session.run(python(code)).await.unwrap_err();
        assert_eq!(error.kind(), "backend_unavailable");
        assert_eq!(rig.backend.seen().ran.len(), 1);
        assert!(session.halt().is_some());
        assert_has(&rig.recorded("result", "output")[0], "so far");
    }
}

#[tokio::test]
async fn g9_a_violation_halts_until_the_operator_resumes() {
    let rig = Rig::new();
    let builder = rig
        .builder(ApproveAll)
        .named_backend("other", Arc::new(rig.backend.clone()));
    let dispatcher = builder.build().unwrap();
    let mut session = dispatcher.session();
    let outcome = session
        .run(python("violate It opened /root/key."))
        .await
        .unwrap();
    assert_eq!(
        (outcome.status, outcome.exit_code),
        (Status::Violation, Some(126))
    );
    assert_has(outcome.output, "/root/key");
    assert_eq!(rig.alerts(), [AlertKind::Violation]);

    assert_eq!(
        session.run(python("")).await.unwrap().status,
        Status::Rejected
    );
    session.restart().await.unwrap();
    session.carry_to("other").await.unwrap();
    assert_eq!(
        session.run(python("")).await.unwrap().status,
        Status::Rejected
    );
    assert!(matches!(
        session.upload("a", "b").await,
        Err(Error::Halted(_))
    ));
    assert_eq!(rig.backend.seen().ran.len(), 1);
    assert!(
        dispatcher
            .session()
            .run(python(""))
            .await
            .unwrap()
            .is_success()
    );

    session.resume().unwrap();
    assert!(session.run(python("")).await.unwrap().is_success());
    assert_eq!(rig.recorded("resume", "by"), ["operator"]);
}

#[tokio::test]
async fn g9_only_a_human_who_is_shown_the_violation_resumes_by_approving() {
    let rig = Rig::new();
    let approver = approve_with(|request| {
        assert_eq!(
            request.prompt().contains("HALTED: Block 1"),
            request.number > 1
        );
        match request.block.code() {
            "yes" => Decision::approve(Decider::human("reviewer")),
            "no" => Decision::deny(Decider::human("reviewer"), "not yet"),
            _ => true.into(),
        }
    });
    let mut session = rig.builder(approver).build().unwrap().session();
    for (code, status, is_halted) in [
        ("violate It opened /root/key.", Status::Violation, true),
        ("by policy", Status::Rejected, true),
        ("no", Status::Denied, true),
        ("yes", Status::Exited, false),
    ] {
        assert_eq!(session.run(python(code)).await.unwrap().status, status);
        assert_eq!(session.halt().is_some(), is_halted);
    }
    assert_eq!(rig.recorded("resume", "by"), ["human approval of block 4"]);
}

#[tokio::test]
async fn g9_deny_and_alert_lets_the_block_and_the_session_go_on() {
    let rig = Rig::new();
    let builder = rig.builder(ApproveAll).on_violation(OnViolation::Deny);
    let mut session = builder.build().unwrap().session();
    let outcome = session
        .run(python("violate It opened /root/key.\nout after"))
        .await
        .unwrap();
    assert!(outcome.is_success());
    assert_eq!(outcome.output, "after\nIt opened /root/key.\n");
    assert_eq!(rig.alerts(), [AlertKind::Violation]);
    assert_eq!(session.halt(), None);
}

#[tokio::test]
async fn an_abandoned_block_has_its_outcome_and_halts_and_alerts() {
    let rig = Rig::new();
    let mut session = rig.dispatcher().session();
    let outcome = session.run(python("out so far\nabandon")).await.unwrap();
    assert_eq!(outcome.status, Status::Timeout);
    assert_eq!(outcome.stdout, "so far\n");
    assert_has(outcome.output, "the session is halted");
    assert_eq!(rig.alerts(), [AlertKind::Abandoned]);
    assert_eq!(rig.recorded("alert", "kind"), ["abandoned"]);
    assert_has(session.halt().unwrap(), "Block 1 did not stop");

    session.resume().unwrap();
    session.run(python("timeout")).await.unwrap();
    assert_eq!((rig.alerts().len(), session.halt()), (1, None));
}

#[tokio::test]
async fn a_panicking_alert_sink_does_not_prevent_the_halt_or_its_record() {
    let rig = Rig::new();
    let builder = rig
        .builder(ApproveAll)
        .alerts(|_: &Alert| panic!("the sink's own bug"));
    let mut session = builder.build().unwrap().session();
    session.run(python("violate \x1b[2J")).await.unwrap();
    assert!(session.halt().is_some());
    assert_eq!(rig.recorded("alert", "kind"), ["violation"]);
}

#[tokio::test]
async fn the_host_chooses_a_backend_by_name_and_can_carry_the_files_to_another() {
    let rig = Rig::new();
    let big = Scripted::default();
    let builder = rig
        .builder(ApproveAll)
        .named_backend("big", Arc::new(big.clone()));
    let dispatcher = builder.build().unwrap();
    let on = |name| dispatcher.session_with(SessionOptions::new().backend(name));
    assert_has(on("huge").unwrap_err(), "it has scripted, big");
    assert_has(on("big").unwrap().describe().await.unwrap(), "60s");
    let twice = rig.builder(ApproveAll).backend(Scripted::default());
    assert_has(twice.build().unwrap_err(), "two backends");

    let mut session = on("big").unwrap();
    session.run(python("# filename: kept.py")).await.unwrap();
    assert!(session.carry_to("huge").await.is_err());
    session.carry_to("scripted").await.unwrap();
    session.run(python("out here")).await.unwrap();
    assert_eq!(
        session.download("kept.py").await.unwrap(),
        b"# filename: kept.py"
    );
    assert_eq!(big.seen().closed, 1);
    assert_eq!(rig.backend.seen().ran, ["out here"]);
    assert_eq!(rig.recorded("intent", "backend"), ["big", "scripted"]);
}
