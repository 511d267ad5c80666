//! Transfers on a full disk, with odd names, and in a directory that changes under the session.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
};

use fumehood::{Limits, SessionOptions, Status};
use rustix::{
    fs::{Mode, OFlags},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use crate::support::{Rig, assert_has, assert_passed, child, child_dir, python};

#[tokio::test]
async fn a_write_that_fails_leaves_the_earlier_file_whole_and_nothing_else() {
    if child_dir().is_none() {
        return assert_passed(child(Rig::new().dir.path()).spawn().unwrap());
    }
    let rig = Rig::new();
    let mut session = rig.dispatcher().session();
    session.upload("a.py", "earlier").await.unwrap();
    let (current, maximum) = (Some(100_000), getrlimit(Resource::Fsize).maximum);
    setrlimit(Resource::Fsize, Rlimit { current, maximum }).unwrap();

    for name in ["a.py", "new/b.py"] {
        let refused = session.upload(name, vec![0; 200_000]).await;
        assert_has(refused.unwrap_err(), "File too large");
    }
    assert_eq!(session.download("a.py").await.unwrap(), b"earlier");
    assert_eq!(session.work_dir().unwrap().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_block_that_cannot_be_saved_leaves_the_earlier_one() {
    let mut limits = Limits::default();
    limits.disk = 100;
    let rig = Rig::new();
    let mut session = rig.session_with_limits(limits);
    session.run(python("# filename: a.py")).await.unwrap();
    let long = python(format!("# filename: a.py\n#{}", "x".repeat(100)));
    assert_eq!(session.run(long).await.unwrap().status, Status::Rejected);
    assert_eq!(session.download("a.py").await.unwrap(), b"# filename: a.py");
}

#[tokio::test]
async fn a_replaced_file_keeps_its_mode_and_the_links_to_it() {
    let rig = Rig::new();
    let mut session = rig.dispatcher().session();
    let work = session.work_dir().unwrap();
    session.upload("bin/tool", "old").await.unwrap();
    fs::set_permissions(work.join("bin/tool"), fs::Permissions::from_mode(0o771)).unwrap();
    symlink("../bin/tool", work.join("bin/alias")).unwrap();
    session.upload("bin/alias", "new").await.unwrap();
    assert!(work.join("bin/alias").is_symlink());
    assert_eq!(fs::read(work.join("bin/tool")).unwrap(), b"new");
    let mode = work
        .join("bin/tool")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o771);
}

#[tokio::test]
async fn an_upload_that_the_host_removes_gives_its_quota_back() {
    let mut limits = Limits::default();
    (limits.disk, limits.files) = (100, 1);
    let rig = Rig::new();
    let mut session = rig.session_with_limits(limits);
    for name in ["a", "b", "c", "d"] {
        session.upload(name, [0; 100]).await.unwrap();
        fs::remove_file(session.work_dir().unwrap().join(name)).unwrap();
    }
}

#[tokio::test]
async fn every_listed_name_can_be_downloaded() {
    let rig = Rig::new();
    let mut session = rig.dispatcher().session();
    let work = session.work_dir().unwrap();
    fs::create_dir(work.join("~")).unwrap();
    for name in [
        &b"caf\xe9"[..],
        br"caf\xe9",
        b"a\nb",
        br"a\b",
        b"~/a",
        &[0xff; 255],
    ] {
        fs::write(work.join(OsStr::from_bytes(name)), name).unwrap();
    }
    let mut dir = rustix::fs::open(&work, OFlags::CLOEXEC, Mode::empty()).unwrap();
    for _ in 0..50 {
        rustix::fs::mkdirat(&dir, "d".repeat(200), Mode::RWXU).unwrap();
        dir = rustix::fs::openat(&dir, "d".repeat(200), OFlags::CLOEXEC, Mode::empty()).unwrap();
    }
    let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC;
    let deep = rustix::fs::openat(&dir, "deep", flags, Mode::RWXU).unwrap();
    rustix::io::write(deep, b"far down").unwrap();

    let mut found = Vec::new();
    for file in session.list_files().await.unwrap() {
        found.push((session.download(&file.name).await.unwrap(), file.name));
    }
    let expected: [(&[u8], String); 7] = [
        (&[0xff; 255], r"\xff".repeat(255)),
        (b"a\nb", "a\nb".into()),
        (br"a\b", r"a\b".into()),
        (br"caf\xe9", r"caf\x5cxe9".into()),
        (b"caf\xe9", r"caf\xe9".into()),
        (b"far down", ("d".repeat(200) + "/").repeat(50) + "deep"),
        (b"~/a", "~/a".into()),
    ];
    assert_eq!(found, expected.map(|(bytes, name)| (bytes.to_vec(), name)));
}

#[tokio::test]
async fn g6_a_restart_does_not_follow_a_link_that_replaced_the_work_directory() {
    let rig = Rig::new();
    let options = SessionOptions::new().work_dir(rig.path("work"));
    let mut session = rig.dispatcher().session_with(options).unwrap();
    fs::remove_dir(rig.path("work")).unwrap();
    symlink(rig.dir.path(), rig.path("work")).unwrap();
    assert_has(
        session.restart().await.unwrap_err(),
        "a link has taken its place",
    );
    assert!(session.download("audit.jsonl").await.is_err());

    fs::remove_file(rig.path("work")).unwrap();
    session.restart().await.unwrap();
    session.upload("a", "there").await.unwrap();
    assert_eq!(fs::read(rig.path("work/a")).unwrap(), b"there");
}
