//! No block that may run has a file name that leaves the work directory.

#![no_main]

use std::path::{Component, Path};

use fumehood::{Reply, text};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(reply) = text::decode(input).and_then(|text| Reply::parse(&text)) else {
        return;
    };
    let runnable = reply.blocks.iter().filter(|block| block.flaw().is_none());
    for name in runnable.filter_map(|block| block.filename()) {
        let is_plain = |part| matches!(part, Component::Normal(_));
        assert!(Path::new(name).components().all(is_plain), "{name:?}");
    }
});
