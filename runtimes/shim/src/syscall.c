/* The road to the host, and the delivery of signals on the way back. */
#include <errno.h>
#include <signal.h>

#include "shim.h"

/* An interrupted call that SA_RESTART starts again. */
#define ERESTARTSYS 512
#define FUTEX_UNINTERRUPTIBLE 0x1000

struct delivery {
	int signal, sender;
	void (*handler)(void);
	unsigned long flags;
	unsigned long old_mask;
};

int __shim_run_handlers(void)
{
	struct delivery due;
	int restart = 1, saved_errno = errno;
	while (host(HOST_TAKE_SIGNAL, &due) == 1) {
		if (due.flags & SA_SIGINFO) {
			siginfo_t info = {.si_signo = due.signal, .si_pid = due.sender};
			((void (*)(int, siginfo_t *, void *))due.handler)(due.signal, &info, NULL);
		} else {
			((void (*)(int))due.handler)(due.signal);
		}
		restart &= !!(due.flags & SA_RESTART);
		host(SYS_rt_sigprocmask, SIG_SETMASK, &due.old_mask, 0, sizeof due.old_mask);
	}
	errno = saved_errno;
	return restart;
}

long __shim_syscall(long n, long a, long b, long c, long d, long e, long f)
{
	for (;;) {
		long reply = __host_reply(n, a, b, c, d, e, f), result = reply >> 1;
		int restart = reply & 1 ? __shim_run_handlers() : 1;
		if (result != -ERESTARTSYS) return result;
		if (!restart) return -EINTR;
	}
}

/* musl's cancellation points are the calls that a signal may interrupt. */
long(__syscall_cp)(long n, long a, long b, long c, long d, long e, long f)
{
	return __shim_syscall(n, a, b, c, d, e, f);
}

/* libc's own locks wait here, where no handler may run. */
long __shim_futex(long address, long op, long value, long timeout, long other)
{
	return host(SYS_futex, address, op | FUTEX_UNINTERRUPTIBLE, value, timeout, other);
}

long __shim_clock_gettime(long clock, long time)
{
	return host(SYS_clock_gettime, clock, time);
}
