//! Blocks that try to take all the memory, processes, descriptors or disk.

use fumehood::{Outcome, Status};

use super::{Sandbox, assert_prints, python_prints};
use crate::support::assert_has;

const MIB: u64 = 1 << 20;

/// Python that defines `refused(action)`: how often the action worked, and then the name of its error.
const REFUSED: &str = "
        import errno, itertools, os
        def refused(action):
            for count in itertools.count():
                try: action(count)
                except OSError as error: return count, errno.errorcode[error.errno]";

/// Runs code that may call `refused`, and is indented as that is.
async fn greedy(sandbox: &mut Sandbox, code: &str) -> Outcome {
    sandbox.python(&[REFUSED, code].concat()).await
}

async fn assert_out_of_memory(limit: u64, code: &str) {
    let mut sandbox = Sandbox::with_limits(|it| it.memory = limit);
    let outcome = sandbox.python(code).await;
    assert_eq!(outcome.status, Status::OutOfMemory, "{}", outcome.output);
    assert!(outcome.peak_memory_bytes <= limit);
    assert_prints(&sandbox.python("print(1)").await, "1\n");
}

#[tokio::test]
async fn g10_a_memory_bomb_ends_as_out_of_memory() {
    assert_out_of_memory(
        64 * MIB,
        "hoard = []\nwhile True: hoard.append(bytes(1 << 20))",
    )
    .await;
    assert_out_of_memory(64 * MIB, "bytearray(1 << 30)").await;
}

#[tokio::test]
async fn g10_memory_is_one_budget_for_all_processes() {
    let child =
        "import subprocess\nsubprocess.run(['python3', '-c', 'bytearray(60 << 20)'], check=True)";
    assert_prints(
        &Sandbox::with_limits(|it| it.memory = 160 * MIB)
            .python(child)
            .await,
        "",
    );
    assert_out_of_memory(160 * MIB, &format!("held = bytearray(80 << 20)\n{child}")).await;
}

