/* The parts of musl's threads that are assembly elsewhere. The host runs one thread at a time. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdarg.h>

#include "pthread_impl.h"
#include "shim.h"

/* Linux commits a stack only as it is used, so programs ask for huge ones. Here all of it counts
 * as memory, and the host's own stack for the thread would run out first. */
#define MAX_THREAD_STACK (8 << 20)

uintptr_t __shim_thread_pointer;
void *__shim_thread_word;

struct start {
	int (*function)(void *);
	void *argument;
};

int __set_thread_area(void *pointer)
{
	__shim_thread_pointer = (uintptr_t)pointer;
	return 0;
}

int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
	if (!(flags & CLONE_THREAD)) return -ENOSYS;
	va_list more;
	va_start(more, argument);
	void *tid = va_arg(more, void *), *pointer = va_arg(more, void *), *tid_to_clear = va_arg(more, void *);
	va_end(more);
	struct start *start = (struct start *)(((uintptr_t)stack & -16) - 16);
	*start = (struct start){function, argument};
	return host(HOST_START_THREAD, start, tid, pointer, tid_to_clear, &__shim_thread_pointer, __shim_thread_word);
}

void __shim_run_thread(uintptr_t stack)
{
	struct start *start = (struct start *)stack;
	host(SYS_exit, start->function(start->argument));
}

/* Safe on the freed stack, which nothing below writes to. */
void __unmapself(void *base, size_t size)
{
	__shim_munmap((long)base, size);
	host(SYS_exit);
}

int pthread_attr_setstacksize(pthread_attr_t *attributes, size_t size)
{
	if (size < PTHREAD_STACK_MIN) return EINVAL;
	attributes->_a_stackaddr = 0;
	attributes->_a_stacksize = size > MAX_THREAD_STACK ? MAX_THREAD_STACK : size;
	return 0;
}
