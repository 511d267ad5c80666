//! What a forked process costs.

use fumehood::Status;

use super::{Sandbox, assert_prints};

#[tokio::test]
async fn a_large_pool_fits_the_default_limit_beside_its_parents_data() {
    let code = "
        import multiprocessing
        data = bytes(range(256)) * (400 << 10)
        def part(index): return sum(data[index << 20:(index << 20) + 256])
        with multiprocessing.Pool(32) as pool: print(sum(pool.map(part, range(64))))
        ";
    let outcome = Sandbox::new().python(code).await;
    assert_prints(&outcome, "2088960\n");
    assert!(
        outcome.peak_memory_bytes < 300 << 20,
        "{}",
        outcome.peak_memory_bytes
    );
}

#[tokio::test]
async fn g10_children_that_write_their_parents_memory_pay_for_it() {
    let mut sandbox = Sandbox::with_limits(|it| it.memory = 200 << 20);
    let code = "
        import multiprocessing, time
        data = bytearray(b'x') * (80 << 20)
        def spoil(_):
            for at in range(0, len(data), 4096): data[at] = 0
            time.sleep(600)
        with multiprocessing.Pool(4) as pool: pool.map(spoil, range(4), 1)
        ";
    let outcome = sandbox.python(code).await;
    assert_eq!(outcome.status, Status::OutOfMemory, "{}", outcome.output);
    assert!(outcome.peak_memory_bytes <= 200 << 20);
}

#[tokio::test]
async fn a_pool_whose_worker_dies_for_want_of_memory_does_not_hang() {
    let code = "
        import multiprocessing, os
        def greedy(_):
            try: bytearray(1 << 30)
            except MemoryError: os._exit(1)
        with multiprocessing.Pool(2) as pool: pool.map(greedy, range(2))
        ";
    let outcome = Sandbox::new().python(code).await;
    assert_eq!(outcome.status, Status::OutOfMemory, "{}", outcome.output);
}

#[tokio::test]
async fn a_parent_can_rewrite_all_its_memory_once_its_children_are_gone() {
    let mut sandbox = Sandbox::with_limits(|it| it.memory = 200 << 20);
    let code = "
        import os
        data = bytearray(b'x') * (120 << 20)
        for round in range(3):
            if not os.fork(): os._exit(data[4096 * 999])
            print(os.waitstatus_to_exitcode(os.wait()[1]))
            for at in range(0, len(data), 4096): data[at] = round
        ";
    assert_prints(&sandbox.python(code).await, "120\n0\n1\n");
}
