//! Signals, and readers that stop reading or leave.

use std::{
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Stdio},
};

use rustix::{
    fs::{OFlags, fcntl_setfl},
    process::{Pid, Signal, kill_process},
};

use super::{BINARY, ENDLESS, ON_HOST, User, terminal::Terminal};
use crate::support::wait_until;

pub(super) fn exit_code(child: &mut Child) -> Option<i32> {
    wait_until("the command to end", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

pub(super) fn wait_for_record(user: &User, event: &str) {
    wait_until(event, || {
        user.log().exists() && !user.recorded(event, "session").is_empty()
    });
}

/// A pipe that takes no more.
fn full_pipe() -> (io::PipeReader, io::PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    fcntl_setfl(&writer, OFlags::NONBLOCK).unwrap();
    while writer.write(&[0; 4096]).is_ok() {}
    fcntl_setfl(&writer, OFlags::empty()).unwrap();
    (reader, writer)
}

#[test]
fn g11_any_signal_that_would_end_the_command_at_the_prompt_leaves_a_record() {
    let user = User::new(ON_HOST);
    let signals = [Signal::HUP, Signal::QUIT, Signal::USR1, Signal::ALARM];
    for signal in signals {
        let shell = r#"exec env --default-signal "$@" -c 'print(1)'"#;
        let mut terminal = Terminal::start(&user, shell);
        terminal.answer("Run block 1?", "");
        kill_process(Pid::from_child(&terminal.child), signal).unwrap();
        assert_eq!(terminal.finish().0, 125);
    }
    assert_eq!(user.recorded("intent", "decision"), ["none"; 4]);
    assert_eq!(user.recorded("result", "status"), ["cancelled"; 4]);
}

#[test]
fn g11_closing_the_terminal_at_the_prompt_leaves_a_record() {
    let user = User::new(ON_HOST);
    let mut terminal = Terminal::start(&user, r#"exec "$@" -c 'print(1)'"#);
    terminal.answer("Run block 1?", "");
    assert!(exit_code(&mut terminal.hang_up()).is_some());
    let status = user.recorded("result", "status");
    // The end of input and the signal come together.
    assert!(
        status == ["cancelled"] || status == ["denied"],
        "{status:?}"
    );
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let user = User::new(ON_HOST);
    let mut command = user.program("nohup");
    let code = "until [ -e go ]; do sleep 0.02; done";
    command.args([
        BINARY,
        "run",
        "--yes",
        "--work-dir",
        "w",
        "--lang",
        "sh",
        "-c",
        code,
    ]);
    let mut child = command.args(ON_HOST).stdout(Stdio::null()).spawn().unwrap();
    wait_for_record(&user, "intent");
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    user.write("w/go", "");
    assert_eq!(exit_code(&mut child), Some(0));
}

#[test]
fn g10_the_first_signal_ends_a_command_whose_output_is_unread() {
    for (args, awaited) in [
        (&["-c", ENDLESS][..], "intent"),
        (&["-c", "print(1)"], "result"),
        (&["-c", "print(1)", "--json"], "result"),
    ] {
        let user = User::new(ON_HOST);
        let (_reader, writer) = full_pipe();
        let mut command = user.run_command(args);
        command.arg("--yes").stdout(writer.try_clone().unwrap());
        let mut child = command.stderr(writer).spawn().unwrap();
        wait_for_record(&user, awaited);
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        assert_eq!(exit_code(&mut child), Some(125));
        assert_eq!(user.recorded("result", "status").len(), 1);
        assert_eq!(user.temporary_files(), 0);
    }
}

#[test]
fn g10_closing_the_output_stops_even_a_silent_block() {
    let pipe = || io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()));
    let socket = || UnixStream::pair().map(|(ours, theirs)| (ours.into(), theirs.into()));
    for (ends, flags, code) in [
        (pipe(), &["--yes"][..], 125),
        (socket(), &["--yes"], 125),
        (pipe(), &["--yes", "--json"], 2),
    ] {
        let (ours, theirs): (OwnedFd, OwnedFd) = ends.unwrap();
        let user = User::new(ON_HOST);
        user.write("reply.md", "```sh\nsleep 50\n```\n```sh\ntrue\n```");
        let mut command = user.run_command(flags);
        command
            .arg("reply.md")
            .stdout(theirs)
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        wait_for_record(&user, "intent");
        drop(ours);
        assert_eq!(exit_code(&mut child), Some(code));
        assert_eq!(user.recorded("result", "status"), ["cancelled", "skipped"]);
        let mut said = String::new();
        child.stderr.unwrap().read_to_string(&mut said).unwrap();
        assert!(!said.contains("cannot write"), "{said}");
    }
}
