//! Reads a text file as editors and shells save it.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, UTF_8};

use crate::Error;

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark, and turns every line ending into `\n`.
///
/// Any other encoding is an error that names the line: a guess would change the code that is run.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let mut decoder = UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.unwrap_or_default());
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    let text = unix_newlines(&text);
    if let Some(at) = text.find('\0') {
        let fault = "holds a NUL byte, as binary data and UTF-16 without a byte order mark do";
        return Err(not_text(&text[..at], fault));
    }
    if result != DecoderResult::InputEmpty {
        let fault = format!("is not valid {}", decoder.encoding().name());
        return Err(not_text(&text, &fault));
    }
    Ok(text.into_owned())
}

/// Turns CRLF and CR into LF.
pub fn unix_newlines(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n"))
    } else {
        Cow::Borrowed(text)
    }
}

fn not_text(before: &str, fault: &str) -> Error {
    let line = before.matches('\n').count() + 1;
    Error::Input(format!(
        "line {line} {fault}; save the text as UTF-8, or as UTF-16 with a byte order mark"
    ))
}
