/* A merge sort, as in glibc: programs rely on equal items keeping their order, and musl's sort is slower. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

struct sort {
	size_t size;
	int (*compare)(const void *, const void *, void *);
	void *argument;
	char *spare;
};

static void copy_item(const struct sort *sort, char *to, const char *from)
{
	/* Most arrays hold pointers, and a copy of constant size needs no call. */
	if (sort->size == sizeof(void *)) memcpy(to, from, sizeof(void *));
	else memcpy(to, from, sort->size);
}

static void merge_sort(const struct sort *sort, char *items, size_t count)
{
	if (count < 2) return;
	size_t half = count / 2 * sort->size;
	char *left = sort->spare, *right = items + half, *end = items + count * sort->size;
	merge_sort(sort, items, count / 2);
	merge_sort(sort, right, count - count / 2);
	memcpy(left, items, half);
	for (; left < sort->spare + half; items += sort->size) {
		char **next = right < end && sort->compare(left, right, sort->argument) > 0 ? &right : &left;
		copy_item(sort, items, *next);
		*next += sort->size;
	}
}

static void swap(char *first, char *second, size_t size)
{
	for (char byte; size--; *first++ = *second, *second++ = byte) byte = *first;
}

/* For when there is no memory to spare. */
static void shell_sort(const struct sort *sort, char *items, size_t count)
{
	for (size_t gap = count / 2; gap; gap = gap == 2 ? 1 : gap * 5ULL / 11) {
		size_t step = gap * sort->size;
		for (char *next = items + step; next < items + count * sort->size; next += sort->size)
			for (char *at = next; at >= items + step && sort->compare(at - step, at, sort->argument) > 0; at -= step)
				swap(at - step, at, sort->size);
	}
}

/* musl's qsort calls this name. */
void __qsort_r(void *items, size_t count, size_t size, int (*compare)(const void *, const void *, void *), void *argument)
{
	_Alignas(16) char small[1024];
	size_t needed = count / 2 * size;
	struct sort sort = {size, compare, argument, needed <= sizeof small ? small : malloc(needed)};
	(sort.spare ? merge_sort : shell_sort)(&sort, items, count);
	if (sort.spare != small) free(sort.spare);
}

weak_alias(__qsort_r, qsort_r);
