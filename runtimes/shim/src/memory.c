/* mmap over linear memory, which only grows: freed pages are remembered and used again. */
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "libc.h"
#include "lock.h"
#include "shim.h"

/* Addresses stay below 2 GiB, since C code takes a larger one for a negative number. */
#define MAX_PAGES 32768UL

static uint8_t free_pages[MAX_PAGES / 8];
static size_t free_count;
static volatile int lock[1];

static size_t pages_in(size_t bytes)
{
	return bytes / WASM_PAGE + (bytes % WASM_PAGE != 0);
}

static int is_free(size_t page)
{
	return free_pages[page / 8] >> page % 8 & 1;
}

static void release(size_t first, size_t count)
{
	for (size_t page = first; page < first + count; page++) {
		free_count += !is_free(page);
		free_pages[page / 8] |= 1 << page % 8;
	}
}

/* Take exactly these pages, growing the memory if they reach past its end. */
static int claim(size_t first, size_t count)
{
	size_t size = __builtin_wasm_memory_size(0), end = first + count;
	size_t reused_end = end < size ? end : size;
	if (end > MAX_PAGES) return 0;
	for (size_t page = first; page < reused_end; page++)
		if (!is_free(page)) return 0;
	if (end > size && __builtin_wasm_memory_grow(0, end - size) == (size_t)-1) return 0;
	for (size_t page = first; page < reused_end; page++) {
		free_pages[page / 8] &= ~(1 << page % 8);
		free_count--;
		memset((void *)(page * WASM_PAGE), 0, WASM_PAGE);
	}
	return 1;
}

/* The first run of free pages that is long enough, or else the one at the memory's end. */
static size_t find(size_t count)
{
	size_t size = __builtin_wasm_memory_size(0), run = 0;
	if (!free_count) return size;
	for (size_t page = 0; page < size; page++) {
		run = is_free(page) ? run + 1 : 0;
		if (run == count) return page + 1 - run;
	}
	return size - run;
}

static long allocate(size_t bytes)
{
	LOCK(lock);
	size_t first = find(pages_in(bytes));
	int claimed = claim(first, pages_in(bytes));
	UNLOCK(lock);
	return claimed ? (long)(first * WASM_PAGE) : -ENOMEM;
}

long __shim_mmap(long address, long length, long protection, long flags, long fd, long page)
{
	(void)address;
	if (!length || flags & MAP_FIXED) return -EINVAL;
	long start = allocate(length);
	if (start < 0 || flags & MAP_ANONYMOUS) return start;
	long error = __shim_map_file((char *)start, length, flags & MAP_SHARED, protection & PROT_WRITE, fd, page * 4096LL);
	if (error) __shim_munmap(start, length);
	return error ? error : start;
}

long __shim_munmap(long address, long length)
{
	size_t first = (size_t)address / WASM_PAGE, count = pages_in(length);
	if (address % WASM_PAGE || first + count > __builtin_wasm_memory_size(0)) return -EINVAL;
	if (__shim_mappings) __shim_unmap_file((char *)address, length);
	LOCK(lock);
	release(first, count);
	UNLOCK(lock);
	return 0;
}

long __shim_mremap(long address, long length, long new_length, long flags)
{
	size_t first = (size_t)address / WASM_PAGE, count = pages_in(length), new_count = pages_in(new_length);
	if (address % WASM_PAGE || !new_count) return -EINVAL;
	long moved = address;
	LOCK(lock);
	if (new_count < count) release(first + new_count, count - new_count);
	int in_place = new_count <= count || claim(first + count, new_count - count);
	UNLOCK(lock);
	if (!in_place) {
		moved = flags & MREMAP_MAYMOVE ? allocate(new_length) : -ENOMEM;
		if (moved < 0) return moved;
		memcpy((void *)moved, (void *)address, length);
	}
	if (__shim_mappings) __shim_move_mapping((char *)address, (char *)moved, new_length);
	if (!in_place) __shim_munmap(address, length);
	return moved;
}

/* musl's byte loops are many times slower than WebAssembly's own instructions. */
void *memcpy(void *restrict to, const void *restrict from, size_t length)
{
	return __builtin_memcpy(to, from, length);
}

void *memmove(void *to, const void *from, size_t length)
{
	return __builtin_memmove(to, from, length);
}

void *memset(void *to, int byte, size_t length)
{
	return __builtin_memset(to, byte, length);
}

int memcmp(const void *first, const void *second, size_t length)
{
	typedef uint64_t __attribute__((may_alias, aligned(1))) word;
	const unsigned char *a = first, *b = second;
	for (; length >= sizeof(word) && *(word *)a == *(word *)b; length -= sizeof(word)) a += sizeof(word), b += sizeof(word);
	for (; length && *a == *b; length--) a++, b++;
	return length ? *a - *b : 0;
}
