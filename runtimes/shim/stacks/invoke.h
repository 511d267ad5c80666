/* In a function that uses setjmp, LLVM routes each call through invoke_<signature>. wasm-link
 * defines the ones that a program needs with INVOKE. */
#ifndef INVOKE_H
#define INVOKE_H

#include "shim.h"

#define ASYNCIFY(name) __attribute__((import_module("asyncify"), import_name(#name)))
ASYNCIFY(start_unwind) void asyncify_start_unwind(uint32_t saved);
ASYNCIFY(stop_unwind) void asyncify_stop_unwind(void);
ASYNCIFY(start_rewind) void asyncify_start_rewind(uint32_t saved);
ASYNCIFY(stop_rewind) void asyncify_stop_rewind(void);

enum request { NOTHING, FORK, VFORK, RETURN_TO_PARENT, JUMP };
extern enum request __shim_request;
extern uintptr_t __THREW__;
extern int __threwValue;

typedef int type_i;
typedef long type_j;
typedef float type_f;
typedef double type_d;
typedef void type_v;

#define LIST(...) __VA_ARGS__
#define KEEP_v(call) call
#define KEEP_i(call) type_i result = call
#define KEEP_j(call) type_j result = call
#define KEEP_f(call) type_f result = call
#define KEEP_d(call) type_d result = call
#define RETURN_v
#define RETURN_i return result
#define RETURN_j return result
#define RETURN_f return result
#define RETURN_d return result

#ifdef UNWINDS
#define CATCH_JUMP \
	if (__shim_request == JUMP) { \
		asyncify_stop_unwind(); \
		__shim_request = NOTHING; \
	}
#else
#define CATCH_JUMP
#endif

/* The inner function stops a jump and lets a fork pass. The outer one reaches it through a pointer,
 * and so is instrumented, which a fork needs. */
#define INVOKE(signature, type, types, parameters, arguments) \
	static type_##type catch_##signature(type_##type (*function) types LIST parameters) \
	{ \
		KEEP_##type(function arguments); \
		CATCH_JUMP \
		RETURN_##type; \
	} \
	static __typeof__(catch_##signature) *volatile pointer_##signature = catch_##signature; \
	type_##type invoke_##signature(type_##type (*function) types LIST parameters) \
	{ \
		uintptr_t stack = stack_pointer(); \
		KEEP_##type(pointer_##signature(function AND_ALSO arguments)); \
		set_stack_pointer(stack); \
		RETURN_##type; \
	}
#define AND_ALSO(...) __VA_OPT__(, ) __VA_ARGS__

#endif
