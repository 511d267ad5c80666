/* Entry points for a program that is not processed by Asyncify: full speed, but no fork or longjmp. */
#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

#include "shim.h"

EXPORT(_start) void _start(void)
{
	__shim_run_program();
}

EXPORT(fumehood_enter) void fumehood_enter(int reason, uintptr_t argument)
{
	if (reason == ENTER_THREAD) __shim_run_thread(argument);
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
