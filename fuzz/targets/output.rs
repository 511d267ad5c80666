//! Nothing that a terminal would obey reaches a model or a prompt.

#![no_main]

use fumehood::text;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = String::from_utf8_lossy(input);
    let is_harmless = |it: char| !it.is_control() || matches!(it, '\n' | '\t');
    assert!(text::clean(&input).chars().all(is_harmless));
    assert!(text::visible(&input).chars().all(is_harmless));
});
