//! Hosts that are short of something. Each test runs again in a process of its own, which it may cripple.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use fumehood::{
    ApproveAll, CancellationToken, Limits, RunOptions, SessionOptions, Status,
    backend::{Backend, wasm::Wasm},
};
use rustix::process::{Resource, Rlimit, geteuid, setrlimit};

use super::{Sandbox, assert_prints};
use crate::support::{Rig, assert_has, assert_passed, child, child_dir, python};

/// Returns whether this is the test's own process. Otherwise it runs that, and the caller is done.
async fn is_alone() -> bool {
    if child_dir().is_none() {
        Wasm::new().prepare().await.unwrap();
        let dir = tempfile::tempdir().unwrap();
        assert_passed(child(dir.path()).spawn().unwrap());
    }
    child_dir().is_some()
}

fn restrict(resource: Resource, most: u64) {
    let (current, maximum) = (Some(most), Some(most));
    setrlimit(resource, Rlimit { current, maximum }).unwrap();
}

/// Starts a block, and returns what it first prints. It runs on until `cancel` fires.
async fn hog(limits: Limits, code: &str, cancel: &CancellationToken) -> String {
    let rig = Rig::new();
    let dispatcher = rig.real_builder(ApproveAll).build().unwrap();
    let mut session = dispatcher
        .session_with(SessionOptions::new().limits(limits))
        .unwrap();
    let (sender, mut printed) = tokio::sync::mpsc::unbounded_channel();
    let options = RunOptions::new()
        .cancel(cancel.clone())
        .on_output(move |_, text| _ = sender.send(text.to_owned()));
    let block = python(format!(
        "{}import time; time.sleep(600)",
        super::dedent(code)
    ));
    tokio::spawn(async move { (session.run_with(block, &options).await, rig) });
    printed.recv().await.unwrap()
}

#[tokio::test]
async fn g10_with_few_addresses_blocks_run_and_memory_runs_out_cleanly() {
    if !is_alone().await {
        return;
    }
    restrict(Resource::As, 1 << 30);
    assert_has(Wasm::new().check().await.unwrap(), "slower");
    let mut sandbox = Sandbox::with_limits(|it| it.memory = 2 << 30);
    // Without the pool a memory moves as it grows, here under a thread that is suspended in its own code.
    let code = "
        import hashlib, subprocess, threading
        data = bytes(range(256)) * 20_000
        expected, digests = hashlib.sha1(data).digest(), set()
        thread = threading.Thread(target=lambda: [digests.add(hashlib.sha1(data).digest()) for _ in range(3)])
        thread.start()
        hoard = [bytearray(20 << 20) for _ in range(4)]
        thread.join()
        print(digests == {expected}, subprocess.check_output(['python3', '-c', 'print(1)']))
        ";
    assert_prints(&sandbox.python(code).await, "True b'1\\n'\n");
    let outcome = sandbox.python("bytearray(1200 << 20)").await;
    assert_eq!(outcome.status, Status::OutOfMemory);
}

#[tokio::test]
async fn g10_greedy_blocks_get_a_bounded_share_and_leave_room_for_others() {
    if !is_alone().await {
        return;
    }
    let (mut limits, cancel) = (Limits::default(), CancellationToken::new());
    (limits.processes, limits.timeout) = (100_000, Duration::from_secs(600));
    let code = "
        import _thread, time
        _thread.stack_size(1 << 15)
        count = 1
        try:
            while True: _thread.start_new_thread(time.sleep, (600,)); count += 1
        except RuntimeError as error:
            print(f'{count} {error}', end='')
        ";
    for share in [1024, 1024, 1024, 8, 8, 8, 8, 8] {
        let printed = hog(limits.clone(), code, &cancel).await;
        assert_eq!(printed, format!("{share} can't start new thread"));
    }
    let outcome = Sandbox::new()
        .bash("python3 -c 'print(1)' | cat | cat")
        .await;
    assert_prints(&outcome, "1\n");
}

