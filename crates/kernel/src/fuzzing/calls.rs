//! Turns any bytes into system calls: mostly plausible ones, so that they get somewhere, with bad pointers,
//! lengths and flags among them.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, time::Instant};

use super::{Rig, SECRET};
use crate::{
    Address, Call, Effect, Memory, Reply, Tid,
    abi::{
        file::{AT_FDCWD, AtFlags, OpenFlags},
        terminal::TIOCSPTLCK,
    },
    calls::table::number::*,
};

const MEMORY_BYTES: u64 = 1 << 19;
/// The guest's memory holds paths, then records, then room for results, each in slots of this size.
const SLOT: u64 = 256;
const PATHS_AT: u64 = SLOT;
const RECORDS_AT: u64 = 96 * SLOT;
const ADDRESSES_AT: u64 = 120 * SLOT;
const RESULTS_AT: u64 = 128 * SLOT;
/// Before each path, so that it can serve as a local socket's address too.
const FAMILY: [u8; 2] = [1, 0];

#[rustfmt::skip]
const PATHS: &[&str] = &[
    "\0abstract", "a", "b", "c", "a", "b", "c", "a/a", "a/b", "b/a", "b/c", "a/b/c", "a/", "b/.", "a/..", ".", "..", "", "/",
    "../a", "../..", "../canary", "../canary/a", "a/../../canary", "../../canary/a", "out", "out/a", "abs",
    "/workspace", "/workspace/a", "/workspace/a/b", "/workspace/../canary", "/tmp", "/tmp/a", "/tmp/a/b",
    "/home/user/a", "/dev/fd", "/dev/fd/3", "/dev/fd/4", "/dev/fd/3/a", "/dev/stdout", "/dev/zero", "/bin",
    "/bin/tool", "/bin/script", "block", "./././../a", ".fumehood-link/%:%:", "/a", "/a/b", "/etc/a", "/etc/passwd",
    "/usr/local/bin/a", "/var/tmp/a", "/var/log", "/mnt/data/a", "/mnt/data/b/a", "/root/a", "/dev/ptmx", "/dev/pts", "/dev/pts/0", "/dev/tty",
];

/// Times, masks, actions, locks, vectors of buffers, and lists to poll.
#[rustfmt::skip]
const RECORDS: &[&[u64]] = &[
    &[], &[0, 1], &[1, 1], &[u64::MAX; 8], &[i64::MAX as u64, 999_999_999], &[9, 0, 1],
    &[1], &[1, 4, 8], &[2, 6, 1], &[3 | 5 << 32, 4 | 5 << 32, 5 | 1 << 32], &[PATHS_AT + 2, PATHS_AT + SLOT + 2],
    &[RESULTS_AT, 100, RESULTS_AT, 70_000, MEMORY_BYTES - 1, 2], &[0, 0, RECORDS_AT + 11 * SLOT, 2],
];

/// Internet addresses with the ports 0 and 80: on the loopback, unspecified, and one that is kept for documentation.
#[rustfmt::skip]
const ADDRESSES: &[&[u64]] = &[
    &[0x0100_007f_5000_0002], &[0x0100_007f_0000_0002], &[0x5000_0002], &[0x0102_00c0_5000_0002],
    &[0x5000_000a, 0, 1 << 56], &[0x5000_000a], &[0x5000_000a, 0, 0x0100_007f_ffff_0000], &[],
];

#[rustfmt::skip]
const WILD: &[u64] = &[
    0, 1, 2, 7, 64, 65, 1024, 4097, 0xffff, 1 << 20, 1 << 30, i32::MAX as u64, 1 << 31, u32::MAX as u64, 1 << 32,
    (1 << 62) - 1, i64::MAX as u64, 1 << 63, u64::MAX - 7, u64::MAX, MEMORY_BYTES - 4, MEMORY_BYTES - 1, MEMORY_BYTES,
];

