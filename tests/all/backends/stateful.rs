//! Stateful mode, on every backend that has all of it.

use std::time::Duration;

use fumehood::{Block, CancellationToken, Language, RunOptions, Session, SessionOptions, Status};

use super::{
    places::{Place, on_every_notebook},
    rig::{Rig, bash, eventually, json_lines, printed, python},
};

on_every_notebook! {
    variables_imports_and_open_files_last
    a_last_expression_is_shown
    top_level_await_works
    an_error_or_an_exit_keeps_the_state
    an_exit_with_a_message_is_a_failure_as_in_a_script
    a_cell_that_breaks_its_streams_harms_no_other
    a_timeout_keeps_the_state
    a_cancelled_block_keeps_the_state
    a_block_that_will_not_stop_loses_the_state_and_says_so
    the_end_of_the_interpreter_is_reported
    the_block_after_a_dropped_run_reports_the_loss
    shell_blocks_run_beside_the_interpreter
    children_end_with_their_block
    threads_last
    rich_results_come_back_typed_and_are_recorded
    a_form_that_raises_is_left_out_and_the_cell_goes_on
    artifacts_past_the_limit_are_left_out
    a_restart_clears_the_state
}

const SHORT: &str = "[limits]\ntimeout = '3s'";

/// A stateful session in which `x` is 41.
pub async fn open(place: Place, settings: &str) -> (Rig, Session) {
    let rig = Rig::new(place, settings);
    let options = SessionOptions::new()
        .stateful(true)
        .work_dir(rig.work_dir());
    let mut session = rig.dispatcher.session_with(options).unwrap();
    assert_eq!(printed(python(&mut session, "x = 41").await), "");
    (rig, session)
}

pub async fn assert_kept(session: &mut Session) {
    let outcome = python(session, "x + 1").await;
    assert!(!outcome.state_lost, "{outcome:#?}");
    assert_eq!(printed(outcome), "42\n");
}

async fn variables_imports_and_open_files_last(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let first = "import os, sqlite3\ndb = sqlite3.connect('d.db')\ndb.execute('create table t(n)')\n\
        log = open('log', 'w')\nos.mkdir('sub')\nos.chdir('sub')\nos.environ['KEPT'] = 'yes'";
    printed(python(&mut session, first).await);
    let second = "log.write('late'); log.flush()\nprint(db.execute('select count(*) from t').fetchone())\n\
        os.system('basename $(pwd); echo $KEPT');";
    let outcome = python(&mut session, second).await;
    assert_eq!(outcome.files, ["log"]);
    assert_eq!(printed(outcome), "(0,)\nsub\nyes\n");
    assert_eq!(session.download("log").await.unwrap(), b"late");
}

async fn a_last_expression_is_shown(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    for (code, shown) in [
        ("1\nprint('é')\n'two'", "é\n'two'\n"),
        ("_ * 2", "'twotwo'\n"),
        ("None", ""),
        ("'é';", ""),
        ("# nothing", ""),
        ("print(1); display(x); print(3)", "1\n41\n3\n"),
    ] {
        assert_eq!(printed(python(&mut session, code).await), shown, "{code}");
    }
}

async fn top_level_await_works(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let first = "import asyncio\nqueue = asyncio.Queue()\nawait asyncio.sleep(0)\ntask = asyncio.ensure_future(queue.get())";
    printed(python(&mut session, first).await);
    let second = "await queue.put(x)\nawait task";
    assert_eq!(printed(python(&mut session, second).await), "41\n");
}

async fn an_error_or_an_exit_keeps_the_state(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    printed(python(&mut session, "def halve(n):\n    return n / 0").await);
    let failed = python(&mut session, "y = 1\nhalve(y)").await;
    assert_eq!((failed.exit_code, failed.state_lost), (Some(1), false));
    for part in ["return n / 0", "halve(y)", "ZeroDivisionError"] {
        assert!(failed.stderr.contains(part), "{}", failed.stderr);
    }
    assert!(
        !failed.stderr.contains("notebook") && !failed.stderr.contains('\x1b'),
        "{}",
        failed.stderr
    );
    let invalid = python(&mut session, "def (").await;
    assert!(
        invalid.exit_code == Some(1) && invalid.stderr.contains("SyntaxError"),
        "{invalid:#?}"
    );
    for (code, status) in [("import sys\nsys.exit(y + 2)", 3), ("exit()", 0)] {
        let exited = python(&mut session, code).await;
        assert_eq!(
            (exited.exit_code, exited.output.as_str()),
            (Some(status), "")
        );
    }
    assert_kept(&mut session).await;
}

async fn an_exit_with_a_message_is_a_failure_as_in_a_script(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    for (argument, code, message) in [
        ("'3'", 1, "3\n"),
        ("'None'", 1, "None\n"),
        ("''", 1, "\n"),
        ("2.0", 1, "2.0\n"),
        ("True", 1, ""),
        ("258", 2, ""),
    ] {
        let exited = python(&mut session, &format!("raise SystemExit({argument})")).await;
        assert_eq!((exited.exit_code, &*exited.stderr), (Some(code), message));
    }
}