#[tokio::test]
async fn g10_a_block_that_finds_the_host_full_waits_its_turn() {
    if !is_alone().await {
        return;
    }
    let (mut limits, cancel) = (Limits::default(), CancellationToken::new());
    (limits.processes, limits.timeout) = (100_000, Duration::from_secs(600));
    let code = "
        import _thread, time
        _thread.stack_size(1 << 15)
        try:
            while True: _thread.start_new_thread(time.sleep, (600,))
        except RuntimeError: print(end='full')
        ";
    // Three take a quarter of the seats each, and the others eight.
    for _ in 0..3 + 1024 / 8 {
        hog(limits.clone(), code, &cancel).await;
    }

    let mut hurried = Sandbox::with_limits(|it| it.timeout = Duration::from_millis(100));
    let outcome = hurried.python("print(1)").await;
    assert_eq!(outcome.status, Status::Timeout);
    assert_has(outcome.output, "waiting for the host to have room");

    let mut patient = Sandbox::new();
    let (outcome, ()) = tokio::join!(patient.python("print(1)"), async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        cancel.cancel();
    });
    assert_prints(&outcome, "1\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn g10_a_first_burst_of_sessions_loads_the_compiled_code_once() {
    if !is_alone().await {
        return;
    }
    restrict(Resource::Nofile, 1024);
    let rig = Rig::new();
    let dispatcher = rig.real_builder(ApproveAll).build().unwrap();
    let runs = (0..64).map(|_| async { dispatcher.session().run(python("print(1)")).await });
    for outcome in futures_util::future::join_all(runs).await {
        assert_prints(&outcome.unwrap(), "1\n");
    }
}

#[tokio::test]
async fn g10_a_host_without_descriptors_is_told_so_and_recovers() {
    if !is_alone().await {
        return;
    }
    let mut sandbox = Sandbox::new();
    assert_prints(&sandbox.bash("echo 1").await, "1\n");
    restrict(Resource::Nofile, 400);
    let hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
    let told = match sandbox.session.run(python("print(1)")).await {
        Ok(outcome) => outcome.output,
        Err(error) => error.to_string(),
    };
    assert_has(told, "Too many open files");
    drop(hoard);
    sandbox.session.resume().unwrap();
    assert_prints(&sandbox.python("print(1)").await, "1\n");
}

#[tokio::test]
async fn a_block_that_meets_the_hosts_lack_of_descriptors_is_told_whose_it_is() {
    if !is_alone().await {
        return;
    }
    let mut sandbox = Sandbox::new();
    assert_prints(&sandbox.python("print(1)").await, "1\n");
    restrict(Resource::Nofile, 400);
    let mut hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
    hoard.truncate(hoard.len() - 30);
    let outcome = sandbox
        .python("held = [open('f', 'w') for _ in range(60)]")
        .await;
    assert_has(outcome.stderr, "Too many open files in system");
    assert_has(outcome.output, "The host is out of file descriptors");
}

#[tokio::test]
async fn g10_greedy_blocks_leave_descriptors_for_the_host_and_for_other_blocks() {
    if !is_alone().await {
        return;
    }
    restrict(Resource::Nofile, 400);
    let code = "
        import os
        try:
            while True: os.open('f', os.O_CREAT)
        except OSError as error: print(error.strerror, end='')
        ";
    let cancel = CancellationToken::new();
    for _ in 0..3 {
        assert_has(
            hog(Limits::default(), code, &cancel).await,
            "Too many open files",
        );
    }
    let outcome = Sandbox::new()
        .python("print(open('f', 'w').write('x'))")
        .await;
    assert_prints(&outcome, "1\n");
}

#[tokio::test]
async fn g10_the_hosts_own_limit_on_file_size_fails_the_write() {
    if !is_alone().await {
        return;
    }
    restrict(Resource::Fsize, 1 << 20);
    let outcome = Sandbox::new()
        .python("open('f', 'wb').write(bytes(2 << 20))")
        .await;
    assert_has(outcome.stderr, "File too large");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn g16_a_host_that_is_not_root_removes_what_a_block_locked() {
    if !is_alone().await {
        return;
    }
    Wasm::new().prepare().await.unwrap();
    let dir = child_dir().unwrap();
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o777)).unwrap();
    if geteuid().is_root() {
        // SAFETY: the call takes no pointer. Unlike rustix's, it changes the user of every thread.
        #[expect(unsafe_code)]
        let changed = unsafe { libc::setuid(65534) };
        assert_eq!(changed, 0);
    }
    let rig = Rig::new();
    fs::create_dir(rig.path("canary")).unwrap();
    fs::write(rig.path("canary/file"), "").unwrap();
    let dispatcher = rig.real_builder(ApproveAll).build().unwrap();
    let code = format!(
        "import os\nfor top in '/workspace', '/tmp', '/home/user':\n \
         os.makedirs(top + '/a/b'); open(top + '/a/b/f', 'w').close(); os.symlink({:?}, top + '/a/out')\n \
         for name in '/a/b/f', '/a/b', '/a', '': os.chmod(top + name, 0)",
        rig.path("canary")
    );
    for closes in [true, false] {
        let mut session = dispatcher.session();
        assert_prints(&session.run(python(&code)).await.unwrap(), "");
        let tree = session.work_dir().unwrap().parent().unwrap().to_owned();
        match closes {
            true => session.close().await.unwrap(),
            false => drop(session),
        }
        assert!(!tree.exists() && rig.path("canary/file").exists());
    }
}
