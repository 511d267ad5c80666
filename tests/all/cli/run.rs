use std::fs::File;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{BINARY, ON_HOST, Ran, User};
use crate::support::assert_has;

#[test]
fn code_comes_from_a_reply_a_script_standard_input_or_a_flag() {
    let user = User::new(ON_HOST);
    user.write(
        "reply.md",
        "```sh\necho one > f\n```\n```py\nprint(open('f').read())\n```",
    );
    user.write("script.py", "\u{feff}print('```')\r\n");
    user.write("script.SH", "echo two\r\nexit 7\r\n");
    user.write("plain.txt", "echo three");
    user.run(&["--yes", "reply.md"]).assert(0, "one\n\n");
    user.run(&["--yes", "script.py"]).assert(0, "```\n");
    user.run(&["--yes", "script.SH"]).assert(7, "two\n");
    user.run(&["--yes", "--lang", "bash", "plain.txt"])
        .assert(0, "three\n");
    user.run(&["--yes", "-c", "-1; print(4)"]).assert(0, "4\n");
    for args in [&["--yes", "-"][..], &["--yes"]] {
        let stdin = File::open(user.path("reply.md")).unwrap();
        Ran::from(user.run_command(args).stdin(stdin).output().unwrap()).assert(0, "one\n\n");
    }
    assert_eq!(user.temporary_files(), 0);
}

#[test]
fn json_is_one_object_with_the_documented_fields() {
    let user = User::new(ON_HOST);
    user.write(
        "reply.md",
        "```bash\nprintf '\\302\\233'; echo e >&2; exit 3\n```\n```py\n```",
    );
    let ran = user.run(&["--yes", "--json", "reply.md"]);
    let result = ran.json();
    assert!(!ran.stdout.trim_end().contains(char::is_control));
    assert_eq!((ran.code, &result["exit_code"]), (3, &json!(3)));
    assert_eq!(result["blocks"][0]["stdout"], "\u{9b}");
    assert_eq!(result["blocks"][0]["stderr"], "e\n");
    assert_has(&result["output"], "x9b");
    assert_eq!(
        result["blocks"][1],
        json!({"language": "python", "status": "skipped", "exit_code": null, "stdout": "", "stderr": "",
               "output": "", "message": null, "truncated": false, "duration_ms": 0.0, "fuel_used": 0,
               "peak_memory_bytes": 0, "files": [], "deleted": [], "files_truncated": false, "violations": [], "artifacts": [],
               "state_lost": false})
    );
}

#[test]
fn g1_with_no_terminal_and_no_yes_a_block_is_denied_even_if_standard_input_says_yes() {
    let user = User::new(ON_HOST);
    user.write("answers", "y\ny\n");
    let mut command = user.run_command(&["-c", "print(1)"]);
    let ran = Ran::from(
        command
            .stdin(File::open(user.path("answers")).unwrap())
            .output()
            .unwrap(),
    );
    ran.assert(126, "");
    assert_has(ran.stderr, "--yes");
    user.run(&["--yes", "-c", "print(1)"]).assert(0, "1\n");
    assert_eq!(user.recorded("intent", "decision"), ["denied", "approved"]);
    assert_eq!(
        user.recorded("intent", "decider_kind"),
        ["policy", "standing"]
    );
}

