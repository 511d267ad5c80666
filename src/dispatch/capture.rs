//! Keeps the head and the tail of a block's output in bounded memory, and streams it.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
};

use parking_lot::Mutex;

use super::options::OutputCallback;
use crate::{
    backend::{OutputSink, Stream},
    text::{Cleaner, clean},
};

/// Output is decoded and cleaned this much at a time, so one huge write needs no huge copy.
const PIECE_BYTES: usize = 16 << 10;
/// Set aside within the limit for the mark that stands for what was cut.
const MARK_BYTES: usize = 64;

/// The sink of one run.
pub(super) struct Capture(Mutex<Option<Open>>);

/// What a block wrote.
#[derive(Debug, Default)]
pub(super) struct Captured {
    pub stdout: String,
    pub stderr: String,
    /// Both, cleaned, in order of writing.
    pub both: String,
    pub truncated: bool,
}

struct Open {
    stdout: Channel,
    stderr: Channel,
    both: HeadAndTail,
    callback: Option<OutputCallback>,
}

struct Channel {
    /// The start of a character whose end has not come yet.
    partial: Vec<u8>,
    cleaner: Cleaner,
    text: HeadAndTail,
    /// Bytes at the end of `text` that came too late to be streamed.
    unstreamed: u64,
}

impl Capture {
    pub(super) fn new(limit: u64, callback: Option<OutputCallback>) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let channel = || Channel {
            partial: Vec::new(),
            cleaner: Cleaner::default(),
            text: HeadAndTail::new(limit),
            unstreamed: 0,
        };
        Self(Mutex::new(Some(Open {
            stdout: channel(),
            stderr: channel(),
            both: HeadAndTail::new(limit),
            callback,
        })))
    }

    /// Takes what was written. Anything written later is dropped.
    pub(super) fn finish(&self) -> Captured {
        let Some(mut open) = self.0.lock().take() else {
            return Captured::default();
        };
        open.end(Stream::Stdout);
        open.end(Stream::Stderr);
        let parts = [open.stdout.text, open.stderr.text, open.both];
        let truncated = parts.iter().any(HeadAndTail::is_cut);
        let [stdout, stderr, both] = parts.map(HeadAndTail::into_text);
        Captured {
            stdout,
            stderr,
            both,
            truncated,
        }
    }
}

impl OutputSink for Capture {
    fn write(&self, stream: Stream, bytes: &[u8]) {
        if let Some(open) = &mut *self.0.lock() {
            for piece in bytes.chunks(PIECE_BYTES) {
                let text = open.channel(stream).decode(piece);
                // Split where the limit falls, so that streaming stops there and not at the piece's end.
                let mut rest = text.as_str();
                while !rest.is_empty() {
                    let end = open.both.room().map_or(rest.len(), |room| room + 1);
                    let part;
                    (part, rest) = rest.split_at(rest.ceil_char_boundary(end));
                    open.push(stream, part, false);
                }
            }
        }
    }
}

impl Open {
    fn channel(&mut self, stream: Stream) -> &mut Channel {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }

    fn push(&mut self, stream: Stream, text: &str, is_last: bool) {
        let is_streaming = !self.both.is_cut();
        let channel = self.channel(stream);
        let mut cleaned = String::new();
        channel.text.push(text);
        channel.cleaner.push(text, &mut cleaned);
        if is_last {
            channel.cleaner.finish(&mut cleaned);
        }
        if is_streaming {
            self.stream(stream, &cleaned);
        } else {
            channel.unstreamed += text.len() as u64;
        }
        self.both.push(&cleaned);
    }

    fn end(&mut self, stream: Stream) {
        let is_partial = !self.channel(stream).partial.is_empty();
        self.push(stream, if is_partial { "\u{fffd}" } else { "" }, true);
        let channel = self.channel(stream);
        if channel.unstreamed > 0 {
            let rest = clean(&channel.text.ending(channel.unstreamed));
            self.stream(stream, &rest);
        }
    }

    /// The callback runs on a backend's thread, which its panic must not take down.
    fn stream(&mut self, stream: Stream, text: &str) {
        if let Some(callback) = self.callback.as_ref().filter(|_| !text.is_empty())
            && catch_unwind(AssertUnwindSafe(|| callback(stream, text))).is_err()
        {
            self.callback = None;
        }
    }
}

impl Channel {
    fn decode(&mut self, piece: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.partial);
        bytes.extend_from_slice(piece);
        let mut unfinished = bytes.len().saturating_sub(3)..bytes.len();
        if let Some(at) = unfinished.find(|&at| is_unfinished_character(&bytes[at..])) {
            self.partial = bytes.split_off(at);
        }
        String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }
}

fn is_unfinished_character(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
}

/// The first and last bytes of a text, `limit` in all.
struct HeadAndTail {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl HeadAndTail {
    fn new(limit: usize) -> Self {
        Self {
            limit,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
        }
    }

    fn push(&mut self, text: &str) {
        self.total += text.len() as u64;
        let head_room = self.limit / 2 - self.head.len();
        let (head, tail) = text.as_bytes().split_at(head_room.min(text.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.limit.div_ceil(2));
        self.tail.drain(..excess);
    }

    /// How much more fits without a cut; `None` once there is one.
    fn room(&self) -> Option<usize> {
        self.limit.checked_sub(usize::try_from(self.total).ok()?)
    }

    fn is_cut(&self) -> bool {
        self.room().is_none()
    }

    fn into_text(mut self) -> String {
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

    /// The last `length` bytes, with a mark for those that are gone.
    fn ending(&self, length: u64) -> String {
        let head = if self.is_cut() { &[][..] } else { &self.head };
        let kept: Vec<u8> = head.iter().chain(&self.tail).copied().collect();
        let wanted = usize::try_from(length).unwrap_or(usize::MAX);
        let text = whole_characters(&kept[kept.len().saturating_sub(wanted)..]);
        match length - text.len() as u64 {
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
