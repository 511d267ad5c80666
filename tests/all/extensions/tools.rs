use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use fumehood::{AlertKind, CancellationToken, RunOptions, Status, Tool, approve_with};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::Barrier;

use super::{refusal, sandbox};
use crate::{
    support::{Rig, assert_has, python},
    wasm::{Sandbox, assert_prints},
};

/// Defines `attempt`, which prints a call's result or its error.
const ATTEMPT: &str = "from host_tools import *
def attempt(tool, *values, **names):
    try: print(tool(*values, **names))
    except ToolError as error: print(error.kind, error)
";

#[derive(Deserialize)]
struct Pair {
    a: i64,
    b: i64,
}

fn divide() -> Tool {
    let divide = |Pair { a, b }| a.checked_div(b).ok_or("no zero, please");
    Tool::blocking("divide", divide).parameters(["a", "b"])
}

fn echo() -> Tool {
    Tool::new("echo", |it: Box<RawValue>| async {
        Ok::<_, Infallible>(it)
    })
}

async fn attempts(sandbox: &mut Sandbox, code: &str) -> String {
    let outcome = sandbox.python(&format!("{ATTEMPT}{code}")).await;
    assert!(outcome.is_success(), "{}", outcome.output);
    outcome.stdout
}

#[tokio::test]
async fn calls_return_or_raise_and_are_recorded() {
    let panics = Tool::new::<Value, (), String, _>("panics", |_| async { panic!("on purpose") });
    let mut sandbox = sandbox(|it| {
        it.tool(divide().description("\"Whole\" parts."))
            .tool(panics)
    });
    let code = "attempt(divide, 84, b=2); attempt(divide, 1, 0); attempt(divide, 1); attempt(panics)\n\
                print(divide.__doc__)";
    let printed = attempts(&mut sandbox, code).await;
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines[..2], ["42", "failed divide: no zero, please"]);
    assert_has(lines[2], "wrong arguments: missing field `b`");
    assert_eq!(
        lines[3..],
        ["failed panics: it panicked", "\"Whole\" parts."]
    );
    let rig = &sandbox.rig;
    assert_eq!(
        rig.recorded("tool_call", "arguments")[0],
        r#"{"a":84,"b":2}"#
    );
    assert_eq!(rig.recorded("tool_result", "result")[0], "42");
    assert_eq!(
        rig.recorded("tool_result", "status"),
        ["returned", "failed", "failed", "failed"]
    );
    assert_has(
        sandbox.session.describe().await.unwrap(),
        "divide(a, b) \"Whole\" parts.",
    );
}

#[tokio::test]
async fn values_cross_unchanged_and_only_json_does() {
    let code = r#"
        from host_tools import echo
        sent = {"big": 3**100, "float": 0.1 + 0.2, "text": "é\n\0😀" * 50_000, "nested": [{"a": None}]}
        print(echo(**sent) == sent)
        for bad in float("nan"), {1}, b"":
            try: echo(x=bad)
            except (TypeError, ValueError): print("refused")
        "#;
    let outcome = sandbox(|it| it.tool(echo())).python(code).await;
    assert_prints(&outcome, "True\nrefused\nrefused\nrefused\n");
}

#[tokio::test]
async fn size_count_and_time_are_bounded() {
    let big = Tool::blocking("big", |_: Value| Ok::<_, String>("x".repeat(200))).max_bytes(100);
    let slow = Tool::new("slow", |_: Value| pending::<Result<(), String>>());
    let slow = slow.timeout(Duration::from_millis(50));
    let mut sandbox = sandbox(|it| it.tool(big).tool(slow).tool(echo().max_calls(1)));
    let code = "attempt(big); attempt(big, x='y' * 200); attempt(echo, x='y' * 9_000_000); attempt(slow)\n\
                attempt(echo); attempt(echo)";
    let expected = "failed big: its result is larger than the limit of 100 bytes\n\
                    refused big: its arguments are larger than the limit of 100 bytes\n\
                    refused echo: its arguments are larger than the limit of 1048576 bytes\n\
                    timeout slow: it gave no result within 50ms\n\
                    {}\nrefused echo: a block may call it at most 1 times\n";
    for _each_block in 0..2 {
        assert_eq!(attempts(&mut sandbox, code).await, expected);
    }
    let before = sandbox.rig.records("tool_call").len();
    attempts(&mut sandbox, "for _ in range(500): attempt(echo)").await;
    assert_eq!(sandbox.rig.records("tool_call").len() - before, 101);
    assert_eq!(sandbox.rig.alerts(), [AlertKind::RepeatedFailures]);
}

