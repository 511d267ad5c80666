//! The table of system calls. Anything not listed fails with `ENOSYS`.

use super::{
    Answer, Call, Caller, Effect, Kernel,
    abi::{Errno, USER, flag::AT_FDCWD, sys::*},
    io::Buffers,
    memory::join,
    violation::quoted,
};

impl Kernel {
    pub(super) fn dispatch(&mut self, who: &mut Caller, call: Call) -> Answer {
        let [a, b, c, d, e, f] = call.args;
        Ok(match call.number {
            // Reading and writing
            READ => self.read(who, a, &Buffers::one(b, c), None)?,
            WRITE => self.write(who, a, &Buffers::one(b, c), None)?,
            PREAD => self.read(who, a, &Buffers::one(b, c), Some(join(d, e)))?,
            PWRITE => self.write(who, a, &Buffers::one(b, c), Some(join(d, e)))?,
            READV | PREADV => {
                let buffers = Buffers::list(&mut who.memory, b, c)?;
                self.read(
                    who,
                    a,
                    &buffers,
                    (call.number == PREADV).then(|| join(d, e)),
                )?
            }
            WRITEV | PWRITEV => {
                let buffers = Buffers::list(&mut who.memory, b, c)?;
                self.write(
                    who,
                    a,
                    &buffers,
                    (call.number == PWRITEV).then(|| join(d, e)),
                )?
            }
            LLSEEK => self.seek(who, a, join(c, b).cast_signed(), d, e)?,
            FTRUNCATE => self.truncate_open(who, a, join(b, c), false)?,
            FALLOCATE if b == 0 => {
                self.truncate_open(who, a, join(c, d).saturating_add(join(e, f)), true)?
            }
            FALLOCATE => Err(Errno::OPNOTSUPP)?,
            // What Linux says of files that do not support these, and the one error at which all callers fall back.
            SENDFILE | SPLICE => Err(Errno::INVAL)?,
            // A block's files need not survive the machine, and a sync would stall the host's thread.
            FSYNC | FDATASYNC | FADVISE => self.file(who.pid, a).map(|_| 0)?,
            SYNC | MSYNC => 0,
            PPOLL => self.poll(who, a, b, c, d)?,
            PSELECT => self.select(who, a, [b, c, d], e, f)?,

            // Descriptors
            OPENAT => self.open(who, a, b, c, d)?,
            CLOSE => self.close(who.pid, a)?,
            CLOSE_RANGE => self.close_range(who.pid, a, b, c)?,
            DUP => self.duplicate(who.pid, a, 0, false)?,
            DUP3 => self.duplicate_onto(who.pid, a, b, c)?,
            FCNTL => self.control(who, a, b, c)?,
            IOCTL => self.device_control(who, a, b, c)?,
            FLOCK => self.lock_whole(who, a, b)?,
            PIPE2 => self.make_pipe(who, a, b)?,

            // Names
            STATX => self.stat(who, a, b, c, e)?,
            FACCESSAT => self.access(who, a, b, c, 0)?,
            FACCESSAT2 => self.access(who, a, b, c, d)?,
            READLINKAT => self.read_link(who, a, b, c, d)?,
            GETDENTS => self.list(who, a, b, c)?,
            STATFS => self
                .find(who, AT_FDCWD, a, 0)
                .and_then(|_| self.disk_space(who, c))?,
            FSTATFS => self
                .file(who.pid, a)
                .map(|_| ())
                .and_then(|()| self.disk_space(who, c))?,
            GETCWD => self.current_directory(who, a, b)?,
            CHDIR => self.change_directory(who, AT_FDCWD, Some(a))?,
            FCHDIR => self.change_directory(who, a, None)?,
            MKDIRAT => self.make_directory(who, a, b, c)?,
            MKNODAT => self.make_node(who, a, b, c)?,
            SYMLINKAT => self.placing_links(|it| it.make_link(who, a, b, c))?,
            LINKAT => self.placing_links(|it| it.make_hard_link(who, [a, b], [c, d], e))?,
            UNLINKAT => self.remove(who, a, b, c)?,
            RENAMEAT2 => self.placing_links(|it| it.rename(who, [a, b], [c, d], e))?,
            TRUNCATE => self.truncate(who, a, join(b, c))?,
            FCHMOD => self.change_mode(who, a, None, b, 0)?,
            FCHMODAT => self.change_mode(who, a, Some(b), c, 0)?,
            FCHMODAT2 => self.change_mode(who, a, Some(b), c, d)?,
            FCHOWN => self.change_owner(who, a, None, [b, c], 0)?,
            FCHOWNAT => self.change_owner(who, a, Some(b), [c, d], e)?,
            UTIMENSAT => self.change_times(who, a, (b != 0).then_some(b), c, d)?,
            UMASK => std::mem::replace(&mut self.process(who.pid)?.umask, a & 0o777),

            // Sockets
            SOCKET => self.make_socket(who, a, b)?,
            SOCKETPAIR => self.make_socket_pair(who, a, b, d)?,
            BIND => self.bind(who, a, b, c)?,
            LISTEN => self.listen(who, a)?,
            CONNECT => self.connect(who, a, b, c)?,
            ACCEPT => self.accept(who, a, [b, c], 0)?,
            ACCEPT4 => self.accept(who, a, [b, c], d)?,
            SENDTO => self.send(who, a, &Buffers::one(b, c), d, [e, f])?,
            RECVFROM => self.receive(who, a, &Buffers::one(b, c), d, f)?,
            SENDMSG | RECVMSG => self.message(who, a, b, c, call.number == SENDMSG)?,
            SHUTDOWN => self.shut_down(who, a, b)?,
            GETSOCKNAME | GETPEERNAME => {
                self.socket_name(who, a, [b, c], call.number == GETPEERNAME)?
            }
            GETSOCKOPT => self.socket_option(who, a, [b, c], d, e)?,
            SETSOCKOPT => self.socket(who.pid, a).map(|_| 0)?,
            RESOLVE => {
                let name = who.memory.path(a)?;
                Err(self.reached_for_network(&format!("look up the host {}", quoted(&name))))?
            }

            // Processes and threads
            FORK => self.fork(who, [a, b])?,
            BEGIN_CHILD => self.begin_child(who)?,
            EXECVE => self.execute(who, a, b, c)?,
            EXIT_GROUP => self.exit(who, a)?,
            WAITID => self.wait_for_child(who, a, b, c, d, e)?,
            START_THREAD => self.start_thread(who, call.args)?,
            EXIT => self.exit_thread(who, a)?,
            FUTEX => self.futex(who, a, b, c, d)?,
            SET_TID_ADDRESS => {
                self.thread(who.tid)?.clear_at_exit = a;
                who.tid
            }
            SCHED_YIELD => self.yield_turn(who)?,
            SET_ROBUST_LIST => 0,
            GETPID => who.pid,
            GETTID => who.tid,
            GETPPID => self.process(who.pid)?.parent,
            GETPGID => self.process(if a == 0 { who.pid } else { a })?.group,
            GETSID => self.process(if a == 0 { who.pid } else { a })?.session,
            SETPGID => self.set_group(who, a, b)?,
            SETSID => self.start_session(who)?,
            SNAPSHOT => {
                self.effects.push_back(Effect::Snapshot);
                0
            }
            WASI_ARGS_SIZES | WASI_ENVIRON_SIZES => {
                self.start_sizes(who, call.number == WASI_ARGS_SIZES, a, b)?
            }
            WASI_ARGS | WASI_ENVIRON => self.start_strings(who, call.number == WASI_ARGS, a, b)?,

            // A stateful session's interpreter
            BLOCK_PATH => self.block_path(who, a, b)?,
            END_BLOCK => self.end_block(who, a, b)?,
            DISPLAY => self.display(who, a, b, c)?,

            // Host tools
            START_TOOL => self.start_tool(who, b, c)?,
            WAIT_FOR_TOOL => self.wait_for_tool(who, a)?,
            TAKE_TOOL_REPLY => self.take_tool_reply(who, a, b, c)?,

            // Signals
            SIGACTION => self.set_action(who, a, b, c)?,
            SIGPROCMASK => self.set_mask(who, a, b, c)?,
            SIGPENDING => {
                let pending = self.process(who.pid)?.signals.pending;
                who.memory.put_long(a, pending).map(|()| 0)?
            }
            SIGSUSPEND => self.poll(who, 0, 0, 0, a)?,
            SIGTIMEDWAIT => self.wait_for_signal(who, a, b, c)?,
            SIGALTSTACK if b == 0 => 0,
            // Handlers run on the thread's own stack: there is no other to report.
            SIGALTSTACK => who.memory.put_words(b, &[0, 2, 0]).map(|()| 0)?,
            TAKE_SIGNAL => self.take_signal(who, a)?,
            KILL => self.kill(who, a.cast_signed(), b)?,
            TKILL => self.kill_thread(who, a, b)?,
            TGKILL => self.kill_thread(who, b, c)?,
            SETITIMER => self.timer(who, a, b, c)?,
            GETITIMER => self.timer(who, a, 0, b)?,

            // Time, identity and resources
            WASI_CLOCK_TIME => self.clock(who, a, b)?,
            CLOCK_GETRES if b == 0 => 0,
            CLOCK_GETRES => who.memory.put_words(b, &[0, 0, 1, 0]).map(|()| 0)?,
            CLOCK_NANOSLEEP => self.sleep(who, a, b, c, d)?,
            WASI_RANDOM => super::system::random(who, a, b)?,
            UNAME => super::system::name(who, a)?,
            SYSINFO => self.system_information(who, a)?,
            SCHED_GETAFFINITY => who.memory.put_words(c, &[1]).map(|()| 4)?,
            TIMES => self.times(who, a)?,
            GETRUSAGE => self.usage(who, a, b)?,
            PRLIMIT => self.resource_limit(who, b, c, d)?,
            GETPRIORITY => 20 - self.process(who.pid)?.nice,
            SETPRIORITY => self.set_priority(who, c.cast_signed())?,
            GETUID | GETEUID | GETGID | GETEGID => USER,
            GETRESUID | GETRESGID => [a, b, c]
                .iter()
                .try_for_each(|&at| who.memory.put_words(at, &[USER]))
                .map(|()| 0)?,
            GETGROUPS if a == 0 => 1,
            GETGROUPS => who.memory.put_words(b, &[USER]).map(|()| 1)?,
            SETUID | SETGID => self.set_identity(&[a])?,
            SETREUID | SETREGID => self.set_identity(&[a, b])?,
            SETRESUID | SETRESGID => self.set_identity(&[a, b, c])?,
            SETGROUPS | MOUNT | UMOUNT | PIVOT_ROOT | CHROOT | PTRACE | REBOOT | SETHOSTNAME
            | CLOCK_SETTIME => Err(Errno::PERM)?,
            _ => Err(Errno::NOSYS)?,
        })
    }
}
