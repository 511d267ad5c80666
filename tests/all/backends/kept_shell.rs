//! Sessions that keep their shell.

use std::{fs, time::Duration};

use fumehood::{Block, Error, Language, RunOptions, Session, SessionOptions, Status};

use super::{
    places::{Place, on_wasm_and_docker},
    rig::{Rig, backend, bash, eventually, printed, python},
};

on_wasm_and_docker! {
    the_shells_state_lasts
    what_ends_a_script_ends_only_its_block
    traps_and_redirections_belong_to_their_block
    jobs_can_be_listed_awaited_and_killed_later
    a_server_answers_later_shell_and_python_blocks
    jobs_stand_still_between_blocks
    what_python_leaves_running_is_a_job_too
    a_timeout_spares_the_new_children_of_an_earlier_job
    a_timeout_ends_its_own_processes_and_keeps_the_rest
    a_lost_shell_is_reported
    a_notebook_and_a_shell_are_kept_side_by_side
    a_restart_ends_the_shell_and_its_jobs
}

const STATE: &str = "mkdir -p a/b; cd a; export STAGE=test; count=3; declare -A ages=([ann]=30); umask 027\n\
    greet() { echo \"hi $1\"; }; alias hello='greet you'; shopt -s nullglob; set -o pipefail";

/// A session whose shell has run [`STATE`].
async fn open(place: Place, settings: &str, stateful: bool) -> (Rig, Session) {
    let rig = Rig::new(
        place,
        &format!("[budget]\nconsecutive_failures = 99\n{settings}"),
    );
    let options = SessionOptions::new().keep_shell(true).stateful(stateful);
    let options = options.work_dir(rig.work_dir());
    let mut session = rig.dispatcher.session_with(options).unwrap();
    assert_eq!(printed(bash(&mut session, STATE).await), "");
    (rig, session)
}

async fn assert_kept(session: &mut Session) {
    let look = "false | true\necho $? ${PWD##*/} $(printenv STAGE) $count ${ages[ann]} $(umask) none* $unset\nhello";
    let outcome = bash(session, look).await;
    assert!(!outcome.state_lost, "{outcome:#?}");
    assert_eq!(printed(outcome), "1 a test 3 30 0027\nhi you\n");
}

async fn the_shells_state_lasts(place: Place) {
    let (rig, mut session) = open(place, "", false).await;
    assert_kept(&mut session).await;
    let script =
        "# filename: main.sh\n[[ $0 == \"${BASH_SOURCE[0]}\" ]] && echo ${0##*/} $LINENO $count";
    assert_eq!(printed(bash(&mut session, script).await), "main.sh 2 3\n");
    let fresh = "import os\nprint(os.path.isdir('a'), os.environ.get('STAGE'))";
    assert_eq!(printed(python(&mut session, fresh).await), "True None\n");

    assert_eq!(rig.intents()[0]["keep_shell"], true);
    let block = Block::new(Language::Python, "pass");
    let request = session.preview(&block, &RunOptions::new()).unwrap();
    assert!(request.keep_shell && request.prompt().contains("background jobs"));
}

async fn what_ends_a_script_ends_only_its_block(place: Place) {
    let (_rig, mut session) = open(place, "", false).await;
    for (code, status) in [
        ("exit 3", 3),
        ("die() { exit 4; }; for i in 1 2; do eval die >log; done", 4),
        ("set -e; step() { local count=0; false; }; step", 1),
        (
            "a() { local count=0; b; }; b() { local count; exit 5; }; a",
            5,
        ),
        ("set -u; echo $unset", 1),
        ("set -e; cd missing", 1),
        ("while read -r line; do exit 6; done <<<text", 6),
        ("echo 'exit 7' >part.sh; . part.sh", 7),
        ("echo 'unclosed", 2),
        (": ${unset:?is needed}", 1),
        ("if then", 2),
        ("set -euo pipefail; exit", 0),
    ] {
        let outcome = bash(&mut session, &format!("echo before\n{code}\necho after")).await;
        let got = (outcome.exit_code, &*outcome.stdout, outcome.state_lost);
        assert_eq!(got, (Some(status), "before\n", false), "{outcome:#?}");
        assert_kept(&mut session).await;
    }
    printed(bash(&mut session, "set -eu").await);
    assert_kept(&mut session).await;
}

