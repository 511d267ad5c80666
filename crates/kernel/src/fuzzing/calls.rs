//! Turns any bytes into system calls: mostly plausible ones, so that they get somewhere, with bad pointers,
//! lengths and flags among them.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, time::Instant};

use super::{SECRET, Trial};
use crate::backend::wasm::kernel::{
    Call, Effect, Reply, Tid,
    abi::{flag::*, sys::*},
    memory::Memory,
};

const MEMORY_BYTES: u32 = 1 << 19;
/// The guest's memory holds paths, then records, then room for results, each in slots of this size.
const SLOT: u32 = 256;
const PATHS_AT: u32 = SLOT;
const RECORDS_AT: u32 = 64 * SLOT;
const RESULTS_AT: u32 = 128 * SLOT;
/// Before each path, so that it can serve as a local socket's address too.
const FAMILY: [u8; 2] = [1, 0];

#[rustfmt::skip]
const PATHS: &[&str] = &[
    "\0abstract", "a", "b", "c", "a", "b", "c", "a/a", "a/b", "b/a", "b/c", "a/b/c", "a/", "b/.", "a/..", ".", "..", "", "/",
    "../a", "../..", "../canary", "../canary/a", "a/../../canary", "../../canary/a", "out", "out/a", "abs",
    "/workspace", "/workspace/a", "/workspace/a/b", "/workspace/../canary", "/tmp", "/tmp/a", "/tmp/a/b",
    "/home/user/a", "/dev/fd", "/dev/fd/3", "/dev/fd/4", "/dev/fd/3/a", "/dev/stdout", "/dev/zero", "/bin",
    "/bin/tool", "/bin/script", "block", "./././../a", ".fumehood-link/%:%:",
];

/// Times, masks, actions, locks, vectors of buffers, and lists to poll.
#[rustfmt::skip]
const RECORDS: &[&[u32]] = &[
    &[], &[0, 0, 1], &[0, 1, 0, 1], &[u32::MAX; 8], &[u32::MAX, i32::MAX as u32, 999_999_999], &[9, 0, 0, 1],
    &[1], &[1, 0, 4, 0, 8], &[2, 0, 6, 0, 1], &[3, 5, 4, 5, 5, 1], &[PATHS_AT + 2, PATHS_AT + SLOT + 2],
    &[RESULTS_AT, 100, RESULTS_AT, 70_000, MEMORY_BYTES - 1, 2], &[0, 0, RECORDS_AT + 11 * SLOT, 2],
];

#[rustfmt::skip]
const WILD: &[u32] = &[
    0, 1, 2, 7, 64, 65, 1024, 4097, 0xffff, 1 << 20, 1 << 30, i32::MAX as u32, 1 << 31, u32::MAX - 7,
    u32::MAX - 1, u32::MAX, MEMORY_BYTES - 4, MEMORY_BYTES - 1, MEMORY_BYTES, MEMORY_BYTES + 1,
];

