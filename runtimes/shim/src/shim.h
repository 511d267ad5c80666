/* Shared by the shim's own files. */
#ifndef SHIM_H
#define SHIM_H

#include <stddef.h>
#include <stdint.h>

#include "fumehood.h"
#include "syscall.h"

#define WASM_PAGE 65536UL
#define WASI(name) __attribute__((import_module("wasi_snapshot_preview1"), import_name(#name)))
#define EXPORT(name) __attribute__((export_name(#name)))
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
/* LLVM's lowering of setjmp deletes the definitions of its helpers from a file that does not call them. */
#define KEPT __attribute__((used))

__asm__(".globaltype __stack_pointer, i32");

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
	((long)__host_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)))

/* start.c */
void __shim_run_program(void);
void __shim_refresh_tid(void);

/* syscall.c: returns whether an interrupted call should start again. */
int __shim_run_handlers(void);

/* threads.c */
void __shim_run_thread(uintptr_t stack);

/* spawn.c: how many children are borrowing this process. */
extern int __shim_borrowers;

/* mappings.c */
extern struct mapping *__shim_mappings;
long __shim_map_file(char *address, size_t length, int shared, int writable, int fd, long long offset);
void __shim_unmap_file(char *address, size_t length);
void __shim_move_mapping(char *from, char *to, size_t length);
void __shim_store_mappings(long n);
void __shim_load_mappings(long n);

#endif
