//! Finds the end of a block of Python or shell.
//!
//! Three backticks are valid in neither language outside a literal or comment, so the block ends at the
//! first such fence, wherever in its line that stands.

use super::{
    fence::{Body, End, Fence, Opening},
    info,
    literals::{Kind, Lexer, Literal},
    margin::Line,
    reasoning::Tag,
    source::Source,
};

/// Reads the block whose code starts at the offset `start`, which may be on the line of its fence.
pub(super) fn read(
    source: &Source,
    opening: &Opening,
    lexer: Box<dyn Lexer>,
    start: usize,
) -> Body {
    let mut reader = Reader {
        source,
        opening,
        lexer,
        code: String::new(),
        hidden: None,
        inner: Inner::Outside,
        flush: Flush::No,
    };
    let mut at = start;
    while at < source.text.len() {
        match reader.line(at) {
            Some((End::LeftMargin, _)) => return reader.run_out(End::LeftMargin, at),
            Some((end, resume)) => return Body::new(reader.code, end, resume),
            None => at = source.next_line(at),
        }
    }
    reader.run_out(End::CutOff, at)
}

/// How the block ends, and where prose goes on.
type Ending = (End, usize);

struct Reader<'a> {
    source: &'a Source<'a>,
    opening: &'a Opening<'a>,
    lexer: Box<dyn Lexer>,
    code: String,
    hidden: Option<Hidden>,
    inner: Inner,
    flush: Flush,
}

/// Which lines stand at the left edge. Models indent the fences in a list item but not the code, or the
/// code but not a literal's text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flush {
    No,
    Literal,
    All,
}

/// The first fence that would have closed the block, had it not been in a literal.
#[derive(Clone, Copy)]
struct Hidden {
    literal: Literal,
    at: usize,
    code_length: usize,
    /// Whether it closes a fence that was opened in the literal.
    is_paired: bool,
}

/// Where the literal's text stands when it is read as Markdown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Inner {
    Outside,
    Tagged,
    Untagged,
    /// A tagged fence came after a lone bare one, just as if the block had ended and another begun.
    NextBlock,
}

