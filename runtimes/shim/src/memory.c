/* mmap over linear memory, which only grows: freed pages are remembered and used again. */
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "libc.h"
#include "lock.h"
#include "shim.h"

/* The host gives a process at most 2 GiB. */
#define MAX_PAGES ((2UL << 30) / PAGE)
#define WASM_PAGE 65536UL

/* The linker's: the end of the program's stack and data. */
extern char __heap_base;

/* A bit for each page that was used and freed. No page from `fresh` on was ever used, so those are still zero. */
static uint64_t freed[MAX_PAGES / 64];
static size_t freed_count, fresh;
static volatile int lock[1];

static int is_freed(size_t page)
{
	return freed[page / 64] >> page % 64 & 1;
}

static void release(size_t first, size_t count)
{
	for (size_t page = first; page < first + count; page++) {
		freed_count += !is_freed(page);
		freed[page / 64] |= 1UL << page % 64;
	}
}

static int grow_to(size_t bytes)
{
	size_t size = __builtin_wasm_memory_size(0), wanted = (bytes + WASM_PAGE - 1) / WASM_PAGE;
	/* The instruction has 32 bits once it is lowered. */
	return wanted <= size || (int)__builtin_wasm_memory_grow(0, wanted - size) != -1;
}

/* Take exactly these pages, growing the memory if they reach past its end. */
static int claim(size_t first, size_t count)
{
	size_t end = first + count, reused_end = end < fresh ? end : fresh;
	if (end > MAX_PAGES) return 0;
	for (size_t page = first; page < reused_end; page++)
		if (!is_freed(page)) return 0;
	if (!grow_to(end * PAGE)) return 0;
	for (size_t page = first; page < reused_end; page++) freed[page / 64] &= ~(1UL << page % 64);
	if (first < reused_end) {
		freed_count -= reused_end - first;
		memset((void *)(first * PAGE), 0, (reused_end - first) * PAGE);
	}
	if (end > fresh) fresh = end;
	return 1;
}

/* The first run of freed pages that is long enough, or else the one that leads into the fresh ones. */
static size_t find(size_t count)
{
	size_t run = 0;
	for (size_t page = 0; freed_count && page < fresh;) {
		/* Passes all the pages of a word that are like this one. */
		uint64_t rest = freed[page / 64] >> page % 64, unlike = rest & 1 ? ~rest : rest;
		size_t alike = unlike ? __builtin_ctzl(unlike) : 64 - page % 64;
		run = rest & 1 ? run + alike : 0;
		page += alike;
		if (run >= count) return page - run;
	}
	return fresh - run;
}

long __shim_allocate_pages(size_t bytes)
{
	LOCK(lock);
	if (!fresh) fresh = pages_in((size_t)&__heap_base);
	size_t first = find(pages_in(bytes));
	int claimed = claim(first, pages_in(bytes));
	UNLOCK(lock);
	return claimed ? (long)(first * PAGE) : -ENOMEM;
}

void __shim_free_pages(uintptr_t address, size_t bytes)
{
	LOCK(lock);
	release(address / PAGE, pages_in(bytes));
	UNLOCK(lock);
}

static int is_allocated(uintptr_t address, size_t bytes)
{
	return address % PAGE == 0 && address >= (uintptr_t)&__heap_base && address / PAGE + pages_in(bytes) <= fresh;
}

long __shim_mmap(long address, long length, long protection, long flags, long fd, long offset)
{
	(void)address;
	if (!length || flags & MAP_FIXED) return -EINVAL;
	long start = __shim_allocate_pages(length), error = 0;
	if (start < 0) return start;
	if (flags & MAP_SHARED)
		error = __shim_map_shared(start, length, flags & MAP_ANONYMOUS ? -1 : fd, offset, protection & PROT_WRITE);
	else if (!(flags & MAP_ANONYMOUS))
		error = __shim_map_private(start, length, fd, offset);
	if (error) __shim_free_pages(start, length);
	return error ? error : start;
}

long __shim_munmap(long address, long length)
{
	if (!length || !is_allocated(address, length)) return -EINVAL;
	if (__shim_is_shared(address, length)) return __shim_unmap_shared(address, length);
	__shim_free_pages(address, length);
	return 0;
}

long __shim_mremap(long address, long length, long new_length, long flags)
{
	size_t first = address / PAGE, count = pages_in(length), new_count = pages_in(new_length);
	if (!new_count || !is_allocated(address, length)) return -EINVAL;
	if (__shim_is_shared(address, length)) return __shim_resize_shared(address, new_length, flags & MREMAP_MAYMOVE);
	LOCK(lock);
	if (new_count < count) release(first + new_count, count - new_count);
	int in_place = new_count <= count || claim(first + count, new_count - count);
	UNLOCK(lock);
	if (in_place) return address;
	long moved = flags & MREMAP_MAYMOVE ? __shim_allocate_pages(new_length) : -ENOMEM;
	if (moved < 0) return moved;
	memcpy((void *)moved, (void *)address, length);
	__shim_free_pages(address, length);
	return moved;
}
