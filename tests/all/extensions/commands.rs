//! An operator's WASI commands. The one here is `runtimes/recipes/wasi-test/tool.c`.

use std::{fs, path::PathBuf, process::Command, sync::LazyLock, time::Duration};

use fumehood::{ApproveAll, Limits, SessionOptions, Status};
use sha2::{Digest, Sha256};

use super::refusal;
use crate::{
    support::{Rig, assert_has, tests_bundle},
    wasm::{Sandbox, assert_prints},
};

static TOOL: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("wasi-tool.wasm");
    let unpack = r#"tar -xOf "$0" wasi-test.tar.xz | tar -xJO root/wasi-tool.wasm >"$1""#;
    let unpacked = Command::new("sh")
        .args(["-c", unpack])
        .args([&tests_bundle(), &path])
        .status();
    assert!(unpacked.unwrap().success());
    path
});

fn sandbox(change: impl FnOnce(&mut Limits)) -> Sandbox {
    let mut limits = Limits::default();
    change(&mut limits);
    Sandbox::with_settings(|it| it.command("tool", &*TOOL).limits(limits))
}

#[tokio::test]
async fn a_command_runs_in_pipelines_on_the_same_files_and_its_hash_is_recorded() {
    let mut sandbox = sandbox(|_| {});
    let outcome = sandbox.bash("
        seq 30000 | tool shout | tail -1
        mkdir sub; cd sub; echo here > a; echo there > /tmp/b
        tool shout a; tool shout /tmp/b; tool shout ../sub/a; tool write /workspace/c text
        tool files; tool list made; cat ../c; echo
        NAME='two words' tool variable NAME
        echo | tool wait
        tool flood | head -1
        tool; echo $?
        python3 -c 'import subprocess; print(subprocess.check_output([\"tool\", \"shout\"], input=b\"py\"))'
        ").await;
    assert_prints(
        &outcome,
        "30000\nHERE\nTHERE\nHERE\n1ab4 b 8 86400 2\n./\n../\nb\nd\ntext\ntwo words\n1 1\ny\n7\nb'PY'\n",
    );
    let hash = hex::encode(Sha256::digest(fs::read(&*TOOL).unwrap()));
    assert_has(
        &sandbox.rig.recorded("intent", "runtime")[0],
        &format!("command:tool:sha256:{hash}"),
    );
    assert_has(
        sandbox.session.describe().await.unwrap(),
        "added these commands: tool.",
    );
}

#[tokio::test]
async fn g10_a_command_keeps_to_the_limits() {
    let outcome = sandbox(|it| it.fuel = Some(200_000_000))
        .bash("tool spin")
        .await;
    assert_eq!(outcome.status, Status::OutOfFuel);
    let outcome = sandbox(|it| it.timeout = Duration::from_millis(200))
        .bash("tool spin")
        .await;
    assert_eq!(outcome.status, Status::Timeout);
    let outcome = sandbox(|it| it.memory = 32 << 20).bash("tool hoard").await;
    assert_eq!(outcome.status, Status::OutOfMemory);
    let mut sandbox = sandbox(|it| it.disk = 1 << 10);
    assert_has(
        sandbox
            .bash("tool write a $(printf %02000d 1)")
            .await
            .stderr,
        "a: ",
    );
    assert_prints(
        &sandbox.bash("tool spin & kill $!; wait $!; echo $?").await,
        "143\n",
    );
    assert_eq!(sandbox.bash("exec tool trap").await.status, Status::Crashed);
}

#[tokio::test]
async fn g17_a_command_sees_and_changes_only_what_a_block_can() {
    let rig = Rig::new();
    fs::create_dir(rig.path("work")).unwrap();
    fs::write(rig.path("work/.env"), "secret").unwrap();
    let options = SessionOptions::new()
        .work_dir(rig.path("work"))
        .hide(".env")
        .review(true);
    let dispatcher = rig
        .real_builder(ApproveAll)
        .command("tool", &*TOOL)
        .build()
        .unwrap();
    let mut sandbox = Sandbox {
        session: dispatcher.session_with(options).unwrap(),
        rig,
    };
    assert_prints(
        &sandbox
            .bash("tool write made x; tool shout .env || tool shout made")
            .await,
        "X",
    );
    assert!(!sandbox.rig.path("work/made").exists());
    assert_eq!(
        sandbox.bash("tool shout /etc/shadow").await.status,
        Status::Violation
    );
}

#[tokio::test]
async fn no_block_has_a_module_compiled() {
    let mut sandbox = Sandbox::new();
    sandbox
        .session
        .upload("mine", fs::read(&*TOOL).unwrap())
        .await
        .unwrap();
    let outcome = sandbox.bash("printf '\\177fumehood wasi tool\\n' > named; chmod +x mine named; ./mine; echo $?; ./named 2>/dev/null; test $? != 7").await;
    assert_prints(&outcome, "126\n");
}

#[test]
fn a_command_that_cannot_be_used_is_refused() {
    let rig = Rig::new();
    fs::write(rig.path("script"), "#!/bin/sh").unwrap();
    assert_has(
        refusal(|it| it.command("x", rig.path("script"))),
        "not a WebAssembly module",
    );
    assert_has(
        refusal(|it| it.command("x", rig.path("missing"))),
        "No such file",
    );
    assert_has(refusal(|it| it.command("../x", &*TOOL)), "its name must be");
    fs::create_dir(rig.path("work")).unwrap();
    fs::copy(&*TOOL, rig.path("work/tool.wasm")).unwrap();
    let dispatcher = rig
        .real_builder(ApproveAll)
        .command("x", rig.path("work/tool.wasm"))
        .build()
        .unwrap();
    let refused = dispatcher.session_with(SessionOptions::new().work_dir(rig.path("work")));
    assert_has(refused.unwrap_err(), "the command");
}
