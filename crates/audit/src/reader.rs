//! Reads a log and its rotated files in order, checking the chain on the way.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read, Take},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Instant,
};

use fumehood_types::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    chain::{Link, MAX_LINE_BYTES, unseal},
    error::{BadLine, Fault, ReadError},
    segments::{self, LOCK_PATIENCE},
    tail::begins_a_record,
};

/// One record whose hash has been checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Its place in the chain, from 1.
    pub seq: u64,
    /// When it was written, in RFC 3339 form and UTC.
    pub time: String,
    /// What it records: `intent`, `result`, `alert` and so on.
    pub event: String,
    /// Its hash.
    pub hash: String,
    /// Its other fields.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

impl Record {
    /// The field `name`, if it is there and is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.fields.get(name)?.as_str()
    }

    /// The field `name`, if it is there and is a whole number.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.fields.get(name)?.as_u64()
    }
}

/// What [`verify`] found in a log whose chain holds.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// How many records were checked.
    pub records: u64,
    /// How many came before those, in rotated files that are no longer there.
    pub absent_records: u64,
    /// The last record's hash. Keep it elsewhere to be able to tell that the log was cut short or rewritten.
    pub last_hash: Option<String>,
    /// The length of an unfinished record at the very end, left by a killed writer.
    pub torn_bytes: usize,
}

/// Checks every record of the log at `path` and of its rotated files.
pub fn verify(path: impl AsRef<Path>) -> Result<Verified, Error> {
    let mut reader = Reader::open(path)?;
    let mut verified = Verified::default();
    for record in &mut reader {
        let record = record?;
        if verified.records == 0 {
            verified.absent_records = record.seq.saturating_sub(1);
        }
        verified.records += 1;
        verified.last_hash = Some(record.hash);
    }
    verified.torn_bytes = reader.torn_bytes;
    Ok(verified)
}

/// The records of a log as it was when opened, oldest first.
///
/// A damaged line or a gap yields [`Error::BrokenChain`], and reading goes on after it.
#[derive(Debug)]
pub struct Reader {
    /// The files still to read. Only the live one is opened beforehand, since it may be renamed.
    files: VecDeque<(PathBuf, Option<Lines>)>,
    line_number: u64,
    expected: Expected,
    /// A sound record that waits for the gap before it to be reported.
    held: Option<Record>,
    torn_bytes: usize,
}

type Lines = BufReader<Take<File>>;

#[derive(Debug)]
enum Expected {
    Start,
    After(Link),
    /// The line before was damaged, and has been reported.
    Anything,
}

impl Reader {
    /// Opens the log at `path`, which others may be writing.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self {
            files: snapshot(path).map_err(|fault| unreadable(path, fault))?,
            line_number: 0,
            expected: Expected::Start,
            held: None,
            torn_bytes: 0,
        })
    }

    fn next_line(&mut self) -> Result<Option<Vec<u8>>, ReadError> {
        while let Some((path, lines)) = self.files.front_mut() {
            match read_line(path, lines) {
                Ok(line) if line.is_empty() => {
                    self.files.pop_front();
                    self.line_number = 0;
                }
                Ok(line) => {
                    self.line_number += 1;
                    return Ok(Some(line));
                }
                Err(error) => {
                    let error = unreadable(path, error.into());
                    self.files.clear();
                    return Err(error);
                }
            }
        }
        Ok(None)
    }

    fn next_record(&mut self) -> Result<Option<Record>, ReadError> {
        let Some(mut line) = self.next_line()? else {
            return Ok(None);
        };
        let is_whole = line.pop_if(|byte| *byte == b'\n').is_some();
        let expected = std::mem::replace(&mut self.expected, Expected::Anything);
        let (prev, link) = match unseal(&line) {
            Ok(links) => links,
            Err(_) if !is_whole && self.is_torn_end(&line) => {
                self.torn_bytes = line.len();
                return Ok(None);
            }
            Err(why) => return Err(self.broken(why)),
        };
        let record: Record =
            serde_json::from_slice(&line).map_err(|error| self.broken(error.into()))?;
        self.expected = Expected::After(link);
        let follows = match expected {
            Expected::Start => prev == Link::origin() || record.event == "continued",
            Expected::After(last) => prev == last,
            Expected::Anything => true,
        };
        if !follows {
            self.held = Some(record);
            return Err(self.broken(BadLine::Gap));
        }
        Ok(Some(record))
    }

    /// Whether a last line without a line break is what a killed writer leaves, by the writer's own rule.
    fn is_torn_end(&self, line: &[u8]) -> bool {
        self.files.len() == 1
            && line.len() < MAX_LINE_BYTES
            && (self.line_number > 1 || begins_a_record(line))
            && serde_json::from_slice::<Record>(line).is_err()
    }

    fn broken(&self, source: BadLine) -> ReadError {
        let path = self.files.front().map(|(path, _)| path.clone());
        ReadError::Line {
            path: path.unwrap_or_default(),
            line: self.line_number,
            source,
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let held = self.held.take().map(Ok);
        held.or_else(|| self.next_record().map_err(Error::from).transpose())
    }
}

fn read_line(path: &Path, lines: &mut Option<Lines>) -> io::Result<Vec<u8>> {
    let lines = match lines {
        Some(lines) => lines,
        None => lines.insert(BufReader::new(File::open(path)?.take(u64::MAX))),
    };
    let mut line = Vec::new();
    lines
        .take(MAX_LINE_BYTES as u64)
        .read_until(b'\n', &mut line)?;
    Ok(line)
}

/// The log's files at one instant. Writers wait only while the names and the length are taken.
fn snapshot(path: &Path) -> Result<VecDeque<(PathBuf, Option<Lines>)>, Fault> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let rotated = || -> io::Result<VecDeque<_>> {
        let files = segments::rotated(&path)?.into_iter();
        Ok(files.map(|(_, path)| (path, None)).collect())
    };
    loop {
        let named = match fs::metadata(&path) {
            Ok(named) if named.is_file() => named,
            Ok(_) => return Err(Fault::NotAFile),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            // Just after a rotation there is no live file.
            Err(error) => {
                return Some(rotated()?)
                    .filter(|all| !all.is_empty())
                    .ok_or(error.into());
            }
        };
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file?,
        };
        let deadline = Instant::now() + LOCK_PATIENCE;
        segments::lock(&file, File::try_lock_shared, deadline, &|| ())?;
        let (opened, files) = (file.metadata(), rotated());
        let is_still_live = fs::metadata(&path).is_ok_and(|now| now.ino() == named.ino());
        file.unlock()?;
        let (opened, mut files) = (opened?, files?);
        if is_still_live && opened.ino() == named.ino() {
            let lines = BufReader::new(file.take(opened.len()));
            files.push_back((path.clone(), Some(lines)));
            return Ok(files);
        }
    }
}

fn unreadable(path: &Path, source: Fault) -> ReadError {
    let path = path.to_owned();
    ReadError::File { path, source }
}
