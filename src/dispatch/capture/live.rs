//! Streams a block's output to the host's callback as it is written, within the output limit.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::runtime::Handle;

use super::{HeadAndTail, LastFrames, OutputCallback, PerStream, Stream};

pub(super) struct LiveOutput {
    frames: LastFrames,
    outlet: Outlet,
    /// The caller's, since the callback may spawn tasks and a backend's thread has none.
    runtime: Option<Handle>,
}

struct Outlet {
    callback: Option<OutputCallback>,
    /// How many more bytes may be streamed while the block runs.
    room: usize,
    /// What came after that, of which the end is streamed when the block ends.
    late: PerStream<HeadAndTail>,
}

impl LiveOutput {
    pub fn new(callback: OutputCallback, limit: usize) -> Self {
        Self {
            frames: LastFrames::default(),
            outlet: Outlet {
                callback: Some(callback),
                room: limit,
                late: PerStream::new(|| HeadAndTail::new(limit)),
            },
            runtime: Handle::try_current().ok(),
        }
    }

    pub fn push(&mut self, stream: Stream, cleaned: &str) {
        if cleaned.is_empty() {
            return;
        }
        let _entered = self.runtime.as_ref().map(Handle::enter);
        let emit = &mut |stream, text: &str| self.outlet.push(stream, text);
        self.frames.push(stream, cleaned, emit);
        // Somebody is watching, so an ordinary line is not kept waiting for its end.
        self.frames.release(stream, emit);
    }

    pub fn finish(mut self) {
        (self.frames).finish(&mut |stream, text| self.outlet.push(stream, text));
        let Outlet {
            mut callback, late, ..
        } = self.outlet;
        call(&mut callback, Stream::Stdout, &late.stdout.into_ending());
        call(&mut callback, Stream::Stderr, &late.stderr.into_ending());
    }
}

impl Outlet {
    fn push(&mut self, stream: Stream, text: &str) {
        let (now, later) = text.split_at(text.ceil_char_boundary(self.room));
        self.room = self.room.saturating_sub(now.len());
        call(&mut self.callback, stream, now);
        self.late.of(stream).push(later);
    }
}

/// The callback runs on a backend's thread, which its panic must not take down.
fn call(callback: &mut Option<OutputCallback>, stream: Stream, text: &str) {
    if let Some(function) = callback.as_ref().filter(|_| !text.is_empty())
        && catch_unwind(AssertUnwindSafe(|| function(stream, text))).is_err()
    {
        *callback = None;
    }
}
