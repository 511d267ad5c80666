/* Searches sixteen bytes at a time. An aligned load never reaches past the memory's end. */
#include <stdint.h>
#include <string.h>

#define SIMD __attribute__((target("simd128")))

typedef signed char __attribute__((vector_size(16), may_alias)) bytes;

/* A bit for each byte of the piece that is the one wanted. */
static SIMD unsigned matches(uintptr_t piece, signed char wanted)
{
	return __builtin_wasm_bitmask_i8x16(*(const bytes *)piece == wanted);
}

SIMD size_t strlen(const char *text)
{
	uintptr_t start = (uintptr_t)text, piece = start & -16;
	unsigned found = matches(piece, 0) & -1U << start % 16;
	while (!found) found = matches(piece += 16, 0);
	return piece + __builtin_ctz(found) - start;
}

SIMD void *memchr(const void *memory, int byte, size_t length)
{
	if (!length) return NULL;
	uintptr_t start = (uintptr_t)memory, piece = start & -16;
	unsigned found = matches(piece, byte) & -1U << start % 16;
	while (!found && (piece += 16) - start < length) found = matches(piece, byte);
	if (!found) return NULL;
	piece += __builtin_ctz(found);
	return piece - start < length ? (void *)piece : NULL;
}

char *strcpy(char *restrict to, const char *restrict from)
{
	return memcpy(to, from, strlen(from) + 1);
}
