//! The lines of a batch's file, read one at a time.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Block, Error, Job, Language, RunOptions, digest::sha256, text::quote};

const MAX_LINE_BYTES: usize = 128 << 20;

/// A line that is not blank.
pub(super) struct Line {
    /// From 1.
    pub number: u64,
    /// Without the blanks around it, and cut a little past the limit.
    text: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `code`")]
struct Fields {
    code: String,
    #[serde(rename = "id")]
    _id: Option<serde::de::IgnoredAny>,
    language: Option<String>,
    stdin: Option<String>,
    files: Option<BTreeMap<String, Contents>>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "a file's contents must be text, or an object with `base64`"
)]
enum Contents {
    Text(String),
    Binary { base64: String },
}

impl Line {
    pub fn sha256(&self) -> String {
        sha256(&self.text)
    }

    /// Its `id`, even if something else is wrong with it. A number keeps all its digits.
    pub fn id(&self) -> Option<Box<RawValue>> {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&self.text).ok()?;
        let id = fields.remove("id")?;
        if !id.get().starts_with(['[', '{']) {
            return Some(id.to_owned());
        }
        serde_json::value::to_raw_value(&serde_json::from_str::<serde_json::Value>(id.get()).ok()?)
            .ok()
    }

    pub fn parse(&self, options: &RunOptions) -> Result<(Language, Job), Error> {
        let bad = |why: String| Error::Input(format!("line {} {why}", self.number));
        if self.text.len() > MAX_LINE_BYTES {
            return Err(bad("is longer than the limit of 128 MiB".into()));
        }
        let text =
            str::from_utf8(&self.text).map_err(|error| bad(format!("is not UTF-8: {error}")))?;
        if !text.starts_with('{') {
            return Err(bad(
                "is not a JSON object; each line must be one, such as {\"code\": \"print(1)\"}"
                    .into(),
            ));
        }
        let fields: Fields = serde_json::from_str(text).map_err(|error| {
            bad(format!(
                "cannot be used: {}",
                quote(&error.to_string().replace(" at line 1 column", " at column"))
            ))
        })?;
        let language = fields
            .language
            .map_or(Ok(Language::Python), |it| it.parse())?;
        let options = fields
            .stdin
            .into_iter()
            .fold(options.clone(), RunOptions::stdin);
        let mut job = Job::new(Block::new(language, fields.code), options);
        for (name, contents) in fields.files.unwrap_or_default() {
            let contents = match contents {
                Contents::Text(text) => text.into_bytes(),
                Contents::Binary { base64 } => (STANDARD.decode(base64)).map_err(|error| {
                    bad(format!("has bad base64 for {}: {error}", quote(&name)))
                })?,
            };
            job = job.file(name, contents);
        }
        Ok((language, job))
    }
}

pub(super) struct Lines {
    reader: Box<dyn BufRead + Send>,
    number: u64,
}

impl Lines {
    /// `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Self> {
        let source: Box<dyn Read + Send> = match path.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(path)?),
        };
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);
        Ok(Self {
            reader: Box::new(BufReader::new(text)),
            number: 0,
        })
    }

    fn read(&mut self) -> io::Result<Option<Line>> {
        loop {
            let mut text = Vec::new();
            if (&mut self.reader)
                .take(MAX_LINE_BYTES as u64 + 1)
                .read_until(b'\n', &mut text)?
                == 0
            {
                return Ok(None);
            }
            self.number += 1;
            if text.len() > MAX_LINE_BYTES && !text.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
            } else {
                // Files that were joined keep a byte order mark at each seam.
                text = text
                    .strip_prefix("\u{feff}".as_bytes())
                    .unwrap_or(&text)
                    .trim_ascii()
                    .to_vec();
            }
            if !text.is_empty() {
                return Ok(Some(Line {
                    number: self.number,
                    text,
                }));
            }
        }
    }
}

impl Iterator for Lines {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
