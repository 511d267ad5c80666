// WebAssembly unwinds without looking for a handler first, so an exception that nothing catches would reach the
// host. These frames lie below main and below each thread, and call std::terminate instead, which names the exception.
// The linker sends the shim's calls here.
#include <cstdint>
#include <exception>

extern "C" {
void __real___shim_run_program();
void __real___shim_run_thread(std::uintptr_t stack);

void __wrap___shim_run_program()
try {
	__real___shim_run_program();
} catch (...) {
	std::terminate();
}

void __wrap___shim_run_thread(std::uintptr_t stack)
try {
	__real___shim_run_thread(stack);
} catch (...) {
	std::terminate();
}
}
