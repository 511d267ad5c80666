use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use fumehood::{ApproveAll, Dispatcher, Limits, SessionOptions, Status};
use rustix::fs::{Mode, OFlags};

use crate::support::{
    Rig, assert_has, assert_passed, child, child_dir, python, scripted::Scripted, wait_until,
};

#[tokio::test]
async fn files_go_in_are_listed_and_come_out_and_uploads_are_recorded() {
    let rig = Rig::new();
    let mut session = rig.dispatcher().session();
    assert_eq!(session.list_files().await.unwrap(), []);
    assert_has(session.download("a").await.unwrap_err(), "No such file");
    session.upload("data/é 1.bin", vec![9; 100]).await.unwrap();
    session.upload("./data//é 1.bin", [0, 255]).await.unwrap();
    let outcome = session.run(python("# filename: src/a.py\n")).await.unwrap();

    assert_eq!(outcome.files, ["src/a.py"]);
    assert_eq!(
        session.download("/workspace/data/é 1.bin").await.unwrap(),
        [0, 255]
    );
    let files = session.list_files().await.unwrap();
    let listed: Vec<_> = files
        .iter()
        .map(|file| (file.name.as_str(), file.size))
        .collect();
    assert_eq!(listed, [("data/é 1.bin", 2), ("src/a.py", 21)]);
    assert_eq!(rig.recorded("upload", "name"), ["data/é 1.bin"; 2]);
}

#[tokio::test]
async fn uploads_and_downloads_keep_to_the_disk_limit() {
    let mut limits = Limits::default();
    (limits.disk, limits.files) = (100, 2);
    let rig = Rig::new();
    let mut session = rig.session_with_limits(limits);
    session.upload("a", [0; 60]).await.unwrap();
    session.upload("a", [0; 70]).await.unwrap();
    assert_has(
        session.upload("b", [0; 40]).await.unwrap_err(),
        "limited to 100 B",
    );
    session.upload("b", "").await.unwrap();
    assert_has(session.upload("c", "").await.unwrap_err(), "in 2 files");

    let sparse = fs::File::create(session.work_dir().unwrap().join("sparse")).unwrap();
    sparse.set_len(1 << 36).unwrap();
    assert_has(
        session.download("sparse").await.unwrap_err(),
        "the limit is 100",
    );
}

