//! Whatever module the meter rewrites, its verifier accepts.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| fumehood_meter::fuzz(input));
