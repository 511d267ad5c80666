//! Python's processes, threads and signals. Expected outputs are those of CPython 3.13 on Debian.

use super::{Sandbox, python_prints};

#[tokio::test]
async fn a_forked_child_returns_and_raises_through_its_callers() {
    let code = r#"
        import os, sys
        def split():
            return os.fork(), "local"
        def middle():
            try:
                pid, word = split()
                if pid == 0:
                    raise KeyError(word)
                return pid
            except KeyError as error:
                print("child caught", error)
                sys.exit(3)
            finally:
                state.append("finally")
        state = []
        print(os.waitstatus_to_exitcode(os.waitpid(middle(), 0)[1]), state)
        if os.fork():
            print("parent saw", os.wait()[1])
        else:
            print("child ran to the end")
    "#;
    let expected = "
        child caught 'local'
        3 ['finally']
        child ran to the end
        parent saw 0
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn a_fork_that_cannot_be_continued_says_so() {
    let code = "
        import functools, os
        list(map(lambda _: os.fork(), [0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        functools.partial(os.fork)()
    ";
    let outcome = Sandbox::new().python(code).await;
    assert_eq!(outcome.stdout, "1\n");
    for sentence in ["end it with os._exit()", "must be called directly"] {
        assert!(outcome.stderr.contains(sentence), "{}", outcome.stderr);
    }
}

#[tokio::test]
async fn multiprocessing_needs_no_main_guard_and_takes_closures() {
    let code = "
        import multiprocessing as mp
        total, results = mp.Value('i', 0), mp.Queue()
        def work(name):
            for _ in range(200):
                with total.get_lock():
                    total.value += 1
            results.put(name)
        workers = [mp.Process(target=lambda n=n: work(n)) for n in range(3)]
        for worker in workers:
            worker.start()
        print(sorted(results.get() for _ in workers), total.value, mp.get_start_method())
        for worker in workers:
            worker.join()
        for _ in range(2):
            with mp.Pool(2, maxtasksperchild=1) as pool:
                print(pool.map(abs, [-1, -2, -3], 1))
    ";
    python_prints(code, "[0, 1, 2] 600 fork\n[1, 2, 3]\n[1, 2, 3]\n").await;
}

#[tokio::test]
async fn process_pools_and_managers_work_by_fork_and_by_spawn() {
    let code = "
        import multiprocessing as mp
        from concurrent.futures import ProcessPoolExecutor
        def fill(array):
            array[-1] = 2.5
        if __name__ == '__main__':
            for context in map(mp.get_context, ['fork', 'spawn']):
                with ProcessPoolExecutor(2, context) as pool:
                    print(list(pool.map(pow, [2, 3], [5, 2])), repr(pool.submit(int, None).exception())[:9])
                array = context.Array('d', 200_000)
                child = context.Process(target=fill, args=[array])
                child.start()
                child.join()
                with context.Manager() as manager:
                    print(array[-1], manager.dict(a=1), context.Event().wait(0.001))
    ";
    let expected = "[32, 9] TypeError\n2.5 {'a': 1} False\n";
    python_prints(code, &expected.repeat(2)).await;
}

#[tokio::test]
async fn a_new_fifo_shares_nothing_with_a_deleted_one() {
    let code = "
        import os, select
        fifos = []
        for _ in range(2):
            os.mkfifo('queue')
            fifos.append(os.open('queue', os.O_RDWR))
            os.unlink('queue')
        os.write(fifos[0], b'x')
        print(select.select(fifos, [], [], 0)[0] == fifos[:1])
    ";
    python_prints(code, "True\n").await;
}

#[tokio::test]
async fn a_killed_process_gives_up_its_lock_on_a_fifo() {
    let code = "
        import fcntl, os
        os.mkfifo('queue')
        fifo = os.open('queue', os.O_RDWR)
        if not os.fork():
            fcntl.lockf(fifo, fcntl.LOCK_EX)
            os.kill(os.getpid(), 9)
        print(os.wait()[1], fcntl.lockf(fifo, fcntl.LOCK_EX | fcntl.LOCK_NB))
    ";
    python_prints(code, "9 None\n").await;
}

#[tokio::test]
async fn subprocesses_take_input_directory_environment_and_timeout() {
    let code = r#"
        import subprocess, sys
        child = "import os; print(input(), os.getcwd(), os.environ['WORD']); exit(4)"
        done = subprocess.run([sys.executable, "-c", child], input="in", text=True, capture_output=True,
                              cwd="/tmp", env={"WORD": "out"})
        print(done.returncode, done.stdout, end="")
        try:
            subprocess.run([sys.executable, "-c", "while True: pass"], timeout=0.05)
        except subprocess.TimeoutExpired as error:
            print(error.timeout)
    "#;
    python_prints(code, "4 in /tmp out\n0.05\n").await;
}

#[tokio::test]
async fn a_child_gets_only_the_descriptors_that_are_passed() {
    let code = r#"
        import os, subprocess, sys
        for fd in [fd for _ in range(8) for fd in os.pipe()]:
            os.set_inheritable(fd, True)
        child = "import os; print([fd for fd in range(30) if os.path.exists(f'/dev/fd/{fd}')])"
        subprocess.run([sys.executable, "-c", child], pass_fds=[3])
    "#;
    python_prints(code, "[0, 1, 2, 3]\n").await;
}

#[tokio::test]
async fn a_spinning_thread_does_not_starve_threads_signals_or_asyncio() {
    let code = "
        import asyncio, signal, threading
        stop = False
        def spin():
            while not stop:
                pass
        thread = threading.Thread(target=spin)
        thread.start()
        print(asyncio.run(asyncio.to_thread(sum, [1, 2])))
        def ring(*_):
            global stop
            stop = True
        signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        spin()
        thread.join()
        print(threading.active_count())
    ";
    python_prints(code, "3\n1\n").await;
}

#[tokio::test]
async fn recursion_through_c_goes_deep_and_then_raises_in_any_thread() {
    let code = "
        import functools, json, sys, threading
        sys.setrecursionlimit(10**6)
        def nested():
            return sum(nested() for _ in [0])
        def trial():
            cached = functools.lru_cache(None)(lambda n: n and cached(n - 1) + 1)
            print(cached(3000))
            for runaway in lambda: cached(-1), nested, lambda: json.loads('[' * 10**5):
                try:
                    runaway()
                except RecursionError:
                    print('refused')
        trial()
        threading.Thread(target=trial).start()
    ";
    python_prints(code, &"3000\nrefused\nrefused\nrefused\n".repeat(2)).await;
}

#[tokio::test]
async fn a_pipe_can_be_made_smaller() {
    let code = "
        import errno, fcntl, os
        reader, writer = os.pipe2(os.O_NONBLOCK)
        def resize(size):
            try: return fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, size)
            except OSError as error: return errno.errorcode[error.errno]
        print(resize(1), resize(5000), fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ))
        print(os.write(writer, bytes(20000)), resize(4096), resize(65536), os.write(writer, bytes(99999)))
        ";
    python_prints(code, "4096 8192 8192\n8192 EBUSY 65536 57344\n").await;
}

#[tokio::test]
async fn only_a_pipe_has_a_size_and_a_larger_one_wakes_its_writer() {
    let code = "
        import errno, fcntl, os, select
        for request in (fcntl.F_GETPIPE_SZ, fcntl.F_SETPIPE_SZ):
            try: fcntl.fcntl(os.open('/dev/null', os.O_RDONLY), request, 4096)
            except OSError as error: print(errno.errorcode[error.errno])
        reader, writer = os.pipe2(os.O_NONBLOCK)
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        watch = select.epoll()
        watch.register(writer, select.EPOLLOUT | select.EPOLLET)
        print(len(watch.poll(0)), os.write(writer, bytes(4096)))
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 65536)
        print(len(watch.poll(0)))
        ";
    python_prints(code, "EBADF\nEBADF\n1 4096\n1\n").await;
}