#[test]
fn nothing_to_run_or_no_way_to_run_it_exits_2_with_one_message() {
    let user = User::new(ON_HOST);
    user.write("prose.md", "No code here.");
    user.write("latin1.md", b"caf\xe9");
    user.write("bad.toml", "timeout = 5");
    for (args, kind, why) in [
        (&["prose.md"][..], "no_runnable_block", "no runnable block"),
        (&["missing.md"], "input", "missing.md"),
        (&["latin1.md"], "input", "line 1 is not valid UTF-8"),
        (&["/dev/zero"], "input", "2 MiB"),
        (&["-c1", "--lang", "ruby"], "unknown_language", "`ruby`"),
        (
            &["-c1", "--config", "bad.toml"],
            "config",
            "bad.toml: line 1",
        ),
        (&["-c1", "--timeout", "0"], "config", "timeout"),
        (
            &["-c1", "--work-dir", "prose.md"],
            "config",
            "work directory",
        ),
        (
            &["-c1", "--work-dir", "w", "--audit-log", "w/log"],
            "config",
            "inside the work directory",
        ),
        (
            &["-c1", "--audit-log", "prose.md/log"],
            "audit",
            "cannot write the audit log",
        ),
    ] {
        let ran = user.run(&[args, &["--yes"]].concat());
        ran.assert(2, "");
        assert_eq!(ran.stderr.lines().count(), 1, "{ran:?}");
        assert_has(&ran.stderr, why);
        let ran = user.run(&[args, &["--yes", "--json"]].concat());
        assert_eq!((ran.code, &ran.json()["error"]["kind"]), (2, &json!(kind)));
        assert_has(&ran.json()["error"]["message"], why);
    }
    let usage = user.run(&["--json", "--memory", "lots"]).json();
    assert_eq!(usage["error"]["kind"], "usage");
    assert!(user.recorded("intent", "code").is_empty());
    assert!(!user.path("w").exists());
}

#[test]
fn flags_override_the_configuration_file() {
    let user = User::new(ON_HOST);
    user.write(
        "f.toml",
        "allowed_sources = ['coder']\nenv = { A = 'file', B = 'file' }",
    );
    let args = [
        "--yes", "--config", "f.toml", "--env", "B=flag", "--env", "C", "--lang", "sh",
    ];
    let mut command = user.run_command(&args);
    command
        .args(["-c", "echo $A $B $C $D"])
        .envs([("C", "host"), ("D", "secret")]);
    Ran::from(command.output().unwrap()).assert(126, "");
    Ran::from(command.args(["--source", "coder"]).output().unwrap()).assert(0, "file flag host\n");
}

pub(super) fn a_signal_cancels_a_block_that_is_streaming(user: &User) {
    for signal in [Signal::INT, Signal::TERM] {
        let mut child = user.start_endless_block();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(125));
    }
    assert_eq!(user.recorded("result", "status"), ["cancelled"; 2]);
    assert_has(&user.recorded("result", "output")[0], "STARTED");
    assert_eq!(user.temporary_files(), 0);
}

#[test]
fn g10_a_signal_cancels_records_and_cleans_up() {
    a_signal_cancels_a_block_that_is_streaming(&User::new(ON_HOST));
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let user = User::new(ON_HOST);
    let mut command = user.run_command(&["--yes", "-c", "print(1)"]);
    let ran = Ran::from(
        command
            .stdout(File::create("/dev/full").unwrap())
            .output()
            .unwrap(),
    );
    assert_eq!(ran.code, 2);
    assert_has(ran.stderr, "cannot write the output");
}

#[test]
fn g11_json_says_which_blocks_ran_when_the_log_fills_in_mid_reply() {
    let user = User::new(ON_HOST);
    let long = format!("# {}", "x".repeat(40_000));
    for (second, statuses, account) in [
        (
            "seq 9000",
            ["exited", "exited", "skipped"],
            "the first 2 of 3 blocks ran",
        ),
        (
            "seq 9000; exit 3",
            ["exited", "exited", "skipped"],
            "the first 2 of 3 blocks ran",
        ),
        (
            &long,
            ["exited", "skipped", "skipped"],
            "only block 1 of 3 ran",
        ),
    ] {
        let blocks = ["echo one", second, "echo three"].map(|it| format!("```sh\n{it}\n```\n"));
        user.write("reply.md", blocks.concat());
        let mut command = user.program("prlimit");
        command.args([
            "--fsize=16000",
            BINARY,
            "run",
            "--yes",
            "--json",
            "reply.md",
        ]);
        let ran = Ran::from(command.args(ON_HOST).output().unwrap());
        let result = ran.json();
        assert_eq!((ran.code, &result["exit_code"]), (2, &json!(2)));
        assert_eq!(result["error"]["kind"], "audit");
        assert_has(&result["error"]["message"], account);
        assert_eq!(
            [0, 1, 2].map(|index| &result["blocks"][index]["status"]),
            statuses
        );
        assert_eq!(result["blocks"][0]["stdout"], "one\n");
    }
}
