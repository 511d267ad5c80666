/* Entry points for a program that is not processed by Asyncify: full speed, but no fork or longjmp. */
#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

#include "fork_impl.h"
#include "libc.h"
#include "pthread_impl.h"
#include "shim.h"

/* The linker's: the first thread's stack lies below this. */
extern char __stack_high;

/* What a child of __shim_fork_into finds in its copy of the memory. */
static struct child {
	void (*function)(void *);
	void *argument;
	sigset_t mask;
} *child;

static void run_child(void)
{
	pthread_t self = __pthread_self();
	for (pthread_t other = self->next; other != self; other = other->next) other->tid = -1;
	self->next = self->prev = self;
	__thread_list_lock = libc.threads_minus_1 = 0;
	__malloc_atfork(1);
	if (libc.need_locks) libc.need_locks = -1;
	__shim_refresh_tid();
	__restore_sigs(&child->mask);
	child->function(child->argument);
}

long __shim_fork_into(void (*function)(void *), void *argument)
{
	struct child start = {function, argument};
	__block_app_sigs(&start.mask);
	__malloc_atfork(-1);
	__tl_lock();
	child = &start;
	long pid = host(HOST_FORK, 0, stack_pointer() < (uintptr_t)&__stack_high ? stack_pointer() : 0);
	__tl_unlock();
	__malloc_atfork(0);
	__restore_sigs(&start.mask);
	return pid;
}

EXPORT(_start) void _start(void)
{
	__shim_run_program();
}

EXPORT(fumehood_enter) void fumehood_enter(int reason, uintptr_t argument)
{
	if (reason == ENTER_FORKED) run_child();
	else if (reason == ENTER_THREAD) __shim_run_thread(argument);
	else __shim_run_handlers();
}

pid_t _Fork(void)
{
	errno = ENOSYS;
	return -1;
}

pid_t vfork(void)
{
	return _Fork();
}

KEPT void emscripten_longjmp(jmp_buf buffer, int value)
{
	abort();
}
