/* What a guest program may ask of the host beyond Linux's system calls. The host's side of this
 * file is the kernel's table of system calls. */
#ifndef FUMEHOOD_H
#define FUMEHOOD_H

enum {
	HOST_TAKE_SIGNAL = 1000, /* (struct delivery *): 1 if a handler is due */
	HOST_FORK,               /* (start, end of memory that need not be copied) */
	HOST_BEGIN_CHILD,        /* (): later calls act on a new child, until its execve or exit_group */
	HOST_START_THREAD,       /* (stack, tid out, thread pointer, tid to clear, two words to swap) */
	HOST_SNAPSHOT,           /* (): keep this memory as the start of later processes */
	HOST_RESOLVE,            /* (name): the program wants a host name's address */

	HOST_START_STRINGS = 1030, /* (buffer, size, two counts out): the bytes that arguments and environment need */
	HOST_MAP_SHARED,           /* (address, length, fd or -1, offset, writable) */
	HOST_UNMAP_SHARED,         /* (address, length): the pages are this process's own again */
	HOST_SYNC_SHARED,          /* (address, length) */
};

/* Reasons for the host to call fumehood_enter. */
enum { ENTER_FORKED, ENTER_THREAD, ENTER_SIGNAL };

/* Returns the result shifted left by one. The lowest bit is set when a signal awaits its handler. */
__attribute__((import_module("fumehood"), import_name("syscall")))
long __host_reply(long n, long a, long b, long c, long d, long e, long f);

/* A call that runs no signal handler. Returns its result, or a negative errno. */
static inline __attribute__((always_inline)) long __host_call(long n, long a, long b, long c, long d, long e, long f)
{
	return __host_reply(n, a, b, c, d, e, f) >> 1;
}

/* Start a child that borrows this thread. Returns its pid, or a negative errno. */
long __shim_begin_child(void);

/* These return, as the parent, once the child is on its own: 0, or execve's negative errno. */
long __shim_child_exec(const char *path, char *const argv[], char *const envp[]);
void __shim_child_exit(int code);

/* fork for a plain program, whose calls cannot be copied: the child has the caller's memory, but starts
 * in `function`, which must not return. Returns the child's pid, or a negative errno. */
long __shim_fork_into(void (*function)(void *), void *argument);

/* Thread-local variables are plain globals here. A program may name one for the host to swap. */
extern void *__shim_thread_word;

#endif
