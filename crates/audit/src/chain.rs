//! One line of the log. Its hash covers its own bytes up to the `hash` field, so checking it needs no
//! canonical form of JSON.

use std::{
    io::{self, Write},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::Event;
use fumehood_types::digest::sha256;

const VERSION: u32 = 1;
/// How every line begins.
pub(super) const OPENING: &[u8] = br#"{"v":"#;
/// More than any record needs; it bounds what a reader holds in memory.
pub(super) const MAX_LINE_BYTES: usize = 64 << 20;
const HASH_FIELD: &str = r#","hash":""#;
const HASH_DIGITS: usize = 64;

/// A record as the next one refers to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Link {
    pub seq: u64,
    pub hash: String,
}

impl Link {
    /// What the first record refers to.
    pub(super) fn origin() -> Self {
        Self {
            seq: 0,
            hash: "0".repeat(HASH_DIGITS),
        }
    }
}

#[derive(Serialize)]
struct Unsealed<'a> {
    v: u32,
    seq: u64,
    time: &'a str,
    #[serde(flatten)]
    event: &'a Event<'a>,
    prev: &'a str,
}

/// The line that records `event` after `prev`, with its line break.
pub(super) fn seal(event: &Event<'_>, prev: &Link) -> io::Result<(Vec<u8>, Link)> {
    let record = Unsealed {
        v: VERSION,
        seq: prev.seq.saturating_add(1),
        time: &humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
        event,
        prev: &prev.hash,
    };
    let mut line = Vec::with_capacity(1024);
    serde_json::to_writer(&mut line, &record)?;
    line.pop();
    let hash = sha256(&line);
    writeln!(line, "{HASH_FIELD}{hash}\"}}")?;
    if line.len() > MAX_LINE_BYTES {
        return Err(io::Error::other("the record is too large"));
    }
    let seq = record.seq;
    Ok((line, Link { seq, hash }))
}

#[derive(Deserialize)]
struct Envelope {
    v: u32,
    seq: u64,
    prev: String,
    hash: String,
}

/// Checks a line, given without its line break. Returns the link that it refers to, and its own.
pub(super) fn unseal(line: &[u8]) -> Result<(Link, Link), String> {
    let Envelope { v, seq, prev, hash } =
        serde_json::from_slice(line).map_err(|_| "is not an audit record")?;
    if v != VERSION {
        return Err(format!(
            "has format version {v}, and this release reads version {VERSION}"
        ));
    }
    let hashed = line.strip_suffix(format!("{HASH_FIELD}{hash}\"}}").as_bytes());
    if hashed.is_none_or(|bytes| sha256(bytes) != hash) {
        return Err("does not match its hash".into());
    }
    let prev = Link {
        seq: seq.wrapping_sub(1),
        hash: prev,
    };
    Ok((prev, Link { seq, hash }))
}
