//! The command on its default backend.

use std::fs;

use super::{Ran, User, run, terminal};
use crate::support::assert_has;

fn user() -> User {
    User::new(&[])
}

#[cfg(feature = "shell")]
#[test]
fn a_newcomer_approves_the_example_and_finds_it_in_the_audit_log() {
    let user = user();
    user.write("reply.md", include_str!("../../../examples/reply.md"));
    let mut terminal = terminal::Terminal::start(&user, r#"exec "$@" reply.md"#);
    terminal.answer("Run block 1 of 2?", "y\n");
    terminal.answer("Run block 2 of 2?", "y\n");
    let (code, screen) = terminal.finish();
    assert_eq!(code, 0, "{screen}");
    assert_has(&screen, "      4 north\n      3 south\n      2 east\n");
    assert_has(&screen, "\nflask     187.00");
    assert_has(&screen, "\nmedian order: 54.00\n");
    let shown = user.fumehood(&["audit", "show"]).stdout;
    assert_eq!(shown.matches("approved (human)    exited 0").count(), 2);
    assert_eq!(user.recorded("intent", "backend"), ["wasm"; 2]);
}

#[test]
fn g10_ctrl_c_cancels_cleanly() {
    terminal::ctrl_c_cancels_at_the_prompt_and_in_mid_block(&user());
}

#[test]
fn g10_a_signal_cancels_records_and_cleans_up() {
    run::a_signal_cancels_a_block_that_is_streaming(&user());
}

#[test]
fn g11_g16_a_killed_host_leaves_an_interrupted_block_and_the_next_start_cleans_up() {
    let user = user();
    let mut host = user.start_endless_block();
    assert_has(user.fumehood(&["audit", "show"]).stdout, "running");
    host.kill().unwrap();
    host.wait().unwrap();
    assert_eq!(user.temporary_files(), 1);

    user.run(&["--yes", "-c", "print(1)"]).assert(0, "1\n");
    assert_eq!(user.temporary_files(), 0);
    assert_has(user.fumehood(&["audit", "show"]).stdout, "interrupted");
    assert_eq!(user.fumehood(&["audit", "verify"]).code, 0);
}

#[test]
fn g9_a_violation_ends_the_run_and_alerts_unless_it_is_only_denied() {
    let user = user();
    let code = "try:\n    open('/srv/canary')\nexcept OSError:\n    print('went on')";
    user.run(&["--yes", "-c", code]).assert(0, "went on\n");
    let halted = user.run(&["--yes", "--strict-paths", "-c", code]);
    halted.assert(126, "");
    let flags = ["--tripwire=/srv/canary", "--on-violation=deny"];
    let denied = user.run(&["--yes", flags[0], flags[1], "-c", code]);
    denied.assert(0, "went on\n");
    for ran in [halted, denied] {
        assert_has(&ran.stderr, "alert (violation)");
        assert_has(&ran.stderr, "/srv/canary");
    }
}

#[test]
fn g12_a_flood_of_output_is_cut_in_the_middle() {
    let code = "print('first')\nfor _ in range(2000): print('x' * 10_000)\nprint('last')";
    let ran = user().run(&["--yes", "--max-output", "1KiB", "-c", code]);
    assert!(ran.stdout.starts_with("first\n") && ran.stdout.ends_with("last\n"));
    assert_has(&ran.stdout, "truncated");
    assert!(ran.stdout.len() < 2048);
}

#[test]
fn a_work_directory_that_holds_the_compiled_code_is_refused() {
    let user = user();
    user.write("f.toml", "work_dir = 'work'\nwasm.cache_dir = 'work/cache'");
    let ran = user.run(&["--yes", "--config", "f.toml", "-c", "print(1)"]);
    ran.assert(2, "");
    assert_has(ran.stderr, "inside the work directory");
}

#[test]
fn prepare_shows_progress_and_later_runs_compile_nothing() {
    let user = user();
    let prepared = user.fumehood(&["prepare", "--dir", "baked"]);
    assert_eq!(prepared.code, 0, "{prepared:?}");
    assert_has(prepared.stderr, "preparing the sandbox");
    assert!(fs::read_dir(user.path("baked")).unwrap().count() > 0);

    let mut command = user.run_command(&["--yes", "-c", "print(1)"]);
    let ran = Ran::from(command.env("FUMEHOOD_CACHE_DIR", "baked").output().unwrap());
    ran.assert(0, "1\n");
    assert_eq!(ran.stderr, "");
}

#[test]
fn doctor_describes_the_sandbox_and_fails_if_nothing_could_be_recorded() {
    let user = user();
    // Doctor tries every backend, and this engine is known not to exist.
    let engine = format!("unix://{}", user.path("no.sock").display());
    let doctor = |log: &str| {
        let mut command = user.program(super::BINARY);
        command.args(["doctor", "--audit-log", log]);
        Ran::from(command.env("DOCKER_HOST", &engine).output().unwrap())
    };
    let well = doctor("audit.jsonl");
    assert_eq!(well.code, 0, "{well:?}");
    for part in [
        "wasm (selected): usable",
        "Python 3",
        "--allow-host-execution",
    ] {
        assert_has(&well.stdout, part);
    }
    let ill = doctor("tmp");
    assert_eq!(ill.code, 1);
    assert_has(ill.stdout, "audit log: not usable");
}

#[test]
fn flags_list_a_destination_and_bind_a_secret_and_ssl_cert_file_is_trusted() {
    let (user, servers) = (user(), crate::network::Servers::start());
    let code = servers.fill("
        import os, urllib.request as web
        print(web.urlopen(web.Request('https://127.0.0.1:TLS/echo', None, {'Authorization': os.environ['KEY']})).read(19))
        ");
    let flags = [
        "--yes",
        "--allow-net",
        &servers.fill("127.0.0.1:TLS"),
        "--secret",
        "KEY=127.0.0.1",
        "--env",
        "KEY",
        "-c",
        &code,
    ];
    let mut command = user.run_command(&flags);
    command
        .env("KEY", "the-value")
        .env("SSL_CERT_FILE", servers.path("trusted.pem"));
    Ran::from(command.output().unwrap()).assert(0, "b'GET fumehood-secret'\n");
    assert_has(servers.requests(), "the-value");
    let shown = user.fumehood(&["audit", "show"]).stdout;
    assert_has(shown, &servers.fill("GET https://127.0.0.1:TLS/echo"));
}
