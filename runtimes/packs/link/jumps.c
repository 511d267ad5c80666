/* longjmp as a WebAssembly exception. LLVM compiles each setjmp to catch it, and the shim does the bookkeeping. */
#include <setjmp.h>

enum { LONGJMP_TAG = 1 };

_Noreturn void __wasm_longjmp(jmp_buf buffer, int value)
{
	/* Laid out as the catching code reads it. No other thread runs before it has. */
	static struct {
		void *buffer;
		int value;
	} jump;
	jump.buffer = buffer;
	jump.value = value ? value : 1;
	__builtin_wasm_throw(LONGJMP_TAG, &jump);
}
