//! The reply's text, with indexes that answer questions about what lies ahead without reading it again.

use super::{fence::Fence, info};

pub(super) struct Source<'a> {
    pub text: &'a str,
    /// Where the blanks at the end of the text begin.
    pub content_end: usize,
    line_breaks: Vec<usize>,
    /// Where each fence starts, and whether [`Source::has_spare_fence`] holds there.
    fences: Vec<(usize, bool)>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut runs = Vec::new();
        let mut at = 0;
        while let Some((start, fence)) = Fence::find(&text[at..]) {
            runs.push((at + start, fence));
            at += start + fence.length;
        }
        let mut is_spare = false;
        let backwards = runs.into_iter().rev().map(|(start, fence)| {
            is_spare = if info::is_tagged(&text[start + fence.length..]) {
                fence.is_two()
            } else {
                !is_spare
            };
            (start, is_spare)
        });
        let mut fences: Vec<_> = backwards.collect();
        fences.reverse();
        Self {
            text,
            content_end: text.trim_end().len(),
            line_breaks: text.match_indices('\n').map(|(at, _)| at).collect(),
            fences,
        }
    }

    /// The number, from 1, of the line that holds the offset `at`.
    pub fn line_number(&self, at: usize) -> usize {
        self.line_breaks.partition_point(|&end| end < at) + 1
    }

    /// The offset of the line break that ends the line of `at`, or of the end of the text.
    pub fn line_end(&self, at: usize) -> usize {
        let end = self.line_breaks.get(self.line_number(at) - 1);
        end.copied().unwrap_or(self.text.len())
    }

    pub fn rest_of_line(&self, at: usize) -> &'a str {
        &self.text[at..self.line_end(at)]
    }

    /// The start of the line after that of `at`, or the end of the text.
    pub fn next_line(&self, at: usize) -> usize {
        (self.line_end(at) + 1).min(self.text.len())
    }

    /// Whether an odd number of fences lies between `at` and the next fence with a tag. One of them then
    /// has no partner there, so it probably closes a block that is still open at `at`.
    pub fn has_spare_fence(&self, at: usize) -> bool {
        let next = self.fences.partition_point(|&(start, _)| start < at);
        self.fences.get(next).is_some_and(|&(_, is_spare)| is_spare)
    }
}
