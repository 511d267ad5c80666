//! Reads a text file as editors and shells save it.

use std::borrow::Cow;

use crate::Error;

/// Decodes UTF-8 or UTF-16, with or without a byte order mark, and turns every line ending into `\n`.
///
/// Any other encoding is an error that names the line: a guess would change the code that is run.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ if has_utf16_line_break(bytes, *b"\n\0") => utf16(bytes, u16::from_le_bytes)?,
        _ if has_utf16_line_break(bytes, *b"\0\n") => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    if let Some(at) = text.find('\0') {
        return Err(not_text(&text.as_bytes()[..at], "holds a NUL byte"));
    }
    Ok(unix_newlines(text.trim_start_matches('\u{feff}')).into_owned())
}

pub fn unix_newlines(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n"))
    } else {
        Cow::Borrowed(text)
    }
}

/// Code is mostly ASCII, so in UTF-16 many of its units have a zero byte on the same side as a line break's.
fn has_utf16_line_break(bytes: &[u8], line_break: [u8; 2]) -> bool {
    let (units, rest) = bytes.as_chunks::<2>();
    let high = usize::from(line_break[1] == 0);
    rest.is_empty()
        && units.contains(&line_break)
        && units.iter().filter(|unit| unit[high] == 0).count() * 4 > units.len()
}

fn utf8(bytes: &[u8]) -> Result<String, Error> {
    str::from_utf8(bytes)
        .map(str::to_owned)
        .map_err(|error| not_text(&bytes[..error.valid_up_to()], "is not valid UTF-8"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (units, rest) = bytes.as_chunks::<2>();
    let mut text = String::with_capacity(units.len());
    for c in char::decode_utf16(units.iter().copied().map(unit)) {
        text.push(c.map_err(|_| not_text(text.as_bytes(), "is not valid UTF-16"))?);
    }
    if !rest.is_empty() {
        return Err(not_text(text.as_bytes(), "ends in half a UTF-16 character"));
    }
    Ok(text)
}

fn not_text(before: &[u8], fault: &str) -> Error {
    let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
    Error::Input(format!("line {line} {fault}; save the text as UTF-8"))
}
