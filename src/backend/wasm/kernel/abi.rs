//! The numbers that guests and kernel share: Linux's generic 32-bit ABI, and the few calls of our own
//! in `runtimes/shim/include/fumehood.h`.

macro_rules! constants {
    ($kind:ty: $($name:ident = $value:expr),* $(,)?) => { $(pub const $name: $kind = $value;)* };
}

/// Call numbers.
pub mod sys {
    constants! { u32:
        GETCWD = 17, DUP = 23, DUP3 = 24, FCNTL = 25, IOCTL = 29, FLOCK = 32, MKNODAT = 33, MKDIRAT = 34,
        UNLINKAT = 35, SYMLINKAT = 36, LINKAT = 37, UMOUNT = 39, MOUNT = 40, PIVOT_ROOT = 41, STATFS = 43,
        FSTATFS = 44, TRUNCATE = 45, FTRUNCATE = 46, FALLOCATE = 47, FACCESSAT = 48, CHDIR = 49, FCHDIR = 50,
        CHROOT = 51, FCHMOD = 52, FCHMODAT = 53, FCHOWNAT = 54, FCHOWN = 55, OPENAT = 56, CLOSE = 57, PIPE2 = 59,
        GETDENTS = 61, LLSEEK = 62, READ = 63, WRITE = 64, READV = 65, WRITEV = 66, PREAD = 67, PWRITE = 68,
        PREADV = 69, PWRITEV = 70, SENDFILE = 71, SPLICE = 76,
        READLINKAT = 78, SYNC = 81, FSYNC = 82, FDATASYNC = 83, EXIT = 93,
        EXIT_GROUP = 94, WAITID = 95, SET_TID_ADDRESS = 96, SET_ROBUST_LIST = 99, GETITIMER = 102, SETITIMER = 103,
        PTRACE = 117, SCHED_GETAFFINITY = 123, SCHED_YIELD = 124, KILL = 129, TKILL = 130, TGKILL = 131,
        SIGALTSTACK = 132, SIGSUSPEND = 133, SIGACTION = 134, SIGPROCMASK = 135, SIGPENDING = 136,
        SETPRIORITY = 140, GETPRIORITY = 141, REBOOT = 142, SETREGID = 143, SETGID = 144, SETREUID = 145,
        SETUID = 146, SETRESUID = 147, GETRESUID = 148, SETRESGID = 149, GETRESGID = 150, TIMES = 153,
        SETPGID = 154, GETPGID = 155, GETSID = 156, SETSID = 157, GETGROUPS = 158, SETGROUPS = 159, UNAME = 160,
        SETHOSTNAME = 161, GETRUSAGE = 165, UMASK = 166, GETPID = 172, GETPPID = 173, GETUID = 174, GETEUID = 175,
        GETGID = 176, GETEGID = 177, GETTID = 178, SYSINFO = 179, SOCKET = 198, SOCKETPAIR = 199, BIND = 200,
        LISTEN = 201, ACCEPT = 202, CONNECT = 203, GETSOCKNAME = 204, GETPEERNAME = 205, SENDTO = 206,
        RECVFROM = 207, SETSOCKOPT = 208, GETSOCKOPT = 209, SHUTDOWN = 210, SENDMSG = 211, RECVMSG = 212,
        EXECVE = 221, FADVISE = 223, MSYNC = 227, ACCEPT4 = 242, PRLIMIT = 261, RENAMEAT2 = 276, STATX = 291,
        CLOCK_SETTIME = 404, CLOCK_GETRES = 406, CLOCK_NANOSLEEP = 407, UTIMENSAT = 412, PSELECT = 413,
        PPOLL = 414, SIGTIMEDWAIT = 421, FUTEX = 422, CLOSE_RANGE = 436, FACCESSAT2 = 439, FCHMODAT2 = 452,

        TAKE_SIGNAL = 1000, FORK = 1001, BEGIN_CHILD = 1002, START_THREAD = 1003, SNAPSHOT = 1004, RESOLVE = 1005,
        BLOCK_PATH = 1010, END_BLOCK = 1011, DISPLAY = 1012,
        START_TOOL = 1020, WAIT_FOR_TOOL = 1021, TAKE_TOOL_REPLY = 1022,

        // WASI's functions, which arrive by their own imports.
        WASI_ARGS_SIZES = 2000, WASI_ARGS = 2001, WASI_ENVIRON_SIZES = 2002, WASI_ENVIRON = 2003,
        WASI_CLOCK_TIME = 2004, WASI_RANDOM = 2005,

        // Made when the fuel of a turn is gone, and answered by the scheduler.
        END_TURN = 3000,
    }
}

