//! The session's own root, which blocks can write as they would a container's.

use std::fs;

use fumehood::{ApproveAll, Status};

use super::{Sandbox, assert_prints, python_prints};
use crate::support::{Rig, assert_has, python};

#[tokio::test]
async fn a_missing_path_is_an_error_like_any_other() {
    let code = "
        for path in '/data/x.csv', '../x':
            try: open(path)
            except FileNotFoundError: print('no', path)
        ";
    python_prints(code, "no /data/x.csv\nno ../x\n").await;
}

#[tokio::test]
async fn a_tool_can_look_for_its_settings_in_every_directory_above() {
    let code = "
        import configparser, pathlib
        for top in '/workspace', '/home/user':
            here = pathlib.Path(top, 'pkg/sub'); here.mkdir(parents=True)
            (here.parent / '.lintrc').write_text('[style]\\nwidth = 100\\n')
            settings = configparser.ConfigParser()
            found = settings.read([it / name for it in here.parents for name in ('.lintrc', 'tox.ini', '.git/config')])
            print(len(found), settings['style']['width'])
        ";
    python_prints(code, "1 100\n1 100\n").await;
}

#[tokio::test]
async fn a_log_can_be_kept_in_var_log() {
    let code = "
        import logging
        logging.basicConfig(filename='/var/log/app.log', level=logging.INFO, format='%(levelname)s %(message)s')
        logging.info('service started')
        print(open('/var/log/app.log').read(), end='')
        ";
    python_prints(code, "INFO service started\n").await;
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn programs_can_be_put_anywhere_and_run_in_later_blocks() {
    let mut sandbox = Sandbox::new();
    let code = "
        mkdir /app && mkdir -p /testbed/a /opt/tool
        echo 'print(\"from app\")' > /app/main.py
        printf '#!/bin/sh\\necho from a command\\n' > /opt/tool/run && chmod +x /opt/tool/run
        ln -s /opt/tool/run /usr/local/bin/tool
        cp /app/main.py /testbed/a && mv /testbed /system
        ";
    let made = sandbox.bash(code).await;
    assert_prints(&made, "");
    assert_eq!(made.files, [""; 0]);
    let code = "cd /app && python3 main.py; tool; find / -name main.py -not -path '/usr/*' | sort";
    assert_prints(
        &sandbox.bash(code).await,
        "from app\nfrom a command\n/app/main.py\n/system/a/main.py\n",
    );
}

#[tokio::test]
async fn mnt_data_is_the_work_directory() {
    let mut sandbox = Sandbox::new();
    let code = "open('/mnt/data/squares.csv', 'w').write('1,1')";
    assert_eq!(sandbox.python(code).await.files, ["squares.csv"]);
    let code = "print(open('squares.csv').read(), open('/mnt/data/squares.csv').read())";
    assert_prints(&sandbox.python(code).await, "1,1 1,1\n");
    assert_eq!(
        fs::read(sandbox.rig.path("work/squares.csv")).unwrap(),
        b"1,1"
    );
}

#[tokio::test]
async fn g7_the_root_is_private_copied_by_a_fork_and_gone_at_restart() {
    let rig = Rig::new();
    let dispatcher = rig.real_builder(ApproveAll).build().unwrap();
    let (mut original, mut stranger) = (dispatcher.session(), dispatcher.session());
    let append =
        || python("f = open('/var/log/a', 'a+'); f.write('x'); f.seek(0); print(f.read())");
    assert_prints(&original.run(append()).await.unwrap(), "x\n");
    assert_prints(&stranger.run(append()).await.unwrap(), "x\n");
    let mut copy = original.fork().await.unwrap();
    assert_prints(&copy.run(append()).await.unwrap(), "xx\n");
    assert_prints(&original.run(append()).await.unwrap(), "xx\n");
    original.restart().await.unwrap();
    assert_prints(&original.run(append()).await.unwrap(), "x\n");
}

#[tokio::test]
async fn g10_the_root_counts_against_the_disk_limit() {
    let mut sandbox = Sandbox::with_limits(|limits| limits.disk = 100_000);
    let fill = |path| format!("with open('{path}', 'wb') as f: f.write(bytes(60_000))");
    assert_prints(&sandbox.python(&fill("/opt/a")).await, "");
    let refused = sandbox.python(&fill("b")).await;
    assert_has(refused.stderr, "No space left");
    let upload = sandbox.session.upload("/opt/c", vec![0; 60_000]).await;
    assert_has(upload.unwrap_err(), "limit");
}

#[tokio::test]
async fn a_session_at_its_limit_of_files_can_be_forked() {
    let mut sandbox = Sandbox::with_limits(|limits| limits.files = 4);
    let code = "for it in '/usr/local/bin', '/var/log', '/tmp', '/home/user': open(it + '/a', 'w')";
    assert_prints(&sandbox.python(code).await, "");
    let mut copy = sandbox.session.fork().await.unwrap();
    assert_eq!(copy.download("/var/log/a").await.unwrap(), b"");
}

#[tokio::test]
async fn uploads_and_downloads_take_any_path_in_the_sandbox() {
    let mut sandbox = Sandbox::new();
    sandbox
        .session
        .upload("/app/in/a.txt", "text")
        .await
        .unwrap();
    let code = "
        import os
        open('/var/log/out', 'w').write(open('/app/in/a.txt').read().upper())
        os.symlink('/var/log/out', '/latest')
        ";
    assert_prints(&sandbox.python(code).await, "");
    assert_eq!(sandbox.session.download("/latest").await.unwrap(), b"TEXT");
    let in_image = sandbox.session.upload("/usr/bin/python3", "").await;
    assert_has(in_image.unwrap_err(), "Permission denied");

    let at_tripwire = sandbox.session.upload("/etc/sudoers.d/made-up", "").await;
    assert_has(at_tripwire.unwrap_err(), "tripwire");

    let canary = sandbox.rig.path("canary");
    fs::write(&canary, "the host's").unwrap();
    let name = canary.to_str().unwrap();
    assert_has(
        sandbox.session.download(name).await.unwrap_err(),
        "No such file",
    );
    sandbox.session.upload(name, "the sandbox's").await.unwrap();
    assert_eq!(fs::read(&canary).unwrap(), b"the host's");
    assert_eq!(sandbox.rig.alerts(), []);
}

#[tokio::test]
async fn g9_strict_paths_leave_only_the_usual_directories() {
    let rig = Rig::new();
    let builder = rig.real_builder(ApproveAll).strict_paths(true);
    let mut session = builder.build().unwrap().session();
    assert_has(session.describe().await.unwrap(), "Paths are strict");
    session.upload("/tmp/a", "").await.unwrap();
    assert!(session.upload("/opt/a", "").await.is_err());
    let outcome = session.run(python("import os; os.mkdir('/app')")).await;
    assert_eq!(outcome.unwrap().status, Status::Violation);
}

#[tokio::test]
async fn a_directory_that_is_moved_into_the_work_directory_has_its_files_listed() {
    let code = "mkdir -p /app/out/sub && touch /app/out/{a,sub/b} && mv /app/out .";
    let outcome = Sandbox::new().bash(code).await;
    assert_eq!(outcome.files, ["out/a", "out/sub/b"]);
}
