//! File names that come from a model or a remote service, checked before any file is touched.

use crate::text::{is_hidden, quote};

pub const MAX_NAME_BYTES: usize = 1024;
const MAX_PART_BYTES: usize = 255;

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
    let refuse = |fault: &str| Err(format!("the file name {} {fault}", quote(name)));
    if name.len() > MAX_NAME_BYTES || name.split('/').any(|part| part.len() > MAX_PART_BYTES) {
        return refuse(&format!(
            "is too long: the limit is {MAX_NAME_BYTES} bytes, and {MAX_PART_BYTES} between slashes"
        ));
    }
    // Blocks know the work directory by this path, so a model may well write it out.
    let relative = name.strip_prefix("/workspace/").unwrap_or(name);
    let parts: Vec<&str> = relative
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    if relative.starts_with('/') || parts.first() == Some(&"~") || parts.contains(&"..") {
        return refuse("leaves the workspace; give a relative path without `..`");
    }
    // Odd spaces are left alone: screenshots and office documents have them in their names.
    let is_refused = |c: char| c == '\\' || c.is_control() || is_hidden(c) && !c.is_whitespace();
    if relative.contains(is_refused) {
        return refuse("holds a backslash, or a control or invisible character");
    }
    if matches!(relative.rsplit('/').next(), Some("" | ".")) {
        return refuse("does not name a file");
    }
    Ok(parts.join("/"))
}
