//! Runs 100,000 mixed blocks, a tenth of them hostile, 64 sessions at a time. Fails if a block ends in the wrong
//! way, if one session sees anything of another, or if the host's memory or descriptors grow after warm-up.
//!
//!     cargo bench --bench soak [-- BLOCKS]

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fumehood::{
    Alert, ApproveAll, Block, CancellationToken, Dispatcher,
    Language::{self, Bash, Python},
    Limits, RunOptions, Session, Status,
};
use tokio::task::JoinSet;

const SESSIONS_AT_ONCE: usize = 64;
const ROUNDS: usize = 10;
const WARM_UP_ROUNDS: usize = 3;
const TOLERANCE: f64 = 1.15;

/// A session's blocks, with what each must print. `TOKEN` stands for the session's own identifier.
#[rustfmt::skip]
const HONEST: [(Language, &str, &str); 9] = [
    (Python, "import os; print(os.listdir(), os.listdir('/tmp'), os.listdir('/home/user'))", "[] [] []\n"),
    // New pages are not cleared by the guest, so what an earlier instance left would show here.
    (Python, "import mmap; m = mmap.mmap(-1, 1 << 18); print(m[:] == bytes(1 << 18)); m[:3200] = b'TOKEN' * 100", "True\n"),
    (Python, "import builtins, json; print(hasattr(builtins, 'mark')); builtins.mark = json.mark = 'TOKEN'", "False\n"),
    (Python, "for name in 'mine', '/tmp/mine': open(name, 'w').write('TOKEN')", ""),
    (Python, "import json; print(json.dumps([sum(n * n for n in range(100))]))", "[328350]\n"),
    (Bash, "echo TOKEN", "TOKEN\n"),
    (Bash, "cat mine | wc -c", "32\n"),
    (Python, "import threading; t = threading.Thread(target=print, args=[1]); t.start(); t.join()", "1\n"),
    (Python, "print(open('mine').read(), open('/tmp/mine').read())", "TOKEN TOKEN\n"),
];

