//! The host backend.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use fumehood::{ApproveAll, Block, Config, Error, Language, RunOptions, Status};
use tempfile::TempDir;

use super::rig::{Rig, backend, bash, eventually, printed, python};
use crate::support::skip;

pub fn is_running(pid: &str) -> bool {
    let ps = Command::new("ps")
        .args(["-o", "stat=", "-p", pid.trim()])
        .output()
        .unwrap();
    ps.status.success() && !ps.stdout.trim_ascii().starts_with(b"Z")
}

#[test]
fn host_execution_needs_authorisation() {
    let dir = TempDir::new().unwrap();
    let build = |settings: &str| {
        let builder = Config::parse(settings)
            .unwrap()
            .builder(ApproveAll)
            .unwrap();
        builder.audit_log(dir.path().join("audit.jsonl")).build()
    };
    let refusal = build("backend = 'local'").unwrap_err();
    assert!(refusal.to_string().contains("--allow-host-execution"));

    let dispatcher = build("backend = 'local'\nallow_host_execution = true").unwrap();
    let block = Block::new(Language::Sh, "true");
    let request = dispatcher.session().preview(&block, &RunOptions::new());
    assert!(request.unwrap().prompt().contains("HOST EXECUTION"));
}

#[tokio::test]
async fn the_environment_is_minimal_and_home_is_private() {
    let rig = Rig::new(backend("local", ""), "limits.descriptors = 77");
    let mut session = rig.session();
    let names = printed(bash(&mut session, "compgen -e").await);
    let expected = [
        "HOME",
        "LANG",
        "PATH",
        "PWD",
        "PYTHONDONTWRITEBYTECODE",
        "SHLVL",
        "TMPDIR",
    ];
    assert_eq!(names.lines().collect::<Vec<_>>(), expected);
    assert_eq!(printed(bash(&mut session, "ulimit -n").await), "77\n");

    let home = printed(bash(&mut session, "printf %s \"$HOME\"").await);
    assert!(fs::exists(&home).unwrap());
    session.close().await.unwrap();
    assert!(!fs::exists(&home).unwrap());
}

#[tokio::test]
async fn a_timeout_kills_the_whole_process_group() {
    let rig = Rig::new(backend("local", ""), "limits.timeout = '2s'");
    let outcome = bash(
        &mut rig.session(),
        "(trap '' TERM; exec sleep 300) & echo $!; wait",
    )
    .await;
    assert_eq!(outcome.status, Status::Timeout);
    outcome.stdout.trim().parse::<u32>().unwrap();
    eventually("the grandchild's end", || !is_running(&outcome.stdout)).await;
}

#[tokio::test]
async fn a_block_that_fills_the_disk_is_stopped() {
    let rig = Rig::new(backend("local", ""), "limits.files = 20");
    let outcome = bash(&mut rig.session(), "touch file{1..50}; sleep 600").await;
    assert_eq!(
        (outcome.status, outcome.exit_code),
        (Status::Exited, Some(137))
    );
    assert!(outcome.output.contains("disk limit"));
}

#[tokio::test]
async fn a_virtual_environment_is_used_or_missed() {
    let dir = TempDir::new().unwrap();
    let venv = dir.path().canonicalize().unwrap().join("my venv");
    let rig = Rig::new(backend("local", &format!("virtual_env = {venv:?}")), "");
    let error = rig.session().start().await.unwrap_err();
    assert!(matches!(&error, Error::Unavailable(why) if why.contains("my venv")));

    let made = Command::new("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(&venv)
        .status();
    assert!(made.unwrap().success());
    let prefix = python(&mut rig.session(), "import sys\nprint(sys.prefix, end='')").await;
    assert_eq!(printed(prefix), venv.to_str().unwrap());
}

#[tokio::test]
async fn powershell_runs_where_it_is_installed() {
    let local = backend("local", "");
    if !local.supports(Language::PowerShell) {
        return skip("needs pwsh");
    }
    let rig = Rig::new(local, "");
    let block = Block::new(Language::PowerShell, "Write-Output (6 * 7)\nexit 3");
    let outcome = rig.session().run(block).await.unwrap();
    assert_eq!(
        (&*outcome.stdout, outcome.exit_code),
        ("42\n", Some(3)),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn the_work_directory_stays_private() {
    let rig = Rig::new(backend("local", ""), "");
    let mut session = rig.session();
    printed(bash(&mut session, "chmod 777 .").await);
    let metadata = fs::metadata(session.work_dir().unwrap()).unwrap();
    assert_eq!(metadata.mode() & 0o777, 0o700);
}
