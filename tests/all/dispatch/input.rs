//! What the dispatcher does with a call's input and limits, and with a session's own settings.

use std::{fs, time::Duration};

use fumehood::{ApproveAll, Input, RunOptions, SessionOptions, Status, Tool};
use sha2::{Digest, Sha256};

use crate::{
    support::{Rig, assert_has, python},
    wasm::{Sandbox, assert_prints},
};

#[tokio::test]
async fn g2_input_is_shown_bound_to_the_approval_and_recorded() {
    let Sandbox { rig, mut session } = Sandbox::new();
    let mut limits = session.limits().clone();
    limits.timeout = Duration::from_secs(7);
    let long = format!("start\x1b[2K\n{}end", "x".repeat(5000));
    let all = RunOptions::new()
        .stdin(long.clone())
        .args(["a\u{202e}"])
        .env("K", "v")
        .cwd("/tmp")
        .limits(limits.clone());
    let variants = [
        RunOptions::new(),
        all.clone(),
        all.clone().stdin(format!("{long}!")),
        all.clone().args(["a", "\u{202e}"]),
        all.clone().env("K", "w"),
        all.clone().cwd("/"),
        all.clone().limits(session.limits().clone()),
    ];
    let requests = variants.map(|options| session.preview(&python("pass"), &options).unwrap());
    let hashes: std::collections::HashSet<_> = requests.iter().map(|it| &it.hash).collect();
    assert_eq!(hashes.len(), requests.len());
    let (prompt, hash) = (requests[1].prompt(), hex::encode(Sha256::digest(&long)));
    for part in [
        "start⟨U+001B⟩[2K",
        "202e",
        "K=\"v\"",
        "\"/tmp\"",
        "\"timeout\":7",
        "5013 bytes",
        &hash,
    ] {
        assert_has(&prompt, part);
    }
    assert!(
        session
            .run_with(python("pass"), &all)
            .await
            .unwrap()
            .is_success()
    );
    assert_eq!(rig.recorded("intent", "block_hash"), [&*requests[1].hash]);
    let log = fs::read_to_string(rig.log()).unwrap();
    for part in [
        r#""env":{"K":"v"}"#,
        r#""cwd":"/tmp""#,
        r#""timeout_ms":7000"#,
        r#""head":"start"#,
        &hash,
    ] {
        assert_has(&log, part);
    }
    assert!(!log.contains("xend") && !prompt.contains("xend"));
}

#[tokio::test]
async fn input_that_cannot_be_given_is_rejected_with_the_cause() {
    let Sandbox { rig, mut session } = Sandbox::new();
    let mut limits = session.limits().clone();
    limits.disk += 1;
    for (options, why) in [
        (
            RunOptions::new().stdin(vec![0; Input::MAX_STDIN_BYTES + 1]),
            "larger than the limit",
        ),
        (
            RunOptions::new().args(["x".repeat(Input::MAX_TEXT_BYTES)]),
            "longer than the limit",
        ),
        (RunOptions::new().args(["\0"]), "NUL"),
        (RunOptions::new().env("A B", ""), "cannot name a variable"),
        (RunOptions::new().cwd(""), "directory is empty"),
        (
            RunOptions::new().limits(limits),
            "cannot be set for one block",
        ),
    ] {
        let outcome = session.run_with(python("pass"), &options).await.unwrap();
        assert_eq!(outcome.status, Status::Rejected);
        assert_has(outcome.output, why);
    }
    let outcome = rig
        .dispatcher()
        .session()
        .run_with(python(""), &RunOptions::new().stdin("x"))
        .await;
    assert_has(outcome.unwrap().output, "cannot give a block stdin");
}

#[tokio::test]
async fn a_blocks_own_limits_hold_for_it_alone() {
    let Sandbox {
        rig: _rig,
        mut session,
    } = Sandbox::new();
    let mut limits = session.limits().clone();
    limits.memory = 32 << 20;
    let block = || python("print(len(bytearray(64 << 20)))");
    let outcome = session
        .run_with(block(), &RunOptions::new().limits(limits))
        .await;
    assert_eq!(outcome.unwrap().status, Status::OutOfMemory);
    assert_prints(&session.run(block()).await.unwrap(), "67108864\n");
}

#[tokio::test]
async fn a_session_has_variables_helpers_and_tools_of_its_own() {
    let rig = Rig::new();
    let builder = rig
        .real_builder(ApproveAll)
        .env("WHO", "all")
        .helper("shared", "x = 1");
    let dispatcher = builder.build().unwrap();
    let whoami = Tool::blocking("whoami", |_: serde_json::Value| Ok::<_, String>("ada"));
    let options = SessionOptions::new()
        .env("WHO", "one")
        .helper("own", "y = 2")
        .tool(whoami);
    let mut session = dispatcher.session_with(options).unwrap();
    let code = "import os, shared; print(os.environ['WHO'], shared.x)\nimport own, host_tools; print(own.y, host_tools.whoami())";
    assert_prints(&session.run(python(code)).await.unwrap(), "one 1\n2 ada\n");
    assert_prints(
        &session
            .fork()
            .await
            .unwrap()
            .run(python(code))
            .await
            .unwrap(),
        "one 1\n2 ada\n",
    );
    assert_has(session.describe().await.unwrap(), "whoami()");
    let other = dispatcher.session().run(python(code)).await.unwrap();
    assert_eq!(other.stdout, "all 1\n");
    assert_has(other.stderr, "No module named 'own'");
}
