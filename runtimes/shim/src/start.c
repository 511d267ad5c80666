/* A process's way from the host to main. A snapshot enters here a second time, with libc set up. */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libc.h"
#include "pthread_impl.h"
#include "shim.h"

WASI(args_sizes_get) int wasi_args_sizes(size_t *count, size_t *bytes);
WASI(args_get) int wasi_args(char **pointers, char *text);
WASI(environ_sizes_get) int wasi_environ_sizes(size_t *count, size_t *bytes);
WASI(environ_get) int wasi_environ(char **pointers, char *text);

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
	/* No descriptor is a terminal, and musl would flush the first line before finding that out. */
	setvbuf(stdout, stdout_buffer, _IOFBF, sizeof stdout_buffer);
	__wasm_call_ctors();
}

void __shim_run_program(void)
{
	static const size_t auxv[] = {AT_PAGESZ, WASM_PAGE, AT_NULL, 0};
	size_t argc, argument_bytes, variables, variable_bytes;
	wasi_args_sizes(&argc, &argument_bytes);
	wasi_environ_sizes(&variables, &variable_bytes);

	/* Laid out as by Linux, since musl finds each list after the one before. */
	size_t pointer_bytes = (argc + variables + 2) * sizeof(char *);
	size_t bytes = pointer_bytes + sizeof auxv + argument_bytes + variable_bytes;
	char **argv = started ? malloc(bytes) : (char **)__shim_mmap(0, bytes, 0, MAP_ANONYMOUS, -1, 0);
	if (!argv || argv == (char **)-ENOMEM) _Exit(137);
	char **envp = argv + argc + 1;
	char *text = (char *)argv + pointer_bytes + sizeof auxv;
	wasi_args(argv, text);
	wasi_environ(envp, text + argument_bytes);
	argv[argc] = envp[variables] = NULL;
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
