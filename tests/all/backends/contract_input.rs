//! The cases of the contract that give one block input of its own.

use std::time::Duration;

use fumehood::{Block, Language, RunOptions, Status};

use super::{
    places::Place,
    rig::{Rig, bash, printed},
};

const AWKWARD: &str = "it's \"$(touch x)\" é\n-n";
const IN_PYTHON: &str = "import os, sys
print(sys.stdin.buffer.read().hex(), sys.argv[1:], ascii(os.environ.get('WORD')), os.path.basename(os.getcwd()) == 'a b')";
const IN_BASH: &str =
    r#"od -An -tx1; printf '[%s]' "$@" "${WORD-unset}"; [ "${PWD##*/}" = 'a b' ]; echo $?"#;

fn input() -> RunOptions {
    RunOptions::new()
        .stdin(*b"\0\xff\n")
        .args(["-x", "", "a=b *"])
        .env("WORD", AWKWARD)
        .cwd("a b")
}

/// Asserts that blocks get the input, and that the next ones do not.
async fn assert_input_arrives(session: &mut fumehood::Session) {
    printed(bash(session, "mkdir 'a b'; touch 'a b/kept'").await);
    let with_input = [
        "00ff0a ['-x', '', 'a=b *'] 'it\\'s \"$(touch x)\" \\xe9\\n-n' True\n".to_owned(),
        format!(" 00 ff 0a\n[-x][][a=b *][{AWKWARD}]0\n"),
    ];
    let without = [" [] None False\n".to_owned(), "[unset]1\n".to_owned()];
    for (options, expected) in [(input(), with_input), (RunOptions::new(), without)] {
        let blocks = [
            Block::new(Language::Python, IN_PYTHON),
            Block::new(Language::Bash, IN_BASH),
        ];
        for (block, expected) in blocks.into_iter().zip(expected) {
            assert_eq!(
                printed(session.run_with(block, &options).await.unwrap()),
                expected
            );
        }
    }
}

pub(super) async fn a_block_gets_its_input_and_the_next_does_not(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    assert_input_arrives(&mut session).await;
    let count = || Block::new(Language::Sh, "wc -c");
    let long = RunOptions::new().stdin(vec![b'x'; 300_000]);
    assert_eq!(
        printed(session.run_with(count(), &long).await.unwrap()),
        "300000\n"
    );
    let outcome = session
        .run_with(count(), &RunOptions::new().cwd("missing"))
        .await
        .unwrap();
    assert_eq!((outcome.exit_code, &*outcome.stdout), (Some(126), ""));
    assert!(outcome.output.contains("missing"), "{outcome:?}");
}

pub(super) async fn a_block_can_have_its_own_timeout(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let mut limits = session.limits().clone();
    limits.timeout = Duration::from_secs(1);
    let (block, options) = (
        Block::new(Language::Sh, "sleep 50"),
        RunOptions::new().limits(limits),
    );
    assert_eq!(
        session.run_with(block, &options).await.unwrap().status,
        Status::Timeout
    );
    printed(bash(&mut session, "sleep 1.5").await);
}

pub(super) async fn a_result_names_what_was_deleted(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    printed(bash(&mut session, "echo > a; echo > b; echo > c").await);
    let outcome = bash(
        &mut session,
        "rm a c; mv b moved; echo again > c; touch brief; rm brief",
    )
    .await;
    assert_eq!(outcome.deleted, ["a", "b"]);
    assert_eq!(outcome.files, ["c", "moved"]);
}

/// Only the wasm backend can give input to a process that is running already.
#[cfg(feature = "shell")]
#[tokio::test]
async fn a_cell_and_a_kept_shell_get_their_input_for_one_block() {
    let rig = Rig::new(super::rig::backend("wasm", ""), "");
    let options = fumehood::SessionOptions::new()
        .stateful(true)
        .keep_shell(true);
    assert_input_arrives(&mut rig.dispatcher.session_with(options).unwrap()).await;
}
