/* Keeps a few freed blocks of each small size, since musl's allocator splits and joins at every call. No lock
 * is needed: a thread's turn never ends in code without a loop or a call. */
#include <stdlib.h>

/* As in musl's oldmalloc. A chunk's size, which includes its header, is in the word before the block. Its low bit
 * is set unless the chunk is a mapping of its own. */
#define HEADER (2 * sizeof(size_t))
#define GRAIN (4 * sizeof(size_t))

#define CLASSES 17
#define KEPT_PER_CLASS 32

struct kept {
	struct kept *next;
	unsigned count;
};
static struct kept *lists[CLASSES];

void *malloc(size_t size)
{
	if (size <= (CLASSES - 1) * GRAIN - HEADER) {
		struct kept **list = &lists[(size + HEADER + GRAIN - 1) / GRAIN], *block = *list;
		if (block) {
			*list = block->next;
			return block;
		}
	}
	return __libc_malloc_impl(size);
}

void free(void *block)
{
	if (!block) return;
	size_t size = ((size_t *)block)[-1];
	if (size & 1 && size < CLASSES * GRAIN) {
		struct kept **list = &lists[size / GRAIN], *next = *list;
		unsigned count = next ? next->count : 0;
		if (count < KEPT_PER_CLASS) {
			*(*list = block) = (struct kept){next, count + 1};
			return;
		}
	}
	__libc_free(block);
}
