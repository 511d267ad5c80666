/* fork, vfork and longjmp, by Binaryen's Asyncify, which can unwind the call stack into memory and
 * rewind it again. Frames are saved in the unused low end of the C stack.
 *
 * Asyncify leaves alone a function that calls one of its four imports, so each function here that
 * does is either the top of the stack (suspend) or the place where unwinding stops. */
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "invoke.h"

#define FIRST_SAVED_FRAME 1024
#define MAX_NESTED_VFORKS 4
/* A leaf function may use this much below the stack pointer. */
#define RED_ZONE 128

enum request __shim_request;
static int rewinding, in_async_handler;
static long answer;

/* The first two fields are Asyncify's, which runs on the lowered program and so has 32-bit addresses. */
static struct saved {
	uint32_t top, limit;
	uintptr_t stack_pointer;
	long child;
} saved, parents[MAX_NESTED_VFORKS];
static int vforks;

static NOINLINE void suspend(void)
{
	if (rewinding) {
		asyncify_stop_rewind();
		rewinding = 0;
		return;
	}
	saved.top = vforks ? parents[vforks - 1].top : FIRST_SAVED_FRAME;
	saved.limit = saved.stack_pointer = stack_pointer();
	asyncify_start_unwind((uintptr_t)&saved);
}

static NOINLINE long ask(enum request request)
{
	if (in_async_handler) return -EAGAIN;
	__shim_request = request;
	suspend();
	long result = answer;
	__shim_request = NOTHING;
	return result;
}

static NOINLINE void serve(void)
{
	switch (__shim_request) {
	case FORK:
		/* The child finds this in its copy of the memory. */
		answer = 0;
		answer = host(HOST_FORK, saved.top, saved.stack_pointer - RED_ZONE);
		break;
	case VFORK:
		answer = saved.child = __shim_begin_child();
		if (answer < 0) break;
		parents[vforks++] = saved;
		answer = 0;
		break;
	case RETURN_TO_PARENT:
		saved = parents[--vforks];
		answer = saved.child;
		break;
	default: __builtin_trap();
	}
}

static NOINLINE void run(int forked)
{
	for (;; forked = 0) {
		if (!forked) {
			__shim_run_program();
			asyncify_stop_unwind();
			serve();
		}
		set_stack_pointer(saved.stack_pointer);
		rewinding = 1;
		asyncify_start_rewind((uintptr_t)&saved);
	}
}

EXPORT(_start) void _start(void)
{
	run(0);
}

EXPORT(fumehood_enter) void fumehood_enter(int reason, uintptr_t argument)
{
	if (reason == ENTER_FORKED) {
		vforks = 0;
		run(1);
	}
	/* In mid-switch no other code can run; the host tries a signal again later. */
	if (__shim_request != NOTHING) return;
	in_async_handler = reason == ENTER_SIGNAL;
	if (in_async_handler) __shim_run_handlers();
	else __shim_run_thread(argument);
	in_async_handler = 0;
	if (__shim_request != NOTHING) {
		asyncify_stop_unwind();
		__builtin_trap();
	}
}

pid_t _Fork(void)
{
	long pid = ask(FORK);
	if (!pid) __shim_refresh_tid();
	return __syscall_ret(pid);
}

pid_t vfork(void)
{
	return vforks == MAX_NESTED_VFORKS ? fork() : __syscall_ret(ask(VFORK));
}

int execve(const char *path, char *const argv[], char *const envp[])
{
	if (!vforks) return syscall(SYS_execve, path, argv, envp);
	long error = __shim_child_exec(path, argv, envp);
	return __syscall_ret(error ? error : ask(RETURN_TO_PARENT));
}

void _Exit(int code)
{
	if (vforks) {
		__shim_child_exit(code);
		ask(RETURN_TO_PARENT);
	}
	for (;;) __syscall(SYS_exit_group, code);
}

/* Unwinds to the nearest invoke_*, whose caller compares the buffer with its own and jumps on if it differs. */
KEPT void emscripten_longjmp(jmp_buf buffer, int value)
{
	if (buffer->__restores_mask) __syscall(SYS_rt_sigprocmask, SIG_SETMASK, buffer->__mask, 0, sizeof buffer->__mask);
	__shim_request = JUMP;
	__THREW__ = (uintptr_t)buffer;
	__threwValue = value ? value : 1;
	suspend();
}
