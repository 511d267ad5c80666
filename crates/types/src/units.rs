//! Times and sizes as people write them, for flags and the configuration file alike.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{Error, text::quote};

/// Reads `60s`, `500ms`, `1h 30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    let parsed = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    parsed.ok_or_else(|| {
        let text = quote(text);
        Error::Config(format!("{text} is not a time such as 500ms, 60s or 2h"))
    })
}

/// Reads `512MiB`, `1.5 GB`, or a bare number of bytes.
pub fn parse_size(text: &str) -> Result<u64, Error> {
    let parsed = text.trim().parse().map(|size: bytesize::ByteSize| size.0);
    parsed.map_err(|_| {
        let text = quote(text);
        Error::Config(format!("{text} is not a size such as 64KiB or 512MiB"))
    })
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a number, or a number and its unit in quotes"
)]
enum Quantity {
    Whole(i64),
    Fraction(f64),
    Text(String),
}

fn quantity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Quantity::deserialize(deserializer)? {
        Quantity::Whole(number) => number.to_string(),
        Quantity::Fraction(number) => number.to_string(),
        Quantity::Text(text) => text,
    })
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&quantity(deserializer)?).map_err(D::Error::custom)
}

pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    parse_size(&quantity(deserializer)?).map_err(D::Error::custom)
}
