/* musl's byte loops are many times slower than WebAssembly's own instructions. */
#include <stdint.h>
#include <string.h>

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