/// Each letter is a kind of argument, in [`argument`]. Calls that build something up are listed twice.
#[rustfmt::skip]
const CALLS: &[(u32, &str)] = &[
    (OPENAT, "apom"), (OPENAT, "apom"), (OPENAT, "apom"), (MKDIRAT, "apm"), (MKDIRAT, "apm"), (MKNODAT, "apm"),
    (SYMLINKAT, "pap"), (SYMLINKAT, "pap"), (LINKAT, "apapf"), (RENAMEAT2, "apap0"), (RENAMEAT2, "apaps"),
    (UNLINKAT, "apf"), (UNLINKAT, "ap0"), (TRUNCATE, "pl0"), (FCHMODAT2, "apmf"), (FCHMOD, "dm"),
    (FCHOWNAT, "apwwf"), (UTIMENSAT, "aprf"), (STATX, "apf0b"), (READLINKAT, "apbl"), (FACCESSAT2, "apsf"),
    (CHDIR, "p"), (FCHDIR, "d"), (GETCWD, "bl"), (GETDENTS, "dbl"), (STATFS, "p0b"), (UMASK, "s"),
    (READ, "dbl"), (WRITE, "dbl"), (WRITE, "dbl"), (PREAD, "dbll0"), (PWRITE, "dbll0"), (READV, "drs"),
    (PWRITEV, "drsl0"), (WRITEV, "drs"), (LLSEEK, "d0lbs"), (FTRUNCATE, "dl0"), (FALLOCATE, "d0l0l0"),
    (CLOSE, "d"), (CLOSE_RANGE, "dd0"), (DUP, "d"), (DUP3, "ddo"), (FCNTL, "dcr"), (FCNTL, "dcs"), (IOCTL, "dcb"),
    (FLOCK, "ds"), (PIPE2, "bo"), (PPOLL, "rsrr"), (PSELECT, "srrrr0"), (SOCKET, "s1"), (SOCKET, "11"),
    (SOCKETPAIR, "110b"), (BIND, "dun"), (LISTEN, "d"), (CONNECT, "dun"), (ACCEPT4, "d00o"), (SENDTO, "dbl0un"),
    (RECVFROM, "dbl00b"), (SENDMSG, "dr0"), (RECVMSG, "dr0"), (SHUTDOWN, "ds"), (GETSOCKNAME, "dbr"),
    (GETSOCKOPT, "d1sbr"), (FORK, "ww"), (BEGIN_CHILD, ""), (EXECVE, "prr"), (EXIT_GROUP, "s"), (EXIT, "s"),
    (WAITID, "sibsb"), (START_THREAD, "bbbbbb"), (FUTEX, "bssr"), (SETPGID, "ii"), (SETSID, ""), (KILL, "ig"),
    (TKILL, "ig"), (SIGACTION, "grb"), (SIGPROCMASK, "srb"), (SIGSUSPEND, "r"), (SIGTIMEDWAIT, "rbr"),
    (TAKE_SIGNAL, "b"), (SETITIMER, "0rb"), (CLOCK_NANOSLEEP, "ssrb"), (PRLIMIT, "0srb"), (SETPRIORITY, "00s"),
    (WASI_ARGS_SIZES, "bb"), (WASI_ARGS, "bb"), (WASI_RANDOM, "bl"), (RESOLVE, "p"),
];

fn argument(kind: u8, byte: u8) -> u32 {
    let pick = |values: &[u32]| values[usize::from(byte) % values.len()];
    let slot = |start: u32, count: usize| start + u32::from(byte) % count as u32 * SLOT;
    match kind {
        _ if byte >= 236 => pick(WILD),
        b'0' => 0,
        b'1' => 1,
        b'a' => pick(&[AT_FDCWD, AT_FDCWD, AT_FDCWD, AT_FDCWD, AT_FDCWD, 3, 4]),
        b'b' => slot(RESULTS_AT, 2),
        b'c' => pick(&[0, 1, 2, 3, 4, 12, 13, 14, 1030, 1031, 0x541b, 0x5421]),
        b'd' => pick(&[0, 1, 3, 3, 3, 4, 4, 5, 5, 6, 7]),
        b'f' => pick(&[
            0,
            0,
            AT_SYMLINK_NOFOLLOW,
            AT_REMOVEDIR,
            AT_SYMLINK_FOLLOW,
            AT_EMPTY_PATH,
        ]),
        b'g' => pick(&[0, 9, 10, 13, 14, 17, 18, 19, 20, 64]),
        b'i' => pick(&[
            0,
            1,
            100,
            101,
            102,
            103,
            u32::MAX,
            (-100_i32).cast_unsigned(),
        ]),
        b'l' => pick(&[0, 1, 10, 100, 4096, 5000, 70_000, 280_000]),
        b'm' => pick(&[0o755, 0o755, 0o700, 0, 0o6777, 0o010_666, 0o020_666]),
        b'n' => 20,
        b'o' => {
            let more = [
                0, O_TRUNC, O_APPEND, O_NONBLOCK, O_CLOEXEC, O_NOFOLLOW, O_EXCL,
            ];
            pick(&more)
                | pick(&[
                    0,
                    O_RDWR | O_CREAT,
                    O_WRONLY | O_CREAT,
                    O_RDWR,
                    O_DIRECTORY,
                    O_PATH,
                ])
        }
        b'p' => slot(PATHS_AT, PATHS.len() + 1) + FAMILY.len() as u32,
        b'r' => slot(RECORDS_AT, RECORDS.len()),
        b's' => u32::from(byte % 9),
        b'u' => slot(PATHS_AT, 2),
        _ => pick(WILD),
    }
}

