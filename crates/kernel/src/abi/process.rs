//! Processes, their resources and their system.

use super::time::Timeval;

/// The one user and group that blocks run as.
pub const USER: u32 = 1000;

constants! { usize: RLIMIT_STACK = 3, RLIMIT_CORE = 4, RLIMIT_NPROC = 6, RLIMIT_NOFILE = 7, RLIMIT_COUNT = 16 }
constants! { i32: RUSAGE_CHILDREN = -1, RUSAGE_SELF = 0, RUSAGE_THREAD = 1 }

constants! { u32:
    P_ALL = 0, P_PID = 1, P_PGID = 2,
    FUTEX_WAIT = 0, FUTEX_WAKE = 1, FUTEX_REQUEUE = 3, FUTEX_COMMAND = 0x7f,
    // Our own: the C library is in no state to run a signal handler.
    FUTEX_UNINTERRUPTIBLE = 0x1000,
}

flags! {
    struct WaitOptions: u32 { NOHANG = 1, STOPPED = 2, EXITED = 4, CONTINUED = 8, NOWAIT = 0x100_0000 }
}

structures! {
    struct Rlimit { soft: u64, hard: u64 }

    struct Rusage { user: Timeval, system: Timeval, most_resident_kib: u64, counters: [u64; 13] }

    struct Sysinfo {
        uptime: u64, loads: [u64; 3], total_memory: u64, free_memory: u64, shared_memory: u64, buffer_memory: u64,
        total_swap: u64, free_swap: u64, processes: u16, padding: [u16; 3], total_high: u64, free_high: u64,
        unit: u32, more_padding: u32,
    }
}

/// The system's, node's, release's, version's, machine's and domain's names, each ended by a NUL.
pub type Utsname = [[u8; 65]; 6];

/// What `uname` gives: the system, the host, the release, the version, the machine and the domain.
pub const SYSTEM_NAMES: [&str; 6] = [
    "Linux",
    "fumehood",
    "6.1.0-fumehood",
    concat!("fumehood ", env!("CARGO_PKG_VERSION")),
    "wasm64",
    "",
];
