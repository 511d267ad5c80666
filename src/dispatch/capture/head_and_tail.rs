//! Keeps the two ends of a text of any length in bounded memory.

use std::collections::VecDeque;

/// Set aside within the limit for the mark that stands for what was cut.
const MARK_BYTES: usize = 64;

/// The first and last bytes of a text, `limit` in all.
pub(super) struct HeadAndTail {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl HeadAndTail {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
        }
    }

    pub fn push(&mut self, text: &str) {
        self.total += text.len() as u64;
        let head_room = self.limit / 2 - self.head.len();
        let (head, tail) = text.as_bytes().split_at(head_room.min(text.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.limit.div_ceil(2));
        self.tail.drain(..excess);
    }

    pub fn is_cut(&self) -> bool {
        self.total > self.limit as u64
    }

    pub fn into_text(mut self) -> String {
        if !self.is_cut() {
            self.head.extend(self.tail);
            return String::from_utf8(self.head).unwrap_or_default();
        }
        // Under a tiny limit the mark is allowed to go over, rather than leave room for nothing else.
        let side = self.limit.saturating_sub(MARK_BYTES).max(self.limit / 2) / 2;
        let head = whole_characters(&self.head[..side]);
        let tail = self.tail.make_contiguous();
        let tail = whole_characters(&tail[tail.len() - side..]);
        let cut = self.total - (head.len() + tail.len()) as u64;
        format!("{head}{}{tail}", mark(cut))
    }

    /// The last half of the limit, after a mark for anything before it.
    pub fn into_ending(mut self) -> String {
        let side = self.limit.div_ceil(2);
        self.head.extend(self.tail);
        let text = whole_characters(&self.head[self.head.len().saturating_sub(side)..]);
        match self.total - text.len() as u64 {
            0 => text.to_owned(),
            cut => mark(cut) + text,
        }
    }
}

/// A slice of valid text, without the pieces of characters at its ends.
fn whole_characters(bytes: &[u8]) -> &str {
    let mut pieces = bytes.utf8_chunks().map(|chunk| chunk.valid());
    pieces.find(|text| !text.is_empty()).unwrap_or_default()
}

fn mark(cut: u64) -> String {
    format!("\n[... {cut} bytes of output truncated ...]\n")
}