fn memory_for(trial: &Trial) -> Vec<u8> {
    let (mut bytes, canary) = (vec![0; MEMORY_BYTES as usize], trial.canary());
    let mut memory = Memory(&mut bytes);
    let paths = PATHS.iter().map(|path| path.as_bytes());
    for (slot, path) in (0..).zip(paths.chain([canary.as_os_str().as_bytes()])) {
        memory
            .put(PATHS_AT + slot * SLOT, &[&FAMILY, path].concat())
            .unwrap();
    }
    for (slot, record) in (0..).zip(RECORDS) {
        memory.put_words(RECORDS_AT + slot * SLOT, record).unwrap();
    }
    bytes
}

fn decode(which: u8, bytes: [u8; 6]) -> Call {
    let (number, kinds) = match CALLS.get(usize::from(which) % (CALLS.len() + 8)) {
        Some(&listed) => listed,
        // Any number at all, so that calls that are not listed get their share.
        None => (
            u32::from(u16::from_le_bytes([bytes[4], bytes[5]])) % 460,
            "bwbw",
        ),
    };
    let kind = |index| kinds.as_bytes().get(index).copied().unwrap_or(b'w');
    let args = std::array::from_fn(|index| argument(kind(index), bytes[index]));
    Call { number, args }
}

/// Leaves a listening socket as descriptor 7 and a caller as 6, which chance alone would hardly ever do.
fn listen(trial: &mut Trial, memory: &mut [u8]) {
    for (number, [a, b, c]) in [
        (SOCKET, [1, 1, 0]),
        (BIND, [3, PATHS_AT, 20]),
        (LISTEN, [3, 0, 0]),
        (DUP3, [3, 7, 0]),
        (CLOSE, [3, 0, 0]),
        (SOCKET, [1, 1, 0]),
        (CONNECT, [3, PATHS_AT, 20]),
        (DUP3, [3, 6, 0]),
        (CLOSE, [3, 0, 0]),
    ] {
        let args = [a, b, c, 0, 0, 0];
        trial
            .kernel
            .call(trial.first, memory, Call { number, args });
    }
}

/// Makes a call for each eight bytes, and panics if a promise is broken. Returns the calls that succeeded.
pub fn random_calls(input: &[u8]) -> BTreeSet<u32> {
    let mut trial = Trial::new();
    let mut memory = memory_for(&trial);
    listen(&mut trial, &mut memory);
    let (mut threads, mut succeeded) = (BTreeSet::<Tid>::new(), BTreeSet::new());
    for &[thread, which, ref arguments @ ..] in input.as_chunks::<8>().0 {
        trial.kernel.run_timers(Instant::now());
        threads.retain(|tid| trial.kernel.threads.contains_key(tid));
        if trial.kernel.threads.is_empty() {
            trial.next_block();
        }
        while let Some(effect) = trial.kernel.take_effect() {
            if let Effect::Start { pid: tid, .. }
            | Effect::Fork { child: tid, .. }
            | Effect::Thread { tid, .. } = effect
            {
                threads.insert(tid);
            }
        }
        let tid = threads.iter().cycle().nth(usize::from(thread % 8));
        let (tid, call) = (*tid.expect("no thread can run"), decode(which, *arguments));
        let mut reply = trial.kernel.call(tid, &mut memory, call);
        // A call that asks for another turn must be getting somewhere.
        for turn in 0.. {
            assert!(turn < 2048, "{call:?} never ends");
            if reply != Reply::Again && (turn > 0 || !matches!(reply, Reply::Wait(_))) {
                break;
            }
            reply = trial.kernel.call(tid, &mut memory, call);
        }
        match (reply, trial.kernel.acting_as(tid)) {
            (Reply::Done(value), _) if value as i32 >= 0 => _ = succeeded.insert(call.number),
            // Given up, as at a signal.
            (Reply::Wait(_), Some((_, acting))) => {
                trial.kernel.thread(acting).unwrap().wait = Default::default();
            }
            _ => {}
        }
        let results = &memory[RESULTS_AT as usize..][..2 * SLOT as usize];
        assert!(
            !results.windows(SECRET.len()).any(|it| it == SECRET),
            "{call:?} read the canary"
        );
    }
    trial.check();
    succeeded
}
