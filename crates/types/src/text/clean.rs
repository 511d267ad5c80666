//! Makes a block's output harmless to a terminal, and marks it as untrusted for a model.

use std::fmt::Write;

use crate::digest::random_name;

/// Longer than any real colour or cursor sequence; what goes past it is shown, not swallowed.
const LONGEST_SEQUENCE: usize = 64;

/// `text` without terminal control: colour and cursor sequences are dropped, carriage returns become line
/// breaks, and any other control or direction-changing character is written as an escape such as `\x07`.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    let mut cleaner = Cleaner::default();
    cleaner.push(text, &mut cleaned);
    cleaner.finish(&mut cleaned);
    cleaned
}

/// `text` between two tags that carry a fresh random name, so that nothing in it can close them.
pub fn wrap_untrusted(text: &str) -> String {
    let tag = format!("untrusted-output-{}", random_name());
    let text = text.strip_suffix('\n').unwrap_or(text);
    format!("<{tag}>\n{text}\n</{tag}>")
}

/// [`clean`] for text that arrives in pieces.
#[derive(Debug, Default)]
pub struct Cleaner {
    /// What has followed an escape character, while it may still become a control sequence.
    sequence: Option<String>,
    after_return: bool,
    keeps_returns: bool,
}

impl Cleaner {
    /// A cleaner that passes carriage returns on, for a caller that gives them a meaning of its own.
    pub fn keeping_returns() -> Self {
        Self {
            keeps_returns: true,
            ..Self::default()
        }
    }

    pub fn push(&mut self, text: &str, cleaned: &mut String) {
        // A fold, because without an early exit the compiler checks many bytes at once.
        let plain = text.bytes().fold(true, |plain, byte| {
            plain & matches!(byte, b' '..=b'~' | b'\n' | b'\t')
        });
        if plain && self.sequence.is_none() && !self.after_return {
            cleaned.push_str(text);
            return;
        }
        for c in text.chars() {
            if !self.continues_sequence(c, cleaned) {
                self.push_char(c, cleaned);
            }
        }
    }

    /// Shows a sequence that never ended.
    pub fn finish(&mut self, cleaned: &mut String) {
        if let Some(sequence) = self.sequence.take() {
            cleaned.push_str("\\x1b");
            cleaned.push_str(&sequence);
        }
    }

    fn continues_sequence(&mut self, c: char, cleaned: &mut String) -> bool {
        let Some(sequence) = &mut self.sequence else {
            return false;
        };
        match (sequence.len(), c) {
            (0, '[') | (1..LONGEST_SEQUENCE, '0'..='?') => sequence.push(c),
            (1.., '@'..='~') => self.sequence = None,
            _ => {
                self.finish(cleaned);
                return false;
            }
        }
        true
    }

    fn push_char(&mut self, c: char, cleaned: &mut String) {
        if c == '\r' && self.keeps_returns {
            return cleaned.push(c);
        }
        let after_return = std::mem::replace(&mut self.after_return, c == '\r');
        match c {
            '\n' if after_return => {}
            '\n' | '\r' => cleaned.push('\n'),
            '\t' => cleaned.push(c),
            '\x1b' => self.sequence = Some(String::new()),
            _ if c.is_control() => {
                let _ = write!(cleaned, "\\x{:02x}", u32::from(c));
            }
            // Direction overrides, and the tag characters that hide text from a person but not from a model.
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}' => {
                cleaned.extend(c.escape_unicode());
            }
            _ => cleaned.push(c),
        }
    }
}
