//! Blocks that will not end. How soon they are stopped is measured in `benches/stop.rs`.

use std::{fs, time::Duration};

use fumehood::{CancellationToken, Outcome, RunOptions, Status};

use super::{Sandbox, assert_prints, python_prints};
use crate::support::python;

/// Each of these lines would run for ever, or nearly.
const STALLS: [&str; 9] = [
    "while True: pass",
    "time.sleep(1e6)",
    "os.read(os.pipe()[0], 1)",
    "os.write(os.pipe()[1], bytes(1 << 20))",
    "os.mkfifo(f'{time.time()}'); open(os.listdir()[0])",
    "pow(3, 10**8)",
    "import re; re.match('(a+)+$', 'a' * 99 + 'b')",
    "os.kill(os.getpid(), signal.SIGSTOP)",
    "import subprocess; subprocess.run(['python3', '-c', 'while True: pass'], start_new_session=True)",
];

/// Blocks every signal that it can, says something without ending the line, and stalls.
fn stalling(line: &str) -> String {
    let start =
        "import os, signal, time\nsignal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())";
    format!("{start}\nprint('so far', end='')\n{line}")
}

/// Cancels the block a moment after its first output.
async fn cancelled(sandbox: &mut Sandbox, code: &str) -> Outcome {
    let (heard, cancel) = (CancellationToken::new(), CancellationToken::new());
    let speaks = heard.clone();
    let options = RunOptions::new()
        .cancel(cancel.clone())
        .on_output(move |_, _| speaks.cancel());
    tokio::spawn(async move {
        heard.cancelled().await;
        tokio::time::sleep(Duration::from_millis(30)).await;
        cancel.cancel();
    });
    sandbox
        .session
        .run_with(python(code), &options)
        .await
        .unwrap()
}

/// The runtime here has one thread, so a block that starved it could never be cancelled.
#[tokio::test]
async fn g10_every_kind_of_stall_can_be_cancelled_and_keeps_its_output() {
    let mut sandbox = Sandbox::new();
    for line in STALLS {
        let outcome = cancelled(&mut sandbox, &stalling(line)).await;
        let got = (outcome.status, outcome.stdout.as_str());
        assert_eq!(
            got,
            (Status::Cancelled, "so far"),
            "{line}: {}",
            outcome.output
        );
        // The dispatcher reports no fuel for a backend that it had to abandon.
        assert!(outcome.fuel_used > 0);
    }
}

#[tokio::test]
async fn g10_every_kind_of_stall_times_out() {
    let mut sandbox = Sandbox::with_limits(|it| it.timeout = Duration::from_millis(150));
    for line in STALLS {
        let outcome = sandbox.python(&stalling(line)).await;
        assert_eq!(
            outcome.status,
            Status::Timeout,
            "{line}: {}",
            outcome.output
        );
    }
}

#[tokio::test]
async fn g10_fuel_is_one_budget_for_all_processes() {
    let spawn = |count| {
        format!(
            "import subprocess\nfor _ in range({count}): subprocess.run(['python3', '-c', 'sum(range(10**6))'])"
        )
    };
    let once = Sandbox::new().python(&spawn(1)).await;
    assert_prints(&once, "");
    let outcome = Sandbox::with_limits(|it| it.fuel = Some(2 * once.fuel_used))
        .python(&spawn(20))
        .await;
    assert_eq!(
        (outcome.status, outcome.fuel_used),
        (Status::OutOfFuel, 2 * once.fuel_used)
    );
}

#[tokio::test]
async fn g10_no_process_outlives_a_block_whose_future_is_dropped() {
    let mut sandbox = Sandbox::new();
    let writer = "f = open('beats', 'wb', 0)\\nwhile True: f.write(b'.')";
    let code = format!(
        "import subprocess\nsubprocess.run(['python3', '-c', \"{writer}\"], start_new_session=True)"
    );
    let beats = sandbox.rig.path("work/beats");
    let count = || fs::metadata(&beats).map_or(0, |it| it.len());
    let is_beating = async {
        while count() == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        outcome = sandbox.python(&code) => panic!("{outcome:?}"),
        () = is_beating => {}
    }
    let at_drop = count();
    assert_prints(&sandbox.python("import time; time.sleep(0.05)").await, "");
    assert_eq!(count(), at_drop);
    assert_eq!(
        sandbox.rig.recorded("result", "status"),
        ["cancelled", "exited"]
    );
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn g10_a_daemon_ends_with_its_block() {
    let mut sandbox = Sandbox::new();
    let outcome = sandbox.bash("(trap '' HUP TERM; while :; do echo >>beats; sleep 0.01; done &) >/dev/null 2>&1; until [ -s beats ]; do :; done").await;
    crate::support::assert_has(outcome.output, "Background processes were stopped");
    let check = "before=$(wc -c <beats); sleep 0.1; echo $(($(wc -c <beats) - before))";
    assert_prints(&sandbox.bash(check).await, "0\n");
}

/// Large copies and fills are cut into steps so that they can be stopped, which must not change them.
#[tokio::test]
async fn large_overlapping_copies_and_fills_are_exact() {
    let code = "
        import random, zlib
        data = random.Random(1).randbytes(1_000_003)
        def checksum(data): return zlib.crc32(bytes(iter(data)))
        for shift in 1, 1 << 18, 300_001:
            up, down = bytearray(data), bytearray(data)
            memoryview(up)[shift:] = memoryview(up)[:-shift]
            memoryview(down)[:-shift] = memoryview(down)[shift:]
            print(checksum(up) == checksum([*data][:shift] + [*data][:-shift]), checksum(down) == checksum([*data][shift:] + [*data][-shift:]))
        print([(b'x' * size).count(b'x') == size for size in (1 << 18, (1 << 18) + 1, 1 << 19, 1_000_003)])
        ";
    python_prints(
        code,
        "True True\nTrue True\nTrue True\n[True, True, True, True]\n",
    )
    .await;
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn a_fork_that_takes_many_steps_copies_everything() {
    let code = "
        big=$(head -c 6000000 /dev/urandom | base64)
        [ \"$(echo \"$big\" | md5sum)\" = \"$(echo \"$big\" >f; md5sum <f)\" ] && echo ${#big}
        ";
    super::bash_prints(code, "8105263\n").await;
}