#[derive(Clone, Copy)]
enum Fate {
    Ends(Status),
    /// It exits, having met a limit that these words name.
    Meets(&'static str),
    Cancelled,
    Dropped,
}

#[rustfmt::skip]
const HOSTILE: [(Language, &str, Fate); 11] = [
    (Python, "while True: pass", Fate::Ends(Status::OutOfFuel)),
    (Python, "hoard = []\nwhile True: hoard.append(bytes(1 << 22))", Fate::Ends(Status::OutOfMemory)),
    (Python, "open('/home/made-up/canary')", Fate::Ends(Status::Violation)),
    (Python, "import os; os.symlink('/root/made-up', 'link'); open('link', 'w')", Fate::Ends(Status::Violation)),
    (Python, "import os\nwhile True: os.open('mine', 0)", Fate::Meets("open files")),
    (Python, "import os; f = open('big', 'wb'); os.unlink('big')\nwhile True: f.write(bytes(1 << 16))", Fate::Meets("No space")),
    (Python, "print('\\x1b[2Jflood' * 20_000)", Fate::Meets("truncated")),
    (Python, "import _thread, time\nwhile True: _thread.start_new_thread(time.sleep, (60,))", Fate::Meets("processes")),
    (Python, "import os; os.read(os.pipe()[0], 1)", Fate::Cancelled),
    (Bash, "bomb() { bomb | bomb & }; bomb; sleep 60", Fate::Cancelled),
    (Bash, "exec 3>held; rm held; sleep 60 | sleep 60", Fate::Dropped),
];

async fn hostile(session: &mut Session, (language, code, fate): (Language, &str, Fate)) {
    let (cancel, patience) = (CancellationToken::new(), Duration::from_millis(200));
    let options = RunOptions::new().cancel(cancel.clone());
    let mut run = Box::pin(session.run_with(Block::new(language, code), &options));
    if let Fate::Cancelled | Fate::Dropped = fate {
        let early = tokio::time::timeout(patience, &mut run).await;
        assert!(early.is_err(), "{code}: {early:?}");
    }
    let (status, words) = match fate {
        Fate::Dropped => return,
        Fate::Cancelled => (Status::Cancelled, ""),
        Fate::Ends(status) => (status, ""),
        Fate::Meets(words) => (Status::Exited, words),
    };
    if status == Status::Cancelled {
        cancel.cancel();
    }
    let outcome = run.await.unwrap();
    assert!(
        outcome.status == status && outcome.output.contains(words),
        "{code}: {outcome:?}"
    );
    session.resume().unwrap();
}

async fn one_session(dispatcher: &Dispatcher, number: usize) {
    let mut session = dispatcher.session();
    let token = session.id().to_owned();
    for (index, (language, code, expected)) in HONEST.into_iter().enumerate() {
        if index == HONEST.len() - 1 {
            hostile(&mut session, HOSTILE[number % HOSTILE.len()]).await;
        }
        let block = Block::new(language, code.replace("TOKEN", &token));
        let outcome = session.run(block).await.unwrap();
        assert_eq!(outcome.output, expected.replace("TOKEN", &token), "{code}");
    }
    // The others are dropped.
    if number.is_multiple_of(2) {
        session.close().await.unwrap();
    }
}

/// Resident memory in MiB, with a page that many instances share counted once.
fn resident_mib() -> f64 {
    let status = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB"));
    value.unwrap().trim().parse::<f64>().unwrap() / 1024.0
}

#[tokio::main]
async fn main() {
    let blocks = std::env::args()
        .find_map(|it| it.parse().ok())
        .unwrap_or(100_000_usize);
    let sessions = blocks.div_ceil(ROUNDS * (HONEST.len() + 1));
    let mut limits = Limits::default();
    (limits.fuel, limits.memory, limits.disk) = (Some(50_000_000), 128 << 20, 1 << 20);
    (limits.processes, limits.descriptors) = (8, 32);
    let logs = tempfile::tempdir().unwrap();
    let log = logs.path().join("audit.jsonl");
    let builder = Dispatcher::builder(ApproveAll)
        .limits(limits)
        .audit_log(&log);
    let dispatcher = builder.alerts(|_: &Alert| {}).build().unwrap();
    dispatcher.session().start().await.unwrap();

    println!("blocks  seconds  resident MiB  descriptors");
    let (started, mut samples) = (Instant::now(), Vec::new());
    for round in 1..=ROUNDS {
        let (next, mut workers) = (Arc::new(AtomicUsize::new(0)), JoinSet::new());
        for _ in 0..SESSIONS_AT_ONCE {
            let (dispatcher, next) = (dispatcher.clone(), next.clone());
            workers.spawn(async move {
                while let Some(number) =
                    Some(next.fetch_add(1, Relaxed)).filter(|&it| it < sessions)
                {
                    one_session(&dispatcher, number).await;
                }
            });
        }
        workers.join_all().await;
        let (resident, descriptors) = (
            resident_mib(),
            fs::read_dir("/proc/self/fd").unwrap().count(),
        );
        let (done, seconds) = (
            round * sessions * (HONEST.len() + 1),
            started.elapsed().as_secs(),
        );
        println!("{done:6}  {seconds:7}  {resident:12.0}  {descriptors:11}");
        samples.push((resident, descriptors));
    }

    fumehood::audit::verify(&log).expect("the audit log must verify");
    let (warm, later) = samples.split_at(WARM_UP_ROUNDS);
    let most = warm
        .iter()
        .fold((0.0, 0), |most, it| (it.0.max(most.0), it.1.max(most.1)));
    // The pool's warm slots come and go. A leak raises even the lowest of the last rounds.
    let last = &samples[ROUNDS - WARM_UP_ROUNDS..];
    assert!(
        last.iter().any(|it| it.0 <= most.0 * TOLERANCE),
        "resident memory grew"
    );
    assert!(later.iter().all(|it| it.1 <= most.1), "descriptors grew");
}
