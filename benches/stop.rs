//! How soon a block is stopped: the time from its cancellation, and from its deadline, to the caller's having
//! the outcome. Fails if a median is above the 50 ms that docs/security.md promises.
//!
//!     cargo bench --bench stop [-- TRIALS]

use std::time::{Duration, Instant};

use fumehood::{
    ApproveAll, Block, CancellationToken, Dispatcher,
    Language::{self, Bash, Python},
    Limits, RunOptions, SessionOptions, Status,
};

const PROMISE: Duration = Duration::from_millis(50);

/// Each prints once it is about to stall.
#[rustfmt::skip]
const STALLS: [(&str, Language, &str); 13] = [
    ("spinning", Python, "print()\nwhile True: pass"),
    ("sleeping", Python, "import time; print(); time.sleep(60)"),
    ("reading a pipe", Python, "import os; print(); os.read(os.pipe()[0], 1)"),
    ("one huge integer operation", Python, "print(); pow(3, 10**9)"),
    ("filling 400 MiB", Python, "print()\nwhile True: b'x' * (400 << 20)"),
    ("copying 200 MiB", Python, "data = bytes(200 << 20); print()\nwhile True: bytearray(data)"),
    ("touching fresh pages", Python, "import mmap; pages = mmap.mmap(-1, 450 << 20); print(); pages[::4096] = bytes(450 << 8)\nwhile True: pass"),
    ("forking a shell that holds 50 MB", Bash, "printf -v big '%50000000s'; echo; while :; do (:); done"),
    ("64 spinning processes", Bash, "for _ in {1..64}; do (sleep 0.05; while :; do :; done) & done; echo; wait"),
    ("flooding the output", Python, "while True: print('x' * 10_000_000)"),
    ("writing files", Python, "data = bytes(16 << 20); print()\nwhile True: open('f', 'wb').write(data)"),
    ("the longest lookups", Python, "import os; d = 'd/' * 126; os.makedirs(d); print()\nwhile True: os.stat(d + '../d/' * 190)"),
    ("moving 100 links", Python, "import os; os.makedirs('a/b')\nfor n in range(100): os.symlink('/workspace/f', f'a/b/{n}')\n\
                                  print()\nwhile True: os.rename('a/b', 'b'); os.rename('b', 'a/b')"),
];

/// Returns the delay, and how long the block had run when it was cancelled.
async fn cancel(dispatcher: &Dispatcher, block: Block, after: Duration) -> (Duration, Duration) {
    let (heard, cancel) = (CancellationToken::new(), CancellationToken::new());
    let speaks = heard.clone();
    let options = RunOptions::new()
        .cancel(cancel.clone())
        .on_output(move |_, _| speaks.cancel());
    let (mut session, started) = (dispatcher.session(), Instant::now());
    let run = async {
        (
            session.run_with(block, &options).await.unwrap(),
            Instant::now(),
        )
    };
    let ((outcome, ended), cancelled) = tokio::join!(run, async {
        heard.cancelled().await;
        tokio::time::sleep(after).await;
        cancel.cancel();
        Instant::now()
    });
    assert_eq!(outcome.status, Status::Cancelled, "{}", outcome.output);
    (ended - cancelled, cancelled - started)
}

async fn time_out(dispatcher: &Dispatcher, block: Block, timeout: Duration) -> Duration {
    let mut limits = Limits::default();
    limits.timeout = timeout;
    let mut session = dispatcher
        .session_with(SessionOptions::new().limits(limits))
        .unwrap();
    let started = Instant::now();
    assert_eq!(session.run(block).await.unwrap().status, Status::Timeout);
    started.elapsed() - timeout
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let trials = std::env::args()
        .find_map(|it| it.parse().ok())
        .unwrap_or(20_u64);
    let logs = tempfile::tempdir().unwrap();
    let builder = Dispatcher::builder(ApproveAll).audit_log(logs.path().join("audit.jsonl"));
    let dispatcher = builder.build().unwrap();
    dispatcher.session().start().await.unwrap();

    println!(
        "| The block is | Cancel, median | worst | Timeout, median | worst |\n|---|---|---|---|---|"
    );
    let mut kept = true;
    for (name, language, code) in STALLS {
        let mut delays = [Vec::new(), Vec::new()];
        for trial in 0..trials {
            // Spread out, so as to catch the block at different points of its loop.
            let after = Duration::from_millis(60 + 200 * trial / trials);
            let (delay, ran) = cancel(&dispatcher, Block::new(language, code), after).await;
            delays[0].push(delay);
            delays[1].push(time_out(&dispatcher, Block::new(language, code), ran).await);
        }
        print!("| {name} |");
        for mut delays in delays {
            delays.sort();
            let (median, worst) = (delays[delays.len() / 2], delays[delays.len() - 1]);
            print!(
                " {:.1} ms | {:.1} ms |",
                median.as_secs_f64() * 1e3,
                worst.as_secs_f64() * 1e3
            );
            kept &= median <= PROMISE;
        }
        println!();
    }
    assert!(kept, "a block took more than {PROMISE:?} to stop");
}
