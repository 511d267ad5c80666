//! One line of the log. Its hash covers its own bytes up to the `hash` field, so checking it needs no
//! canonical form of JSON.

use std::{io::Write, time::SystemTime};

use fumehood_types::digest::sha256;
use serde::Deserialize;

use crate::{
    Event,
    error::{BadLine, Fault},
};

pub(super) const VERSION: u32 = 1;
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

/// An event as a JSON object, before it has a place in the chain.
#[derive(Debug)]
pub(super) struct Body(Vec<u8>);

impl Body {
    pub(super) fn of(event: &Event<'_>) -> Result<Self, Fault> {
        let mut object = Vec::with_capacity(1024);
        serde_json::to_writer(&mut object, event)?;
        Ok(Self(object))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The line that records the event after `prev`, with its line break.
    pub(super) fn seal(&self, prev: &Link) -> Result<(Vec<u8>, Link), Fault> {
        let seq = prev.seq.saturating_add(1);
        let time = humantime::format_rfc3339_micros(SystemTime::now());
        let mut line = Vec::with_capacity(self.len() + 256);
        write!(line, r#"{{"v":{VERSION},"seq":{seq},"time":"{time}","#)?;
        line.extend(&self.0[1..self.len() - 1]);
        write!(line, r#","prev":"{}""#, prev.hash)?;
        let hash = sha256(&line);
        writeln!(line, "{HASH_FIELD}{hash}\"}}")?;
        if line.len() > MAX_LINE_BYTES {
            return Err(Fault::TooLarge);
        }
        Ok((line, Link { seq, hash }))
    }
}

#[derive(Deserialize)]
struct Envelope {
    v: u32,
    seq: u64,
    prev: String,
    hash: String,
}

/// Checks a line, given without its line break. Returns the link that it refers to, and its own.
pub(super) fn unseal(line: &[u8]) -> Result<(Link, Link), BadLine> {
    let Envelope { v, seq, prev, hash } = serde_json::from_slice(line)?;
    if v != VERSION {
        return Err(BadLine::Version(v));
    }
    let hashed = line.strip_suffix(format!("{HASH_FIELD}{hash}\"}}").as_bytes());
    if hashed.is_none_or(|bytes| sha256(bytes) != hash) {
        return Err(BadLine::Hash);
    }
    let prev = Link {
        seq: seq.wrapping_sub(1),
        hash: prev,
    };
    Ok((prev, Link { seq, hash }))
}