#[tokio::test]
async fn g6_a_name_that_leaves_the_workspace_touches_nothing() {
    let rig = Rig::new();
    let options = SessionOptions::new().work_dir(rig.path("work"));
    let mut session = rig.dispatcher().session_with(options).unwrap();
    let (absolute, long) = (rig.path("out").display().to_string(), "n".repeat(256));
    for name in [
        "../out",
        "a/../../out",
        "/workspace/../out",
        "..\\out",
        "~/out",
        "a/",
        ".",
        "",
        "a\u{202e}b",
        &absolute,
        &long,
    ] {
        let outcome = session
            .run(python(format!("# filename: {name}\nout hi")))
            .await
            .unwrap();
        assert_eq!(outcome.status, Status::Rejected, "{name}");
        assert_has(
            session.upload(name, "x").await.unwrap_err(),
            "the file name",
        );
        assert_has(session.download(name).await.unwrap_err(), "the file name");
    }
    assert_eq!(rig.backend.seen().opened, 0);
    assert!(!rig.path("out").exists());
    assert_eq!(rig.path("work").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn g6_the_host_never_follows_a_link_out_or_waits_on_a_pipe() {
    let rig = Rig::new();
    fs::create_dir(rig.path("outside")).unwrap();
    let canary = rig.path("outside/canary");
    fs::write(&canary, "intact").unwrap();
    let mut session = rig.dispatcher().session();
    let work = session.work_dir().unwrap();
    symlink(&canary, work.join("file")).unwrap();
    symlink(rig.path("outside"), work.join("dir")).unwrap();
    symlink("..", work.join("up")).unwrap();
    let mkfifo = std::process::Command::new("mkfifo")
        .arg(work.join("pipe"))
        .status();
    assert!(mkfifo.unwrap().success());

    for name in ["file", "dir/canary", "dir/new/file", "up/new", "pipe"] {
        assert!(session.download(name).await.is_err(), "{name}");
        assert!(session.upload(name, "changed").await.is_err(), "{name}");
        let outcome = session
            .run(python(format!("# filename: {name}")))
            .await
            .unwrap();
        assert_eq!(outcome.status, Status::Rejected, "{name}");
    }
    assert_eq!(session.list_files().await.unwrap(), []);
    session.close().await.unwrap();
    assert!(rig.backend.seen().ran.is_empty());
    assert_eq!(fs::read_to_string(canary).unwrap(), "intact");
    assert_eq!(rig.path("outside").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn g7_each_session_has_a_private_directory_that_restart_close_and_drop_remove() {
    let rig = Rig::new();
    let dispatcher = rig.dispatcher();
    let (mut one, mut two) = (dispatcher.session(), dispatcher.session());
    one.run(python("# filename: mine.py")).await.unwrap();
    assert!(two.download("mine.py").await.is_err());
    let (first, second) = (one.work_dir().unwrap(), two.work_dir().unwrap());
    for dir in [&first, first.parent().unwrap()] {
        assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }

    one.restart().await.unwrap();
    assert_eq!(rig.backend.seen().closed, 1);
    assert_eq!(one.list_files().await.unwrap(), []);
    let restarted = one.work_dir().unwrap();
    one.close().await.unwrap();
    drop(two);
    for dir in [first, second, restarted] {
        assert!(!dir.parent().unwrap().exists());
    }
}

#[tokio::test]
async fn g7_a_directory_that_the_operator_supplied_is_kept() {
    let rig = Rig::new();
    let options = SessionOptions::new().work_dir(rig.path("new/work"));
    let mut session = rig.dispatcher().session_with(options).unwrap();
    session.upload("a", "kept").await.unwrap();
    session.restart().await.unwrap();
    session.close().await.unwrap();
    assert_eq!(fs::read(rig.path("new/work/a")).unwrap(), b"kept");
}

#[tokio::test]
async fn g16_clean_up_copes_with_deep_and_locked_directories() {
    let session = Rig::new().dispatcher().session();
    let work = session.work_dir().unwrap();
    let mut dir = rustix::fs::open(&work, OFlags::CLOEXEC, Mode::empty()).unwrap();
    for _ in 0..5000 {
        rustix::fs::mkdirat(&dir, "d", Mode::RWXU).unwrap();
        let child = rustix::fs::openat(&dir, "d", OFlags::CLOEXEC, Mode::empty()).unwrap();
        rustix::fs::fchmod(std::mem::replace(&mut dir, child), Mode::empty()).unwrap();
    }
    drop(dir);
    session.close().await.unwrap();
    assert!(!work.parent().unwrap().exists());
}

fn dispatcher_in(dir: &Path) -> Dispatcher {
    let builder = Dispatcher::builder(ApproveAll).backend(Scripted::default());
    builder.audit_log(dir.join("audit.jsonl")).build().unwrap()
}

fn session_dirs(dir: &Path) -> Vec<PathBuf> {
    let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.join("work/left").exists())
        .collect()
}

#[tokio::test]
async fn g16_a_later_start_removes_a_killed_hosts_directories_and_no_live_ones() {
    if let Some(dir) = child_dir() {
        let mut session = dispatcher_in(&dir).session();
        if std::env::var_os("STAY").is_some() {
            session.upload("left", "over").await.unwrap();
            session.run(python("hang")).await.unwrap();
        }
        return;
    }
    let rig = Rig::new();
    let dir = rig.dir.path();
    let mut host = child(dir).env("STAY", "1").spawn().unwrap();
    wait_until("the host's upload", || session_dirs(dir).len() == 1);
    assert_passed(child(dir).spawn().unwrap());
    host.kill().unwrap();
    host.wait().unwrap();
    assert_eq!(session_dirs(dir).len(), 1);

    assert_passed(child(dir).spawn().unwrap());
    assert_eq!(dir.read_dir().unwrap().count(), 1, "only the log is left");
}

#[tokio::test]
async fn a_session_that_uses_no_file_makes_no_directory() {
    let Some(dir) = child_dir() else {
        return assert_passed(child(Rig::new().dir.path()).spawn().unwrap());
    };
    let mut session = dispatcher_in(&dir).session();
    session.run(python("out hi")).await.unwrap();
    assert_eq!(dir.read_dir().unwrap().count(), 1, "only the log is there");
}

#[test]
fn g11_a_work_directory_that_holds_the_log_or_a_protected_path_is_refused() {
    let rig = Rig::new();
    let refusal = |dispatcher: &Dispatcher, work: PathBuf| {
        let session = dispatcher.session_with(SessionOptions::new().work_dir(work));
        session.err().map(|error| error.to_string())
    };
    symlink(rig.dir.path(), rig.path("alias")).unwrap();
    let builder = rig
        .builder(ApproveAll)
        .protect("the cache", rig.path("later/cache"));
    let dispatcher = builder.build().unwrap();
    assert_has(
        refusal(&dispatcher, rig.path("later")).unwrap(),
        "the cache",
    );
    assert!(!rig.path("later").exists());
    assert_eq!(refusal(&dispatcher, rig.path("work")), None);
    for work in ["", "alias", "missing/.."] {
        assert_has(
            refusal(&rig.dispatcher(), rig.path(work)).unwrap(),
            "the audit log",
        );
    }

    // A block could turn this link elsewhere, though the log itself is outside.
    symlink(rig.dir.path(), rig.path("work/logs")).unwrap();
    let via = |path| {
        rig.builder(ApproveAll)
            .audit_log(rig.path(path))
            .build()
            .unwrap()
    };
    assert!(refusal(&via("work/logs/audit.jsonl"), rig.path("work")).is_some());
    assert_eq!(refusal(&via("work/../audit.jsonl"), rig.path("work")), None);
}
