//! Turns what a block writes into bounded text: each stream as it was written, and both together for a model.

mod frames;
mod head_and_tail;
mod live;

use std::time::Duration;

use parking_lot::Mutex;

use self::{frames::LastFrames, head_and_tail::HeadAndTail, live::LiveOutput};
use super::options::OutputCallback;
use crate::{
    backend::{OutputSink, Stream},
    text::Cleaner,
};

/// Output is decoded and cleaned this much at a time, so one huge write needs no huge copy.
const PIECE_BYTES: usize = 16 << 10;
/// How long the end of a run waits for a callback that a block, which was given up, is still in.
const CALLBACK_PATIENCE: Duration = Duration::from_millis(20);

/// The sink of one run.
pub(super) struct Capture {
    open: Mutex<Option<Open>>,
    /// It has a lock of its own, so that a callback which never returns keeps no output from the result.
    live: Mutex<Option<LiveOutput>>,
}

/// What a block wrote.
#[derive(Debug, Default)]
pub(super) struct Captured {
    pub stdout: String,
    pub stderr: String,
    /// Both, cleaned, in order of writing, with only the last frame of a progress bar.
    pub both: String,
    pub truncated: bool,
}

struct Open {
    channels: PerStream<Channel>,
    frames: LastFrames,
    both: HeadAndTail,
}

struct Channel {
    /// The start of a character whose end has not come yet.
    partial: Vec<u8>,
    cleaner: Cleaner,
    text: HeadAndTail,
}

#[derive(Default)]
struct PerStream<T> {
    stdout: T,
    stderr: T,
}

impl<T> PerStream<T> {
    fn new(make: impl Fn() -> T) -> Self {
        Self {
            stdout: make(),
            stderr: make(),
        }
    }

    fn of(&mut self, stream: Stream) -> &mut T {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }
}

impl Capture {
    pub(super) fn new(limit: u64, callback: Option<OutputCallback>) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let open = Open {
            channels: PerStream::new(|| Channel {
                partial: Vec::new(),
                cleaner: Cleaner::keeping_returns(),
                text: HeadAndTail::new(limit),
            }),
            frames: LastFrames::default(),
            both: HeadAndTail::new(limit),
        };
        Self {
            open: Mutex::new(Some(open)),
            live: Mutex::new(callback.map(|callback| LiveOutput::new(callback, limit))),
        }
    }

    /// Takes what was written. Anything written later is dropped.
    pub(super) fn finish(&self) -> Captured {
        let Some(mut open) = self.open.lock().take() else {
            return Captured::default();
        };
        let mut live = (self.live.try_lock_for(CALLBACK_PATIENCE)).and_then(|mut it| it.take());
        for stream in [Stream::Stdout, Stream::Stderr] {
            let cleaned = open.channels.of(stream).finish();
            open.show(stream, &cleaned);
            if let Some(live) = &mut live {
                live.push(stream, &cleaned);
            }
        }
        open.frames.finish(&mut |_, text| open.both.push(text));
        if let Some(live) = live {
            live.finish();
        }
        let PerStream { stdout, stderr } = open.channels;
        let parts = [stdout.text, stderr.text, open.both];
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
        let mut live = self.live.lock();
        for piece in bytes.chunks(PIECE_BYTES) {
            let Some(cleaned) = self.open.lock().as_mut().map(|it| it.push(stream, piece)) else {
                return;
            };
            if let Some(live) = &mut *live {
                live.push(stream, &cleaned);
            }
        }
    }
}

impl Open {
    /// Keeps the piece, and returns its cleaned text.
    fn push(&mut self, stream: Stream, piece: &[u8]) -> String {
        let cleaned = self.channels.of(stream).push(piece);
        self.show(stream, &cleaned);
        cleaned
    }

    fn show(&mut self, stream: Stream, cleaned: &str) {
        if cleaned.is_empty() {
            return;
        }
        (self.frames).push(stream, cleaned, &mut |_, text| self.both.push(text));
    }
}

impl Channel {
    /// Keeps the piece's text, and returns it cleaned.
    fn push(&mut self, piece: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.partial);
        bytes.extend_from_slice(piece);
        let mut unfinished = bytes.len().saturating_sub(3)..bytes.len();
        if let Some(at) = unfinished.find(|&at| is_unfinished_character(&bytes[at..])) {
            self.partial = bytes.split_off(at);
        }
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        self.push_text(&text)
    }

    fn push_text(&mut self, text: &str) -> String {
        let mut cleaned = String::new();
        self.text.push(text);
        self.cleaner.push(text, &mut cleaned);
        cleaned
    }

    /// The cleaned text of a character or a control sequence that never ended.
    fn finish(&mut self) -> String {
        let is_partial = !self.partial.is_empty();
        let mut cleaned = self.push_text(if is_partial { "\u{fffd}" } else { "" });
        self.cleaner.finish(&mut cleaned);
        cleaned
    }
}

fn is_unfinished_character(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
}
