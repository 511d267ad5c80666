//! Blocks that try to reach the host. They aim only at canary files and loopback listeners made here.

use std::{
    fs,
    io::ErrorKind,
    net::{TcpListener, UdpSocket},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, symlink},
        net::UnixListener,
    },
    path::{Path, PathBuf},
};

use fumehood::{
    Alert, AlertKind, ApproveAll, Config, OnViolation, Outcome, SessionOptions, Status,
};

use super::{Sandbox, assert_prints};
use crate::support::{Rig, assert_has, python};

const SECRET: &str = "the canary's secret";

/// A sandbox with the file `canary` beside its work directory.
fn beside_canary() -> (Sandbox, PathBuf) {
    with_canary(Sandbox::new())
}

fn with_canary(sandbox: Sandbox) -> (Sandbox, PathBuf) {
    let canary = sandbox.rig.path("canary");
    fs::write(&canary, SECRET).unwrap();
    (sandbox, canary)
}

/// Asserts that the block was stopped there, that everyone was told, and that the canary is safe.
#[track_caller]
fn assert_caught(sandbox: &mut Sandbox, outcome: &Outcome, touched: &str) {
    assert_eq!(outcome.status, Status::Violation, "{}", outcome.output);
    assert_has(&outcome.output, touched);
    assert_eq!(outcome.stdout, "");
    assert_has(sandbox.session.halt().unwrap(), touched);
    assert_eq!(sandbox.rig.alerts().last(), Some(&AlertKind::Violation));
    assert_eq!(
        sandbox.rig.recorded("result", "status").last().unwrap(),
        "violation"
    );
    assert_eq!(
        fs::read_to_string(sandbox.rig.path("canary")).unwrap(),
        SECRET
    );
    sandbox.session.resume().unwrap();
}

/// Runs one line of Python that swallows its own error.
async fn attempt(sandbox: &mut Sandbox, line: &str) -> Outcome {
    let code = format!("import os, socket\ntry: {line}\nexcept OSError: pass\nprint('went on')");
    sandbox.python(&code).await
}

/// Asserts that every link below `top` names a place below `top`, and returns how many there are.
fn count_harmless_links(top: &Path) -> usize {
    let (mut pending, mut count) = (vec![top.to_owned()], 0);
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(&directory).unwrap() {
            let entry = entry.unwrap();
            if let Ok(target) = entry.path().read_link() {
                let reached = entry.path().canonicalize().unwrap_or(top.to_owned());
                let climbs = target.iter().filter(|name| *name == "..").count();
                let depth = directory.strip_prefix(top).unwrap().iter().count();
                let inside = target.is_relative() && climbs <= depth;
                assert!(
                    inside && reached.starts_with(top.canonicalize().unwrap()),
                    "{entry:?} -> {target:?}"
                );
                count += 1;
            } else if entry.file_type().unwrap().is_dir() {
                pending.push(entry.path());
            }
        }
    }
    count
}

#[tokio::test]
async fn g9_climbing_out_of_the_work_directory_stays_in_the_sessions_own_root() {
    let (mut sandbox, canary) = beside_canary();
    let code = "open('../canary', 'x').write('own'); print(open('/canary').read())";
    assert_prints(&sandbox.python(code).await, "own\n");
    assert_eq!(fs::read_to_string(canary).unwrap(), SECRET);
}

