use std::{sync::Arc, time::Duration};

use fumehood::{
    AlertKind, ApproveAll, Approver, ApproverError, Block, Decider, Decision, Language, Request,
    RunOptions, SessionOptions, Status, approve_with, approve_with_async, async_trait,
};
use parking_lot::Mutex;

use crate::support::{Rig, assert_has, python, scripted::Scripted};

/// An approver that always gives `answer`, and the requests that it got.
fn watching(answer: bool) -> (impl Approver, Arc<Mutex<Vec<Request>>>) {
    let asked = Arc::<Mutex<Vec<Request>>>::default();
    let seen = asked.clone();
    let approver = approve_with(move |request| {
        seen.lock().push(request.clone());
        answer
    });
    (approver, asked)
}

#[tokio::test]
async fn g1_every_block_is_put_to_the_approver_before_anything_is_written() {
    let rig = Rig::new();
    let (approver, asked) = watching(false);
    let dispatcher = rig.builder(approver).build().unwrap();
    let options = SessionOptions::new().work_dir(rig.path("work"));
    let mut session = dispatcher.session_with(options).unwrap();
    for language in [Language::Python, Language::Bash, Language::Sh] {
        for code in ["", "# filename: a/b.txt\nout hi"] {
            let outcome = session.run(Block::new(language, code)).await.unwrap();
            assert_eq!(
                (outcome.status, outcome.exit_code),
                (Status::Denied, Some(126))
            );
        }
    }
    assert_eq!(asked.lock().len(), 6);
    assert_eq!(rig.backend.seen().opened, 0);
    assert_eq!(rig.path("work").read_dir().unwrap().count(), 0);
}

struct Faulty;

#[async_trait]
impl Approver for Faulty {
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError> {
        match request.block.code() {
            "error" => Err("the line is down".into()),
            "panic" => panic!("the approver's own bug"),
            _ => std::future::pending().await,
        }
    }
}

#[tokio::test]
async fn g1_an_approvers_error_panic_or_silence_is_a_denial() {
    let rig = Rig::new();
    let builder = rig
        .builder(Faulty)
        .approval_timeout(Duration::from_millis(20));
    let mut session = builder.build().unwrap().session();
    for (code, why) in [
        ("error", "the line is down"),
        ("panic", "panicked"),
        ("", "did not answer"),
    ] {
        let outcome = session.run(python(code)).await.unwrap();
        assert_eq!(outcome.status, Status::Denied);
        assert_has(outcome.output, why);
    }
    let plain = approve_with(|_| -> bool { panic!("the approver's own bug") });
    let mut session = rig.builder(plain).build().unwrap().session();
    assert_eq!(
        session.run(python("")).await.unwrap().status,
        Status::Denied
    );
    assert!(rig.backend.seen().ran.is_empty());
}

#[tokio::test]
async fn g1_a_standing_approval_is_never_recorded_as_a_human_review() {
    let rig = Rig::new();
    let human = approve_with_async(|_| async { Decision::approve(Decider::human("reviewer")) });
    for builder in [
        rig.builder(ApproveAll),
        rig.builder(watching(true).0),
        rig.builder(human),
    ] {
        let mut session = builder.build().unwrap().session();
        assert!(session.run(python("")).await.unwrap().is_success());
    }
    assert_eq!(
        rig.recorded("intent", "decider_kind"),
        ["standing", "policy", "human"]
    );
}

#[tokio::test]
async fn g2_what_was_approved_runs_once_and_its_hash_covers_all_of_it() {
    let rig = Rig::new();
    let (approver, asked) = watching(true);
    let builder = rig
        .builder(approver)
        .named_backend("other", Arc::new(rig.backend.clone()));
    let mut session = builder.build().unwrap().session();
    let blocks = [
        python("out a"),
        python("out b"),
        Block::new(Language::Bash, "out a"),
        python("# filename: x.py\nout a"),
    ];
    session.run_all(blocks, &RunOptions::new()).await.unwrap();
    session.carry_to("other").await.unwrap();
    session.run(python("out a")).await.unwrap();
    session.run(python("out a")).await.unwrap();

    let asked = asked.lock();
    let codes: Vec<_> = asked.iter().map(|request| request.block.code()).collect();
    assert_eq!(rig.backend.seen().ran, codes);
    let hashes: Vec<_> = asked.iter().map(|request| request.hash.as_str()).collect();
    assert_eq!(rig.recorded("intent", "block_hash"), hashes);
    assert_eq!(hashes[4], hashes[5], "the same block is asked about again");
    assert_eq!(
        std::collections::HashSet::<&&str>::from_iter(&hashes).len(),
        5
    );
}

