//! A container's own directories, and transfers to and from them.

use std::{fs, os::unix::fs::PermissionsExt};

use fumehood::SessionOptions;
use tempfile::TempDir;

use super::{
    daemon::{IMAGE, containers, docker, docker_backend},
    rig::{Rig, backend, bash, printed, python},
};
use crate::support::assert_has;

#[tokio::test]
async fn the_usual_directories_are_writable_and_bounded() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "limits.disk = '8MiB'");
    let mut session = rig.session();
    let code = "set -e; mkdir -p /app/src; touch /data/a /opt/a /var/log/a; echo hi >/mnt/data/a";
    assert_eq!(bash(&mut session, code).await.files, ["a"]);
    assert_eq!(session.download("/mnt/data/a").await.unwrap(), b"hi\n");

    session.upload("/data/b", "whole").await.unwrap();
    let too_much = session.upload("/data/b", vec![0; 2 << 20]).await;
    assert_has(too_much.unwrap_err(), "No space left");
    assert_eq!(
        printed(bash(&mut session, "ls -A /data; cat /data/b").await),
        "a\nb\nwhole"
    );
    let full = bash(&mut session, "head -c 2M /dev/zero >/app/big").await;
    assert_has(full.stderr, "No space left");
}

#[tokio::test]
async fn what_the_image_has_is_not_hidden() {
    if docker_backend("").is_none() {
        return;
    }
    let name = format!("fumehood-test-occupied-{}", std::process::id());
    let fill = "mkdir /app /data; echo kept >/app/main";
    docker(&[
        "run",
        "--name",
        &name,
        "--network",
        "none",
        IMAGE,
        "sh",
        "-c",
        fill,
    ]);
    docker(&["commit", &name, &name]);
    docker(&["rm", &name]);
    let rig = Rig::new(backend("docker", &format!("image = {name:?}")), "");
    let mut session = rig.session();
    let outcome = bash(&mut session, "cat /app/main && touch /data/a").await;
    session.close().await.unwrap();
    docker(&["rmi", &name]);
    assert_eq!(printed(outcome), "kept\n");
}

#[tokio::test]
async fn g6_an_upload_never_changes_a_mount_of_the_hosts() {
    let dir = TempDir::new().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let section = format!(
        "mounts = [{{ source = {:?}, target = '/data', writable = true }}]",
        dir.path()
    );
    let Some(place) = docker_backend(&section) else {
        return;
    };
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let links = "cd /tmp; ln -s /data dir; ln -s /data/a file; ln -s new/../../data/a round";
    printed(bash(&mut session, links).await);
    for name in [
        "/data/a",
        "/data/d/a",
        "/tmp/dir/a",
        "/tmp/file",
        "/tmp/round",
    ] {
        assert!(session.upload(name, "x").await.is_err(), "{name}");
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_transfer_leaves_a_notebook_frozen() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "");
    let options = SessionOptions::new().stateful(true);
    let mut session = rig.dispatcher.session_with(options).unwrap();
    let ticker = "
import threading, time
def tick():
    while True:
        with open('/tmp/ticks', 'a') as file: file.write('.')
        time.sleep(0.001)
open('/tmp/ticks', 'w').close()
threading.Thread(target=tick, daemon=True).start()";
    printed(python(&mut session, ticker).await);
    let ticks = session.download("/tmp/ticks").await.unwrap();
    session.upload("/app/a/b", "sent").await.unwrap();
    assert_eq!(session.download("/tmp/ticks").await.unwrap(), ticks);
    assert_eq!(containers(session.id()).len(), 1);
    let read = python(
        &mut session,
        "print(open('/app/a/b').read(), tick.__name__)",
    )
    .await;
    assert_eq!(printed(read), "sent tick\n");
}
