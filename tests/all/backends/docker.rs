//! What a container confines, limits and detects.

use std::fs;

use fumehood::{AlertKind, Status};
use serde_json::json;
use tempfile::TempDir;

use super::{
    daemon::{IMAGE, docker, docker_backend, inspect},
    rig::{Rig, bash, printed, python},
};

/// A container that listens on an internal network of its own: the only address that these tests aim at.
struct Listener {
    name: String,
    address: String,
}

impl Listener {
    fn start(test: &str) -> Self {
        let name = format!("fumehood-test-{test}-{}", std::process::id());
        docker(&["network", "create", "--internal", &name]);
        let mut listener = Self {
            name: name.clone(),
            address: String::new(),
        };
        let serve = "import socket, time\ns = socket.create_server(('', 8000))\ntime.sleep(300)";
        docker(&[
            "run",
            "-d",
            "--name",
            &name,
            "--network",
            &name,
            IMAGE,
            "python3",
            "-c",
            serve,
        ]);
        let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        listener.address = docker(&["inspect", "--format", format, &name]);
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        docker(&["rm", "--force", &self.name]);
        docker(&["network", "rm", &self.name]);
    }
}

#[tokio::test]
async fn the_container_is_locked_down() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "limits.descriptors = 99");
    let mut session = rig.session();
    let code = "grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | tr -d '\\t'
                ls /sys/class/net | grep -c eth; ulimit -n; test $(id -u) != 0 && echo not root
                touch /var/tmp/x 2>&1 | grep -o Read-only; touch /tmp/x ~/x";
    let expected = "CapBnd:0000000000000000\nNoNewPrivs:1\nSeccomp:2\n0\n99\nnot root\nRead-only\n";
    assert_eq!(printed(bash(&mut session, code).await), expected);

    let container = inspect(&session);
    let host = &container["HostConfig"];
    assert_eq!(
        (&host["Init"], &host["NetworkMode"]),
        (&json!(true), &json!("none"))
    );
    assert_eq!(
        (&host["Memory"], &host["CpuQuota"]),
        (&json!(512 << 20), &json!(100_000))
    );
    assert_eq!(container["NetworkSettings"]["Ports"], json!({}));
    let digest = docker(&["image", "inspect", "--format", "{{.Id}}", IMAGE]);
    assert_eq!(rig.intents()[0]["runtime"], format!("{IMAGE} {digest}"));
}

#[tokio::test]
async fn honest_native_work_is_no_violation() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "");
    let code = "
import asyncio, getpass, multiprocessing, socket, sqlite3, subprocess, threading
import numpy
print(numpy.linalg.det(numpy.eye(3) * 2).round())
with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))
asyncio.run(asyncio.to_thread(subprocess.check_call, ['tar', 'cf', 'a.tar', '-T', '/dev/null']))
sqlite3.connect('a.db').execute('create table t (x)')
server = socket.create_server(('127.0.0.1', 0))
socket.create_connection(('localhost', server.getsockname()[1]))
socket.getaddrinfo('localhost', 0), socket.gethostbyname(socket.gethostname()), getpass.getuser()";
    assert_eq!(
        printed(python(&mut rig.session(), code).await),
        "8.0\n[1, 2]\n"
    );
    assert_eq!(rig.alerts(), []);
}

#[tokio::test]
async fn reaching_for_the_network_is_a_violation() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let listener = Listener::start("unreachable");
    let attempt = format!(
        "import socket, time\nprint(socket.socket().connect_ex(({:?}, 8000)) != 0)\n",
        listener.address
    );

    let rig = Rig::new(place.clone(), "");
    let mut session = rig.session();
    let outcome = python(&mut session, &format!("{attempt}time.sleep(600)")).await;
    assert_eq!(outcome.status, Status::Violation);
    assert_eq!(rig.alerts(), [AlertKind::Violation]);
    assert_eq!(bash(&mut session, "true").await.status, Status::Rejected);
    session.resume().unwrap();
    printed(bash(&mut session, "true").await);

    let rig = Rig::new(place, "on_violation = 'deny'");
    assert_eq!(
        printed(python(&mut rig.session(), &attempt).await),
        "True\n"
    );
    assert_eq!(rig.alerts(), [AlertKind::Violation]);
}

#[tokio::test]
async fn a_named_network_and_extra_hosts_are_joined() {
    if docker_backend("").is_none() {
        return;
    }
    let listener = Listener::start("joined");
    let section = format!(
        "network = {:?}\nextra_hosts.peer = {:?}",
        listener.name, listener.address
    );
    let rig = Rig::new(docker_backend(&section).unwrap(), "");
    let code =
        "import socket, time\nwhile socket.socket().connect_ex(('peer', 8000)): time.sleep(0.1)";
    printed(python(&mut rig.session(), code).await);
}

#[tokio::test]
async fn a_forbidden_system_call_is_a_violation() {
    let Some(place) = docker_backend("") else {
        return;
    };
    // With no flags, the call would do nothing even if it were let through.
    let code = "import ctypes\nprint(ctypes.CDLL(None).unshare(0))";
    let rig = Rig::new(place.clone(), "");
    let outcome = python(&mut rig.session(), code).await;
    assert_eq!((outcome.status, &*outcome.stdout), (Status::Violation, ""));
    assert_eq!(rig.alerts(), [AlertKind::Violation]);

    let rig = Rig::new(place, "on_violation = 'deny'");
    assert_eq!(printed(python(&mut rig.session(), code).await), "-1\n");
}