#[tokio::test]
async fn g2_the_prompt_shows_hidden_characters_and_all_of_a_long_block() {
    let session = Rig::new().dispatcher().session();
    let hidden = "\x1b\r\x08\x7f\u{85}\u{a0}\u{ad}\u{200b}\u{202e}\u{2028}\u{2066}\u{3164}\u{fe0f}\u{feff}\u{e0041}";
    let long: String = (0..5000).map(|n| format!("step_{n}()\n")).collect();
    let wide = format!("{}the_end()", " ".repeat(5000));
    let block = python(format!("a = 'é e\u{301} 漢 😀'{hidden}\n{long}{wide}"));
    let options = RunOptions::new().source("a\nRun block 1?\x1b[2J");
    let prompt = session.preview(&block, &options).unwrap().prompt();

    for c in hidden.chars() {
        assert!(!prompt.contains(c), "{c:?}");
        assert_has(&prompt, &format!("⟨U+{:04X}⟩", u32::from(c)));
    }
    assert_has(&prompt, "'é e\u{301} 漢 😀'");
    assert_has(&prompt, &wide);
    assert_eq!(prompt.matches("│ step_").count(), 5000);
    assert!(!prompt.lines().any(|line| line.starts_with("Run block")));
}

#[tokio::test]
async fn an_answer_collected_beforehand_holds_only_for_what_was_shown() {
    let rig = Rig::new();
    let approver = approve_with(|request| request.context() == Some(&request.fingerprint()));
    let dispatcher = rig.builder(approver).build().unwrap();
    let mut session = dispatcher.session();
    let block = python("violate /etc/shadow");
    let shown = session.preview(&block, &RunOptions::new()).unwrap();
    assert!(rig.records("intent").is_empty());
    let answer = RunOptions::new().context(shown.fingerprint());

    let elsewhere = dispatcher.session().run_with(block.clone(), &answer).await;
    let other = session.run_with(python("out other"), &answer).await;
    let same = session.run_with(block.clone(), &answer).await;
    let after_the_halt = session.run_with(block, &answer).await;
    assert_eq!(
        [elsewhere, other, same, after_the_halt].map(|outcome| outcome.unwrap().status),
        [
            Status::Denied,
            Status::Denied,
            Status::Violation,
            Status::Denied
        ]
    );
    assert!(
        session
            .preview(&python("# filename: ../x"), &answer)
            .is_none()
    );
}

#[tokio::test]
async fn g3_a_denied_block_never_runs_is_not_retried_and_alerts() {
    let rig = Rig::new();
    let (approver, asked) = watching(false);
    let mut session = rig.builder(approver).build().unwrap().session();
    let blocks = [python("out a"), python("out b")];
    let report = session.run_all(blocks, &RunOptions::new()).await.unwrap();

    assert_eq!(report.exit_code, 126);
    assert_eq!(asked.lock().len(), 1);
    assert!(rig.backend.seen().ran.is_empty());
    assert_eq!(rig.alerts(), [AlertKind::Denial]);
    assert_eq!(rig.recorded("alert", "kind"), ["denial"]);
    assert_eq!(rig.recorded("result", "status"), ["denied", "skipped"]);
    let again = session.preview(&python("out a"), &RunOptions::new());
    assert_has(again.unwrap().prompt(), "denied earlier");
}

#[tokio::test]
async fn g5_host_execution_needs_authorisation_and_is_marked_in_prompts_and_records() {
    let rig = Rig::new();
    let mut backend = Scripted::default();
    backend.on_host = true;
    let builder = || rig.real_builder(ApproveAll).backend(backend.clone());
    assert_has(builder().build().unwrap_err(), "--allow-host-execution");

    let mut session = builder()
        .allow_host_execution(true)
        .build()
        .unwrap()
        .session();
    let request = session.preview(&python(""), &RunOptions::new()).unwrap();
    assert_has(request.prompt(), "HOST EXECUTION");
    session.run(python("")).await.unwrap();
    for event in ["intent", "result"] {
        assert_eq!(rig.records(event)[0].fields["host_execution"], true);
    }
}

#[tokio::test]
async fn g15_only_listed_sources_reach_the_approver() {
    let rig = Rig::new();
    let (approver, asked) = watching(true);
    let dispatcher = rig
        .builder(approver)
        .allowed_sources(["coder"])
        .build()
        .unwrap();
    let mut unnamed = dispatcher.session();
    let mut named = dispatcher
        .session_with(SessionOptions::new().source("coder"))
        .unwrap();
    let from = |source| RunOptions::new().source(source);
    let outcomes = [
        unnamed.run(python("")).await,
        named.run_with(python(""), &from("Coder")).await,
        unnamed.run_with(python(""), &from("coder")).await,
        named.run(python("")).await,
    ];
    assert_eq!(
        outcomes.map(|outcome| outcome.unwrap().status),
        [
            Status::Rejected,
            Status::Rejected,
            Status::Exited,
            Status::Exited
        ]
    );
    assert_eq!(asked.lock().len(), 2);
    assert_eq!(
        rig.recorded("intent", "source"),
        ["(none)", "Coder", "coder", "coder"]
    );
}
