/* Threads take turns, and a turn ends only at a call or a loop's head: straight-line code is atomic. */

#define a_cas a_cas
static inline __attribute__((always_inline)) int a_cas(volatile int *word, int expected, int value)
{
	int old = *word;
	if (old == expected) *word = value;
	return old;
}

#define a_cas_p a_cas_p
static inline __attribute__((always_inline)) void *a_cas_p(volatile void *word, void *expected, void *value)
{
	void *old = *(void *volatile *)word;
	if (old == expected) *(void *volatile *)word = value;
	return old;
}

#define a_barrier a_barrier
static inline __attribute__((always_inline)) void a_barrier(void)
{
	__asm__ __volatile__("" : : : "memory");
}

#define a_crash __builtin_trap
#define a_ctz_32 __builtin_ctz
#define a_ctz_64 __builtin_ctzll
#define a_clz_32 __builtin_clz
#define a_clz_64 __builtin_clzll
