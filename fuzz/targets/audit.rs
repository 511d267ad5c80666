//! An audit log that verifies can be read to its end.

#![no_main]

use fumehood::audit;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("audit.jsonl");
    std::fs::write(&log, input).unwrap();
    if audit::verify(&log).is_ok() {
        assert!(audit::Reader::open(&log).unwrap().all(|it| it.is_ok()));
    }
});