#[tokio::test]
async fn g10_pipes_count_as_memory() {
    // A process has descriptors for 32 MiB of pipes.
    assert_out_of_memory(
        24 * MIB,
        "import os\nwhile True: os.write(os.pipe()[1], bytes(65536))",
    )
    .await;
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn g10_arguments_that_the_host_holds_count_as_memory() {
    // Each child is stopped before it has taken its 2 MB.
    let code = "
        import os, signal
        for _ in range(20):
            os.kill(os.posix_spawn('/usr/bin/true', ['x' * 100_000] * 20, {}), signal.SIGSTOP)
        ";
    let outcome = Sandbox::new().python(code).await;
    let modest = Sandbox::new().python(&code.replace("100_000", "1")).await;
    assert!(outcome.is_success() && modest.is_success());
    assert!(outcome.peak_memory_bytes > modest.peak_memory_bytes + 30 * MIB);
}

#[tokio::test]
async fn the_least_memory_that_can_be_set_runs_a_small_block() {
    let mut sandbox = Sandbox::with_limits(|it| it.memory = MIB);
    for _ in 0..3 {
        assert_prints(&sandbox.python("print(1)").await, "1\n");
        assert_prints(&sandbox.bash("echo 1").await, "1\n");
    }
}

#[tokio::test]
async fn g10_writing_over_pythons_snapshot_counts_as_memory() {
    let code = "import ctypes\nfor page in range(16, 2000): ctypes.memset(page << 12, 1, 1)\nprint('done')";
    let outcome = Sandbox::with_limits(|it| it.memory = 4 * MIB)
        .python(code)
        .await;
    assert_eq!(
        (outcome.status, &*outcome.stdout),
        (Status::OutOfMemory, "")
    );
    let outcome = Sandbox::with_limits(|it| it.memory = 32 * MIB)
        .python(code)
        .await;
    assert_prints(&outcome, "done\n");
}

#[tokio::test]
async fn g10_the_hosts_stacks_under_deep_threads_count_as_memory() {
    let code = "
        import sys, threading
        sys.setrecursionlimit(100_000)
        threading.stack_size(2 << 20)
        barrier = threading.Barrier(20)
        def descend(depth): return sum(map(descend, [depth - 1])) if depth else barrier.wait()
        for _ in range(20): threading.Thread(target=descend, args=[DEPTH]).start()
        ";
    let shallow = Sandbox::new().python(&code.replace("DEPTH", "1")).await;
    let deep = Sandbox::new().python(&code.replace("DEPTH", "900")).await;
    assert_eq!((shallow.output.as_str(), deep.output.as_str()), ("", ""));
    assert!(
        deep.peak_memory_bytes > shallow.peak_memory_bytes + 7 * MIB,
        "{shallow:?} {deep:?}"
    );
}

#[tokio::test]
async fn g10_runaway_recursion_ends_the_block_and_not_the_host() {
    let mut sandbox = Sandbox::new();
    for code in [
        "import sys\nsys.setrecursionlimit(10**9)\ndef f(n): return list(map(f, [n]))\nf(0)",
        "import json\njson.loads('[' * 10**6)",
        "it = iter([1])\nfor _ in range(10**6): it = map(abs, it)\nnext(it)",
    ] {
        let outcome = sandbox.python(code).await;
        let is_explained =
            outcome.status == Status::Crashed || outcome.stderr.contains("RecursionError");
        assert!(is_explained, "{}", outcome.output);
    }
    assert_prints(&sandbox.python("print(1)").await, "1\n");
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn g10_runaway_recursion_in_the_shell_is_explained() {
    let outcome = Sandbox::new().bash("f() { f; }; f").await;
    assert_eq!(outcome.status, Status::Crashed);
    assert_has(outcome.output, "recurs");
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn g10_a_fork_bomb_meets_the_limit_on_processes() {
    let mut sandbox = Sandbox::with_limits(|it| (it.processes, it.fuel) = (8, Some(1_000_000_000)));
    let outcome = sandbox
        .bash("bomb() { bomb | bomb & }; bomb; while :; do :; done")
        .await;
    assert_has(outcome.output, "limit of 8 processes");
    assert_prints(&sandbox.bash("echo 1 | cat").await, "1\n");
}

#[tokio::test]
async fn g10_threads_and_unreaped_children_count_as_processes() {
    let mut sandbox = Sandbox::with_limits(|it| it.processes = 6);
    let code = "
        import _thread, time
        for _ in range(2): _thread.start_new_thread(time.sleep, (600,))
        def zombie(_): os.waitid(os.P_PID, os.posix_spawn('/usr/bin/python3', ['python3', '-c', ''], {}), os.WEXITED | os.WNOWAIT)
        print(refused(zombie))
        ";
    assert_prints(&greedy(&mut sandbox, code).await, "(3, 'EAGAIN')\n");
}

#[tokio::test]
async fn g10_descriptors_and_their_copies_are_bounded() {
    let mut sandbox = Sandbox::with_limits(|it| it.descriptors = 20);
    for action in ["os.open('f', os.O_CREAT)", "os.dup(1)"] {
        let code = format!("\n        print(refused(lambda _: {action}))");
        assert_prints(&greedy(&mut sandbox, &code).await, "(17, 'EMFILE')\n");
    }
}

#[tokio::test]
async fn g10_filling_the_disk_fails_in_every_writable_place_and_across_blocks() {
    let mut sandbox = Sandbox::with_limits(|it| it.disk = 4 * MIB);
    for place in ["/workspace", "/tmp", "/home/user", "/dev/shm"] {
        let code = format!("print(open('{place}/f', 'wb').write(bytes(1 << 20)) >> 20)");
        assert_prints(&sandbox.python(&code).await, "1\n");
    }
    let outcome = sandbox.python("open('more', 'wb', 0).write(b'x')").await;
    assert_has(outcome.stderr, "No space left");
    assert_has(outcome.output, "limit of 4.0 MiB of disk");
    let code = "import os; os.remove('/tmp/f'); open('more', 'wb', 0).write(b'x')";
    assert_prints(&sandbox.python(code).await, "");
}

#[tokio::test]
async fn g10_a_sparse_file_counts_in_full() {
    let mut sandbox = Sandbox::with_limits(|it| it.disk = MIB);
    let code = "
        f = os.open('f', os.O_CREAT | os.O_RDWR)
        print(refused(lambda _: os.pwrite(f, b'x', 1 << 40)), refused(lambda n: os.ftruncate(f, n << 19)))
        print(refused(lambda _: os.posix_fallocate(f, 1 << 20, 1)), refused(lambda _: os.truncate('f', 2**63 - 1)))
        ";
    let expected = "(0, 'ENOSPC') (3, 'ENOSPC')\n(0, 'ENOSPC') (0, 'ENOSPC')\n";
    assert_prints(&greedy(&mut sandbox, code).await, expected);
    assert_eq!(sandbox.rig.path("work/f").metadata().unwrap().len(), MIB);
}

#[tokio::test]
async fn g10_a_deleted_file_counts_while_it_is_open_or_has_another_name() {
    let mut sandbox = Sandbox::with_limits(|it| it.disk = 4 * MIB);
    let code = "
        def hide(n):
            os.write(os.open('f', os.O_CREAT | os.O_WRONLY), bytes(1 << 20))
            if n == 0: os.link('f', 'second')
            os.unlink('f')
        print(refused(hide))
        ";
    assert_prints(&greedy(&mut sandbox, code).await, "(4, 'ENOSPC')\n");
    let code = "import shutil; print(shutil.disk_usage('.').free >> 20)";
    assert_prints(&sandbox.python(code).await, "3\n");
}

#[tokio::test]
async fn g10_every_kind_of_name_counts_as_a_file() {
    for action in [
        "os.mknod(name)",
        "os.mkdir(name)",
        "os.symlink('f', name)",
        "os.link('f', name)",
        "os.mkfifo(name)",
    ] {
        let code = format!(
            "\n        os.mknod('f')\n        print(refused(lambda n: (name := str(n), {action})))"
        );
        let outcome = greedy(&mut Sandbox::with_limits(|it| it.files = 10), &code).await;
        assert_prints(&outcome, "(9, 'ENOSPC')\n");
        assert_has(outcome.output, "limit of 10 files");
    }
}

#[tokio::test]
async fn g10_a_tree_cannot_be_made_deeper_than_its_limit_even_by_renaming() {
    let code = "
        def bury(_): os.mkdir('new'); os.rename('top', 'new/d'); os.rename('new', 'top')
        os.mkdir('top')
        print(refused(lambda n: os.mkdir('d/' * (n + 1))), refused(bury))
        ";
    let expected = "(127, 'ENAMETOOLONG') (126, 'ENAMETOOLONG')\n";
    assert_prints(&greedy(&mut Sandbox::new(), code).await, expected);
}

#[tokio::test]
async fn g10_a_tree_with_too_many_links_for_one_rename_is_still_moved() {
    let code = "
        import os, shutil
        os.makedirs('a/links'); open('target', 'w').write('here')
        for n in range(300): os.symlink('/workspace/target', f'a/links/{n}')
        shutil.move('a/links', 'links')
        print(len(os.listdir('links')), open('links/7').read(), os.listdir('a'))
        ";
    python_prints(code, "300 here []\n").await;
}

#[tokio::test]
async fn a_program_with_no_memory_to_start_in_is_killed_and_the_model_is_told() {
    let code = "
        import subprocess
        try:
            hoard = []
            while True: hoard.append(bytes(1 << 20))
        except MemoryError: del hoard
        print(subprocess.run(['python3', '-c', '']).returncode)
        ";
    let outcome = Sandbox::with_limits(|it| it.memory = 64 * MIB)
        .python(code)
        .await;
    assert_eq!(outcome.stdout, "-9\n");
    assert!(outcome.output.contains("no memory left to start it"));
}