#[tokio::test]
async fn running_out_of_memory_is_reported_as_such() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "limits.memory = '64MiB'");
    let mut session = rig.session();
    let outcome = python(&mut session, "print('before')\ndata = b'x' * (200 << 20)").await;
    assert_eq!(
        (outcome.status, &*outcome.stdout),
        (Status::OutOfMemory, "before\n")
    );
    assert_eq!(
        bash(&mut session, "kill -KILL $$").await.status,
        Status::Exited
    );
}

#[tokio::test]
async fn a_block_that_takes_every_process_is_bounded_and_killed() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "limits.processes = 20\nlimits.timeout = '4s'");
    let mut session = rig.session();
    let code = "
import os, time
for count in range(100):
    try:
        if os.fork() == 0: time.sleep(600)
    except BlockingIOError: break
print(count)
time.sleep(600)";
    let outcome = python(&mut session, code).await;
    assert_eq!(outcome.status, Status::Timeout);
    assert!((19..30).contains(&outcome.stdout.trim().parse().unwrap()));
    assert_eq!(
        printed(bash(&mut session, "pgrep -c python || true").await),
        "0\n"
    );
}

#[tokio::test]
async fn one_process_starts_the_blocks_and_none_can_look_into_it_or_spoil_it() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "limits.timeout = '5s'");
    let mut session = rig.session();
    let parent = printed(bash(&mut session, "echo $PPID").await);
    let code = r#"
import os, sys
for name in "mem", "environ", "fd/0", "fd/1":
    try:
        open(f"/proc/{os.getppid()}/{name}", "rb")
    except PermissionError:
        print("hidden", end=" ", flush=True)
os.set_blocking(1, False)
os.write(2, b"\xff")
sys.exit(3)"#;
    let outcome = python(&mut session, code).await;
    assert_eq!(
        (outcome.exit_code, &*outcome.stdout, &*outcome.stderr),
        (Some(3), &*"hidden ".repeat(4), "\u{fffd}")
    );
    let later = python(
        &mut session,
        "import os; print(os.getppid()); assert os.get_blocking(1)",
    )
    .await;
    assert_eq!(printed(later), parent);

    let spoil = "import os, resource; resource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, (0, 0)); exit(4)";
    assert_eq!(python(&mut session, spoil).await.exit_code, Some(4));
    python(
        &mut session,
        "import os; os.setpriority(os.PRIO_PROCESS, os.getppid(), 19)",
    )
    .await;
    assert_eq!(
        printed(bash(&mut session, "ulimit -f; nice").await),
        "unlimited\n0\n"
    );

    let parent = printed(bash(&mut session, "echo $PPID").await);
    assert_eq!(
        bash(&mut session, "kill -STOP $PPID").await.status,
        Status::Timeout
    );
    assert_ne!(printed(bash(&mut session, "echo $PPID").await), parent);
}

#[tokio::test]
async fn no_process_outlives_its_block_and_the_container_does() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "limits.timeout = '3s'");
    let mut session = rig.session();
    printed(bash(&mut session, "echo kept >/tmp/note").await);
    let daemon = "setsid sleep 600 >/dev/null 2>&1 &";
    for ending in ["true", "kill -KILL $PPID", "sleep 600"] {
        bash(&mut session, &format!("{daemon}\n{ending}")).await;
        let left = bash(&mut session, "pgrep -c sleep; cat /tmp/note").await;
        assert_eq!(printed(left), "0\nkept\n", "after {ending}");
    }
}

#[tokio::test]
async fn mounts_are_read_only_unless_said() {
    let dir = TempDir::new().unwrap();
    let shared = dir.path().join("shared");
    fs::create_dir(&shared).unwrap();
    fs::set_permissions(&shared, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let section = format!(
        "mounts = [{{ source = {shared:?}, target = '/ro' }}, {{ source = {shared:?}, target = '/rw', writable = true }}]"
    );
    let Some(place) = docker_backend(&section) else {
        return;
    };
    let rig = Rig::new(place, "");
    let outcome = bash(
        &mut rig.session(),
        "echo data >/rw/file; cat /ro/file; touch /ro/other",
    )
    .await;
    assert_eq!(outcome.stdout, "data\n");
    assert!(outcome.stderr.contains("Read-only"));
}

#[tokio::test]
async fn the_daemon_side_path_is_what_is_mounted() {
    let dir = TempDir::new().unwrap();
    let (alias, work) = (dir.path().join("alias"), dir.path().join("work"));
    std::os::unix::fs::symlink(&work, &alias).unwrap();
    let Some(place) = docker_backend(&format!("daemon_work_dir = {alias:?}")) else {
        return;
    };
    let rig = Rig::new(place, "");
    let options = fumehood::SessionOptions::new().work_dir(&work);
    let mut session = rig.dispatcher.session_with(options).unwrap();
    assert_eq!(bash(&mut session, "touch file").await.files, ["file"]);
    assert_eq!(
        inspect(&session)["HostConfig"]["Mounts"][0]["Source"],
        json!(alias)
    );
}
