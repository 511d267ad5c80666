//! Finds where a log ends by reading backwards, so that its length costs nothing.

use std::{fs::File, io, os::unix::fs::FileExt};

use super::chain::{Link, MAX_LINE_BYTES, OPENING, unseal};

/// The end of a log file.
pub(super) struct Tail {
    /// The last complete record.
    pub last: Option<Link>,
    /// What follows the last line break: the start of a record whose writer died.
    pub torn: Vec<u8>,
}

impl Tail {
    /// Fails for a file that does not end like a log, so that nobody's other file is added to or cut.
    pub(super) fn read(file: &File, length: u64) -> io::Result<Self> {
        let torn = line_before(file, length)?;
        let last = match (length - torn.len() as u64).checked_sub(1) {
            Some(end) => Some(
                unseal(&line_before(file, end)?)
                    .map_err(|why| damaged(&why))?
                    .1,
            ),
            None if begins_a_record(&torn) => None,
            None => return Err(damaged("is not an audit record")),
        };
        Ok(Self { last, torn })
    }
}

pub(super) fn begins_a_record(bytes: &[u8]) -> bool {
    bytes.starts_with(OPENING) || OPENING.starts_with(bytes)
}

fn damaged(why: &str) -> io::Error {
    io::Error::other(format!(
        "its last line {why}; move the file aside, or name another"
    ))
}

/// The bytes between the last line break before `end`, and `end`.
fn line_before(file: &File, end: u64) -> io::Result<Vec<u8>> {
    let mut window = 4096;
    loop {
        let start = end.saturating_sub(window as u64);
        let mut bytes = vec![0; usize::try_from(end - start).unwrap_or(window)];
        file.read_exact_at(&mut bytes, start)?;
        match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(at) => return Ok(bytes.split_off(at + 1)),
            None if start == 0 => return Ok(bytes),
            None if window >= MAX_LINE_BYTES => return Err(damaged("is too long for a record")),
            None => window *= 4,
        }
    }
}
