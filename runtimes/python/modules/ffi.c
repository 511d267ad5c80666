/* Enough of libffi for ctypes where no library can be loaded. All that is left to call is a Python
 * callback, or one of ctypes' own helpers (memmove, memset, cast, string_at, wstring_at). */
#include "ffi.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define TYPE(name, c_type, code) ffi_type ffi_type_##name = {sizeof(c_type), _Alignof(c_type), FFI_TYPE_##code}

TYPE(void, char, VOID);
TYPE(float, float, FLOAT);
TYPE(double, double, DOUBLE);
TYPE(longdouble, long double, LONGDOUBLE);
TYPE(uint8, uint8_t, UINT8);
TYPE(sint8, int8_t, SINT8);
TYPE(uint16, uint16_t, UINT16);
TYPE(sint16, int16_t, SINT16);
TYPE(uint32, uint32_t, UINT32);
TYPE(sint32, int32_t, SINT32);
TYPE(uint64, uint64_t, UINT64);
TYPE(sint64, int64_t, SINT64);
TYPE(pointer, void *, POINTER);

/* The linker's. A function's address is its small index in a table, and a closure's is above this. */
extern char __heap_base;

static char load_error[512];

ffi_status ffi_prep_cif(ffi_cif *cif, ffi_abi abi, unsigned count, ffi_type *result, ffi_type **arguments)
{
	*cif = (ffi_cif){count, arguments};
	return FFI_OK;
}

void ffi_call(ffi_cif *cif, void *function, void *result, void **arguments)
{
	long **words = (long **)arguments;
	if ((char *)function >= &__heap_base) {
		ffi_closure *closure = function;
		closure->function(closure->cif, result, arguments, closure->data);
	} else if (cif->count == 2) {
		*(long *)result = ((long (*)(long, int))function)(*words[0], *(int *)words[1]);
	} else if (cif->count == 3 && cif->arguments[1]->size == sizeof(int)) {
		*(long *)result = ((long (*)(long, int, long))function)(*words[0], *(int *)words[1], *words[2]);
	} else if (cif->count == 3) {
		*(long *)result = ((long (*)(long, long, long))function)(*words[0], *words[1], *words[2]);
	} else {
		/* A made-up address, which would crash on Linux too. */
		abort();
	}
}

void *ffi_closure_alloc(size_t size, void **code)
{
	return *code = malloc(size);
}

void ffi_closure_free(void *closure)
{
	free(closure);
}

ffi_status ffi_prep_closure(ffi_closure *closure, ffi_cif *cif, void (*function)(ffi_cif *, void *, void **, void *),
			    void *data)
{
	*closure = (ffi_closure){cif, function, data};
	return FFI_OK;
}

static void note_failure(const char *name)
{
	snprintf(load_error, sizeof load_error,
		 "%.256s: this sandbox cannot load native code: use Python's standard library, "
		 "or ask for the Docker or Azure backend", name);
}

/* ctypes opens the program itself as it is imported. */
void *ffi_dlopen(const char *name, int flags)
{
	if (name) note_failure(name);
	return name ? NULL : load_error;
}

void *ffi_dlsym(void *library, const char *name)
{
	note_failure(name);
	return NULL;
}

char *ffi_dlerror(void)
{
	return load_error;
}
