/* How musl makes a system call. Most go to the host; the rest are served in the shim. */

#define __SYSCALL_LL_E(x) (x)
#define __SYSCALL_LL_O(x) (x)
#define IPC_64 0

long __shim_syscall(long n, long a, long b, long c, long d, long e, long f);
long __shim_futex(long address, long op, long value, long timeout, long other);
long __shim_mmap(long address, long length, long protection, long flags, long fd, long offset);
long __shim_munmap(long address, long length);
long __shim_mremap(long address, long length, long new_length, long flags);
long __shim_clock_gettime(long clock, long time);

/* Inlined, so that malloc and the clock never appear to reach a signal handler, which would make
 * Asyncify instrument all their callers. */
static inline __attribute__((always_inline)) long __syscall6(long n, long a, long b, long c, long d, long e, long f)
{
	switch (n) {
	case SYS_brk:
	case SYS_madvise:
	case SYS_mprotect: return 0;
	case SYS_mmap: return __shim_mmap(a, b, c, d, e, f);
	case SYS_munmap: return __shim_munmap(a, b);
	case SYS_mremap: return __shim_mremap(a, b, c, d);
	case SYS_futex: return __shim_futex(a, b, c, d, e);
	case SYS_clock_gettime: return __shim_clock_gettime(a, b);
	default: return __shim_syscall(n, a, b, c, d, e, f);
	}
}

#define __SHIM_FORWARD static inline __attribute__((always_inline)) long
__SHIM_FORWARD __syscall5(long n, long a, long b, long c, long d, long e) { return __syscall6(n, a, b, c, d, e, 0); }
__SHIM_FORWARD __syscall4(long n, long a, long b, long c, long d) { return __syscall6(n, a, b, c, d, 0, 0); }
__SHIM_FORWARD __syscall3(long n, long a, long b, long c) { return __syscall6(n, a, b, c, 0, 0, 0); }
__SHIM_FORWARD __syscall2(long n, long a, long b) { return __syscall6(n, a, b, 0, 0, 0, 0); }
__SHIM_FORWARD __syscall1(long n, long a) { return __syscall6(n, a, 0, 0, 0, 0, 0); }
__SHIM_FORWARD __syscall0(long n) { return __syscall6(n, 0, 0, 0, 0, 0, 0); }
