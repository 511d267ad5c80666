
/* A variadic int takes four bytes in WebAssembly, and syscall() reads eight for each argument. */
#if (defined(_GNU_SOURCE) || defined(_BSD_SOURCE)) && !defined(syscall) && !defined(__cplusplus)
#define syscall(...) __syscall_of_longs(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define __syscall_of_longs(n, a, b, c, d, e, f, ...) \
	(syscall)(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#endif