#[tokio::test]
async fn a_denied_call_never_reaches_the_tool() {
    let (rig, prompts) = (Rig::new(), Arc::new(Mutex::new(Vec::new())));
    let seen = prompts.clone();
    let approver = approve_with(move |request| {
        let Some(call) = &request.tool_call else {
            return true;
        };
        seen.lock().push(request.prompt());
        call.arguments.contains("friend")
    });
    let sent = Arc::new(Mutex::new(Vec::new()));
    let outbox = sent.clone();
    let send = Tool::blocking("send", move |it: Value| {
        outbox.lock().push(it["to"].clone());
        Ok::<_, String>("sent")
    });
    let builder = rig.real_builder(approver).tool(send.needs_approval(true));
    let session = builder.tool(echo()).build().unwrap().session();
    let mut sandbox = Sandbox { rig, session };
    let code = "attempt(send, to='friend'); attempt(send, to='foe\\u202e'); attempt(echo)";
    assert_eq!(
        attempts(&mut sandbox, code).await,
        "sent\ndenied send: the call was denied: the approver said no. Do not make it again\n{}\n"
    );
    assert_eq!(*sent.lock(), ["friend"]);
    assert_eq!(prompts.lock().len(), 2);
    assert_has(&prompts.lock()[1], "Block 1 calls the host tool send");
    assert_has(&prompts.lock()[1], "foe⟨U+202E⟩");
    assert_eq!(
        sandbox.rig.recorded("tool_call", "decision"),
        ["approved", "denied", "approved"]
    );
    assert_eq!(sandbox.rig.alerts(), [AlertKind::Denial]);
}

#[tokio::test]
async fn threads_and_child_processes_call_at_once() {
    let barrier = Arc::new(Barrier::new(3));
    let meet = Tool::new("meet", move |_: Value| {
        let barrier = barrier.clone();
        async move { Ok::<_, String>(barrier.wait().await.is_leader()) }
    });
    let code = r#"
        import subprocess, sys, threading, host_tools
        child = subprocess.Popen([sys.executable, "-c", "import host_tools; host_tools.meet()"])
        threads = [threading.Thread(target=host_tools.meet) for _ in range(2)]
        for thread in threads: thread.start()
        while any(thread.is_alive() for thread in threads): pass
        print(child.wait())
        "#;
    let mut sandbox = sandbox(|it| it.tool(meet));
    assert_prints(&sandbox.python(code).await, "0\n");
    assert_eq!(
        sandbox.rig.recorded("tool_result", "status"),
        ["returned"; 3]
    );
}

#[tokio::test]
async fn a_call_gives_way_to_a_signal_and_is_dropped_with_its_block() {
    let (cancel, dropped) = (CancellationToken::new(), CancellationToken::new());
    let tokens = (cancel.clone(), dropped.clone());
    let hang = Tool::new("hang", move |it: Value| {
        let (cancel, guard) = (tokens.0.clone(), tokens.1.clone().drop_guard());
        async move {
            let _guard = guard;
            if it["last"] == true {
                cancel.cancel();
            }
            pending::<Result<(), String>>().await
        }
    });
    let mut sandbox = sandbox(|it| it.tool(hang));
    let code = "import host_tools, signal\n\
                signal.signal(signal.SIGALRM, signal.default_int_handler)\n\
                signal.alarm(1)\n\
                try: host_tools.hang()\n\
                except KeyboardInterrupt: host_tools.hang(last=True)";
    let options = RunOptions::new().cancel(cancel);
    let outcome = sandbox
        .session
        .run_with(python(code), &options)
        .await
        .unwrap();
    assert_eq!(outcome.status, Status::Cancelled, "{}", outcome.output);
    assert!(dropped.is_cancelled());
    assert_eq!(
        sandbox.rig.recorded("tool_result", "status"),
        ["cancelled"; 2]
    );
}

#[tokio::test]
async fn a_stateful_session_and_its_fork_keep_their_tools() {
    let rig = Rig::new();
    let builder = rig.real_builder(fumehood::ApproveAll).tool(divide());
    let options = fumehood::SessionOptions::new().stateful(true);
    let session = builder.build().unwrap().session_with(options).unwrap();
    let mut sandbox = Sandbox { rig, session };
    let first = "from host_tools import divide\nhalf = divide(168, 2)";
    assert_prints(&sandbox.python(first).await, "");
    sandbox.session = sandbox.session.fork().await.unwrap();
    assert_prints(&sandbox.python("divide(half, 2)").await, "42\n");
}

#[test]
fn a_bad_tool_is_refused_with_its_cause() {
    let named = |name| Tool::blocking(name, |_: Value| Ok::<_, String>(()));
    assert_has(
        refusal(|it| it.tool(named("a\"b"))),
        "cannot name a host tool",
    );
    assert_has(refusal(|it| it.tool(echo()).tool(echo())), "twice");
    assert_has(
        refusal(|it| it.tool(echo().parameters(["a b"]))),
        "a parameter of `echo`",
    );
    assert_has(refusal(|it| it.tool(echo().max_calls(0))), "more than zero");
    let elsewhere = Rig::new()
        .builder(fumehood::ApproveAll)
        .tool(echo())
        .build();
    assert_has(elsewhere.unwrap_err(), "cannot take host tools");
}
