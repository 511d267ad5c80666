/* A process's way from the host to main. A snapshot enters here a second time, with libc set up. */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "libc.h"
#include "pthread_impl.h"
#include "shim.h"

/* clang names main after its parameters; one with three is compiled with -Dmain=__main_with_environ. */
weak int __main_argc_argv(int argc, char **argv);
weak int __main_void(void);
weak int __main_with_environ(int argc, char **argv, char **envp);
void __wasm_call_ctors(void);

/* Linux gives programs this much; a thread's stack has no guard page here. */
#define THREAD_STACK (2 << 20)

static int started;

void __shim_refresh_tid(void)
{
	__pthread_self()->tid = host(SYS_set_tid_address, &__thread_list_lock);
}

static void start_libc(char **envp, char *name)
{
	static char stdout_buffer[BUFSIZ + 8];
	__init_libc(envp, name);
	__default_stacksize = THREAD_STACK;
	/* musl would flush the first line before it found out that this is no terminal. */
	struct winsize size;
	setvbuf(stdout, stdout_buffer, host(SYS_ioctl, 1, TIOCGWINSZ, &size) ? _IOFBF : _IOLBF, sizeof stdout_buffer);
	__wasm_call_ctors();
}

/* Points `list` at the strings that follow each other in `text`, and returns their end. */
static char *list_strings(char **list, size_t count, char *text)
{
	for (; count--; text += strlen(text) + 1) *list++ = text;
	*list = NULL;
	return text;
}

void __shim_run_program(void)
{
	static const size_t auxv[] = {AT_PAGESZ, PAGE, AT_NULL, 0};
	size_t counts[2], text_bytes = host(HOST_START_STRINGS, NULL, 0, counts), argc = counts[0];

	/* Laid out as by Linux, since musl finds each list after the one before. */
	size_t pointer_bytes = (argc + counts[1] + 2) * sizeof(char *), bytes = pointer_bytes + sizeof auxv + text_bytes;
	char **argv = started ? malloc(bytes) : (char **)__shim_allocate_pages(bytes);
	if (!argv || argv == (char **)-ENOMEM) _Exit(137);
	char **envp = argv + argc + 1, *text = (char *)argv + pointer_bytes + sizeof auxv;
	host(HOST_START_STRINGS, text, text_bytes, counts);
	list_strings(envp, counts[1], list_strings(argv, argc, text));
	memcpy((char *)argv + pointer_bytes, auxv, sizeof auxv);

	if (started) {
		__environ = envp;
		__shim_refresh_tid();
	} else {
		started = 1;
		start_libc(envp, argv[0]);
	}
	if (__main_argc_argv) exit(__main_argc_argv(argc, argv));
	if (__main_void) exit(__main_void());
	exit(__main_with_environ(argc, argv, envp));
}
