//! No sequence of system calls panics the kernel, leaks what it holds, or reaches a file outside.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    fumehood_kernel::fuzzing::random_calls(input);
});
