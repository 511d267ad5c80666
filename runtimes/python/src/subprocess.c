/* CPython's own _posixsubprocess, without fork. Its child code runs on the calling thread, which the
 * kernel treats as the child; where the child would be gone, these macros return to the parent. */
#include "guest.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "fumehood.h"
#include "pycore_fileutils.h"

/* Guarded by the GIL. */
static long child;
static int child_has_left;

static pid_t begin_child(void)
{
	child = __shim_begin_child();
	child_has_left = 0;
	errno = child < 0 ? -child : 0;
	return child < 0 ? -1 : 0;
}

static int try_exec(const char *path, char *const argv[], char *const envp[])
{
	if (child_has_left) return -1;
	errno = -__shim_child_exec(path, argv, envp);
	child_has_left = !errno;
	return -1;
}

static pid_t end_child(int code)
{
	if (!child_has_left) __shim_child_exit(code);
	/* What preexec_fn raised went with the child. */
	PyErr_Clear();
	return child;
}

#define fork begin_child
#define execve try_exec
#define execv(path, argv) try_exec(path, argv, environ)
#define _exit(code) return end_child(code)
#define _Py_write_noraise(...) (child_has_left ? 0 : _Py_write_noraise(__VA_ARGS__))
#define PyOS_BeforeFork() (void)0
#define PyOS_AfterFork_Parent() (void)0
#define PyOS_AfterFork_Child() (void)0
#define HAVE_CLOSE_RANGE
#define close_range(first, last, flags) syscall(SYS_close_range, first, last, flags)
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#include "_posixsubprocess.c"
