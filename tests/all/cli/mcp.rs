//! The MCP server's lines, which the official client cannot be made to get wrong.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    BINARY, ON_HOST, User,
    stopping::{exit_code, wait_for_record},
};
use crate::support::assert_has;

struct Client {
    server: Child,
    answers: Option<BufReader<ChildStdout>>,
}

impl Client {
    fn connect(user: &User, flags: &[&str]) -> Self {
        let mut command = user.program(BINARY);
        command.arg("mcp").args(user.backend).args(flags);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.stderr(Stdio::null()).spawn().unwrap();
        let answers = server.stdout.take().map(BufReader::new);
        let mut client = Self { server, answers };
        let hello = json!({"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": {
            "protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}},
            "clientInfo": {"name": "test", "version": "1"}}});
        client.send(hello.to_string());
        assert_eq!(client.receive()["id"], "hello");
        client
    }

    fn send(&mut self, line: impl AsRef<[u8]>) {
        let input = self.server.stdin.as_mut().unwrap();
        input.write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.answers.as_mut().unwrap().read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.server.stdin = None;
        let _ = self.server.wait();
    }
}

fn call(id: usize, name: &str, arguments: Value) -> String {
    let params = json!({"name": name, "arguments": arguments});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string()
}

fn shell(id: usize, code: &str) -> String {
    call(id, "run_code", json!({"code": code, "language": "sh"}))
}

/// A call with `code` between quotes as it is, and with its id last.
fn with_code(code: &[u8]) -> Vec<u8> {
    let start =
        br#"{"method":"tools/call","params":{"id":0,"name":"run_code","arguments":{"code":""#;
    [start, code, br#""}},"jsonrpc":"2.0","id":7}"#].concat()
}

#[test]
fn every_request_that_cannot_be_read_is_answered_with_the_cause() {
    let user = User::new(ON_HOST);
    let mut client = Client::connect(&user, &["--yes"]);
    let deep = format!(r#"","a":{}{},"b":""#, "[".repeat(500), "]".repeat(500));
    for (line, id, cause) in [
        (with_code(br"print('\ud83d')"), json!(7), "surrogate pair"),
        (with_code(br#"\"}\\\ude00"#), json!(7), "surrogate pair"),
        (with_code(b"caf\xe9"), json!(7), "not UTF-8"),
        (with_code(b"a\tb"), json!(7), "control character"),
        (with_code(br"\d+"), json!(7), "invalid escape"),
        (with_code(deep.as_bytes()), json!(7), "recursion limit"),
        (with_code(&vec![b'x'; 17 << 20]), json!(7), "16 MiB"),
        (
            br#"{"jsonrpc":"2.0", "id" : "a,b" ,"method":"ping","params":{"#.into(),
            json!("a,b"),
            "not valid JSON",
        ),
        (
            br#"{"jsonrpc":"2.0","id":8,"method":"ping","params":{"a":NaN}}"#.into(),
            json!(8),
            "not valid JSON",
        ),
        (
            br#"{"id":9,"method":"ping"}"#.into(),
            json!(9),
            "JSON-RPC 2.0",
        ),
        (
            br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#.into(),
            json!(1.5),
            "whole number",
        ),
        (
            br#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#.into(),
            Value::Null,
            "whole number",
        ),
        (
            br#"{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{}}"#.into(),
            json!(3),
            "invalid parameters",
        ),
        (b"hello".into(), Value::Null, "not valid JSON"),
        (b"[]".into(), Value::Null, "batches"),
    ] {
        client.send(line);
        let answer = client.receive();
        assert_eq!(answer["id"], id, "{answer}");
        assert_has(&answer["error"]["message"], cause);
    }
    client.send(format!("[{},{}]", shell(1, ""), shell(2, "")));
    let answers = client.receive();
    assert_eq!([&answers[0]["id"], &answers[1]["id"]], [1, 2]);
    assert!(user.recorded("intent", "code").is_empty());

    // Neither a notification nor an error of the client's is answered, which could start an endless exchange.
    client.send(br#"{"jsonrpc":"2.0","method":"notifications/x","params":{"a":"\ud83d"}}"#);
    client.send(br#"{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"\ud83d"}}"#);
    client.send(format!("\r\n\u{feff}{}\r", shell(4, "echo fine")));
    assert_eq!(
        client.receive()["result"]["structuredContent"]["output"],
        "fine\n"
    );
}

#[test]
fn g1_an_answer_that_cannot_be_read_is_a_denial() {
    let user = User::new(ON_HOST);
    let mut client = Client::connect(&user, &[]);
    client.send(shell(1, "true"));
    let id = client.receive()["id"].clone();
    let result = r#"{"action":"accept","content":{"approve":true,"note":"\ud83d"}}"#;
    client.send(format!(
        r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#
    ));
    assert_eq!(
        client.receive()["result"]["structuredContent"]["status"],
        "denied"
    );
}

#[test]
fn calls_that_are_sent_without_waiting_run_in_order() {
    let user = User::new(ON_HOST);
    let mut client = Client::connect(&user, &["--yes", "--work-dir", "w"]);
    let calls = (0..200).map(|id| match id % 2 {
        0 => call(
            id,
            "write_file",
            json!({"path": "next", "content": format!("{id} ")}),
        ),
        _ => shell(id, "cat next >> all"),
    });
    client.send(calls.collect::<Vec<_>>().join("\n"));
    for _ in 0..200 {
        assert_eq!(client.receive()["result"]["isError"], false);
    }
    let expected: String = (0..200).step_by(2).map(|id| format!("{id} ")).collect();
    assert_eq!(fs::read_to_string(user.path("w/all")).unwrap(), expected);
}

#[test]
fn g10_with_its_output_closed_the_server_stops_running_blocks() {
    let user = User::new(ON_HOST);
    let mut client = Client::connect(&user, &["--yes"]);
    client.send([shell(1, "sleep 50"), shell(2, "true")].join("\n"));
    wait_for_record(&user, "intent");
    client.answers = None;
    assert_eq!(exit_code(&mut client.server), Some(0));
    assert_eq!(user.recorded("result", "status"), ["cancelled"]);
    assert_eq!(user.temporary_files(), 0);
}

#[test]
fn g10_the_first_signal_ends_a_server_whose_output_is_unread() {
    let user = User::new(ON_HOST);
    let mut client = Client::connect(&user, &["--yes"]);
    client.send(shell(1, "seq 100000"));
    wait_for_record(&user, "result");
    kill_process(Pid::from_child(&client.server), Signal::TERM).unwrap();
    assert_eq!(exit_code(&mut client.server), Some(0));
}

#[test]
fn g11_a_call_says_whether_its_block_ran_when_the_log_fails() {
    let user = User::new(ON_HOST);
    let mut client = Client::connect(&user, &["--yes"]);
    client.send(shell(
        1,
        &format!("echo damage | tee -a '{}'", user.log().display()),
    ));
    let result = client.receive()["result"].clone();
    assert_eq!(result["isError"], true);
    assert_eq!(result["structuredContent"]["output"], "damage\n");
    assert_has(&result["structuredContent"]["error"], "the block ran");
    client.send(shell(2, "true"));
    assert_has(
        &client.receive()["result"]["content"][0]["text"],
        "no block ran",
    );
}
