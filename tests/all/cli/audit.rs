use std::{fs, time::Duration};

use serde_json::Value;

use super::{ON_HOST, User};
use crate::support::assert_has;

#[test]
fn show_lists_what_ran_and_keeps_it_as_text() {
    let user = User::new(ON_HOST);
    user.run(&["--yes", "-c", "print('first') # \x1b[2J\nprint(2 + 3)"]);
    user.run(&["-c", "print('second')"]);
    let shown = user.fumehood(&["audit", "show"]).stdout;
    let line = |code| shown.lines().find(|line| line.contains(code)).unwrap();
    for part in [
        "local (HOST)",
        "approved (standing)",
        "exited 0",
        "⟨U+001B⟩",
    ] {
        assert_has(line("first"), part);
    }
    assert_has(line("second"), "denied 126");
    let full = user.fumehood(&["audit", "show", "--full"]).stdout;
    assert_has(&full, "│ print(2 + 3)\n    > first\n    > 5\n");
    assert!(!full.contains('\x1b'));
}

#[test]
fn verify_tells_a_sound_log_from_a_changed_one_and_a_missing_one() {
    let user = User::new(ON_HOST);
    assert_eq!(user.fumehood(&["audit", "verify"]).code, 2);
    for code in ["print('one')", "print('two')"] {
        user.run(&["--yes", "-c", code]);
    }
    let sound = user.fumehood(&["audit", "verify"]);
    assert_eq!(sound.code, 0);
    assert_has(sound.stdout, "4 records");

    let text = fs::read_to_string(user.log()).unwrap();
    user.write(
        "changed.jsonl",
        text.replacen("print('one')", "print('uno')", 1),
    );
    for command in ["verify", "show"] {
        let broken = user.fumehood(&["audit", command, "changed.jsonl"]);
        assert_eq!(broken.code, 1);
        assert_has(broken.stderr, "line 1 of");
        assert_eq!(broken.stdout.contains("two"), command == "show");
    }
}

fn show_json(user: &User, flags: &[&str]) -> Vec<Value> {
    let ran = user.fumehood(&[&["audit", "show", "--json", "--audit-log", "log"], flags].concat());
    assert_eq!(ran.code, 0, "{ran:?}");
    assert!(!ran.stdout.contains(|c: char| c.is_control() && c != '\n'));
    let parse = |line| serde_json::from_str(line).unwrap();
    ran.stdout.lines().map(parse).collect()
}

#[test]
fn show_filters_by_session_status_and_time() {
    let user = User::new(ON_HOST);
    let run = |flags: &[&str]| user.run(&[&["--audit-log", "log", "--lang", "sh"], flags].concat());
    run(&["--yes", "-c", "echo a # \u{9b}"]);
    run(&["--yes", "-c", "exit 3"]);
    run(&["-c", "echo c"]);
    let all = show_json(&user, &[]);
    assert_eq!(
        all.iter().map(|it| &it["event"]).collect::<Vec<_>>(),
        ["block", "block", "alert", "block"]
    );
    for (field, value) in [
        ("code", "echo a # \u{9b}"),
        ("decision", "approved"),
        ("status", "exited"),
        ("output", "a\n"),
    ] {
        assert_eq!(all[0][field], value);
    }

    let text = |index: usize, field: &str| all[index][field].as_str().unwrap();
    let second = humantime::parse_rfc3339(text(1, "time")).unwrap();
    let in_delhi = humantime::format_rfc3339_micros(second + Duration::from_mins(330));
    let in_delhi = in_delhi.to_string().replace('Z', "+05:30");
    for (flags, expected) in [
        (&["--session", &text(1, "session")[..8]][..], &[1][..]),
        (
            &[
                "--session",
                text(0, "session"),
                "--session",
                text(3, "session"),
            ],
            &[0, 2, 3],
        ),
        (&["--status", "denied"], &[3]),
        (&["--status", "failed"], &[1, 3]),
        (&["--status", "exited,timeout"], &[0, 1]),
        (&["--since", text(1, "time")], &[1, 2, 3]),
        (&["--until", &in_delhi], &[0]),
        (&["--since", "2h", "--status", "exited"], &[0, 1]),
        (&["--until", "2h"], &[]),
        (
            &["--since", "2001-02-03", "--until", "2001-02-03 04:05"],
            &[],
        ),
    ] {
        let expected: Vec<_> = expected.iter().map(|&index| all[index].clone()).collect();
        assert_eq!(show_json(&user, flags), expected, "{flags:?}");
        let table = user.fumehood(&[&["audit", "show", "log"], flags].concat());
        assert_eq!(table.stdout.lines().count(), 1 + expected.len());
    }
    for (flags, cause) in [
        (["--status", "lost"], "possible values"),
        (["--since", "March"], "give a date"),
    ] {
        let refused = user.fumehood(&[&["audit", "show", "log"][..], &flags].concat());
        assert_eq!(refused.code, 2);
        assert_has(refused.stderr, cause);
    }
}

#[test]
fn verify_takes_the_flags_of_run_and_answers_in_json() {
    let user = User::new(ON_HOST);
    user.write("f.toml", "audit.path = 'elsewhere'");
    let flags = ["--config", "f.toml", "--audit-log", "log", "--json"];
    user.run(&[&flags[..], &["--yes", "-c", "pass"]].concat());
    let verify = || user.fumehood(&[&["audit", "verify"][..], &flags].concat());
    assert_eq!(verify().json()["records"], 2);
    let text = fs::read_to_string(user.path("log")).unwrap();
    user.write("log", text.replace("pass", "fail"));
    let broken = verify();
    assert_eq!(broken.code, 1);
    assert_eq!(broken.json()["error"]["kind"], "broken_chain");
}

#[test]
fn the_default_log_is_in_the_state_directory() {
    for state in [None, Some(""), Some("relative")] {
        let user = User::new(ON_HOST);
        let mut command = user.run_command(&["-c", "pass"]);
        command
            .env("HOME", user.path("home"))
            .env_remove("XDG_STATE_HOME");
        command
            .envs(state.map(|it| ("XDG_STATE_HOME", it)))
            .output()
            .unwrap();
        assert!(user.path("home/.local/state/fumehood/audit.jsonl").exists());
    }
}