/// Each letter is a kind of argument, in [`argument`]. Calls that build something up are listed twice.
#[rustfmt::skip]
const CALLS: &[(u64, &str)] = &[
    (OPENAT, "apom"), (OPENAT, "apom"), (OPENAT, "apom"), (MKDIRAT, "apm"), (MKDIRAT, "apm"), (MKNODAT, "apm"),
    (SYMLINKAT, "pap"), (SYMLINKAT, "pap"), (LINKAT, "apapf"), (RENAMEAT2, "apap0"), (RENAMEAT2, "apaps"),
    (UNLINKAT, "apf"), (UNLINKAT, "ap0"), (TRUNCATE, "pl0"), (FCHMODAT2, "apmf"), (FCHMOD, "dm"),
    (FCHOWNAT, "apwwf"), (UTIMENSAT, "aprf"), (STATX, "apf0b"), (READLINKAT, "apbl"), (FACCESSAT2, "apsf"),
    (CHDIR, "p"), (FCHDIR, "d"), (GETCWD, "bl"), (GETDENTS64, "dbl"), (STATFS, "pb"), (NEWFSTATAT, "apbf"), (FSTAT, "db"), (UMASK, "s"),
    (READ, "dbl"), (WRITE, "dbl"), (WRITE, "dbl"), (PREAD64, "dbll0"), (PWRITE64, "dbll0"), (READV, "drs"),
    (PWRITEV, "drsl0"), (WRITEV, "drs"), (LSEEK, "dls"), (FTRUNCATE, "dl0"), (FALLOCATE, "d0ll"),
    (CLOSE, "d"), (CLOSE_RANGE, "dd0"), (DUP, "d"), (DUP3, "ddo"), (FCNTL, "dcr"), (FCNTL, "dcs"), (IOCTL, "dcb"),
    (FLOCK, "ds"), (PIPE2, "bo"), (PPOLL, "rsrr"), (PSELECT6, "srrrr0"), (SOCKET, "s1"), (SOCKET, "11"),
    (SOCKETPAIR, "110b"), (BIND, "dun"), (LISTEN, "d"), (CONNECT, "dun"), (ACCEPT4, "d00o"), (SENDTO, "dbl0un"),
    (RECVFROM, "dbl00b"), (SENDMSG, "dr0"), (RECVMSG, "dr0"), (SHUTDOWN, "ds"), (GETSOCKNAME, "dbr"),
    (GETSOCKOPT, "d1sbr"), (FORK, "ww"), (BEGIN_CHILD, ""), (EXECVE, "prr"), (EXIT_GROUP, "s"), (EXIT, "s"),
    (WAITID, "sibsb"), (START_THREAD, "bbbbbb"), (FUTEX, "bssr"), (SETPGID, "ii"), (SETSID, ""), (KILL, "ig"),
    (TKILL, "ig"), (RT_SIGACTION, "grb"), (RT_SIGPROCMASK, "srb"), (RT_SIGSUSPEND, "r"), (RT_SIGTIMEDWAIT, "rbr"),
    (TAKE_SIGNAL, "b"), (SETITIMER, "0rb"), (CLOCK_NANOSLEEP, "ssrb"), (PRLIMIT64, "0srb"), (SETPRIORITY, "00s"),
    (START_STRINGS, "blb"), (WAIT4, "ibsb"), (GETRANDOM, "bl"), (RESOLVE, "p"),
    (SOCKET, "As0"), (SOCKETPAIR, "1s0b"), (BIND, "DIL"), (LISTEN, "D"), (CONNECT, "DIL"), (ACCEPT4, "Dbr0"),
    (SENDTO, "DblMIL"), (SENDTO, "DblM00"), (RECVFROM, "DblMbr"), (SHUTDOWN, "Ds"), (SETSOCKOPT, "D1OrL"),
    (GETSOCKOPT, "D1Obr"), (GETPEERNAME, "Dbr"), (READ, "Dbl"), (WRITE, "Dpl"), (CLOSE, "D"), (IOCTL, "DTr"),
    (EPOLL_CREATE1, "0"), (EPOLL_CTL, "EsDr"), (EPOLL_CTL, "E1Dr"), (EPOLL_PWAIT, "Ebs00"), (EVENTFD2, "ss"),
];

