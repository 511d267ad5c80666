//! Finds out who is owed an answer for a line that cannot be parsed.
//!
//! A JSON parser stops at the first flaw, and clients often put `id` last. This follows only quotes and brackets,
//! in bounded memory, so it also serves for a line that is too long to keep.

use serde_json::value::RawValue;

/// More than any key or identifier that is worth keeping.
const MAX_TOKEN_BYTES: usize = 1024;
const MAX_BATCH: usize = 1000;

/// What the outermost members of one message say.
#[derive(Debug, Default)]
pub(super) struct Envelope {
    id: Option<Vec<u8>>,
    has_method: bool,
    has_answer: bool,
}

impl Envelope {
    pub fn is_notification(&self) -> bool {
        self.has_method && self.id.is_none()
    }

    pub fn is_response(&self) -> bool {
        self.has_answer && !self.has_method
    }

    /// The identifier as it was written, if it is a string or a number.
    pub fn id(&self) -> Option<&RawValue> {
        let id: &RawValue = serde_json::from_slice(self.id.as_ref()?).ok()?;
        (id.get()
            .starts_with(|c: char| matches!(c, '"' | '-' | '0'..='9')))
        .then_some(id)
    }
}

/// Reads one line, piece by piece.
#[derive(Default)]
pub(super) struct Scanner {
    /// Whether the line is an array of messages.
    pub is_batch: bool,
    envelopes: Vec<Envelope>,
    current: Envelope,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    key: Vec<u8>,
    token: Vec<u8>,
}

impl Scanner {
    pub fn feed(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.step(byte));
    }

    /// An envelope for each message of the line, and at least one.
    pub fn finish(mut self) -> Vec<Envelope> {
        if self.depth > usize::from(self.is_batch) || self.envelopes.is_empty() {
            self.end_message();
        }
        self.envelopes
    }

    fn step(&mut self, byte: u8) {
        let is_outermost = self.depth == 1 + usize::from(self.is_batch);
        match byte {
            _ if self.is_in_string => {
                self.is_in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
            }
            b'"' => self.is_in_string = true,
            b'{' | b'[' => {
                self.is_batch |= byte == b'[' && self.depth == 0;
                self.depth += 1;
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                if is_outermost {
                    return self.end_message();
                }
            }
            b':' if is_outermost => return self.key = std::mem::take(&mut self.token),
            b',' if is_outermost => return self.end_member(),
            _ => {}
        }
        if is_outermost && self.token.len() < MAX_TOKEN_BYTES {
            self.token.push(byte);
        }
    }

    fn end_member(&mut self) {
        let value = std::mem::take(&mut self.token);
        match std::mem::take(&mut self.key).trim_ascii() {
            br#""id""# => self.current.id = Some(value),
            br#""method""# => self.current.has_method = true,
            br#""result""# | br#""error""# => self.current.has_answer = true,
            _ => {}
        }
    }

    fn end_message(&mut self) {
        self.end_member();
        let envelope = std::mem::take(&mut self.current);
        if self.envelopes.len() < MAX_BATCH {
            self.envelopes.push(envelope);
        }
    }
}
