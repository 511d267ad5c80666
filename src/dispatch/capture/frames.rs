//! Reduces a progress bar to its last frame.
//!
//! A program draws a line again by writing a carriage return and then the new text, which is a frame. So a line is
//! held back until it ends, since a later frame may replace it. A return with no text after it replaces nothing,
//! which leaves CRLF a line end.

use super::{PerStream, Stream};

/// A longer line is no progress bar, and is not held back.
const LONGEST_FRAME: usize = 16 << 10;

/// Takes the text that can no longer be replaced.
type Emit<'a> = &'a mut dyn FnMut(Stream, &str);

/// The unfinished lines of both streams.
#[derive(Default)]
pub(super) struct LastFrames(PerStream<Line>);

#[derive(Default)]
struct Line {
    held: String,
    /// Whether the line has had a carriage return.
    is_redrawn: bool,
    /// Whether the next text starts a frame.
    is_at_return: bool,
    /// Whether a part of it has been passed on, which no frame can take back.
    is_begun: bool,
}

impl LastFrames {
    pub fn push(&mut self, stream: Stream, mut text: &str, emit: Emit) {
        let other = match stream {
            Stream::Stdout => Stream::Stderr,
            Stream::Stderr => Stream::Stdout,
        };
        // The streams keep their order, but a bar waits for its last frame whatever is logged meanwhile.
        self.release(other, emit);
        let line = self.0.of(stream);
        let mut emit = |text: &str| emit(stream, text);
        while let Some((before, after)) = text.split_once('\r') {
            line.append(before, &mut emit);
            (line.is_redrawn, line.is_at_return) = (true, true);
            text = after;
        }
        line.append(text, &mut emit);
    }

    /// Passes on the unfinished line of `stream`, unless it is known to be a progress bar.
    pub fn release(&mut self, stream: Stream, emit: Emit) {
        let line = self.0.of(stream);
        if !line.is_redrawn {
            line.release(&mut |text| emit(stream, text));
        }
    }

    /// Passes on all that is held.
    pub fn finish(&mut self, emit: Emit) {
        let PerStream { stdout, stderr } = &mut self.0;
        if !stdout.held.is_empty() && !stderr.held.is_empty() {
            stdout.held.push('\n');
        }
        stdout.release(&mut |text| emit(Stream::Stdout, text));
        stderr.release(&mut |text| emit(Stream::Stderr, text));
    }
}

impl Line {
    /// Takes text that has no carriage return.
    fn append(&mut self, text: &str, emit: &mut impl FnMut(&str)) {
        if self.is_at_return && !text.is_empty() && !text.starts_with('\n') {
            self.held.clear();
            self.is_at_return = false;
            if std::mem::take(&mut self.is_begun) {
                emit("\n");
            }
        }
        let (ended, rest) = text.split_at(text.rfind('\n').map_or(0, |at| at + 1));
        if !ended.is_empty() {
            self.release(emit);
            emit(ended);
            *self = Self::default();
        }
        self.held.push_str(rest);
        if self.held.len() > LONGEST_FRAME {
            self.release(emit);
        }
    }

    fn release(&mut self, emit: &mut impl FnMut(&str)) {
        if !self.held.is_empty() {
            emit(&self.held);
            self.held.clear();
            self.is_begun = true;
        }
    }
}
