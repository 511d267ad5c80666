//! `fumehood batch`.

use std::{
    fs,
    process::{Child, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{BINARY, Ran, User};
use crate::support::{assert_has, wait_until};

const TO_FILE: [&str; 5] = ["batch", "in.jsonl", "--yes", "--output", "out.jsonl"];

fn lines(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|it| format!("{it}\n")).collect()
}

/// One field of each result.
fn column(results: &str, field: &str) -> Value {
    results
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()[field].take())
        .collect()
}

impl User {
    fn batch(&self, input: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
        self.write("in.jsonl", input);
        self.fumehood(&[&["batch", "in.jsonl"], flags].concat())
    }

    fn results(&self) -> String {
        fs::read_to_string(self.path("out.jsonl")).unwrap()
    }
}

#[test]
fn each_line_gets_a_fresh_session_and_its_result_in_order() {
    let user = User::new(&[]);
    let input = lines([
        json!({"id": "slow", "code": "import time; time.sleep(0.3); open('a', 'w'); print(1)"}),
        json!({"id": 2, "code": "cat - d/a b", "language": "bash", "stdin": "1", "files": {"d/a": "2", "b": {"base64": "Mw=="}}}),
        json!({"code": "import os; print(os.listdir()); exit(3)", "stdin": null}),
    ]) + r#"{"id": 123456789012345678901234567890, "code": ""}"#;
    let ran = user.batch(input, &["--yes", "--jobs", "3"]);
    assert_eq!((ran.code, &*ran.stderr), (0, "fumehood: 4 ran.\n"));
    assert_eq!(
        column(&ran.stdout, "stdout"),
        json!(["1\n", "123", "[]\n", ""])
    );
    assert_eq!(column(&ran.stdout, "exit_code"), json!([0, 0, 3, 0]));
    assert_eq!(
        column(&ran.stdout, "id").as_array().unwrap()[..3],
        [json!("slow"), json!(2), Value::Null]
    );
    assert_has(ran.stdout, r#""id":123456789012345678901234567890,"#);
    assert_eq!(
        (
            user.recorded("result", "status").len(),
            user.temporary_files()
        ),
        (4, 0)
    );
}

#[test]
fn a_bad_line_fails_alone_and_says_why() {
    let bad: [(&[u8], &str); 8] = [
        (b"{\"code\": ", "line 1 cannot be used"),
        (br#"["print(1)"]"#, "not a JSON object"),
        (br#"{"id": 7, "cod": "1"}"#, "unknown field `cod`"),
        (br#"{"code": "1", "language": "cobol"}"#, "unknown language"),
        (b"{\"code\": \"caf\xe9\"}", "not UTF-8"),
        (
            br#"{"code": "1", "files": {"../a": ""}}"#,
            "leaves the workspace",
        ),
        (br#"{"code": "1", "files": {"a": 1}}"#, "must be text"),
        (
            br#"{"code": "1", "files": {"a": {"base64": "?"}}}"#,
            "bad base64",
        ),
    ];
    let input = [&bad.map(|it| it.0)[..], &[br#"{"code": "print(1)"}"#]]
        .concat()
        .join(&b'\n');
    let ran = User::new(&[]).batch(input, &["--yes"]);
    let (errors, outputs) = (column(&ran.stdout, "error"), column(&ran.stdout, "output"));
    for (index, (_, why)) in bad.iter().enumerate() {
        assert_has(errors[index]["message"].as_str().unwrap(), why);
    }
    assert_eq!(
        (ran.code, &outputs[8], &column(&ran.stdout, "id")[2]),
        (1, &json!("1\n"), &json!(7))
    );
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_results() {
    let text = "\u{feff}{\"code\": \"print('é')\"}\r\n\r\n {\"code\": \"print(2)\"} \r\n\r\n";
    for input in [
        text.into(),
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    ] {
        let ran = User::new(&[]).batch(input, &["--yes"]);
        assert_eq!(
            (ran.code, column(&ran.stdout, "stdout")),
            (0, json!(["é\n", "2\n"]))
        );
    }
}

/// Starts a batch whose second block waits for the file `work/go`, and returns when all the others have ended.
fn start_with_a_straggler(user: &User) -> Child {
    let straggler = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint(1)";
    let code = |number| {
        if number == 1 {
            straggler.into()
        } else {
            format!("print({number})")
        }
    };
    user.write(
        "in.jsonl",
        lines((0..20).map(|number| json!({"code": code(number)}))),
    );
    let mut command = user.program(BINARY);
    let child = command
        .args(TO_FILE)
        .args(["--jobs", "2", "--work-dir", "work"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let count = |name| {
        fs::read_to_string(user.path(name))
            .unwrap_or_default()
            .matches('\n')
            .count()
    };
    wait_until("the other blocks' ends", || {
        count("out.jsonl") + count("out.jsonl.ahead") == 19
    });
    child
}

#[test]
fn an_interrupted_batch_resumes_and_runs_no_finished_block_again() {
    for (signal, code) in [(Signal::INT, Some(125)), (Signal::KILL, None)] {
        let user = User::new(&[]);
        let mut child = start_with_a_straggler(&user);
        assert_has(
            user.fumehood(&TO_FILE).stderr,
            "another batch is writing it",
        );
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), code);

        user.write("out.jsonl", user.results() + r#"{"line":2,"id":nu"#);
        user.write("work/go", "");
        let ran = user.fumehood(&[&TO_FILE[..], &["--work-dir", "work"]].concat());
        assert_eq!(
            (ran.code, &*ran.stderr),
            (0, "fumehood: 1 ran, 19 had run before.\n")
        );
        assert_eq!(
            column(&user.results(), "stdout"),
            Value::from_iter((0..20).map(|it| format!("{it}\n")))
        );
        assert_eq!(user.recorded("intent", "code").len(), 21);
        assert!(!user.path("out.jsonl.ahead").exists());
    }
}

#[test]
fn a_line_that_did_not_run_gets_another_turn() {
    let user = User::new(&[]);
    let input =
        |middle| format!("{{\"code\": \"print(1)\"}}\n{middle}\n{{\"code\": \"print(3)\"}}\n");
    assert_eq!(user.batch(input("{"), &["--output", "out.jsonl"]).code, 1);
    assert_eq!(
        column(&user.results(), "status"),
        json!(["denied", "rejected", "denied"])
    );
    assert_eq!(user.batch(input("{"), &TO_FILE[2..]).code, 1);
    assert_has(
        user.batch(input(r#"{"code": "print(2)"}"#), &TO_FILE[2..])
            .stderr,
        "1 ran, 2 had run before",
    );
    assert_eq!(
        column(&user.results(), "stdout"),
        json!(["1\n", "2\n", "3\n"])
    );
}

#[test]
fn a_bad_line_can_be_blanked() {
    let user = User::new(&[]);
    let input = |first| format!("{first}\n{{\"code\": \"print(2)\"}}\n");
    assert_eq!(user.batch(input("{"), &TO_FILE[2..]).code, 1);
    assert_has(
        user.batch(input(""), &TO_FILE[2..]).stderr,
        "0 ran, 1 had run before",
    );
    assert_eq!(column(&user.results(), "stdout"), json!(["2\n"]));
}

#[test]
fn an_output_file_that_is_not_this_batchs_is_left_alone() {
    let user = User::new(&[]);
    user.batch(r#"{"code": "print(1)"}"#, &TO_FILE[2..]);
    for (contents, why) in [
        (user.results(), "of other input"),
        ("notes".into(), "something other than"),
    ] {
        user.write("out.jsonl", &contents);
        let ran = user.batch(r#"{"code": "print(2)"}"#, &TO_FILE[2..]);
        assert_has(ran.stderr, why);
        assert_eq!((ran.code, user.results()), (2, contents));
    }
    assert_has(
        user.fumehood(&["batch", "in.jsonl", "--output", "in.jsonl"])
            .stderr,
        "it is the input",
    );
    assert_eq!(user.recorded("intent", "code").len(), 1);
}

#[test]
fn lines_cannot_put_files_in_a_directory_that_they_share() {
    let user = User::new(&[]);
    let line = r#"{"code": "print(open('a').read())", "files": {"a": "1"}}"#;
    assert_has(
        user.batch(line, &["--yes", "--work-dir", "work"]).stdout,
        "share one work directory",
    );
    let ran = user.batch(line, &["--yes", "--work-dir", "work", "--review"]);
    assert_eq!(column(&ran.stdout, "stdout"), json!(["1\n"]));
    assert!(!user.path("work/a").exists());
}
