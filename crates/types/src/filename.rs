//! File names that come from a model or a remote service, checked before any file is touched.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use crate::text::{is_hidden, quote};

/// The paths by which blocks know the work directory, and which a model may therefore write out.
pub const WORK_DIRS: [&str; 2] = ["/workspace", "/mnt/data"];

/// The limit on a name that the host is to create.
const MAX_NAME_BYTES: usize = 1024;
/// The limit on a name that the host is to read, which is longer than any in a listing.
const MAX_EXISTING_NAME_BYTES: usize = 1 << 20;
const MAX_PART_BYTES: usize = 255;

/// The file that a name means. Neither kind of path holds `.` or `..`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// A path relative to the work directory.
    Work(PathBuf),
    /// An absolute path in the sandbox, outside the work directory.
    Elsewhere(PathBuf),
}

impl Location {
    /// The one spelling that results and records use.
    pub fn name(&self) -> String {
        let (Self::Work(path) | Self::Elsewhere(path)) = self;
        encode(path.as_os_str().as_encoded_bytes())
    }
}

/// The name on a `# filename:` line that opens `code`, after any blank lines and a `#!` line.
pub fn declared(code: &str) -> Option<&str> {
    let line = code
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with("#!"))?;
    let (key, name) = line.strip_prefix('#')?.split_once(':')?;
    key.trim()
        .eq_ignore_ascii_case("filename")
        .then(|| name.trim().trim_matches(['"', '\'', '`']))
}

/// `name` as a plain path below the work directory, or why it is not one.
pub fn relative_name(name: &str) -> Result<String, String> {
    match to_create(name)? {
        location @ Location::Work(_) => Ok(location.name()),
        Location::Elsewhere(_) => Err(refusal(name, LEAVES)),
    }
}

/// Where a file of this name is to be written. The name must be one that a person can read and type.
pub fn to_create(name: &str) -> Result<Location, String> {
    let location = locate(name, name.as_bytes(), MAX_NAME_BYTES)?;
    if matches!(&location, Location::Work(path) if path.starts_with("~")) {
        return Err(refusal(name, LEAVES));
    }
    // Odd spaces are left alone: screenshots and office documents have them in their names.
    let is_refused = |c: char| c == '\\' || c.is_control() || is_hidden(c) && !c.is_whitespace();
    if name.contains(is_refused) {
        let fault = "holds a backslash, or a control or invisible character";
        return Err(refusal(name, fault));
    }
    Ok(location)
}

/// Where a file of this name is to be read. A block can give a file any name, so this takes all that [`encode`] gives.
pub fn to_read(name: &str) -> Result<Location, String> {
    locate(name, &decode(name), MAX_EXISTING_NAME_BYTES)
}

/// A path as text. A byte that is not UTF-8 becomes `\xNN`, as does a backslash that would read as such an escape.
pub fn encode(path: &[u8]) -> String {
    let mut text = String::with_capacity(path.len());
    for chunk in path.utf8_chunks() {
        let valid = chunk.valid();
        for (at, c) in valid.char_indices() {
            match escaped_byte(&valid.as_bytes()[at..]) {
                Some(_) => text.push_str(r"\x5c"),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!(r"\x{byte:02x}")));
    }
    text
}

/// The path that [`encode`] gave as `name`.
pub fn decode(name: &str) -> Vec<u8> {
    let (mut path, mut rest) = (Vec::new(), name.as_bytes());
    while let [first, ..] = rest {
        let (byte, length) = escaped_byte(rest).map_or((*first, 1), |byte| (byte, 4));
        path.push(byte);
        rest = &rest[length..];
    }
    path
}

/// The byte for which the `\xNN` at the start of `text` stands.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let mut byte = [0];
    hex::decode_to_slice(text.strip_prefix(br"\x")?.get(..2)?, &mut byte).ok()?;
    Some(byte[0])
}

const LEAVES: &str = "leaves the workspace; give a relative path without `..`";

fn refusal(name: &str, fault: &str) -> String {
    format!("the file name {} {fault}", quote(name))
}

fn locate(name: &str, path: &[u8], max_bytes: usize) -> Result<Location, String> {
    let parts = || path.split(|&byte| byte == b'/');
    if path.len() > max_bytes || parts().any(|part| part.len() > MAX_PART_BYTES) {
        let fault = format!(
            "is too long: the limit is {max_bytes} bytes, and {MAX_PART_BYTES} between slashes"
        );
        return Err(refusal(name, &fault));
    }
    if parts().any(|part| part == b"..") {
        return Err(refusal(name, LEAVES));
    }
    let plain: Vec<_> = parts()
        .filter(|part| !matches!(*part, b"" | b"."))
        .collect();
    let plain = PathBuf::from(OsString::from_vec(plain.join(&b'/')));
    let location = if path.starts_with(b"/") {
        let absolute = Path::new("/").join(plain);
        match WORK_DIRS
            .iter()
            .find_map(|dir| absolute.strip_prefix(dir).ok())
        {
            Some(relative) => Location::Work(relative.to_owned()),
            None => Location::Elsewhere(absolute),
        }
    } else {
        Location::Work(plain)
    };
    if matches!(parts().next_back(), Some(b"" | b".")) || location.name().is_empty() {
        return Err(refusal(name, "does not name a file"));
    }
    Ok(location)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_has_a_name_that_leads_back_to_it() {
        let alphabet = [b'\\', b'x', b'5', b'c', 0xc3, 0xa9, 0xff];
        for number in 0..alphabet.len().pow(6) {
            let digit = |place| alphabet[number / alphabet.len().pow(place) % alphabet.len()];
            let path: Vec<u8> = (0..6).map(digit).collect();
            assert_eq!(decode(&encode(&path)), path);
        }
        assert_eq!(encode(b"caf\xe9 \\n\xc3\xa9"), r"caf\xe9 \né");
    }

    #[test]
    fn both_paths_of_the_work_directory_mean_it() {
        for name in ["a/b", "./a//b", "/workspace/a/b", "//mnt/./data//a/b"] {
            assert_eq!(to_create(name), Ok(Location::Work("a/b".into())), "{name}");
        }
        let near_miss = Location::Elsewhere("/mnt/database".into());
        assert_eq!(to_read("/mnt/database"), Ok(near_miss));
        assert!(to_read("/mnt/data").is_err());
        assert!(relative_name("/app/a.py").is_err());
    }

    #[test]
    fn an_escape_cannot_spell_a_way_out() {
        for name in [r"\x2e\x2e/a", r"..\x2fa", "/mnt/data/../a"] {
            assert!(to_read(name).unwrap_err().contains("leaves"), "{name}");
        }
    }
}
