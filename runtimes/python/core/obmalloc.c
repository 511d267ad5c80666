/* The commonest case of allocating and of freeing, small enough to inline. All else, and everything while a hook
 * such as tracemalloc's is set, goes the usual way. */
#define PyObject_Malloc hooked_object_malloc
#define PyObject_Free hooked_object_free
#define PyMem_Malloc hooked_mem_malloc
#define PyMem_Free hooked_mem_free
#include "Python.h"

#include <stdbool.h>

/* Addresses fit 32 bits, and WebAssembly asks for no alignment. So the allocator is laid out as for a 32-bit machine,
 * with smaller objects and a flat map of its arenas, but keeps the large pools. No other file looks inside it. */
#pragma push_macro("SIZEOF_VOID_P")
#undef SIZEOF_VOID_P
#define SIZEOF_VOID_P 4
#undef WITH_PYMALLOC_RADIX_TREE
#define USE_LARGE_POOLS
#include "pycore_obmalloc.h"
#pragma pop_macro("SIZEOF_VOID_P")

#include "Objects/obmalloc.c"
#undef PyObject_Malloc
#undef PyObject_Free
#undef PyMem_Malloc
#undef PyMem_Free

/* A block from a pool that does not become full. */
static inline void *take(size_t size)
{
	/* A subinterpreter may have pools of its own. */
	if (size - 1 >= SMALL_REQUEST_THRESHOLD || _PyRuntime.interpreters.head != &_PyRuntime._main_interpreter) return NULL;
	OMState *state = &obmalloc_state_main;
	poolp pool = usedpools[2 * ((size - 1) >> ALIGNMENT_SHIFT)];
	if (pool == pool->nextpool) return NULL;
	pymem_block *block = pool->freeblock, *next = *(pymem_block **)block;
	if (!next) return NULL;
	pool->freeblock = next;
	pool->ref.count++;
	return block;
}

/* To a pool that was not full and does not become empty. */
static inline int give_back(void *block)
{
	poolp pool = POOL_ADDR(block);
	if (!address_in_range(&obmalloc_state_main, block, pool) || !pool->freeblock || pool->ref.count == 1) return 0;
	*(pymem_block **)block = pool->freeblock;
	pool->freeblock = block;
	pool->ref.count--;
	return 1;
}

#define DIRECT(domain, allocate, release, hooked_allocate, hooked_release) \
	void *allocate(size_t size) \
	{ \
		void *block = LIKELY(domain.malloc == _PyObject_Malloc) ? take(size) : NULL; \
		if (LIKELY(block != NULL)) return block; \
		[[clang::noinline]] return hooked_allocate(size); \
	} \
	void release(void *block) \
	{ \
		if (LIKELY(domain.free == _PyObject_Free && give_back(block))) return; \
		[[clang::noinline]] hooked_release(block); \
	}
DIRECT(_PyObject, PyObject_Malloc, PyObject_Free, hooked_object_malloc, hooked_object_free)
DIRECT(_PyMem, PyMem_Malloc, PyMem_Free, hooked_mem_malloc, hooked_mem_free)

#define LONG_RUN 2048

/* New objects would otherwise go into gaps all over the snapshot, and each would cost the copy of a page. */
void fill_gaps(void)
{
	OMState *state = get_state();
	/* Ends with a new arena, so that a short script need not clear one. */
	for (size_t arenas = ntimes_arena_allocated; arenas == ntimes_arena_allocated;)
		if (!pymalloc_alloc(state, NULL, SMALL_REQUEST_THRESHOLD)) return;
	for (uint size = 0; size < NB_SMALL_SIZE_CLASSES; size++)
		while (usedpools[2 * size] != usedpools[2 * size]->nextpool) pymalloc_alloc(state, NULL, INDEX2SIZE(size));

	/* malloc uses its smallest gaps first, so a long run of neighbours means that only large ones are left. */
	static char *volatile last;
	for (int run = 0; run < LONG_RUN;) {
		char *block = malloc(1);
		if (!block) return;
		run = (uintptr_t)block - (uintptr_t)last <= 4 * sizeof(size_t) ? run + 1 : 0;
		last = block;
	}
}
