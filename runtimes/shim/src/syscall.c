/* The road to the host, and the delivery of signals on the way back. */
#include <errno.h>
#include <signal.h>
#include <time.h>

#include "shim.h"

WASI(clock_time_get) int wasi_clock_time(int clock, uint64_t precision, uint64_t *nanoseconds);
WASI(random_get) int wasi_random(long buffer, long length);

enum { WASI_REALTIME, WASI_MONOTONIC, WASI_PROCESS_TIME };

/* An interrupted call that SA_RESTART starts again. */
#define ERESTARTSYS 512
#define FUTEX_UNINTERRUPTIBLE 0x1000
/* The most random bytes that the host makes in one call. */
#define RANDOM_CHUNK 65536

struct delivery {
	int signal, sender;
	void (*handler)(void);
	unsigned long flags;
	unsigned long old_mask[2];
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
		host(SYS_rt_sigprocmask, SIG_SETMASK, due.old_mask, 0, sizeof due.old_mask);
	}
	errno = saved_errno;
	return restart;
}

static long get_random(long buffer, unsigned long length)
{
	for (unsigned long done = 0; done < length; done += RANDOM_CHUNK)
		if (wasi_random(buffer + done, length - done < RANDOM_CHUNK ? length - done : RANDOM_CHUNK)) return -EFAULT;
	return length;
}

long __shim_syscall(long n, long a, long b, long c, long d, long e, long f)
{
	if (n == SYS_getrandom) return get_random(a, b);
	for (;;) {
		if (__shim_mappings) __shim_store_mappings(n);
		long long reply = __host_call(n, a, b, c, d, e, f);
		if (__shim_mappings) __shim_load_mappings(n);
		int restart = reply >> 32 ? __shim_run_handlers() : 1;
		if ((long)reply != -ERESTARTSYS) return reply;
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
	int source = WASI_MONOTONIC;
	if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI) source = WASI_REALTIME;
	/* A negative identifier is the CPU clock of a process or thread. */
	else if (clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID || clock < 0) source = WASI_PROCESS_TIME;
	else if (clock > CLOCK_TAI) return -EINVAL;
	uint64_t now;
	wasi_clock_time(source, 1, &now);
	*(struct timespec *)time = (struct timespec){.tv_sec = now / 1000000000, .tv_nsec = now % 1000000000};
	return 0;
}
