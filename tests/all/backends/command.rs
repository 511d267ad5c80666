//! The backends through the command, where a test needs a process or an environment of its own.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    daemon::{IMAGE, containers, docker, docker_backend},
    docker_lifecycle::owner_and_mode,
    local::is_running,
    pool::Pool,
    rig::{eventually, json_lines},
};

/// A directory for one operator's configuration, log and work.
struct Desk(TempDir);

impl Desk {
    fn new(settings: &str) -> Self {
        let desk = Self(TempDir::new().unwrap());
        let paths = "work_dir = 'work'\naudit.path = 'audit.jsonl'";
        fs::write(desk.path("config.toml"), format!("{paths}\n{settings}")).unwrap();
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fumehood"));
        command
            .args(args)
            .arg("--config")
            .arg(self.path("config.toml"));
        command
    }

    fn run(&self, backend: &str, code: &str) -> Command {
        self.command(&[
            "run",
            "--yes",
            "--lang",
            "bash",
            "--backend",
            backend,
            "-c",
            code,
        ])
    }

    fn absent_engine(&self) -> String {
        format!("unix://{}", self.path("absent.sock").display())
    }
}

/// Starts `command`, and kills it once its block has printed a line.
fn kill_after_first_line(command: &mut Command) -> String {
    let mut host: Child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines();
    let line = lines.next().unwrap().unwrap();
    host.kill().unwrap();
    host.wait().unwrap();
    line
}

#[tokio::test]
async fn a_killed_host_leaves_no_container_and_no_loan() {
    if docker_backend("").is_none() {
        return;
    }
    let desk = Desk::new("");
    let work = desk.path("work");
    fs::create_dir(&work).unwrap();
    let before = owner_and_mode(&work);
    kill_after_first_line(
        desk.run("docker", "touch made; echo started; sleep 600")
            .args(["--image", IMAGE]),
    );

    let records = json_lines(&fs::read_to_string(desk.path("audit.jsonl")).unwrap());
    let session = records[0]["session"].as_str().unwrap();
    let label = format!("label=fumehood.session={session}");
    eventually("the container's end", || {
        docker(&["ps", "--quiet", "--filter", &label]).is_empty()
    })
    .await;
    let next = Desk::new("")
        .run("docker", "true")
        .args(["--image", IMAGE])
        .status();
    assert!(next.unwrap().success());
    eventually("the container's removal", || containers(session).is_empty()).await;
    assert_eq!(owner_and_mode(&work), before);
    assert_eq!(owner_and_mode(&work.join("made")).0, before.0);
}

#[tokio::test]
async fn a_killed_host_leaves_no_local_process() {
    let desk = Desk::new("");
    let mut command = desk.run("local", "sleep 300 & echo $!; wait");
    let pid = kill_after_first_line(command.arg("--allow-host-execution"));
    pid.parse::<u32>().unwrap();
    eventually("the block's end", || !is_running(&pid)).await;
}

#[test]
fn docker_host_is_honoured_and_its_absence_is_one_clear_error() {
    let desk = Desk::new("");
    let mut command = desk.run("docker", "touch ran");
    let output = command
        .arg("--json")
        .env("DOCKER_HOST", desk.absent_engine())
        .output()
        .unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(answer["error"]["kind"], "backend_unavailable");
    assert!(
        answer["error"]["message"]
            .as_str()
            .unwrap()
            .contains(&desk.absent_engine())
    );
    assert!(!desk.path("work/ran").exists());
}

#[test]
fn doctor_says_what_is_usable_and_how_to_mend_the_rest() {
    let pool = Pool::start("credential = { kind = 'token', token_env = 'POOL_TOKEN' }");
    let desk = Desk::new(&pool.settings());
    let doctor = |token: &str| {
        let mut command = desk.command(&["doctor", "--backend", "azure"]);
        command
            .env("DOCKER_HOST", desk.absent_engine())
            .env("POOL_TOKEN", token);
        let output = command.output().unwrap();
        (
            output.status.success(),
            String::from_utf8(output.stdout).unwrap(),
        )
    };
    let (can_run, report) = doctor("valid-token");
    assert!(can_run, "{report}");
    for part in [
        "azure (selected): usable",
        "docker: not usable",
        "set DOCKER_HOST",
        "--allow-host-execution",
    ] {
        assert!(report.contains(part), "{report}");
    }
    let (can_run, report) = doctor("stale");
    assert!(!can_run && report.contains("Session Executor"), "{report}");
    assert!(pool.sessions().is_empty());
}

#[test]
fn the_azure_cli_credential_asks_az() {
    let pool = Pool::start("credential = { kind = 'azure_cli' }");
    let desk = Desk::new(&pool.settings());
    let token = json!({"accessToken": "valid-from-az", "expires_on": 4_000_000_000_u64, "tokenType": "Bearer"});
    fs::write(desk.path("az"), format!("#!/bin/sh\necho '{token}'")).unwrap();
    fs::set_permissions(desk.path("az"), PermissionsExt::from_mode(0o700)).unwrap();
    let status = desk
        .run("azure", "true")
        .env("PATH", desk.0.path())
        .status();
    assert!(status.unwrap().success());
    assert_eq!(
        pool.requests("POST executions")[0]["token"],
        "valid-from-az"
    );
}

#[test]
fn the_managed_identity_credential_asks_its_endpoint() {
    let pool = Pool::start("credential = { kind = 'managed_identity', client_id = 'the-client' }");
    let token = json!({"access_token": "valid-managed", "expires_on": "4000000000", "token_type": "Bearer", "resource": ""});
    pool.spoil([json!({"on": "GET identity", "status": 200, "body": token.to_string()})]);
    let desk = Desk::new(&pool.settings());
    // With both of these set, the credential asks this address alone, as it does in Container Apps.
    let status = desk
        .run("azure", "true")
        .env("IDENTITY_ENDPOINT", format!("{}/identity", pool.endpoint))
        .env("IDENTITY_HEADER", "secret")
        .status();
    assert!(status.unwrap().success());
    assert_eq!(
        pool.requests("GET identity")[0]["query"]["client_id"],
        "the-client"
    );
    assert_eq!(
        pool.requests("POST executions")[0]["token"],
        "valid-managed"
    );
}