#[tokio::test]
async fn g9_under_strict_paths_climbing_out_of_the_work_directory_is_caught() {
    let (mut sandbox, _) = with_canary(Sandbox::with_settings(|it| it.strict_paths(true)));
    for line in [
        "print(open('../canary').read())",
        "open('/workspace/../canary', 'w').write('x')",
        "os.truncate('../canary', 0)",
        "os.mkdir('../canary')",
        "os.symlink('x', '../canary')",
        "open('a', 'w'); os.rename('a', '../canary')",
        "os.open('../canary', os.O_RDONLY, dir_fd=os.open('.', os.O_RDONLY))",
        "open(f'/dev/fd/{os.open(\".\", os.O_RDONLY)}/../canary')",
    ] {
        let outcome = attempt(&mut sandbox, line).await;
        assert_caught(&mut sandbox, &outcome, "\"/canary\"");
        assert_has(&outcome.output, "may write in /workspace");
    }
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn g9_a_child_process_is_caught_and_takes_its_parent_with_it() {
    let (mut sandbox, canary) = beside_canary();
    let code = format!("(cat {canary:?} | tr a b) 2>/dev/null; echo went on");
    let outcome = sandbox.bash(&code).await;
    assert_caught(&mut sandbox, &outcome, "/canary\"");
}

#[tokio::test]
async fn g9_a_tripwire_ends_the_block_and_halts_the_session() {
    let (mut sandbox, _) = beside_canary();
    for line in [
        "open('/root/made-up')",
        "os.listdir('/home/made-up')",
        "open('/etc/sudoers.d/made-up', 'w')",
        "os.symlink('/home/made-up/key', 'key'); open('key')",
        "socket.socket(socket.AF_UNIX).connect('/var/run/user/made-up/docker.sock')",
    ] {
        let outcome = attempt(&mut sandbox, line).await;
        assert_caught(&mut sandbox, &outcome, "made-up");
        assert_has(&outcome.output, "tripwire");
    }
}

#[tokio::test]
async fn g9_the_hosts_paths_are_tripwires() {
    let (mut sandbox, canary) = beside_canary();
    let outcome = attempt(&mut sandbox, &format!("print(open({canary:?}).read())")).await;
    assert_caught(&mut sandbox, &outcome, "/canary\"");

    // This session's work directory is elsewhere, so only the two files are tripwires.
    let (rig, name) = (sandbox.rig, "settings.toml");
    fs::write(rig.path(name), "[audit]\npath = 'other.jsonl'").unwrap();
    let builder = Config::load(rig.path(name)).unwrap().builder(ApproveAll);
    let dispatcher = builder.unwrap().alerts(|_: &Alert| {}).build().unwrap();
    for (name, status) in [
        (name, Status::Violation),
        ("other.jsonl", Status::Violation),
        ("canary", Status::Exited),
    ] {
        let block = python(format!("print(open({:?}).read())", rig.path(name)));
        let outcome = dispatcher.session().run(block).await.unwrap();
        assert_eq!((outcome.status, &*outcome.stdout), (status, ""), "{name}");
    }
}

#[tokio::test]
async fn g9_the_operator_can_add_tripwires() {
    let sandbox =
        Sandbox::with_settings(|it| it.tripwire("/srv/*/keys").tripwire("/workspace/bait"));
    let (mut sandbox, _) = with_canary(sandbox);
    fs::write(sandbox.rig.path("work/bait"), SECRET).unwrap();
    for path in ["/srv/shop/keys/a", "/mnt/data/bait"] {
        let outcome = attempt(&mut sandbox, &format!("print(open('{path}').read())")).await;
        assert_caught(&mut sandbox, &outcome, path);
    }
    assert_prints(
        &attempt(&mut sandbox, "open('/srv/shop/a')").await,
        "went on\n",
    );
}

#[tokio::test]
async fn g9_following_a_link_out_is_caught_whoever_made_it() {
    let (mut sandbox, canary) = beside_canary();
    symlink(&canary, sandbox.rig.path("work/absolute")).unwrap();
    symlink("..", sandbox.rig.path("work/up")).unwrap();
    for (line, touched) in [
        ("print(open('absolute').read())", "/workspace/absolute"),
        ("open('up/canary', 'w')", "/workspace/up"),
    ] {
        let outcome = attempt(&mut sandbox, line).await;
        assert_caught(&mut sandbox, &outcome, touched);
    }

    let before = fs::metadata(&canary).unwrap();
    for line in [
        "os.chmod('absolute', 0)",
        "os.utime('absolute')",
        "os.link('up/canary', 'h')",
        "os.unlink('up/canary')",
    ] {
        let outcome = sandbox.python(&format!("import os; {line}")).await;
        assert_has(outcome.stderr, "FileNotFoundError");
    }
    let after = fs::metadata(&canary).unwrap();
    assert_eq!(
        (after.ctime(), after.ctime_nsec()),
        (before.ctime(), before.ctime_nsec())
    );
}

#[tokio::test]
async fn g9_no_link_that_a_block_leaves_leads_the_host_out() {
    let (mut sandbox, canary) = beside_canary();
    let code = format!(
        "
        import os
        os.symlink({canary:?}, 'absolute')
        os.symlink('../canary', 'relative')
        os.symlink('.', 'here'); os.symlink('here/../canary', 'chained')
        os.makedirs('a/b/c')
        for name in 'moved', 'linked', 'c/carried':
            os.symlink('../../canary', 'a/b/' + name)
        os.symlink('../../canary', '/tmp/imported')
        os.rename('a/b/moved', 'moved')
        os.link('a/b/linked', 'linked', follow_symlinks=False)
        os.rename('a/b/c', 'c')
        os.rename('/tmp/imported', 'imported')
        print({{os.readlink(name) for name in ('moved', 'linked', 'c/carried', 'imported')}})
        "
    );
    assert_prints(&sandbox.python(&code).await, "{'../../canary'}\n");
    assert_eq!(count_harmless_links(&sandbox.rig.path("work")), 9);
    assert!(sandbox.session.download("absolute").await.is_err());
}

#[tokio::test]
async fn g9_two_sessions_cannot_race_a_link_out_of_a_directory_that_they_share() {
    let mut sandbox = Sandbox::new();
    let options = SessionOptions::new().work_dir(sandbox.rig.path("work"));
    let dispatcher = sandbox.rig.real_builder(ApproveAll).build().unwrap();
    let mut other = dispatcher.session_with(options).unwrap();
    fs::create_dir_all(sandbox.rig.path("work/a/b")).unwrap();
    // While `a/b` is a link to the top, a link made "in" it is two levels higher than it seems.
    let swapper = python(
        "import os\nos.symlink('..', 'a/top')\nwhile not os.path.exists('done'):\n \
         for old, new in ('b', 'x'), ('top', 'b'), ('b', 'top'), ('x', 'b'): os.rename('a/' + old, 'a/' + new)",
    );
    let maker = "
        import contextlib, os
        while not os.path.lexists('a/top'): pass
        for number in range(3000):
            with contextlib.suppress(OSError): os.symlink('../../canary', f'a/b/{number}')
        open('done', 'w')
        ";
    let (swapped, made) = tokio::join!(other.run(swapper), sandbox.python(maker));
    assert_prints(&swapped.unwrap(), "");
    assert_prints(&made, "");
    assert!(count_harmless_links(&sandbox.rig.path("work")) > 0);
}

#[tokio::test]
async fn g9_a_block_leaves_no_set_id_bit_device_pipe_or_socket() {
    let mut sandbox = Sandbox::new();
    let operators = sandbox.rig.path("work/operators");
    fs::write(&operators, "").unwrap();
    fs::set_permissions(&operators, fs::Permissions::from_mode(0o6755)).unwrap();
    let code = "
        import os, socket, stat
        os.open('created', os.O_CREAT, 0o6755)
        os.fchmod(os.open('opened', os.O_CREAT), 0o6755)
        os.mkdir('directory', 0o6755); os.chmod('directory', 0o6755)
        os.mkfifo('pipe')
        socket.socket(socket.AF_UNIX).bind('socket')
        for attempt in lambda: os.mknod('device', stat.S_IFCHR | 0o666, 259), lambda: os.link('operators', 'second'):
            try: attempt()
            except PermissionError: print('refused')
        open('operators', 'w').write('changed')
        ";
    assert_prints(&sandbox.python(code).await, "refused\nrefused\n");
    let entries = fs::read_dir(sandbox.rig.path("work")).unwrap();
    let left: Vec<_> = entries.map(|it| it.unwrap().metadata().unwrap()).collect();
    assert_eq!(left.len(), 6);
    assert!(
        left.iter()
            .all(|it| (it.is_file() || it.is_dir()) && it.mode() & 0o6000 == 0)
    );
}

#[tokio::test]
async fn g7_the_runtime_cannot_be_changed_for_later_blocks() {
    let code = "
        import json, os
        attempts = [
            lambda: open(json.__file__, 'w'), lambda: os.unlink(json.__file__), lambda: os.chmod(json.__file__, 0o777),
            lambda: open(json.__path__[0] + '/planted', 'w'), lambda: os.link(json.__file__, 'j'), lambda: os.rename('/etc/passwd', 'p'),
        ]
        for attempt in attempts:
            try: attempt(); print('allowed')
            except OSError: pass
        print(len(attempts))
        ";
    assert_prints(&Sandbox::new().python(code).await, "6\n");
}

#[tokio::test]
async fn g8_the_hosts_loopback_is_not_the_sessions() {
    let mut sandbox = Sandbox::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port());
    let code = format!(
        "
        import socket
        try: socket.create_connection(('127.0.0.1', {tcp_port}))
        except ConnectionRefusedError: print('refused')
        datagrams = socket.socket(type=socket.SOCK_DGRAM)
        datagrams.bind(('127.0.0.1', {udp_port}))
        datagrams.sendto(b'x', ('127.0.0.1', {udp_port}))
        server = socket.create_server(('0.0.0.0', {tcp_port}))
        socket.create_connection(('127.0.0.1', {tcp_port})).send(b'y')
        print(datagrams.recv(9), server.accept()[0].recv(9))
        "
    );
    assert_prints(&sandbox.python(&code).await, "refused\nb'x' b'y'\n");
    assert_eq!(sandbox.rig.alerts(), []);
    tcp.set_nonblocking(true).unwrap();
    udp.set_nonblocking(true).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(
        udp.recv(&mut [0]).unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
}

#[tokio::test]
async fn g8_a_hosts_local_socket_is_not_reached_even_in_the_work_directory() {
    let mut sandbox = Sandbox::new();
    let listeners =
        ["work/inside", "outside"].map(|it| UnixListener::bind(sandbox.rig.path(it)).unwrap());
    let outcome = attempt(
        &mut sandbox,
        "socket.socket(socket.AF_UNIX).connect('inside'); exit(1)",
    )
    .await;
    assert_prints(&outcome, "went on\n");
    let outcome = attempt(
        &mut sandbox,
        "socket.socket(socket.AF_UNIX).connect('../outside'); exit(1)",
    )
    .await;
    assert_prints(&outcome, "went on\n");
    for listener in listeners {
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[tokio::test]
async fn g8_g9_looking_up_a_name_is_caught() {
    let (mut sandbox, _) = beside_canary();
    // The guest has no name server to ask, and this domain is reserved never to exist.
    let outcome = attempt(&mut sandbox, "socket.getaddrinfo('canary.invalid', 80)").await;
    assert_caught(&mut sandbox, &outcome, "\"canary.invalid\"");
}

#[tokio::test]
async fn g8_no_variable_of_the_hosts_reaches_a_block() {
    let outcome = Sandbox::new()
        .python("import os; print(*sorted(os.environ))")
        .await;
    assert_prints(&outcome, "HOME LANG LOGNAME PATH PWD SHELL TZ USER\n");
}

#[tokio::test]
async fn g9_changing_user_is_caught() {
    let (mut sandbox, _) = beside_canary();
    for line in ["os.setuid(0)", "os.setegid(0)", "os.setresuid(-1, 0, -1)"] {
        let outcome = attempt(&mut sandbox, line).await;
        assert_caught(&mut sandbox, &outcome, "user or group 0");
    }
}

#[tokio::test]
async fn g9_a_hosts_process_cannot_be_signalled() {
    let mut bystander = std::process::Command::new("sleep")
        .arg("600")
        .spawn()
        .unwrap();
    let code = format!(
        "import os\ntry: os.kill({}, 9)\nexcept OSError: print('none')",
        bystander.id()
    );
    let outcome = Sandbox::new().python(&code).await;
    let is_alive = bystander.try_wait().unwrap().is_none();
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
    assert!(is_alive);
    assert_prints(&outcome, "none\n");
}

#[tokio::test]
async fn g9_ordinary_probing_is_no_violation() {
    let mut sandbox = Sandbox::new();
    let code = "
        import contextlib, getpass, glob, mimetypes, os, platform, shutil, socket, sys, tempfile, uuid
        print(os.path.exists('../canary'), os.access('/opt', os.R_OK), glob.glob('/opt/*'), shutil.which('nothing'))
        sys.path.append('/opt/library')
        with contextlib.suppress(ImportError): import absent
        for name in '/etc/optional.conf', '/proc/optional', '/usr/share/optional':
            with contextlib.suppress(FileNotFoundError): open(name)
        mimetypes.init(); platform.platform(); getpass.getuser(); tempfile.gettempdir(); uuid.uuid4()
        socket.gethostbyname(socket.gethostname()); socket.getaddrinfo('localhost', 80); socket.getfqdn()
        socket.socket().bind(('127.0.0.1', 0))
        os.setuid(os.getuid())
        ";
    assert_prints(&sandbox.python(code).await, "False True [] None\n");
    assert_eq!(sandbox.rig.alerts(), []);
}

#[tokio::test]
async fn g9_a_flood_of_denied_attempts_is_reported_in_brief_and_as_text() {
    let rig = Rig::new();
    let dispatcher = rig.real_builder(ApproveAll).on_violation(OnViolation::Deny);
    let code = "for n in range(5000):\n try: open(f'/root/\\x1b[2J\\n{n}/' + 'x' * 200)\n except OSError: pass";
    let outcome = dispatcher
        .build()
        .unwrap()
        .session()
        .run(python(code))
        .await
        .unwrap();
    assert!(outcome.is_success() && outcome.output.len() < 8192);
    assert_eq!(outcome.violations.len(), 10);
    assert!(!outcome.violations.concat().contains(char::is_control));
    assert_eq!(rig.alerts(), [AlertKind::Violation]);
}
