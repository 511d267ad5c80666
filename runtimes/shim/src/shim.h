/* Shared by the shim's own files. */
#ifndef SHIM_H
#define SHIM_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "fumehood.h"
#include "syscall.h"

/* Linux's page size, which is what programs are told. */
#define PAGE 4096UL
#define EXPORT(name) __attribute__((export_name(#name)))
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
/* LLVM's lowering of setjmp deletes the definitions of its helpers from a file that does not call them. */
#define KEPT __attribute__((used))

__asm__(".globaltype __stack_pointer, i64");

INLINE uintptr_t stack_pointer(void)
{
	uintptr_t pointer;
	__asm__ __volatile__("global.get __stack_pointer\nlocal.set %0" : "=r"(pointer));
	return pointer;
}

INLINE void set_stack_pointer(uintptr_t pointer)
{
	__asm__ __volatile__("local.get %0\nglobal.set __stack_pointer" : : "r"(pointer) : "memory");
}

/* A system call that runs no signal handler. */
#define host(...) host_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define host_(n, a, b, c, d, e, f, ...) \
	__host_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* start.c */
void __shim_run_program(void);
void __shim_refresh_tid(void);

/* syscall.c: returns whether an interrupted call should start again. */
int __shim_run_handlers(void);

/* threads.c */
void __shim_run_thread(uintptr_t stack);

/* memory.c: zeroed pages, or a negative errno. */
long __shim_allocate_pages(size_t bytes);
void __shim_free_pages(uintptr_t address, size_t bytes);

INLINE size_t pages_in(size_t bytes)
{
	return bytes / PAGE + (bytes % PAGE != 0);
}

/* mappings.c: each returns what its system call would. */
long __shim_map_private(uintptr_t address, size_t length, int fd, off_t offset);
long __shim_map_shared(uintptr_t address, size_t length, int fd, off_t offset, int writable);
long __shim_unmap_shared(uintptr_t address, size_t length);
long __shim_resize_shared(uintptr_t address, size_t length, int may_move);
int __shim_is_shared(uintptr_t address, size_t length);

#endif