async fn traps_and_redirections_belong_to_their_block(place: Place) {
    let (_rig, mut session) = open(place, "", false).await;
    for (code, status, shown) in [
        ("trap 'echo bye $?' EXIT; echo hi; exit 5", 5, "hi\nbye 5\n"),
        ("trap 'echo bye; exit 6' EXIT", 6, "bye\n"),
        ("trap 'exit 7' ERR; trap 'echo bye' EXIT", 0, "bye\n"),
        (
            "f() { local count=9; trap 'echo $count; exit 2' EXIT; exit; }; f",
            2,
            "9\n",
        ),
        ("exec >log 2>&1; echo hidden", 0, ""),
        ("exec <&- >&-; exit 2", 2, ""),
    ] {
        let outcome = bash(&mut session, code).await;
        assert_eq!((outcome.exit_code, &*outcome.stdout), (Some(status), shown));
        assert_kept(&mut session).await;
    }
}

async fn jobs_can_be_listed_awaited_and_killed_later(place: Place) {
    let (_rig, mut session) = open(place, "", false).await;
    let start = "sleep 99 &\nfirst=$!\n(until [ -e go ]; do sleep 0.01; done; echo late; exit 7) &";
    assert_eq!(printed(bash(&mut session, start).await), "");
    let outcome = bash(&mut session, "jobs -rp | wc -l; touch go; wait $!; echo $?").await;
    assert_eq!(printed(outcome), "2\nlate\n7\n");
    let outcome = bash(&mut session, "kill %1; wait $first; echo $?").await;
    assert_eq!(printed(outcome), "143\n");
}

async fn a_server_answers_later_shell_and_python_blocks(place: Place) {
    let (_rig, mut session) = open(place, "", false).await;
    let start = "echo served >page; python3 -um http.server 8123 --bind 127.0.0.1 >log 2>&1 &\n\
        until grep -qs Serving log; do sleep 0.05; done; exit";
    printed(bash(&mut session, start).await);
    let fetch =
        "import urllib.request as web; print(web.urlopen('http://127.0.0.1:8123/page').read())";
    assert_eq!(printed(python(&mut session, fetch).await), "b'served\\n'\n");
    let outcome = bash(&mut session, &format!("python3 -c \"{fetch}\"")).await;
    assert_eq!(printed(outcome), "b'served\\n'\n");
}

async fn jobs_stand_still_between_blocks(place: Place) {
    let (rig, mut session) = open(place, "", false).await;
    let ticks = || fs::read(rig.work_dir().join("a/ticks")).unwrap().len();
    let start =
        "while :; do echo >>ticks; sleep 0.01; done &\nuntil [ -s ticks ]; do sleep 0.01; done";
    printed(bash(&mut session, start).await);
    let before = ticks();
    tokio::time::sleep(Duration::from_millis(500)).await;
    session.download("a/ticks").await.unwrap();
    assert_eq!(ticks(), before);
    let wait =
        format!("import os, time\nwhile os.path.getsize('a/ticks') == {before}: time.sleep(0.01)");
    assert_eq!(python(&mut session, &wait).await.files, ["a/ticks"]);
}

async fn a_timeout_ends_its_own_processes_and_keeps_the_rest(place: Place) {
    let (_rig, mut session) = open(place, "[limits]\ntimeout = '3s'", false).await;
    printed(bash(&mut session, "sleep 99 & earlier=$!").await);
    for code in [
        "wait",
        "while :; do :; done",
        "sleep 98 & own=$!; sleep 97 | cat",
    ] {
        let outcome = bash(&mut session, &format!("{code}\necho after")).await;
        let got = (outcome.status, &*outcome.stdout, outcome.state_lost);
        assert_eq!(got, (Status::Timeout, "", false), "{outcome:#?}");
        assert_kept(&mut session).await;
    }
    let look = "kill -0 $earlier && ! kill -0 $own";
    printed(bash(&mut session, look).await);
}

async fn what_python_leaves_running_is_a_job_too(place: Place) {
    let rig = Rig::new(place, "");
    let options = SessionOptions::new().keep_shell(true);
    let mut session = rig.dispatcher.session_with(options).unwrap();
    let start = "import subprocess\n\
        subprocess.Popen('until [ -e go ]; do sleep 0.01; done; echo late >said', shell=True)";
    assert_eq!(python(&mut session, start).await.output, "");
    let collect = "touch go; until [ -s said ]; do sleep 0.01; done; cat said";
    assert_eq!(printed(bash(&mut session, collect).await), "late\n");
}

async fn a_timeout_spares_the_new_children_of_an_earlier_job(place: Place) {
    let (_rig, mut session) = open(place, "[limits]\ntimeout = '3s'", false).await;
    let start = "(until [ -e go ]; do sleep 0.01; done; sleep 99 & echo $! >child; wait) &";
    printed(bash(&mut session, start).await);
    let waited = bash(&mut session, "touch go; wait").await;
    assert_eq!(waited.status, Status::Timeout);
    printed(bash(&mut session, "kill $(cat child)").await);
}

