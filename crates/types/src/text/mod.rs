//! Text from outside: decoding it, and keeping it from acting on a terminal or hiding from a reader.

mod clean;
mod decode;
mod visible;

use std::borrow::Cow;

pub use clean::Cleaner;
pub use clean::{clean, wrap_untrusted};
pub use decode::decode;
pub use decode::unix_newlines;
pub use visible::is_hidden;
pub use visible::visible;

/// `text` within about `limit` bytes, its middle replaced by a mark if need be.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = &text[..text.floor_char_boundary(limit / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
    let cut = text.len() - head.len() - tail.len();
    Cow::Owned(format!("{head}[... {cut} bytes cut ...]{tail}"))
}

/// Someone else's text, fit to stand inside a one-line message.
pub fn quote(text: &str) -> String {
    format!("`{}`", visible(&shorten(text, 200)))
}