fn argument(kind: u8, byte: u8) -> u64 {
    use OpenFlags as O;
    let index = |count: usize| usize::from(byte) % count;
    let pick = |values: &[u64]| values[index(values.len())];
    let slot = |start: u64, count: usize| start + index(count) as u64 * SLOT;
    let here = u64::from(AT_FDCWD);
    match kind {
        _ if byte >= 236 => pick(WILD),
        b'0' => 0,
        b'1' => 1,
        b'a' => pick(&[here, here, here, here, here, 3, 4]),
        b'b' => slot(RESULTS_AT, 2),
        b'c' => pick(&[0, 1, 2, 3, 4, 5, 6, 7, 1030, 1031, 0x541b, 0x5421]),
        b'd' => pick(&[0, 1, 3, 3, 3, 4, 4, 5, 5, 6, 7]),
        b'f' => AtFlags::all()
            .iter()
            .nth(index(6))
            .map_or(0, |it| it.bits().into()),
        b'g' => pick(&[0, 9, 10, 13, 14, 17, 18, 19, 20, 64]),
        b'i' => pick(&[0, 1, 100, 101, 102, 103, u64::MAX, 100_u64.wrapping_neg()]),
        b'l' => pick(&[0, 1, 10, 100, 4096, 5000, 70_000, 280_000]),
        b'm' => pick(&[0o755, 0o755, 0o700, 0, 0o6777, 0o010_666, 0o020_666]),
        b'n' => 20,
        b'o' => {
            let ways = [
                O::empty(),
                O::RDWR | O::CREAT,
                O::WRONLY | O::CREAT,
                O::RDWR,
                O::DIRECTORY,
                O::PATH,
            ];
            let more = [
                O::empty(),
                O::TRUNC,
                O::APPEND,
                O::NONBLOCK,
                O::CLOEXEC,
                O::NOFOLLOW,
                O::EXCL,
            ];
            (ways[index(ways.len())] | more[index(more.len())])
                .bits()
                .into()
        }
        b'p' => slot(PATHS_AT, PATHS.len() + 1) + FAMILY.len() as u64,
        b'r' => slot(RECORDS_AT, RECORDS.len()),
        b's' => u64::from(byte % 9),
        b'u' => slot(PATHS_AT, 2),
        b'A' => pick(&[2, 10]),
        b'D' => pick(&[3, 4, 8, 9, 10, 11, 12, 13]),
        b'E' => pick(&[13, 13, 3, 4]),
        b'I' => slot(ADDRESSES_AT, ADDRESSES.len()),
        b'L' => 28,
        b'M' => pick(&[0, 0, 0x2, 0x20, 0x40, 0x100, 0x4000]),
        b'O' => pick(&[2, 4, 13, 15, 20, 21]),
        b'T' => 0x5401 + u64::from(byte % 0x29),
        _ => pick(WILD),
    }
}

fn memory_for(rig: &Rig) -> Vec<u8> {
    let (mut bytes, canary) = (vec![0; MEMORY_BYTES as usize], rig.canary());
    let mut memory = Memory::new(&mut bytes);
    let paths = PATHS.iter().map(|path| path.as_bytes());
    for (slot, path) in (0..).zip(paths.chain([canary.as_os_str().as_bytes()])) {
        let at = Address::new(PATHS_AT + slot * SLOT);
        memory.put(at, &[&FAMILY, path].concat()).unwrap();
    }
    for (start, records) in [(RECORDS_AT, RECORDS), (ADDRESSES_AT, ADDRESSES)] {
        for (slot, &record) in (0..).zip(records) {
            let at = Address::new(start + slot * SLOT);
            memory
                .put(at, zerocopy::IntoBytes::as_bytes(record))
                .unwrap();
        }
    }
    bytes
}

fn decode(which: u8, bytes: [u8; 6]) -> Call {
    // Any number at all, so that calls that are not listed get their share.
    let unlisted = (
        u64::from(u16::from_le_bytes([bytes[4], bytes[5]])) % 460,
        "bwbw",
    );
    let listed = CALLS.get(usize::from(which) % (CALLS.len() + 8));
    let (number, kinds) = listed.copied().unwrap_or(unlisted);
    let kind = |index| kinds.as_bytes().get(index).copied().unwrap_or(b'w');
    let args = std::array::from_fn(|index| argument(kind(index), bytes[index]));
    Call { number, args }
}

