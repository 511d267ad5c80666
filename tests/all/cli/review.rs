//! `--review`, and the flags that scope access or give input.

use std::{fs, io::Write, process::Stdio};

use super::{Ran, User, terminal::Terminal};
use crate::support::assert_has;

const EDIT: &str = "open('a.txt', 'w').write('new\\n')";

fn user() -> User {
    let user = User::new(&[]);
    fs::create_dir(user.path("repo")).unwrap();
    user.write("repo/a.txt", "old\n");
    user.write("edit.py", EDIT);
    user
}

#[test]
fn the_diff_is_shown_in_colour_and_applied_only_on_a_yes() {
    let user = user();
    for (answer, code, text) in [("n\n", 126, "old\n"), ("y\n", 0, "new\n")] {
        let mut terminal = Terminal::start(&user, r#"exec "$@" --review --work-dir repo edit.py"#);
        terminal.answer("Run block 1?", "y\n");
        terminal.answer("Commit these changes?", answer);
        assert_has(terminal.raw(), "\x1b[32m+new");
        assert_eq!(terminal.finish().0, code);
        assert_eq!(fs::read_to_string(user.path("repo/a.txt")).unwrap(), text);
    }
    assert_eq!(user.recorded("commit", "decider_kind"), ["human"; 2]);
    assert_has(user.fumehood(&["audit", "show", "--full"]).stdout, "│ +new");
    assert_eq!(user.temporary_files(), 0);
}

#[test]
fn json_has_the_changes() {
    let json = user()
        .run(&[
            "--yes",
            "--json",
            "--review",
            "--work-dir",
            "repo",
            "edit.py",
        ])
        .json();
    let change = &json["changes"][0];
    assert_eq!(
        [&change["path"], &change["kind"], &json["commit"]["status"]],
        ["a.txt", "modified", "committed"]
    );
    assert_has(
        change["diff"].as_str().unwrap(),
        "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n",
    );
}

#[test]
fn flags_and_the_file_scope_access() {
    let user = user();
    user.write("repo/.env", "");
    fs::create_dir(user.path("data")).unwrap();
    user.write(
        "scope.toml",
        "hide = ['.env']\nread_only = ['*.txt']\nmounts = ['data:/data:rw']",
    );
    let code =
        "import os; print(os.listdir(), os.access('a.txt', os.W_OK), os.access('/data', os.W_OK))";
    let flags = [
        "--hide",
        ".env",
        "--read-only",
        "*.txt",
        "--mount",
        "data:/data:rw",
    ];
    for settings in [&flags[..], &["--config", "scope.toml"]] {
        user.run(&[settings, &["--yes", "--work-dir", "repo", "-c", code]].concat())
            .assert(0, "['a.txt'] False True\n");
    }
}

#[test]
fn input_comes_from_a_file_or_a_pipe_and_is_never_dropped_silently() {
    let user = user();
    let code = "import sys; print(sys.stdin.read().split(), sys.argv[1:])";
    user.run(&[
        "--yes",
        "--stdin",
        "repo/a.txt",
        "-c",
        code,
        "--",
        "-v",
        "x",
    ])
    .assert(0, "['old'] ['-v', 'x']\n");
    let piped = |flags: &[&str]| -> Ran {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"1 2").unwrap();
        drop(writer);
        user.run_command(&[flags, &["--yes", "-c", code]].concat())
            .stdin(Stdio::from(reader))
            .output()
            .unwrap()
            .into()
    };
    piped(&["--stdin", "-"]).assert(0, "['1', '2'] []\n");
    assert_has(piped(&[]).stderr, "pass it on with `--stdin -`");
    user.run(&["--yes", "--work-dir", "repo", "--", "edit.py"])
        .assert(0, "");
}
