/* The host swaps this word when it switches threads. */
extern uintptr_t __shim_thread_pointer;

static inline uintptr_t __get_tp(void)
{
	return __shim_thread_pointer;
}
