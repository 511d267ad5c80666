//! What a Python process leaves on disk: the files that it did not close, and its cached bytecode.

use super::{Sandbox, assert_prints, bash_prints};

#[tokio::test]
async fn an_unclosed_file_is_written_however_little_memory_is_left() {
    let mut sandbox = Sandbox::with_limits(|limits| limits.memory = 96 << 20);
    for filler in ["[]", "bytearray(50_000)", "{'key': len(kept)}"] {
        let code = format!(
            "
            out = open('result.txt', 'w')
            out.write({filler:?})
            kept, chain = [], None
            try:
                while True:
                    chain = (chain, {filler})
            except MemoryError:
                pass
            "
        );
        assert_prints(&sandbox.python(&code).await, "");
        assert_prints(&sandbox.bash("cat result.txt").await, filler);
    }
}

#[tokio::test]
async fn a_write_that_fails_at_exit_is_reported_and_fails_the_block() {
    for code in [
        "out = open('/dev/full', 'w'); out.write('lost')",
        "out = open('/dev/full', 'wb'); out.write(b'lost')",
        "import os; os.kept = open('/dev/full', 'a'); os.kept.write('lost')",
    ] {
        let outcome = Sandbox::new().python(code).await;
        assert_eq!(outcome.exit_code, Some(120), "{code}: {}", outcome.output);
        assert_eq!(
            outcome.stderr,
            "python3: data written to '/dev/full' was lost at exit: OSError: [Errno 28] No space left on device\n"
        );
    }
}

#[tokio::test]
async fn a_module_edited_within_a_second_at_the_same_size_is_compiled_again() {
    let code = r#"
        for start in python3 'python3 -E'; do
            for rate in 17 19 21; do
                echo "RATE = $rate" >rates.py
                $start -c 'import rates; print(rates.RATE)'
            done
        done
        python3 -m py_compile rates.py
        echo 'RATE = 23' >rates.py
        python3 -c 'import rates; print(rates.RATE)'
    "#;
    bash_prints(code, "17\n19\n21\n17\n19\n21\n23\n").await;
}

#[tokio::test]
async fn the_bytecode_of_a_settled_module_is_used() {
    let code = r#"
        echo 'RATE = 17' >rates.py
        touch -d '1 minute ago' rates.py
        python3 -c 'import rates'
        python3 -v -c 'import rates' 2>&1 | grep -c 'rates.cpython-313.pyc matches'
    "#;
    bash_prints(code, "1\n").await;
}
