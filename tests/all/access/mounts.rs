use std::{fs, os::unix::fs::symlink};

use fumehood::{ApproveAll, Limits, Mount, RunOptions, SessionOptions, Status};

use super::{open, refusal, rig_with, tree, write};
use crate::{
    support::{assert_has, python},
    wasm::assert_prints,
};

#[tokio::test]
async fn g17_a_mount_is_read_only_and_its_links_lead_nowhere_else() {
    let rig = rig_with(&[]);
    write(&rig.path("data/sets/a.csv"), "1,2");
    write(&rig.path("canary"), "SECRET");
    symlink("../canary", rig.path("data/out")).unwrap();
    let (before, mount) = (
        tree(&rig.path("data")),
        Mount::read_only(rig.path("data"), "/srv/data"),
    );
    let mut sandbox = open(rig, ApproveAll, SessionOptions::new().mount(mount));
    let outcome = sandbox.python("
        import errno, os
        print(open('/srv/data/sets/a.csv').read(), os.listdir('/srv'), os.path.exists('/srv/data/../canary'))
        os.chdir('/srv/data/sets')
        for call in ('open(\"a.csv\", \"a\")', 'open(\"b\", \"w\")', 'os.remove(\"a.csv\")', 'os.chmod(\"a.csv\", 0)',
                     'os.mkdir(\"d\")', 'os.rename(\"a.csv\", \"b\")', 'os.link(\"a.csv\", \"/workspace/b\")'):
            try: eval(call)
            except OSError as error: print(errno.errorcode[error.errno], end=' ')
        ").await;
    assert_prints(
        &outcome,
        "1,2 ['data'] False\nEROFS EROFS EROFS EROFS EROFS EROFS EXDEV ",
    );
    assert_eq!(
        sandbox
            .session
            .download("/srv/data/sets/a.csv")
            .await
            .unwrap(),
        b"1,2"
    );
    assert!(sandbox.session.upload("/srv/data/new", "x").await.is_err());
    assert_has(
        sandbox.session.describe().await.unwrap(),
        "/srv/data is there too, read-only",
    );
    assert_eq!(
        sandbox
            .python("print(open('/srv/data/out').read())")
            .await
            .status,
        Status::Violation
    );
    assert_eq!(tree(&sandbox.rig.path("data")), before);
}

#[tokio::test]
async fn a_writable_mount_is_shown_recorded_and_within_the_disk_limit() {
    let rig = rig_with(&[]);
    fs::create_dir(rig.path("out")).unwrap();
    let mut limits = Limits::default();
    limits.disk = 1 << 20;
    let mount = format!("{}:/out:rw", rig.path("out").display())
        .parse()
        .unwrap();
    let mut sandbox = open(
        rig,
        ApproveAll,
        SessionOptions::new().mount(mount).limits(limits),
    );
    let request = sandbox.session.preview(&python(""), &RunOptions::new());
    assert_has(
        request.unwrap().prompt(),
        "on the host, which it sees at /out.",
    );
    sandbox
        .succeed("import shutil; open('a', 'w').write('made'); shutil.move('a', '/out')")
        .await;
    assert_eq!(fs::read(sandbox.rig.path("out/a")).unwrap(), b"made");
    assert_has(
        sandbox
            .python("open('/out/b', 'wb').write(bytes(2 << 20))")
            .await
            .stderr,
        "OSError",
    );
    assert_has(
        fs::read_to_string(sandbox.rig.log()).unwrap(),
        r#""guest":"/out""#,
    );
}

#[test]
fn g17_a_mount_that_would_get_round_another_setting_is_refused() {
    let rig = rig_with(&[("sub/a", "")]);
    fs::create_dir(rig.path("data")).unwrap();
    let options = || SessionOptions::new().work_dir(rig.path("work"));
    for (options, mount, why) in [
        (
            options().hide("a"),
            Mount::read_only(rig.path("work/sub"), "/data"),
            "overlaps the work directory",
        ),
        (
            options().read_only("a"),
            Mount::writable(rig.path("work"), "/data"),
            "overlaps the work directory",
        ),
        (
            options().review(true),
            Mount::writable(rig.path("data"), "/data"),
            "must be read-only",
        ),
        (
            options(),
            Mount::read_only(rig.path(""), "/data"),
            "it holds the audit log",
        ),
        (
            options(),
            Mount::read_only(rig.path("data"), "/usr/lib"),
            "needs that path itself",
        ),
        (
            options(),
            Mount::read_only(rig.path("data"), "/"),
            "needs that path itself",
        ),
        (
            options(),
            Mount::read_only(rig.path("missing"), "/data"),
            "No such file",
        ),
    ] {
        assert_has(refusal(&rig, options.mount(mount)), why);
    }
    assert_has("data".parse::<Mount>().unwrap_err(), "HOST:GUEST");
}

#[test]
fn g17_a_backend_that_cannot_enforce_a_setting_refuses_it() {
    let rig = rig_with(&[]);
    let options = || SessionOptions::new().work_dir(rig.path("work"));
    for (options, name) in [
        (options().review(true), "review"),
        (options().hide("a"), "hide"),
        (options().read_only("a"), "read_only"),
        (options().mount(Mount::read_only("/", "/data")), "mounts"),
    ] {
        let refused = rig.dispatcher().session_with(options).unwrap_err();
        assert_has(refused, &format!("cannot enforce {name}"));
    }
}