impl Reader<'_> {
    /// Reads the rest of the line from `at`.
    fn line(&mut self, at: usize) -> Option<Ending> {
        let (source, fence) = (self.source, self.opening.fence);
        let (number, end) = (source.line_number(at), source.line_end(at));
        let is_first = number == source.line_number(self.opening.at);
        let literal = self.lexer.literal();
        let (line, is_whole) = match &source.text[at..end] {
            text if is_first => (Line::new(text), true),
            text => self.without_margin(text, number),
        };
        let start = line.text.trim_start();
        if let Some(closer) = fence.closer_starting(start) {
            let at = end - start.len();
            let is_bare = start[closer.length..].trim().is_empty();
            match literal {
                Some(literal) if !self.is_slip(literal, is_bare) => self.hide(literal, at, is_bare),
                // Deep in the code and with the real end still to come, it is code, as CommonMark has it.
                None if line.is_code_indented() && source.has_spare_fence(at + 1) => {
                    self.push(line, line.text);
                    return None;
                }
                _ => return Some(self.close(at, closer, false)),
            }
        } else if literal.is_none() && Tag::starting(start).is_some_and(|tag| tag.is_closing) {
            return Some((End::CutOff, end - start.len()));
        }

        let backticks = if fence.mark == '`' {
            fence.length
        } else {
            usize::MAX
        };
        let mut found = self.lexer.read(line.text, number, backticks);
        let is_last = self.lexer.literal().is_none() && end >= source.content_end;
        if (is_first || is_last) && found.is_none() {
            // A fence in a comment is the end only of a block on one line, or of the whole reply.
            let code = line.text.trim_end().trim_end_matches(fence.mark);
            found = (fence.closer_starting(&line.text[code.len()..])).map(|_| code.len());
        }
        let has_left_literal = literal.is_some() && self.lexer.literal() != literal;
        if !is_whole && (!has_left_literal || self.opening.margin.is_quoted()) {
            return Some((End::LeftMargin, at));
        }
        if has_left_literal {
            if let (Inner::NextBlock, Some(hidden)) = (self.inner, self.hidden) {
                return Some((self.doubt(hidden), end));
            }
            self.inner = Inner::Outside;
        }
        let Some(length) = found else {
            self.push(line, line.text);
            return None;
        };
        self.push(line, line.text[..length].trim_end());
        let closer = Fence::starting(&line.text[length..]).unwrap_or(fence);
        let at = end - line.text.len() + length;
        Some(if is_first {
            (End::Closed, at + self.closing_length(at, closer))
        } else {
            self.close(at, closer, true)
        })
    }

    /// Takes off the margin, and says whether the line had it or may do without.
    fn without_margin<'a>(&mut self, text: &'a str, number: usize) -> (Line<'a>, bool) {
        let (mut line, is_whole) = self.opening.margin.strip(text);
        let may_start = !is_whole && !self.opening.margin.is_quoted();
        self.flush = match (self.flush, self.lexer.literal()) {
            (Flush::No, _) if may_start && self.code.is_empty() => Flush::All,
            (Flush::No, Some(it)) if may_start && it.line + 1 == number => Flush::Literal,
            (Flush::Literal, None) => Flush::No,
            (flush, _) => flush,
        };
        if self.flush != Flush::No {
            return (Line::new(text), true);
        }
        line.unindent(self.opening.indent);
        (line, is_whole)
    }

    fn push(&mut self, line: Line, text: &str) {
        self.code.extend(std::iter::repeat_n(' ', line.spaces));
        self.code.push_str(text);
        self.code.push('\n');
    }

    /// Whether a fence in `literal` ends the block all the same, leaving the shell to report the stray quote.
    fn is_slip(&self, literal: Literal, is_bare: bool) -> bool {
        literal.kind == Kind::Apostrophe && is_bare && self.inner == Inner::Outside
    }

    /// Notes a fence at the start of a line of `literal`.
    fn hide(&mut self, literal: Literal, at: usize, is_bare: bool) {
        if is_bare && self.hidden.is_none_or(|it| it.literal != literal) {
            self.hidden = Some(Hidden {
                literal,
                at,
                code_length: self.code.len(),
                is_paired: self.inner == Inner::Tagged || self.hidden.is_some(),
            });
        }
        let info = self.source.rest_of_line(at).trim_start_matches(['`', '~']);
        self.inner = match (self.inner, info::is_tagged(info)) {
            (Inner::Outside, false) => Inner::Untagged,
            (_, false) => Inner::Outside,
            (Inner::Untagged | Inner::NextBlock, true) => Inner::NextBlock,
            (_, true) => Inner::Tagged,
        };
    }

    /// How much of the run at `at` closes this block. The rest opens the next.
    fn closing_length(&self, at: usize, closer: Fence) -> usize {
        let after = at + closer.length;
        let is_followed =
            info::is_tagged(&self.source.text[after..]) || self.source.has_spare_fence(after);
        if closer.is_two_after(self.opening.fence) && is_followed {
            self.opening.fence.length
        } else {
            closer.length
        }
    }

    /// Ends the block at the fence at `at`, unless that fence can be read in another way.
    fn close(&self, at: usize, closer: Fence, follows_code: bool) -> Ending {
        let after = at + self.closing_length(at, closer);
        let rest = self.source.rest_of_line(after);
        let is_shared = follows_code || !rest.trim().is_empty();
        let opens_next = Fence::starting(rest.trim_start()).is_some();
        let (tag, words) = info::split_tag(rest);
        let has_language = info::language(rest).is_some()
            && (tag.starts_with(|c: char| c.is_ascii_lowercase()) || words.trim().is_empty());
        if opens_next || !(has_language || is_shared && self.source.has_spare_fence(after)) {
            return (End::Closed, after);
        }
        let line = self.source.line_number(at);
        let end = match self.hidden {
            Some(hidden) if !hidden.is_paired => self.doubt(hidden),
            _ if has_language => End::Ambiguous(format!(
                "it is not closed before the fence at line {line} opens another"
            )),
            _ => End::Ambiguous(format!(
                "the fence at line {line} shares its line with other text, and a later fence could also be the end"
            )),
        };
        (end, at)
    }

    fn doubt(&self, hidden: Hidden) -> End {
        End::Ambiguous(format!(
            "the fence at line {} may be its end or a part of {}",
            self.source.line_number(hidden.at),
            hidden.literal
        ))
    }

    /// Decides what the block is, when the reply or its margin has ended at `read_to` with no closing fence.
    fn run_out(mut self, end: End, read_to: usize) -> Body {
        let Some(hidden) = self.hidden else {
            return Body::new(self.code, end, read_to);
        };
        let is_endless = self.lexer.literal() == Some(hidden.literal);
        if is_endless && hidden.literal.kind != Kind::HereDocument && !hidden.is_paired {
            // A string without an end is a syntax error, which the interpreter explains best.
            self.code.truncate(hidden.code_length);
            let resume = self.source.line_end(hidden.at);
            return Body {
                read_to,
                ..Body::new(self.code, End::Closed, resume)
            };
        }
        let end = if is_endless {
            End::Ambiguous(format!(
                "{} never ends, so the fence at line {} may be a part of it and the reply cut off",
                hidden.literal,
                self.source.line_number(hidden.at),
            ))
        } else if hidden.is_paired {
            end
        } else {
            self.doubt(hidden)
        };
        Body::new(self.code, end, read_to)
    }
}
