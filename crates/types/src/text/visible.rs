//! Shows a reader the characters that a screen would hide or obey.

use std::{borrow::Cow, fmt::Write};

/// One line of `text`, with control, bidirectional and invisible characters spelt out, as in `⟨U+202E⟩`.
/// Line breaks are spelt out too; tabs are kept.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if is_hidden(c) {
            let _ = write!(shown, "⟨U+{:04X}⟩", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

pub fn is_hidden(c: char) -> bool {
    match c {
        '\t' | ' '..='~' => false,
        '\0'..='\u{9f}' => true,
        // Letters and marks by their category, yet drawn as nothing: fillers and variation selectors.
        '\u{34f}'
        | '\u{115f}'..='\u{1160}'
        | '\u{17b4}'..='\u{17b5}'
        | '\u{180b}'..='\u{180f}'
        | '\u{2800}'
        | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{ffa0}'
        | '\u{e0100}'..='\u{e01ef}' => true,
        // The standard library knows what is printable. After a letter it lets combining accents pass.
        _ => String::from_iter(['a', c]).escape_debug().count() != 2,
    }
}
