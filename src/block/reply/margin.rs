//! The list items and quotations that a line stands in, by CommonMark's rules.

/// Markers nested deeper are prose, so that a line costs no more than its length.
const MAX_DEPTH: usize = 32;
const TAB_STOP: usize = 4;
/// A line indented this far within its margin is indented code, and opens nothing.
pub(super) const CODE_INDENT: usize = 4;

/// What is left of a line as its margin is taken off.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub text: &'a str,
    /// The column of `text`.
    column: usize,
    /// Columns before `text` that remain of a tab which was partly margin.
    pub spaces: usize,
}

impl<'a> Line<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            column: 0,
            spaces: 0,
        }
    }

    /// Takes off up to `most` columns of blanks, and returns how many.
    pub fn unindent(&mut self, most: usize) -> usize {
        let mut taken = 0;
        loop {
            let step = self.spaces.min(most - taken);
            self.spaces -= step;
            taken += step;
            self.spaces = match self.text.bytes().next() {
                Some(b' ') if taken < most => 1,
                Some(b'\t') if taken < most => TAB_STOP - self.column % TAB_STOP,
                _ => return taken,
            };
            self.column += self.spaces;
            self.text = &self.text[1..];
        }
    }

    pub fn is_code_indented(mut self) -> bool {
        self.unindent(CODE_INDENT) == CODE_INDENT
    }

    fn skip(&mut self, bytes: usize) {
        self.text = &self.text[bytes..];
        self.column += bytes;
    }

    /// Takes off a marker that opens a container.
    fn open(&mut self) -> Option<Container> {
        let mut line = *self;
        let indent = line.unindent(CODE_INDENT);
        if indent == CODE_INDENT {
            return None;
        }
        let digits = line.text.bytes().take_while(u8::is_ascii_digit).count();
        let marker = match (digits, line.text.as_bytes().get(digits)?) {
            (0, b'>') => {
                line.skip(1);
                line.unindent(1);
                *self = line;
                return Some(Container::Quotation);
            }
            (0, b'-' | b'+' | b'*') | (1..=9, b'.' | b')') => digits + 1,
            _ => return None,
        };
        line.skip(marker);
        let gap = match { line }.unindent(CODE_INDENT + 1) {
            0 if !line.text.is_empty() => return None,
            gap @ 1..=CODE_INDENT => gap,
            _ => 1,
        };
        line.unindent(gap);
        *self = line;
        Some(Container::Item(indent + marker + gap))
    }

    /// Takes off what continues `container`, if the line does.
    fn continues(&mut self, container: Container) -> bool {
        let mut line = *self;
        let does = match container {
            Container::Quotation => line.open() == Some(container),
            Container::Item(width) => line.unindent(width) == width || line.text.is_empty(),
        };
        if does {
            *self = line;
        }
        does
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Container {
    Quotation,
    /// A list item, with the indentation of its content.
    Item(usize),
}

/// The containers that are open, outermost first.
#[derive(Default)]
pub(super) struct Margin {
    containers: Vec<Container>,
    is_in_paragraph: bool,
}

impl Margin {
    /// Takes the margin off a line of prose, which may close containers and open others.
    pub fn enter<'a>(&mut self, text: &'a str) -> Line<'a> {
        let mut line = Line::new(text);
        let kept = self.take_off(&mut line);
        let start = line.text.trim_start();
        let is_text = !start.is_empty() && !start.starts_with(['`', '~', '#', '<']);
        // A paragraph goes on in a line that lacks its margin.
        if !(self.is_in_paragraph && is_text && { line }.open().is_none()) {
            self.containers.truncate(kept);
            while self.containers.len() < MAX_DEPTH
                && let Some(container) = line.open()
            {
                self.containers.push(container);
            }
        }
        self.is_in_paragraph = is_text;
        line
    }

    pub fn end_paragraph(&mut self) {
        self.is_in_paragraph = false;
    }

    /// Takes the margin off a line of a block, and says whether all of it was there.
    pub fn strip<'a>(&self, text: &'a str) -> (Line<'a>, bool) {
        let mut line = Line::new(text);
        let is_whole = self.take_off(&mut line) == self.containers.len();
        (line, is_whole)
    }

    pub fn is_quoted(&self) -> bool {
        self.containers.contains(&Container::Quotation)
    }

    fn take_off(&self, line: &mut Line) -> usize {
        let containers = self.containers.iter();
        containers.take_while(|&&it| line.continues(it)).count()
    }
}
