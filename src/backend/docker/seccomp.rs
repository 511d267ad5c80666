//! The system calls that a container may make.
//!
//! The engine's own profile refuses the calls that an escape needs, but silently. This one replaces it, so it
//! is an allow list too, and it kills the caller of those calls, which the host can see.

use serde_json::{Value, json};

/// The exit code of a process that the profile killed: 128 plus `SIGSYS`.
pub(super) const KILLED: u8 = 159;

/// Calls that reach for the kernel, the mount table or another process.
const FORBIDDEN: &str = "
    mount umount umount2 pivot_root chroot fsopen fsmount fsconfig fspick move_mount open_tree mount_setattr
    setns unshare ptrace process_vm_writev open_by_handle_at init_module finit_module delete_module
    kexec_load kexec_file_load reboot swapon swapoff iopl ioperm";

/// What ordinary programs use. Names that an architecture lacks are ignored.
const ALLOWED: &str = "
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice tee
    copy_file_range open openat openat2 creat close close_range dup dup2 dup3 pipe pipe2 fcntl flock ioctl
    fsync fdatasync sync syncfs sync_file_range fadvise64 fallocate readahead truncate ftruncate

    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd
    chdir fchdir mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat readlink readlinkat unlink
    unlinkat rename renameat renameat2 chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask
    utime utimes futimesat utimensat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr
    lsetxattr fsetxattr removexattr lremovexattr fremovexattr

    brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 mlockall munlock munlockall
    memfd_create membarrier pkey_alloc pkey_free pkey_mprotect map_shadow_stack

    fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid
    getsid setsid prctl arch_prctl set_tid_address set_robust_list get_robust_list rseq futex futex_waitv
    pidfd_open pidfd_send_signal seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self
    riscv_flush_icache riscv_hwprobe

    getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid setgid
    setregid setresgid setfsgid setgroups capget capset

    getrlimit setrlimit prlimit64 getrusage times getpriority setpriority ioprio_get ioprio_set getcpu
    sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam
    sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min sched_rr_get_interval
    uname sysinfo getrandom

    kill tkill tgkill pause restart_syscall sigaltstack rt_sigaction rt_sigprocmask rt_sigpending
    rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo rt_sigreturn signalfd signalfd4

    time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer
    timer_create timer_delete timer_gettime timer_settime timer_getoverrun timerfd_create timerfd_gettime
    timerfd_settime

    select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch io_setup io_destroy
    io_submit io_cancel io_getevents

    socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
    sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg

    shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink
    mq_timedsend mq_timedreceive mq_notify mq_getsetattr";

/// `AF_UNIX`, `AF_INET`, `AF_INET6` and `AF_NETLINK`. Others, such as `AF_VSOCK`, lead past the network namespace.
const SOCKET_FAMILIES: [u64; 4] = [1, 2, 10, 16];

/// Every `CLONE_NEW*` flag of `clone`.
const NEW_NAMESPACES: u64 = 0x7e02_0000;

const ENOSYS: u32 = 38;

/// The profile as JSON. Without `kill`, forbidden calls fail like all others that are not allowed.
pub(super) fn profile(kill: bool, is_gvisor: bool) -> String {
    let mut rules = vec![
        rule(ALLOWED, "SCMP_ACT_ALLOW"),
        with_first_argument(
            "clone",
            json!({"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": NEW_NAMESPACES, "valueTwo": 0}),
        ),
        match is_gvisor {
            // If it heeds a profile at all, every refusal is EPERM, which would end the start of any thread. The
            // namespaces that this could make are gVisor's own.
            true => rule("clone3", "SCMP_ACT_ALLOW"),
            // A filter cannot read clone3's flags; this answer sends the C library back to clone.
            false => json!({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS}),
        },
    ];
    rules.extend(SOCKET_FAMILIES.map(|family| {
        with_first_argument(
            "socket",
            json!({"index": 0, "op": "SCMP_CMP_EQ", "value": family}),
        )
    }));
    if kill {
        rules.push(rule(FORBIDDEN, "SCMP_ACT_KILL_PROCESS"));
    }
    json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules}).to_string()
}

fn rule(names: &str, action: &str) -> Value {
    json!({"names": names.split_whitespace().collect::<Vec<_>>(), "action": action})
}

fn with_first_argument(name: &str, condition: Value) -> Value {
    json!({"names": [name], "action": "SCMP_ACT_ALLOW", "args": [condition]})
}