/// Flags of `open` and of the calls that end in `at`.
pub mod flag {
    constants! { u32:
        O_WRONLY = 0o1, O_RDWR = 0o2, O_ACCMODE = 0o3, O_CREAT = 0o100, O_EXCL = 0o200, O_TRUNC = 0o1000,
        O_APPEND = 0o2000, O_NONBLOCK = 0o4000, O_DIRECTORY = 0o200_000, O_NOFOLLOW = 0o400_000,
        O_CLOEXEC = 0o2_000_000, O_PATH = 0o10_000_000, O_TMPFILE = 0o20_000_000,
        AT_FDCWD = (-100_i32).cast_unsigned(), AT_SYMLINK_NOFOLLOW = 0x100, AT_REMOVEDIR = 0x200,
        AT_SYMLINK_FOLLOW = 0x400, AT_EMPTY_PATH = 0x1000,
    }
}

/// File types and the owner's permissions.
pub mod mode {
    constants! { u32:
        TYPE = 0o170_000, FIFO = 0o010_000, DEVICE = 0o020_000, DIRECTORY = 0o040_000, FILE = 0o100_000,
        LINK = 0o120_000, SOCKET = 0o140_000, READ = 0o400, WRITE = 0o200, EXECUTE = 0o100,
    }
}

/// Signal numbers.
pub mod signal {
    constants! { u8:
        INT = 2, ILL = 4, KILL = 9, SEGV = 11, PIPE = 13, ALRM = 14, CHLD = 17, CONT = 18, STOP = 19, TSTP = 20, TTIN = 21,
        TTOU = 22, URG = 23, WINCH = 28, LAST = 64,
    }
}

/// The one user and group that blocks run as.
pub const USER: u32 = 1000;

/// An error that the guest sees, by Linux's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u16);

macro_rules! errors {
    ($($name:ident = $value:literal $(: $host:ident)?),* $(,)?) => {
        impl Errno { $(pub const $name: Self = Self($value);)* }

        /// The host's numbers may differ from Linux's, and its message may hold a host path.
        impl From<rustix::io::Errno> for Errno {
            fn from(error: rustix::io::Errno) -> Self {
                match error {
                    $($(rustix::io::Errno::$host => Self::$name,)?)*
                    _ => Self::IO,
                }
            }
        }
    };
}

errors! {
    PERM = 1: PERM, NOENT = 2: NOENT, SRCH = 3, INTR = 4, IO = 5, NXIO = 6: NXIO, TOOBIG = 7, NOEXEC = 8, BADF = 9,
    CHILD = 10, AGAIN = 11, NOMEM = 12: NOMEM, ACCES = 13: ACCESS, FAULT = 14, BUSY = 16: BUSY, EXIST = 17: EXIST,
    XDEV = 18: XDEV, NOTDIR = 20: NOTDIR, ISDIR = 21: ISDIR, INVAL = 22: INVAL, NFILE = 23: NFILE,
    MFILE = 24: MFILE, NOTTY = 25, FBIG = 27: FBIG, NOSPC = 28: NOSPC, SPIPE = 29, ROFS = 30: ROFS,
    MLINK = 31: MLINK, PIPE = 32, RANGE = 34, NAMETOOLONG = 36: NAMETOOLONG, NOLCK = 37, NOSYS = 38,
    NOTEMPTY = 39: NOTEMPTY, LOOP = 40: LOOP, NOTSOCK = 88, OPNOTSUPP = 95: OPNOTSUPP, AFNOSUPPORT = 97,
    ADDRINUSE = 98, NETUNREACH = 101, NOTCONN = 107, TIMEDOUT = 110, CONNREFUSED = 111, DQUOT = 122: DQUOT,
    RESTART = 512,
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        match rustix::io::Errno::from_io_error(&error) {
            Some(errno) => errno.into(),
            // cap-std's refusal to leave a directory has no number.
            None if error.kind() == std::io::ErrorKind::PermissionDenied => Self::ACCES,
            None => Self::IO,
        }
    }
}
