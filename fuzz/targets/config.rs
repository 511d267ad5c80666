//! A configuration file is either refused, or gives limits under which a block can run.

#![no_main]

use fumehood::Config;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(config) = Config::parse(&String::from_utf8_lossy(input))
        && config.limits.check().is_ok()
    {
        assert!(config.limits.fuel_budget() > 0);
    }
});