/// Leaves a listening socket as descriptor 7 and a caller as 6, which chance alone would hardly ever do.
fn listen(rig: &mut Rig, memory: &mut [u8]) {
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
        rig.kernel.call(rig.first, memory, Call { number, args });
    }
}

/// Leaves a TCP listener, its caller, a UDP socket, both ends of a terminal and an `epoll` set as descriptors 8 to 13.
fn open_loopback_and_terminal(rig: &mut Rig, memory: &mut [u8]) {
    let path = |name| {
        let slot = PATHS.iter().position(|&it| it == name).unwrap() as u64;
        [
            AT_FDCWD.into(),
            PATHS_AT + slot * SLOT + FAMILY.len() as u64,
            OpenFlags::RDWR.bits().into(),
        ]
    };
    let (address, unlock) = ([3, ADDRESSES_AT, 16], [3, TIOCSPTLCK.into(), RECORDS_AT]);
    let files: [&[(u64, [u64; 3])]; 6] = [
        &[(SOCKET, [2, 1, 0]), (BIND, address), (LISTEN, [3, 0, 0])],
        &[(SOCKET, [2, 1, 0]), (CONNECT, address)],
        &[(SOCKET, [2, 2, 0]), (BIND, address)],
        &[(OPENAT, path("/dev/ptmx")), (IOCTL, unlock)],
        &[(OPENAT, path("/dev/pts/0"))],
        &[(EPOLL_CREATE1, [0; 3])],
    ];
    for (fd, calls) in (8..).zip(files) {
        for &(number, [a, b, c]) in calls
            .iter()
            .chain(&[(DUP3, [3, fd, 0]), (CLOSE, [3, 0, 0])])
        {
            let args = [a, b, c, 0, 0, 0];
            let reply = rig.kernel.call(rig.first, memory, Call { number, args });
            assert!(
                matches!(reply, Reply::Done(0..)),
                "call {number}: {reply:?}"
            );
        }
    }
}

/// Makes a call for each eight bytes, and panics if a promise is broken. Returns the calls that succeeded.
pub fn random_calls(input: &[u8]) -> BTreeSet<u64> {
    let mut rig = Rig::new();
    let mut memory = memory_for(&rig);
    listen(&mut rig, &mut memory);
    open_loopback_and_terminal(&mut rig, &mut memory);
    let (mut threads, mut succeeded) = (BTreeSet::<Tid>::new(), BTreeSet::new());
    for &[thread, which, ref arguments @ ..] in input.as_chunks::<8>().0 {
        rig.kernel.run_timers(Instant::now());
        if rig.kernel.live_processes().is_empty() {
            rig.next_block();
        }
        while let Some(effect) = rig.kernel.take_effect() {
            if let Effect::Start { pid: tid, .. }
            | Effect::Fork { child: tid, .. }
            | Effect::Thread { tid, .. } = effect
            {
                threads.insert(tid);
            }
        }
        threads.retain(|&tid| rig.kernel.processes.has_thread(tid));
        let tid = threads.iter().cycle().nth(usize::from(thread % 8));
        let (tid, call) = (*tid.expect("no thread can run"), decode(which, *arguments));
        let mut reply = rig.kernel.call(tid, &mut memory, call);
        // A call that asks for another turn must be getting somewhere.
        for turn in 0.. {
            assert!(turn < 2048, "{call:?} never ends");
            if reply != Reply::Again && (turn > 0 || !matches!(reply, Reply::Wait(_))) {
                break;
            }
            reply = rig.kernel.call(tid, &mut memory, call);
        }
        match (reply, rig.kernel.processes.acting_as(tid)) {
            (Reply::Done(0..), _) => _ = succeeded.insert(call.number),
            // Given up, as at a signal.
            (Reply::Wait(_), Some((_, acting))) => rig.kernel.processes.finish_call(acting),
            _ => {}
        }
        let results = &memory[RESULTS_AT as usize..][..2 * SLOT as usize];
        assert!(
            !results.windows(SECRET.len()).any(|it| it == SECRET),
            "{call:?} read the canary"
        );
    }
    rig.check();
    succeeded
}
