//! What blocks display: images, pages and the like.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::Finished;

const MAX_COUNT: usize = 64;

/// The types that are kept, in the order in which one object's forms are listed. A binary one has the bytes that
/// it must start with.
pub const MEDIA_TYPES: [(&str, Option<&[u8]>); 7] = [
    ("image/png", Some(b"\x89PNG\r\n\x1a\n")),
    ("image/jpeg", Some(b"\xff\xd8\xff")),
    ("image/svg+xml", None),
    ("text/html", None),
    ("text/markdown", None),
    ("text/latex", None),
    ("application/json", None),
];

/// One form of something that a block displayed. It is as untrusted as the block: HTML and SVG can hold scripts.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Encoded", try_from = "Encoded")]
#[non_exhaustive]
pub struct Artifact {
    /// Such as `image/png`, `image/svg+xml` or `text/html`.
    pub media_type: String,
    /// The image's own bytes, or text in UTF-8.
    pub data: Vec<u8>,
}

impl Artifact {
    /// The data of any type but PNG and JPEG.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.data).ok()
    }

    /// What the name of a file that holds it should end in, after a dot.
    pub fn extension(&self) -> &'static str {
        match &*self.media_type {
            "image/png" => "png",
            "image/jpeg" => "jpg",
            "image/svg+xml" => "svg",
            "text/html" => "html",
            "text/markdown" => "md",
            "application/json" => "json",
            _ => "txt",
        }
    }
}

impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Artifact({}, {} bytes)",
            self.media_type,
            self.data.len()
        )
    }
}

/// An artifact as JSON holds it.
#[derive(Serialize, Deserialize)]
struct Encoded {
    media_type: String,
    encoding: Encoding,
    data: String,
}

#[derive(Serialize, Deserialize)]
enum Encoding {
    #[serde(rename = "utf-8")]
    Utf8,
    #[serde(rename = "base64")]
    Base64,
}

impl From<Artifact> for Encoded {
    fn from(Artifact { media_type, data }: Artifact) -> Self {
        let (encoding, data) = match String::from_utf8(data) {
            Ok(text) => (Encoding::Utf8, text),
            Err(binary) => (Encoding::Base64, BASE64_STANDARD.encode(binary.as_bytes())),
        };
        Self {
            media_type,
            encoding,
            data,
        }
    }
}

impl TryFrom<Encoded> for Artifact {
    type Error = base64::DecodeError;

    fn try_from(encoded: Encoded) -> Result<Self, Self::Error> {
        let data = match encoded.encoding {
            Encoding::Utf8 => encoded.data.into_bytes(),
            Encoding::Base64 => BASE64_STANDARD.decode(encoded.data)?,
        };
        Ok(Self {
            media_type: encoded.media_type,
            data,
        })
    }
}

/// Gathers one block's artifacts, within its limit.
#[derive(Default)]
pub struct ArtifactCollector {
    limit: u64,
    used: u64,
    kept: Vec<Artifact>,
    was_full: bool,
    malformed: Option<&'static str>,
}

impl ArtifactCollector {
    pub fn new(limit: u64) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    /// Keeps a copy, unless the type is unknown, the data is not of that type, or there is no room.
    pub fn add(&mut self, media_type: &[u8], data: &[u8]) {
        let known = MEDIA_TYPES
            .into_iter()
            .find(|(name, _)| name.as_bytes() == media_type);
        let Some((media_type, signature)) = known else {
            return;
        };
        let used = self.used + data.len() as u64;
        if used > self.limit || self.kept.len() == MAX_COUNT {
            return self.note_too_large();
        }
        if !signature.map_or_else(|| str::from_utf8(data).is_ok(), |it| data.starts_with(it)) {
            self.malformed = Some(media_type);
            return;
        }
        self.used = used;
        self.kept.push(Artifact {
            media_type: media_type.into(),
            data: data.into(),
        });
    }

    /// Notes that something was left out for its size.
    pub fn note_too_large(&mut self) {
        self.was_full = true;
    }

    /// Puts the artifacts in a block's result, with a word on any that were left out.
    pub fn hand_to(self, finished: &mut Finished) {
        finished.artifacts = self.kept;
        if self.was_full {
            finished.advice.push(format!(
                "Some displayed results were left out: a block may return {MAX_COUNT}, of {} in all. Display fewer or smaller ones, or save them as files.",
                ByteSize(self.limit)
            ));
        }
        finished.advice.extend(self.malformed.map(|media_type| {
            format!("A displayed result was left out because it is not valid {media_type}.")
        }));
    }
}
