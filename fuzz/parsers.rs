//! Targets for what reads text from outside.

use std::path::{Component, Path};

use crate::{Config, Reply, audit, text};

/// No block that may run has a file name that leaves the work directory.
pub fn reply(input: &[u8]) {
    let Ok(reply) = text::decode(input).and_then(|text| Reply::parse(&text)) else {
        return;
    };
    let runnable = reply.blocks.iter().filter(|block| block.flaw().is_none());
    for name in runnable.filter_map(|block| block.filename()) {
        let mut parts = Path::new(name).components();
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        assert!(parts.all(is_plain), "{name:?}");
    }
}

/// Nothing that a terminal would obey reaches a model or a prompt.
pub fn output(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let is_harmless = |it: char| !it.is_control() || matches!(it, '\n' | '\t');
    assert!(text::clean(&input).chars().all(is_harmless));
    assert!(text::visible(&input).chars().all(is_harmless));
}

pub fn config(input: &[u8]) {
    if let Ok(config) = Config::parse(&String::from_utf8_lossy(input))
        && config.limits.check().is_ok()
    {
        assert!(config.limits.fuel_budget() > 0);
    }
}

/// What verifies can be read to its end.
pub fn audit(input: &[u8]) {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("audit.jsonl");
    std::fs::write(&log, input).unwrap();
    if audit::verify(&log).is_ok() {
        assert!(audit::Reader::open(&log).unwrap().all(|it| it.is_ok()));
    }
}