async fn a_cell_that_breaks_its_streams_harms_no_other(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    printed(python(&mut session, "import os, sys").await);
    for (code, status) in [
        ("sys.stdout.close()", 0),
        ("sys.stdout.close(); print(1)", 1),
        ("sys.stderr.close(); 1 / 0", 1),
        ("sys.stdout.detach();", 0),
        ("sys.stdout = sys.stderr = object()", 0),
        ("with open('log', 'w') as sys.stdout: print(1)", 0),
        ("os.close(1); os.close(2)", 0),
    ] {
        let broken = python(&mut session, code).await;
        assert_eq!(broken.exit_code, Some(status), "{code}: {broken:#?}");
        assert_eq!(broken.stderr.contains("Error"), status == 1, "{broken:#?}");
        let next = python(&mut session, "print(x); print(x, file=sys.stderr)").await;
        assert_eq!((&*next.stdout, &*next.stderr), ("41\n", "41\n"), "{code}");
    }
}

async fn a_timeout_keeps_the_state(place: Place) {
    let (_rig, mut session) = open(place, SHORT).await;
    printed(python(&mut session, "import asyncio, subprocess, time").await);
    for wait in [
        "while True: pass",
        "time.sleep(99)",
        "await asyncio.sleep(99)",
        "subprocess.run(['sleep', '99'])",
    ] {
        let outcome = python(&mut session, &format!("print('before')\n{wait}")).await;
        assert_eq!(
            (outcome.status, outcome.state_lost),
            (Status::Timeout, false),
            "{wait}: {outcome:#?}"
        );
        assert!(outcome.stdout.starts_with("before\n"), "{outcome:#?}");
        assert_kept(&mut session).await;
    }
}

async fn a_cancelled_block_keeps_the_state(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let token = CancellationToken::new();
    let options = RunOptions::new()
        .cancel(token.clone())
        .on_output(move |_, _| token.cancel());
    let block = Block::new(Language::Python, "print('started')\nwhile True: pass");
    let outcome = session.run_with(block, &options).await.unwrap();
    assert_eq!(
        (outcome.status, outcome.state_lost),
        (Status::Cancelled, false)
    );
    assert_kept(&mut session).await;
}

async fn a_block_that_will_not_stop_loses_the_state_and_says_so(place: Place) {
    let (_rig, mut session) = open(place, SHORT).await;
    let code = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nprint('deaf')\nwhile True: pass";
    let outcome = python(&mut session, code).await;
    assert_eq!(
        (outcome.status, outcome.state_lost, &*outcome.stdout),
        (Status::Timeout, true, "deaf\n")
    );
    assert!(outcome.output.contains("variables and imports are lost"));
    let next = python(&mut session, "'x' in globals()").await;
    assert!(!next.state_lost);
    assert_eq!(printed(next), "False\n");
}

async fn the_end_of_the_interpreter_is_reported(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let outcome = python(&mut session, "import os\nos._exit(7)").await;
    assert_eq!(
        (outcome.exit_code, outcome.state_lost),
        (Some(7), true),
        "{outcome:#?}"
    );
    assert_eq!(
        printed(python(&mut session, "'x' in globals()").await),
        "False\n"
    );
}

async fn the_block_after_a_dropped_run_reports_the_loss(place: Place) {
    let (rig, mut session) = open(place, "").await;
    let started = rig.work_dir().join("started");
    tokio::select! {
        outcome = python(&mut session, "open('started', 'w').close()\nwhile True: pass") => panic!("{outcome:#?}"),
        () = eventually("the block starts", || started.exists()) => {}
    }
    let next = python(&mut session, "'x' in globals()").await;
    assert!(
        next.state_lost && next.output.contains("before this block"),
        "{next:#?}"
    );
    assert_eq!(printed(next), "False\n");
}

async fn shell_blocks_run_beside_the_interpreter(place: Place) {
    let (_rig, mut session) = open(place, SHORT).await;
    printed(
        python(
            &mut session,
            "log = open('log', 'a', buffering=1)\nlog.write('1\\n');",
        )
        .await,
    );
    let shell = bash(
        &mut session,
        "echo 2 >>log; echo 'n = 5' >made.py; echo out; echo err >&2; exit 4",
    )
    .await;
    assert_eq!(
        (shell.exit_code, &*shell.stdout, &*shell.stderr),
        (Some(4), "out\n", "err\n")
    );
    assert_eq!(shell.files, ["log", "made.py"]);
    let slow = bash(&mut session, "sleep 99").await;
    assert_eq!((slow.status, slow.state_lost), (Status::Timeout, false));
    let code = "import made\nlog.write('3\\n')\nmade.n, open('log').read()";
    assert_eq!(
        printed(python(&mut session, code).await),
        "(5, '1\\n2\\n3\\n')\n"
    );
}

