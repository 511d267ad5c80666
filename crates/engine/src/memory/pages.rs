//! Sets of pages, as sorted ranges of addresses.

use std::ops::Range;

use rustix::param::page_size;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pages(Vec<Range<usize>>);

impl Pages {
    pub fn of(range: Range<usize>) -> Self {
        let mut pages = Self::default();
        pages.push(range);
        pages
    }

    /// Adds a range that lies above all the others.
    pub fn push(&mut self, range: Range<usize>) {
        match self.0.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.0.push(range),
        }
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().cloned()
    }

    /// Each page by itself.
    pub fn each(&self) -> impl Iterator<Item = Range<usize>> {
        let size = page_size();
        (self.ranges().flat_map(move |it| it.step_by(size))).map(move |start| start..start + size)
    }

    pub fn without(self, gap: Range<usize>) -> Self {
        let mut rest = Self::default();
        for range in self.0 {
            rest.push(range.start..range.end.min(gap.start));
            rest.push(range.start.max(gap.end).max(gap.start)..range.end);
        }
        rest
    }

    /// Takes the highest range, or the last `bytes` of it.
    pub fn pop(&mut self, bytes: usize) -> Option<Range<usize>> {
        let last = self.0.pop()?;
        let cut = last.end - last.len().min(bytes);
        self.push(last.start..cut);
        Some(cut..last.end)
    }
}

impl FromIterator<Range<usize>> for Pages {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        let mut pages = Self::default();
        ranges.into_iter().for_each(|range| pages.push(range));
        pages
    }
}

pub fn is_zero(bytes: &[u8]) -> bool {
    static ZEROS: [u8; 4096] = [0; 4096];
    (bytes.chunks(ZEROS.len())).all(|chunk| *chunk == ZEROS[..chunk.len()])
}
