//! Every system call that the kernel knows, with its arguments and its limits. Any other fails with `ENOSYS`.
//!
//! `docs/system-calls.md` is made from this table; `tests/documentation.rs` says how.

use super::{
    Caller, Stop,
    argument::{Argument, Returned},
    attributes, children, control, epoll, exec, host, locks, mappings, messages, names, open, poll,
    signals, sockets, system, threads, time, transfer,
};
use crate::{
    Address, CHANNEL_CALLS, Call, Errno, Pid, Pointer, Tid,
    abi::{file::*, poll::*, process::*, signal::*, socket::*, time::*},
};

/// One call, for the documentation.
#[cfg(test)]
pub struct Row {
    pub name: &'static str,
    pub number: u64,
    /// `partly`, `ignored`, `refused` or `private`, with a note. A call that works as on Linux has neither.
    pub support: Option<(&'static str, &'static str)>,
}

macro_rules! system_calls {
    ($($section:literal { $(
        $name:ident = $number:literal ($($argument:ident: $kind:ty),*) => $handler:expr $(, $support:ident $note:literal)?;
    )* })*) => {
        /// Makes one attempt at a call.
        pub fn answer(caller: &mut Caller, call: Call) -> Result<u64, Stop> {
            let mut registers = call.args.into_iter();
            match call.number {
                $($($number => {
                    $(let $argument = <$kind>::decode(registers.next().unwrap_or_default());)*
                    Ok($handler(caller $(, $argument)*)?.encode())
                })*)*
                number if CHANNEL_CALLS.contains(&number) => host::forward(caller, call),
                _ => Err(Errno::NOSYS.into()),
            }
        }

        /// The calls' numbers.
        #[allow(missing_docs, reason = "the names are Linux's")]
        pub mod number {
            $($(pub const $name: u64 = $number;)*)*
        }

        #[cfg(test)]
        pub const SECTIONS: &[(&str, &[Row])] = &[$(($section, &[$(Row {
            name: stringify!($name),
            number: $number,
            support: [$(Some((stringify!($support), $note)),)? None][0],
        }),*])),*];
    };
}

fn fail(errno: Errno) -> impl Fn(&mut Caller) -> Result<(), Errno> {
    move |_| Err(errno)
}

fn succeed(_: &mut Caller) -> Result<(), Errno> {
    Ok(())
}