async fn a_lost_shell_is_reported(place: Place) {
    let (rig, mut session) = open(place, "", false).await;
    let killed = bash(&mut session, "kill -KILL $$").await;
    assert_eq!((killed.exit_code, killed.state_lost), (Some(137), true));
    assert!(killed.output.contains("The shell was restarted"));
    let next = bash(&mut session, "echo \"[$count]\"; count=1").await;
    assert!(!next.state_lost);
    assert_eq!(printed(next), "[]\n");

    let started = rig.work_dir().join("started");
    tokio::select! {
        outcome = bash(&mut session, "touch started; sleep 99") => panic!("{outcome:#?}"),
        () = eventually("the block starts", || started.exists()) => {}
    }
    let next = bash(&mut session, "echo \"[$count]\"").await;
    assert!(next.state_lost && next.output.contains("before this block"));
    assert_eq!(printed(next), "[]\n");
}

async fn a_notebook_and_a_shell_are_kept_side_by_side(place: Place) {
    let (_rig, mut session) = open(place, "", true).await;
    let first = "import subprocess\nchild = subprocess.Popen(['sleep', '99'])";
    printed(python(&mut session, first).await);
    printed(bash(&mut session, "sleep 99 &").await);
    let outcome = python(&mut session, "print(child.poll())").await;
    assert_eq!(printed(outcome), "None\n");
    printed(bash(&mut session, "kill $!").await);
    assert_kept(&mut session).await;
}

async fn a_restart_ends_the_shell_and_its_jobs(place: Place) {
    let (_rig, mut session) = open(place, "", false).await;
    printed(bash(&mut session, "sleep 99 &").await);
    session.restart().await.unwrap();
    let outcome = bash(&mut session, "echo \"[$count]\"; ls; pgrep sleep; jobs").await;
    assert!(!outcome.state_lost);
    assert_eq!(printed(outcome), "[]\na\n");
}

#[tokio::test]
async fn on_wasm_jobs_and_variables_outlast_exit_and_exec() {
    let (_rig, mut session) = open(backend("wasm", ""), "", false).await;
    let leave = "sleep 99 & leave() { local count=0; exit 2; }; leave";
    assert_eq!(bash(&mut session, leave).await.exit_code, Some(2));
    let replaced = bash(&mut session, "exec sh -c 'exit 8'; echo after").await;
    assert_eq!((replaced.exit_code, &*replaced.output), (Some(8), ""));
    let code = "kill %1; wait $!; echo $?; echo 'exit 9' >plain; chmod +x plain; ./plain; echo $?";
    assert_eq!(printed(bash(&mut session, code).await), "143\n9\n");
    assert_kept(&mut session).await;
}

#[tokio::test]
async fn on_wasm_output_through_tee_arrives_with_its_block() {
    let (_rig, mut session) = open(backend("wasm", ""), "", false).await;
    let outcome = bash(&mut session, "exec > >(tee log) 2>&1; echo copied").await;
    assert_eq!(printed(outcome), "copied\n");
    assert_kept(&mut session).await;
}

#[tokio::test]
async fn on_wasm_a_fork_has_the_notebook_and_is_told_that_it_has_no_shell() {
    let (_rig, mut session) = open(backend("wasm", ""), "", true).await;
    printed(bash(&mut session, "sleep 99 &").await);
    printed(python(&mut session, "x = 41").await);
    let mut copy = session.fork().await.unwrap();
    assert_eq!(printed(python(&mut copy, "x").await), "41\n");
    let outcome = bash(&mut copy, "echo \"[$count]\"; pgrep sleep; ls").await;
    assert!(outcome.state_lost);
    assert_eq!(printed(outcome), "[]\na\n");
    printed(bash(&mut session, "kill $!").await);
    assert_kept(&mut session).await;
}

#[tokio::test]
async fn no_shell_is_kept_unasked_and_the_host_refuses_to_keep_one() {
    let rig = Rig::new(backend("wasm", ""), "");
    let mut session = rig.session();
    printed(bash(&mut session, "count=3").await);
    assert_eq!(printed(bash(&mut session, "echo $count").await), "\n");
    assert!(rig.intents()[0].get("keep_shell").is_none());

    let host = Rig::new(backend("local", ""), "").dispatcher;
    let error = (host.session_with(SessionOptions::new().keep_shell(true))).unwrap_err();
    assert!(matches!(&error, Error::Config(why) if why.contains("cannot keep a shell")));
}
