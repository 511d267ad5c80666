//! Memory that processes share. Expected outputs are those of CPython 3.13 on Debian.

use super::{Sandbox, python_prints};

#[tokio::test]
async fn a_childs_writes_reach_its_parent() {
    let code = "
        import mmap, multiprocessing, os
        from multiprocessing import shared_memory
        with open('data', 'wb') as file:
            file.truncate(3 << 20)
        with open('data', 'r+b') as file:
            mapped = mmap.mmap(file.fileno(), 0)
        anonymous, private = mmap.mmap(-1, 4096), mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
        array, named = multiprocessing.Array('i', 262145), shared_memory.SharedMemory(create=True, size=10)
        if os.fork() == 0:
            mapped[-1] = anonymous[-1] = private[-1] = array[-1] = named.buf[0] = 7
            os._exit(0)
        os.wait()
        print(mapped[-1], anonymous[-1], private[-1], array[-1], named.buf[0], open('data', 'rb').read()[-1])
        named.close()
        named.unlink()
    ";
    python_prints(code, "7 7 0 7 7 7\n").await;
}

#[tokio::test]
async fn a_resized_mapping_keeps_its_content_and_its_file() {
    let code = "
        import mmap
        with open('data', 'w+b') as file:
            file.write(b'start')
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0)
        mapped.resize(100_000)
        mapped[-3:] = b'end'
        mapped.flush()
        content = open('data', 'rb').read()
        print(mapped[:5], len(content), content[-3:])
        mapped.resize(2)
        mapped.close()
        print(open('data', 'rb').read(), mmap.PAGESIZE)
    ";
    python_prints(code, "b'start' 100000 b'end'\nb'st' 4096\n").await;
}

#[tokio::test]
async fn memory_that_was_shared_is_private_and_empty_when_it_is_used_again() {
    let code = "
        import mmap
        with open('data', 'w+b') as file:
            file.truncate(1 << 20)
            with mmap.mmap(file.fileno(), 0) as mapped:
                mapped.write(b'x' * (1 << 20))
        again = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE)
        print(set(again[:]))
        again.write(b'y' * (1 << 20))
        print(set(open('data', 'rb').read()))
    ";
    python_prints(code, "{0}\n{120}\n").await;
}

#[tokio::test]
async fn workers_count_in_one_array_under_a_lock() {
    let code = "
        from multiprocessing import Array, Process
        counts = Array('q', 300_000)
        def count():
            for _ in range(200):
                with counts.get_lock():
                    counts[-1] += 1
        workers = [Process(target=count) for _ in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        print(counts[-1])
    ";
    python_prints(code, "800\n").await;
}

#[tokio::test]
async fn a_mapping_that_is_left_open_reaches_its_file() {
    let code = "
        import mmap, os
        file = open('data', 'w+b')
        file.truncate(4)
        mapped = mmap.mmap(file.fileno(), 0)
        mapped[:] = b'kept'
        os._exit(0)
    ";
    let mut sandbox = Sandbox::new();
    assert_eq!(sandbox.python(code).await.exit_code, Some(0));
    let outcome = sandbox.python("print(open('data').read())").await;
    assert_eq!(outcome.output, "kept\n");
}

/// Linux would end the process with `SIGBUS`.
#[tokio::test]
async fn a_write_beyond_the_end_of_a_mapped_file_is_an_error_and_harms_nobody() {
    let code = "
        import mmap
        file = open('data', 'w+b')
        file.truncate(8192)
        mapped = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
        mapped[5000] = 1
        try:
            mapped.flush()
        except OSError as error:
            print(error.strerror)
    ";
    let outcome = Sandbox::new().python(code).await;
    assert_eq!(outcome.exit_code, Some(1));
    assert!(outcome.output.starts_with("Input/output error\n"));
    assert!(format!("{outcome:?}").contains("they lie beyond its end"));
}

#[tokio::test]
async fn a_pool_that_runs_out_of_memory_fails_and_does_not_hang() {
    let code = "
        from multiprocessing import Pool
        kept = []
        def fill(n):
            while True:
                kept.append([n] * 1000)
        with Pool(8) as pool:
            pool.map(fill, range(8))
    ";
    let mut sandbox = Sandbox::with_limits(|limits| limits.memory = 160 << 20);
    let outcome = sandbox.python(code).await;
    assert_ne!(outcome.status, fumehood::Status::Timeout);
    assert_ne!(outcome.exit_code, Some(0));
    let output = outcome.output.to_lowercase();
    assert!(output.contains("memory"), "{output}");
}