async fn children_end_with_their_block(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    printed(
        python(
            &mut session,
            "import subprocess\nchild = subprocess.Popen(['sleep', '99'])",
        )
        .await,
    );
    assert_eq!(printed(python(&mut session, "child.wait()").await), "-9\n");
}

async fn threads_last(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let first = "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(2)\nsum(pool.map(abs, [-1, -2]))";
    assert_eq!(printed(python(&mut session, first).await), "3\n");
    let counter = "import threading, time\nticks = 0\ndef tick():\n    global ticks\n    while True:\n        ticks += 1\n        time.sleep(0.01)\n\
        threading.Thread(target=tick, daemon=True).start()\nbegan = time.time()";
    printed(python(&mut session, counter).await);
    tokio::time::sleep(Duration::from_secs(3)).await;
    // They stand still between blocks.
    let second = "ticks < (time.time() - began - 2) * 100, pool.submit(abs, -x).result()";
    assert_eq!(printed(python(&mut session, second).await), "(True, 41)\n");
}

const RICH: &str = r"
class Rich:
    def __init__(self, padding=0): self.padding = padding
    def __repr__(self): return 'rich'
    def _repr_png_(self): return b'\x89PNG\r\n\x1a\n' + bytes(self.padding)
    def _repr_svg_(self): return '<svg/>'
class Page:
    def __repr__(self): return 'page'
    def _repr_mimebundle_(self, **_): return {'text/html': '<b>é</b>', 'application/json': {'a': 1}, 'other/type': 'x'}
";

async fn rich_results_come_back_typed_and_are_recorded(place: Place) {
    let (rig, mut session) = open(place, "").await;
    printed(python(&mut session, RICH).await);
    let outcome = python(&mut session, "display(Rich())\nPage()").await;
    let got: Vec<_> = outcome
        .artifacts
        .iter()
        .map(|it| (&*it.media_type, &*it.data))
        .collect();
    let expected: [(_, &[u8]); 4] = [
        ("image/png", b"\x89PNG\r\n\x1a\n"),
        ("image/svg+xml", b"<svg/>"),
        ("text/html", "<b>é</b>".as_bytes()),
        ("application/json", br#"{"a": 1}"#),
    ];
    assert_eq!(got, expected, "{outcome:#?}");
    assert_eq!(outcome.stdout, "rich\npage\n");

    let json = serde_json::to_value(&outcome).unwrap();
    assert_eq!(json["artifacts"][0]["data"], "iVBORw0KGgo=");
    assert_eq!(json["artifacts"][1]["encoding"], "utf-8");
    assert_eq!(
        serde_json::from_value::<fumehood::Outcome>(json).unwrap(),
        outcome
    );
    let record = json_lines(&rig.log()).pop().unwrap();
    assert_eq!(record["artifacts"][1]["bytes"], 6);
    assert_eq!(rig.intents()[0]["stateful"], true);
    assert!(python(&mut session, "x").await.artifacts.is_empty());
}

async fn a_form_that_raises_is_left_out_and_the_cell_goes_on(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let code = "class Half:\n    def __repr__(self): return 'half'\n    def _repr_html_(self): raise KeyError('no page')\n    \
        def _repr_json_(self): return {'set': object()}\n    def _repr_markdown_(self): return '*half*'\n\
        display(Half()); print('on')\nHalf()";
    let outcome = python(&mut session, code).await;
    let texts: Vec<_> = outcome.artifacts.iter().map(|it| it.text()).collect();
    assert_eq!(texts, [Some("*half*"); 2], "{outcome:#?}");
    assert!(outcome.stderr.contains("left out: KeyError: 'no page'"));
    assert_eq!(printed(outcome), "half\non\nhalf\n");
    let no_text = "class Mute:\n    def __repr__(self): return 1 / 0\nMute()";
    assert_eq!(python(&mut session, no_text).await.exit_code, Some(1));
}

async fn artifacts_past_the_limit_are_left_out(place: Place) {
    let (_rig, mut session) = open(place, "[limits]\nmax_artifacts = '1KiB'").await;
    printed(python(&mut session, RICH).await);
    for (code, kept, advice) in [
        ("display(Rich(600), Rich(600))", 3, "1.0 KiB in all"),
        ("Rich(3_000_000)", 1, "1.0 KiB in all"),
        ("for _ in range(40): display(Rich())", 64, "may return 64"),
        (
            "display({'image/png': b'text'}, raw=True)",
            0,
            "not valid image/png",
        ),
    ] {
        let outcome = python(&mut session, code).await;
        assert_eq!(
            (outcome.exit_code, outcome.artifacts.len()),
            (Some(0), kept),
            "{code}: {outcome:#?}"
        );
        assert!(
            outcome.output.contains(advice),
            "{code}: {}",
            outcome.output
        );
    }
}

async fn a_restart_clears_the_state(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    session.restart().await.unwrap();
    assert_eq!(
        printed(python(&mut session, "'x' in globals()").await),
        "False\n"
    );
    assert!(session.describe().await.unwrap().contains("stateful"));
}