system_calls! {
    "Reading and writing" {
        READ = 63 (fd: Fd, buffer: Address, length: usize) => transfer::read;
        WRITE = 64 (fd: Fd, buffer: Address, length: usize) => transfer::write;
        READV = 65 (fd: Fd, buffers: Pointer<IoVec>, count: u32) => transfer::read_many;
        WRITEV = 66 (fd: Fd, buffers: Pointer<IoVec>, count: u32) => transfer::write_many;
        PREAD64 = 67 (fd: Fd, buffer: Address, length: usize, offset: u64) => transfer::read_at;
        PWRITE64 = 68 (fd: Fd, buffer: Address, length: usize, offset: u64) => transfer::write_at;
        PREADV = 69 (fd: Fd, buffers: Pointer<IoVec>, count: u32, offset: u64) => transfer::read_many_at;
        PWRITEV = 70 (fd: Fd, buffers: Pointer<IoVec>, count: u32, offset: u64) => transfer::write_many_at;
        LSEEK = 62 (fd: Fd, distance: i64, whence: u32) => open::seek,
            partly "No file has holes, an offset must be below 2^62, and a directory can only be rewound.";
        TRUNCATE = 45 (path: Address, size: u64) => open::truncate;
        FTRUNCATE = 46 (fd: Fd, size: u64) => open::truncate_open;
        FALLOCATE = 47 (fd: Fd, mode: u32, offset: u64, length: u64) => open::allocate,
            partly "Only mode 0, which makes the file longer.";
        SENDFILE = 71 () => fail(Errno::INVAL), refused "`EINVAL`, at which programs fall back on reading and writing.";
        SPLICE = 76 () => fail(Errno::INVAL), refused "`EINVAL`, at which programs fall back on reading and writing.";
        FSYNC = 82 (fd: Fd) => open::check, ignored "A session's files need not outlast the machine, and a sync would stall the host.";
        FDATASYNC = 83 (fd: Fd) => open::check, ignored "As `fsync`.";
        SYNC = 81 () => succeed, ignored "As `fsync`.";
        FADVISE64 = 223 (fd: Fd) => open::check, ignored "Advice changes nothing.";
    }
    "Waiting for descriptors" {
        PPOLL = 73 (list: Pointer<PollFd>, count: u32, timeout: Pointer<Timespec>, mask: Pointer<u64>) => poll::poll;
        PSELECT6 = 72 (count: u32, reading: Address, writing: Address, exceptional: Address, timeout: Pointer<Timespec>,
            mask: Pointer<SelectMask>) => poll::select;
        EPOLL_CREATE1 = 20 (flags: OpenFlags) => epoll::make;
        EPOLL_CTL = 21 (set: Fd, operation: u32, fd: Fd, event: Pointer<EpollEvent>) => epoll::control,
            partly "Sets nest only one deep, and hold 16,384 watches in all.";
        EPOLL_PWAIT = 22 (set: Fd, list: Pointer<EpollEvent>, most: i32, milliseconds: i32, mask: Pointer<u64>)
            => epoll::wait;
        EVENTFD2 = 19 (count: u32, flags: u32) => epoll::make_counter;
    }
    "Descriptors" {
        OPENAT = 56 (at: Fd, path: Address, flags: OpenFlags, permissions: u32) => open::open,
            partly "No `O_TMPFILE`. A device, socket or FIFO of the host's cannot be opened.";
        CLOSE = 57 (fd: Fd) => control::close;
        CLOSE_RANGE = 436 (first: Fd, last: Fd, flags: u32) => control::close_range, partly "No flags.";
        DUP = 23 (fd: Fd) => control::duplicate;
        DUP3 = 24 (fd: Fd, new: Fd, flags: OpenFlags) => control::duplicate_onto;
        FCNTL = 25 (fd: Fd, command: u32, argument: u64) => control::control,
            partly "Duplication, flags, locks that belong to a process, and the size of a pipe, which is at most 64 KiB.";
        IOCTL = 29 (fd: Fd, request: u32, argument: Address) => control::control_device,
            partly "`FIONREAD`, `FIONBIO`, `FIOCLEX` and `FIONCLEX`, and a pseudo-terminal's settings, size, session and foreground group.";
        FLOCK = 32 (fd: Fd, operation: u32) => locks::lock_whole_file,
            partly "Locks hold among one session's processes. The host's own locks are never taken.";
        PIPE2 = 59 (fds: Pointer<[Fd; 2]>, flags: OpenFlags) => open::make_pipe;
    }
    "Names" {
        GETDENTS64 = 61 (fd: Fd, buffer: Address, size: u32) => open::list;
        GETCWD = 17 (buffer: Address, size: usize) => names::current_directory;
        CHDIR = 49 (path: Address) => names::change_directory;
        FCHDIR = 50 (fd: Fd) => names::change_to_open_directory;
        MKDIRAT = 34 (at: Fd, path: Address, permissions: u32) => names::make_directory;
        MKNODAT = 33 (at: Fd, path: Address, mode: u32) => names::make_node, partly "Only regular files and FIFOs.";
        SYMLINKAT = 36 (target: Address, at: Fd, path: Address) => names::make_link;
        READLINKAT = 78 (at: Fd, path: Address, buffer: Address, size: u32) => names::read_link;
        LINKAT = 37 (old_at: Fd, old: Address, new_at: Fd, new: Address, flags: AtFlags) => names::make_hard_link,
            partly "A second name for a symbolic link is a copy of it.";
        UNLINKAT = 35 (at: Fd, path: Address, flags: AtFlags) => names::remove;
        RENAMEAT2 = 276 (old_at: Fd, old: Address, new_at: Fd, new: Address, flags: u32) => names::rename,
            partly "The only flag is `RENAME_NOREPLACE`. Moving a tree of more than 10,000 entries to another depth gives `EXDEV`, at which `mv` copies.";
    }
    "Attributes of files" {
        NEWFSTATAT = 79 (at: Fd, path: Address, status: Pointer<FileStatus>, flags: AtFlags) => attributes::stat;
        FSTAT = 80 (fd: Fd, status: Pointer<FileStatus>) => attributes::stat_open;
        STATX = 291 (at: Fd, path: Address, flags: AtFlags, mask: u32, status: Pointer<Statx>) => attributes::stat_extended,
            partly "Only the fields that `stat` has.";
        STATFS = 43 (path: Address, space: Pointer<Statfs>) => attributes::disk_space,
            partly "Shows the session's quota, and nothing of the host's disk.";
        FSTATFS = 44 (fd: Fd, space: Pointer<Statfs>) => attributes::disk_space_of_open, partly "As `statfs`.";
        FACCESSAT = 48 (at: Fd, path: Address, wanted: u32) => attributes::access;
        FACCESSAT2 = 439 (at: Fd, path: Address, wanted: u32, flags: AtFlags) => attributes::access_with;
        FCHMODAT = 53 (at: Fd, path: Address, permissions: u32) => attributes::change_mode,
            partly "The set-user-ID and set-group-ID bits are dropped.";
        FCHMODAT2 = 452 (at: Fd, path: Address, permissions: u32, flags: AtFlags) => attributes::change_mode_with,
            partly "As `fchmodat`.";
        FCHMOD = 52 (fd: Fd, permissions: u32) => attributes::change_mode_of_open, partly "As `fchmodat`.";
        FCHOWNAT = 54 (at: Fd, path: Address, user: u32, group: u32, flags: AtFlags) => attributes::change_owner;
        FCHOWN = 55 (fd: Fd, user: u32, group: u32) => attributes::change_owner_of_open;
        UTIMENSAT = 88 (at: Fd, path: Address, times: Pointer<[Timespec; 2]>, flags: AtFlags) => attributes::change_times;
        UMASK = 166 (mask: u32) => attributes::set_umask;
    }
    "Sockets" {
        SOCKET = 198 (family: u32, kind: u32, protocol: u32) => sockets::make,
            partly "Stream and datagram sockets, local or on the session's private loopback over IPv4 and IPv6.";
        SOCKETPAIR = 199 (family: u32, kind: u32, protocol: u32, fds: Pointer<[Fd; 2]>) => sockets::make_pair;
        BIND = 200 (fd: Fd, address: Address, length: u32) => sockets::bind,
            partly "Any port may be used, and is free again at once. A local socket's file is an empty regular file.";
        LISTEN = 201 (fd: Fd) => sockets::listen, partly "Up to 4,096 connections may wait, whatever the backlog.";
        CONNECT = 203 (fd: Fd, address: Address, length: u32) => sockets::connect,
            partly "A TCP address beyond the loopback is a violation.";
        ACCEPT = 202 (fd: Fd, peer: Address, length: Pointer<u32>) => sockets::accept;
        ACCEPT4 = 242 (fd: Fd, peer: Address, length: Pointer<u32>, flags: u32) => sockets::accept_with;
        SENDTO = 206 (fd: Fd, buffer: Address, length: usize, flags: MessageFlags, to: Address, to_length: u32)
            => messages::send, partly "No urgent data. An address beyond the loopback is a violation.";
        RECVFROM = 207 (fd: Fd, buffer: Address, length: usize, flags: MessageFlags, from: Address,
            from_length: Pointer<u32>) => messages::receive, partly "No urgent data and no error queue.";
        SENDMSG = 211 (fd: Fd, header: Pointer<MessageHeader>, flags: MessageFlags) => messages::send_message,
            partly "As `sendto`, and no ancillary data.";
        RECVMSG = 212 (fd: Fd, header: Pointer<MessageHeader>, flags: MessageFlags) => messages::receive_message,
            partly "As `recvfrom`.";
        SHUTDOWN = 210 (fd: Fd, how: u32) => sockets::shut_down;
        GETSOCKNAME = 204 (fd: Fd, name: Address, length: Pointer<u32>) => sockets::own_name;
        GETPEERNAME = 205 (fd: Fd, name: Address, length: Pointer<u32>) => sockets::peer_name;
        GETSOCKOPT = 209 (fd: Fd, level: u32, name: u32, value: Address, length: Pointer<u32>) => sockets::option,
            partly "The common options.";
        SETSOCKOPT = 208 (fd: Fd, level: u32, name: u32, value: Address, length: u32) => sockets::set_option,
            partly "The reuse of addresses, `IPV6_V6ONLY`, timeouts and `SO_LINGER` take effect. Other common options are only kept.";
    }
    "Processes" {
        EXECVE = 221 (path: Address, arguments: Pointer<u64>, environment: Pointer<u64>) => exec::execute,
            partly "Runs scripts and the sandbox's own programs. Nothing that a guest wrote is compiled.";
        EXIT_GROUP = 94 (code: u32) => children::exit;
        WAITID = 95 (by: u32, id: Pid, info: Pointer<SigInfo>, options: WaitOptions, usage: Pointer<Rusage>)
            => children::wait_for_event, partly "No `P_PIDFD`.";
        WAIT4 = 260 (which: i32, status: Pointer<u32>, options: WaitOptions, usage: Pointer<Rusage>) => children::wait;
        GETPID = 172 () => children::own_pid;
        GETPPID = 173 () => children::parent;
        GETPGID = 155 (pid: Pid) => children::group;
        SETPGID = 154 (pid: Pid, group: Pid) => children::set_group;
        GETSID = 156 (pid: Pid) => children::session;
        SETSID = 157 () => children::start_session;
    }
    "Threads" {
        EXIT = 93 (code: u32) => threads::exit;
        FUTEX = 98 (word: Pointer<u32>, operation: u32, value: u32, timeout: Pointer<Timespec>) => threads::futex,
            partly "Waiting, waking, and requeueing, which wakes.";
        GETTID = 178 () => threads::own_tid;
        SET_TID_ADDRESS = 96 (word: Pointer<u32>) => threads::set_tid_address;
        SET_ROBUST_LIST = 99 () => succeed, ignored "The C library releases a thread's robust locks itself.";
        SCHED_YIELD = 124 () => threads::yield_turn;
        SCHED_GETAFFINITY = 123 (pid: Pid, size: u32, set: Pointer<u64>) => threads::processors,
            partly "There is one processor.";
    }
    "Signals" {
        RT_SIGACTION = 134 (signal: u32, new: Pointer<SigAction>, old: Pointer<SigAction>) => signals::set_action;
        RT_SIGPROCMASK = 135 (how: u32, new: Pointer<u64>, old: Pointer<u64>) => signals::set_mask;
        RT_SIGPENDING = 136 (set: Pointer<u64>) => signals::pending;
        RT_SIGSUSPEND = 133 (mask: Pointer<u64>) => signals::suspend;
        RT_SIGTIMEDWAIT = 137 (set: Pointer<u64>, info: Pointer<SigInfo>, timeout: Pointer<Timespec>) => signals::wait;
        SIGALTSTACK = 132 (new: Pointer<SignalStack>, old: Pointer<SignalStack>) => signals::alternate_stack,
            ignored "Handlers run on the thread's own stack.";
        KILL = 129 (target: i32, signal: u32) => signals::kill, partly "A signal that is already pending is not queued.";
        TKILL = 130 (tid: Tid, signal: u32) => signals::kill_thread, partly "The signal goes to the thread's process.";
        TGKILL = 131 (pid: Pid, tid: Tid, signal: u32) => signals::kill_thread_of, partly "As `tkill`.";
    }
    "Time" {
        CLOCK_GETTIME = 113 (clock: i32, time: Pointer<Timespec>) => time::read_clock,
            partly "A thread's processor time is that of its process.";
        CLOCK_GETRES = 114 (clock: i32, resolution: Pointer<Timespec>) => time::resolution;
        CLOCK_NANOSLEEP = 115 (clock: i32, flags: u32, time: Pointer<Timespec>, left: Pointer<Timespec>) => time::sleep_on;
        NANOSLEEP = 101 (time: Pointer<Timespec>, left: Pointer<Timespec>) => time::sleep;
        SETITIMER = 103 (which: u32, new: Pointer<Itimerval>, old: Pointer<Itimerval>) => time::set_timer,
            partly "Only `ITIMER_REAL`.";
        GETITIMER = 102 (which: u32, old: Pointer<Itimerval>) => time::read_timer, partly "Only `ITIMER_REAL`.";
        TIMES = 153 (times: Pointer<Tms>) => time::processor_times, partly "All processor time counts as user time.";
        CLOCK_SETTIME = 112 () => fail(Errno::PERM), refused "`EPERM`.";
    }
    "The system, resources and identity" {
        GETRANDOM = 278 (buffer: Address, length: usize) => system::random, partly "At most 64 KiB in one call.";
        UNAME = 160 (names: Pointer<Utsname>) => system::names;
        SYSINFO = 179 (information: Pointer<Sysinfo>) => system::information,
            partly "Shows the block's memory limit, and nothing of the host's memory.";
        GETRUSAGE = 165 (whose: i32, usage: Pointer<Rusage>) => system::usage, partly "Only user time and memory.";
        PRLIMIT64 = 261 (pid: Pid, resource: u32, new: Pointer<Rlimit>, old: Pointer<Rlimit>) => system::resource_limit,
            partly "Acts on the caller. Only `RLIMIT_NOFILE` is enforced; the block's limits stand in for the rest.";
        GETPRIORITY = 141 () => system::priority, partly "Acts on the caller.";
        SETPRIORITY = 140 (which: u32, who: u32, nice: i32) => system::set_priority,
            partly "Acts on the caller, and does not change its share of time.";
        GETUID = 174 () => system::user;
        GETEUID = 175 () => system::user;
        GETGID = 176 () => system::user;
        GETEGID = 177 () => system::user;
        GETRESUID = 148 (real: Pointer<u32>, effective: Pointer<u32>, saved: Pointer<u32>) => system::users;
        GETRESGID = 150 (real: Pointer<u32>, effective: Pointer<u32>, saved: Pointer<u32>) => system::users;
        GETGROUPS = 158 (size: u32, list: Pointer<u32>) => system::groups;
        SETUID = 146 (id: u32) => system::set_id, partly "Asking for another user or group is a violation.";
        SETGID = 144 (id: u32) => system::set_id, partly "As `setuid`.";
        SETREUID = 145 (real: u32, effective: u32) => system::set_two_ids, partly "As `setuid`.";
        SETREGID = 143 (real: u32, effective: u32) => system::set_two_ids, partly "As `setuid`.";
        SETRESUID = 147 (real: u32, effective: u32, saved: u32) => system::set_three_ids, partly "As `setuid`.";
        SETRESGID = 149 (real: u32, effective: u32, saved: u32) => system::set_three_ids, partly "As `setuid`.";
        SETGROUPS = 159 () => fail(Errno::PERM), refused "`EPERM`.";
        MOUNT = 40 () => fail(Errno::PERM), refused "`EPERM`.";
        UMOUNT2 = 39 () => fail(Errno::PERM), refused "`EPERM`.";
        PIVOT_ROOT = 41 () => fail(Errno::PERM), refused "`EPERM`.";
        CHROOT = 51 () => fail(Errno::PERM), refused "`EPERM`.";
        PTRACE = 117 () => fail(Errno::PERM), refused "`EPERM`.";
        REBOOT = 142 () => fail(Errno::PERM), refused "`EPERM`.";
        SETHOSTNAME = 161 () => fail(Errno::PERM), refused "`EPERM`.";
    }
    "Calls of our own" {
        TAKE_SIGNAL = 1000 (delivery: Pointer<Delivery>) => signals::take, private "Fetches a signal whose handler is due.";
        FORK = 1001 (unused_start: u64, unused_end: u64) => children::fork,
            private "Makes a child with a copy of the caller's memory.";
        BEGIN_CHILD = 1002 () => children::begin_child,
            private "As `vfork`: the caller acts as a new child until that runs a program or exits.";
        START_THREAD = 1003 (stack: u64, tid: Pointer<Tid>, pointer: u64, clear_at_exit: Pointer<u32>, first_word: u64,
            second_word: u64) => threads::start, private "Starts a thread.";
        SNAPSHOT = 1004 () => host::snapshot, private "Offers the caller's memory as the start of later processes.";
        RESOLVE = 1005 (name: Address) => sockets::resolve,
            private "Gives the address that stands for a listed host name. Any other name is a violation.";
        START_STRINGS = 1030 (buffer: Address, size: usize, counts: Pointer<[u64; 2]>) => exec::start_strings,
            private "Fetches the program's arguments and environment.";
        MAP_SHARED = 1031 (address: Address, length: usize, fd: Fd, offset: u64, writable: u32) => mappings::map,
            private "Puts shared pages, of a regular file or of none, in place of the caller's own.";
        UNMAP_SHARED = 1032 (address: u64) => mappings::unmap,
            private "Writes a shared mapping's changes to its file, and gives the caller its own pages back.";
        SYNC_SHARED = 1033 (address: Address, length: usize) => mappings::sync,
            private "Writes the changes in a range of shared pages to their files.";
    }
}
