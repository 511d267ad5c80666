use fumehood::{Block, Error, Language, Report, RunOptions, Status};

use crate::support::{Rig, assert_has, python};

async fn run(reply: &str) -> Result<Report, Error> {
    let rig = Rig::new();
    let report = rig
        .dispatcher()
        .session()
        .run_reply(reply, &RunOptions::new())
        .await?;
    assert_eq!(rig.records("result").len(), report.blocks.len());
    Ok(report)
}

fn statuses(report: &Report) -> Vec<&str> {
    report
        .blocks
        .iter()
        .map(|block| block.status.name())
        .collect()
}

#[tokio::test]
async fn blocks_run_in_order_and_stop_at_the_first_failure() {
    let report = run("```py\nout a\n```\n```sh\nerr b\nexit 3\n```\n```py\nout c\n```")
        .await
        .unwrap();
    assert_eq!(statuses(&report), ["exited", "exited", "skipped"]);
    assert_eq!((report.exit_code, report.blocks[2].exit_code), (3, None));
    assert!(report.output.starts_with("a\nb\n"));
    assert_has(report.output, "skipped");
}

#[tokio::test]
async fn one_invalid_block_keeps_the_whole_reply_from_running() {
    let oversized = "#".repeat(Block::MAX_BYTES + 1);
    for (code, why) in [
        ("# filename: ../x", "leaves the workspace"),
        (&oversized, "1 MiB"),
    ] {
        let report = run(&format!("```py\nout a\n```\n```py\n{code}\n```"))
            .await
            .unwrap();
        assert_eq!(statuses(&report), ["skipped", "rejected"]);
        assert_eq!(report.exit_code, 126);
        assert_has(report.output, why);
    }
}

#[tokio::test]
async fn a_cut_off_block_is_rejected_after_the_whole_ones() {
    let report = run("```py\nout a\n```\n```py\nout b\n").await.unwrap();
    assert_eq!(statuses(&report), ["exited", "rejected"]);
    assert_eq!(report.blocks[1].stdout, "");
    assert_has(report.output, "cut off");
}

#[tokio::test]
async fn an_ambiguous_block_keeps_the_whole_reply_from_running() {
    let report = run("```py\nout a\n```\n```sh\ncat <<E\n```\nout b\n")
        .await
        .unwrap();
    assert_eq!(statuses(&report), ["skipped", "rejected"]);
    assert_has(
        report.output,
        "the here-document that starts at line 5 never ends",
    );
}

#[tokio::test]
async fn a_draft_is_not_run_and_the_model_is_told() {
    let draft = "<think>\n```py\nout a\n```\n</think>\n";
    let report = run(&format!("{draft}```py\nout b\n```")).await.unwrap();
    assert_eq!(
        (statuses(&report), &*report.blocks[0].stdout),
        (vec!["exited"], "b\n")
    );
    assert_has(run(draft).await.unwrap_err(), "it is a draft");
}

#[tokio::test]
async fn what_is_left_out_is_noted_and_nothing_to_run_is_an_error() {
    let report = run("```json\n{}\n```\n```pwsh\ndir\n```\n```py\nout a\n```")
        .await
        .unwrap();
    assert_eq!((statuses(&report), report.notes.len()), (vec!["exited"], 2));
    assert_has(report.output, "line 1 was not run: `json`");

    let error = run("```\nout a\n```").await.unwrap_err();
    assert_eq!(error.kind(), "no_runnable_block");
    assert_has(error, "no language tag");
}

#[tokio::test]
async fn g6_a_language_that_the_backend_lacks_is_rejected() {
    let rig = Rig::new();
    let block = Block::new(Language::PowerShell, "dir");
    let outcome = rig.dispatcher().session().run(block).await.unwrap();
    assert_eq!(outcome.status, Status::Rejected);
    assert_eq!(rig.backend.seen().opened, 0);
    assert_has(
        "../../x".parse::<Language>().unwrap_err(),
        "unknown language",
    );
}

#[tokio::test]
async fn the_prompt_gives_a_blocks_place_in_its_reply() {
    let rig = Rig::new();
    let (shown, prompts) = std::sync::mpsc::channel();
    let approver = fumehood::approve_with(move |it| shown.send(it.prompt()).is_ok());
    let mut session = rig.builder(approver).build().unwrap().session();
    for count in [3, 1, 2] {
        let blocks = vec![python("out a"); count];
        session.run_all(blocks, &RunOptions::new()).await.unwrap();
    }
    let prompts: Vec<String> = prompts.try_iter().collect();
    let headings = prompts.iter().map(|it| it.split(':').next().unwrap());
    let expected = ["1 of 3", "2 of 3", "3 of 3", "4", "1 of 2", "2 of 2"];
    assert!(
        headings.eq(expected.map(|it| format!("Block {it}"))),
        "{prompts:?}"
    );
    assert_has(&prompts[5], "number 6 in the session");
}

#[tokio::test]
async fn a_backend_that_fails_in_mid_reply_leaves_a_partial_report() {
    let rig = Rig::new();
    let mut session = rig.dispatcher().session();
    let blocks = ["out a", "out b\nbreak", "out c"].map(python);
    let failed = session.run_all(blocks, &RunOptions::new()).await;
    assert!(matches!(failed, Err(Error::Unavailable(_))));
    let blocks = &session.partial_report().unwrap().blocks;
    let seen: Vec<_> = blocks.iter().map(|it| (it.status, &*it.stdout)).collect();
    assert_eq!(
        seen,
        [
            (Status::Exited, "a\n"),
            (Status::Crashed, "b\n"),
            (Status::Skipped, "")
        ]
    );
}
