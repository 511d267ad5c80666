//! The configuration file.

use std::{fs, time::Duration};

use fumehood::{
    ApproveAll, Config, OnViolation, RunOptions, SessionOptions, Status, backend::wasm::Wasm,
};

use crate::support::{Rig, assert_has, python};

#[test]
fn the_manuals_example_gives_the_defaults() {
    let manual = include_str!("../../docs/configuration.md");
    let example = manual
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next();
    let config = Config::parse(example.unwrap()).unwrap();
    assert_eq!(format!("{config:?}"), format!("{:?}", Config::default()));
}

#[test]
fn times_and_sizes_are_numbers_or_text() {
    let text = "on_violation = 'deny'\napproval_timeout = '1h 30m'\n[limits]\ntimeout = 1.5\nmemory = '1.5 GiB'\ndisk = 1_000";
    let config = Config::parse(text).unwrap();
    assert_eq!(config.on_violation, OnViolation::Deny);
    assert_eq!(config.approval_timeout, Duration::from_secs(5400));
    assert_eq!(config.limits.timeout, Duration::from_millis(1500));
    assert_eq!((config.limits.memory, config.limits.disk), (3 << 29, 1000));
}

#[test]
fn rules_about_paths_are_checked_and_refused_where_they_cannot_be_enforced() {
    let rig = Rig::new();
    for path in ["keys", "/", "/a/../b"] {
        let built = rig.real_builder(ApproveAll).tripwire(path).build();
        assert_has(built.unwrap_err(), "must be an absolute path");
    }
    let strict = rig.builder(ApproveAll).strict_paths(true).build();
    assert_has(strict.unwrap_err(), "cannot enforce strict_paths");
    let builder = rig.real_builder(ApproveAll).tripwire("/keys");
    let both = builder.backend(Wasm::new()).backend(rig.backend.clone());
    let options = SessionOptions::new().backend("scripted");
    let session = both.build().unwrap().session_with(options);
    assert_has(session.unwrap_err(), "cannot enforce tripwires");
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, why) in [
        ("\n[limits]\ntimeuot = 5", "line 3: unknown field `timeuot`"),
        ("yes = true", "unknown field `yes`"),
        ("[limits]\ntimeout = 'soon'", "line 2: `soon` is not a time"),
        ("[limits]\ntimeout = -1", "is not a time"),
        ("[limits]\nmemory = -1", "is not a size"),
        ("[limits]\nmemory = true", "expected a number"),
        ("on_violation = 'ignore'", "expected `halt` or `deny`"),
        ("[limits", "line 1"),
        ("concurrency\u{a0}= 1", "invisible character U+00A0"),
        ("```toml\nconcurrency = 1\n```", "Markdown fence"),
    ] {
        assert_has(Config::parse(text).unwrap_err(), why);
    }
}

#[test]
fn settings_under_which_nothing_could_run_are_refused() {
    let rig = Rig::new();
    for (text, why) in [
        ("limits.timeout = 0", "timeout"),
        ("limits.timeout = '100years'", "30 days"),
        ("limits.memory = 512", "1 MiB"),
        ("concurrency = 0", "concurrency"),
        ("budget.blocks = 0", "blocks"),
        ("audit.rotate_at = 1", "rotate_at"),
        ("env.'A=B' = 'c'", "without `=`"),
    ] {
        let builder = Config::parse(text)
            .unwrap()
            .builder_without_backend(ApproveAll)
            .unwrap();
        let built = builder
            .backend(rig.backend.clone())
            .audit_log(rig.log())
            .build();
        assert_has(built.unwrap_err(), why);
    }
    let unknown = Config::parse("backend = 'vm'").unwrap().builder(ApproveAll);
    assert_has(unknown.unwrap_err(), "no backend named `vm`");
}

#[test]
fn g13_environment_values_stay_out_of_debug_text_and_errors() {
    let config = Config::parse("[env]\nTOKEN = 'hunter2'").unwrap();
    let error = Config::parse("[env]\nTOKEN = 'hunter2").unwrap_err();
    assert_has(format!("{config:?}"), "TOKEN");
    assert!(!format!("{config:?} {error} {error:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_file_sets_up_a_dispatcher_with_paths_relative_to_itself() {
    let rig = Rig::new();
    fs::create_dir(rig.path("etc")).unwrap();
    let text = "\u{feff}work_dir = '../work'\r\nallowed_sources = ['coder']\r\npass_env = ['PATH', 'NOT_SET_ANYWHERE']\r\n\
                audit.path = '../audit.jsonl'\r\nenv.MODE = 'test'\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(rig.path("etc/fumehood.toml"), utf16).unwrap();
    let config = Config::load(rig.path("etc/fumehood.toml")).unwrap();
    let builder = config.builder_without_backend(ApproveAll).unwrap();
    let dispatcher = builder.backend(rig.backend.clone()).build().unwrap();

    let mut session = dispatcher.session_with(config.session_options()).unwrap();
    let options = RunOptions::new().source("coder");
    session
        .run_with(python("# filename: a.py"), &options)
        .await
        .unwrap();
    assert_eq!(
        session.run(python("")).await.unwrap().status,
        Status::Rejected
    );
    assert!(rig.path("work/a.py").exists());
    assert_eq!(rig.records("result").len(), 2);
    let names: Vec<_> = rig
        .backend
        .seen()
        .env
        .iter()
        .map(|(name, _)| name.clone())
        .collect();
    assert_eq!(names, ["PATH", "MODE"]);

    let around_the_file = dispatcher.session_with(SessionOptions::new().work_dir(rig.path("etc")));
    assert_has(around_the_file.unwrap_err(), "the configuration file");
}
