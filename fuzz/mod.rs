//! libFuzzer's way into the crate. `scripts/fuzz` builds this with `--cfg fuzzing`, as part of the library.

mod parsers;

use std::sync::LazyLock;

use crate::backend::wasm::kernel::trial::random_calls;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(
        || match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
            "calls" => |input| drop(random_calls(input)),
            "reply" => parsers::reply,
            "output" => parsers::output,
            "config" => parsers::config,
            "audit" => parsers::audit,
            other => panic!("there is no target {other:?}"),
        },
    );

/// A panic cannot leave this function, and so aborts, which libFuzzer reports.
#[expect(unsafe_code)]
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
unsafe extern "C" fn test_one_input(data: *const u8, size: usize) -> i32 {
    // SAFETY: libFuzzer passes `size` bytes at an address that is never null.
    TARGET(unsafe { std::slice::from_raw_parts(data, size) });
    0
}
