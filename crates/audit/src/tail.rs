//! Finds where a log ends by reading backwards, so that its length costs nothing.

use std::{fs::File, os::unix::fs::FileExt};

use crate::{
    chain::{Link, MAX_LINE_BYTES, OPENING, unseal},
    error::{BadLine, Fault},
};

/// The end of a log file.
pub(super) struct Tail {
    /// The last complete record.
    pub last: Option<Link>,
    /// What follows the last line break: the start of a record whose writer died.
    pub torn: Vec<u8>,
}

impl Tail {
    /// Fails for a file that does not end like a log, so that nobody's other file is added to or cut.
    pub(super) fn read(file: &File, length: u64) -> Result<Self, Fault> {
        let torn = line_before(file, length)?;
        let last = match (length - torn.len() as u64).checked_sub(1) {
            Some(end) => Some(unseal(&line_before(file, end)?).map_err(Fault::LastLine)?.1),
            None if begins_a_record(&torn) => None,
            None => return Err(Fault::LastLine(BadLine::NotARecord(None))),
        };
        Ok(Self { last, torn })
    }
}

pub(super) fn begins_a_record(bytes: &[u8]) -> bool {
    bytes.starts_with(OPENING) || OPENING.starts_with(bytes)
}

/// The bytes between the last line break before `end`, and `end`.
fn line_before(file: &File, end: u64) -> Result<Vec<u8>, Fault> {
    let mut window = 4096;
    loop {
        let start = end.saturating_sub(window as u64);
        let mut bytes = vec![0; usize::try_from(end - start).unwrap_or(window)];
        file.read_exact_at(&mut bytes, start)?;
        match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(at) => return Ok(bytes.split_off(at + 1)),
            None if start == 0 => return Ok(bytes),
            None if window >= MAX_LINE_BYTES => return Err(Fault::LastLine(BadLine::TooLong)),
            None => window *= 4,
        }
    }
}
