//! The shell's quotes, here-documents and comments, and as much of its grammar as decides where they are.

use std::collections::VecDeque;

use super::{Kind, Lexer, Literal, backticks};

/// The characters that end a word.
const SEPARATORS: &[u8] = b" \t;&|()<>";

#[derive(Clone, Copy)]
enum Context {
    /// `'…'`
    Single(Literal),
    /// `$'…'`
    Escaped(Literal),
    /// `"…"`
    Double(Literal),
    /// `${…}`, and whether it stands in double quotes.
    Parameter { is_quoted: bool },
    /// `(…)` and `$(…)`
    Commands,
    /// `case … esac`, whose patterns end in a parenthesis that closes nothing.
    Case,
    /// `((…))` and `$[…]`, where `<<` is a shift. Holds the closing bracket.
    Arithmetic(u8),
}

struct HereDocument {
    delimiter: Vec<u8>,
    strips_tabs: bool,
    line: usize,
}

#[derive(Default)]
pub(super) struct Shell {
    contexts: Vec<Context>,
    /// Here-documents whose bodies are still to end.
    documents: VecDeque<HereDocument>,
    is_in_document: bool,
    is_in_backticks: bool,
}

impl Lexer for Shell {
    fn read(&mut self, line: &str, number: usize, fence: usize) -> Option<usize> {
        let start = if self.is_in_document {
            self.end_document(line)?
        } else {
            0
        };
        let (line, mut at) = (line.as_bytes(), start);
        while let Some(rest @ [byte, ..]) = line.get(at..) {
            let before = at.checked_sub(1).map_or(b' ', |it| line[it]);
            at += match (self.contexts.last().copied(), byte) {
                (Some(Context::Single(_) | Context::Escaped(_)), b'\'')
                | (Some(Context::Double(_)), b'"')
                | (Some(Context::Parameter { .. }), b'}') => self.leave(),
                (Some(Context::Single(_)), _) => 1,
                (_, b'\\') => 2,
                (Some(Context::Escaped(_)), _) => 1,
                (_, b'$') => self.expansion(rest, number),
                (Some(Context::Double(_)), _) => 1,
                (_, b'"') => self.enter(Context::Double(string(number)), 1),
                (Some(Context::Parameter { is_quoted: true }), b'\'') => 1,
                (_, b'\'') => {
                    let mut literal = string(number);
                    if before.is_ascii_alphabetic()
                        && rest.get(1).is_some_and(u8::is_ascii_lowercase)
                    {
                        literal.kind = Kind::Apostrophe;
                    }
                    self.enter(Context::Single(literal), 1)
                }
                (_, b'`') => {
                    let run = backticks(rest);
                    if run >= fence {
                        return Some(at + usize::from(self.is_in_backticks && run > fence));
                    }
                    self.is_in_backticks ^= run % 2 == 1;
                    run
                }
                (Some(Context::Arithmetic(close)), _) if *byte == close => self.leave(),
                (Some(Context::Arithmetic(_)), b'(') => self.enter(Context::Arithmetic(b')'), 1),
                (Some(Context::Arithmetic(_)), b'[') => self.enter(Context::Arithmetic(b']'), 1),
                (Some(Context::Arithmetic(_) | Context::Parameter { .. }), _) => 1,
                (_, b'#') if SEPARATORS.contains(&before) && before != b')' => break,
                _ => self.command(&line[..at], rest, number),
            };
        }
        let is_continued = at > line.len();
        self.is_in_document = !self.documents.is_empty() && self.quote().is_none() && !is_continued;
        None
    }

    fn literal(&self) -> Option<Literal> {
        match self.documents.front() {
            Some(document) if self.is_in_document => Some(Literal {
                kind: Kind::HereDocument,
                line: document.line,
            }),
            _ => self.quote(),
        }
    }
}

impl Shell {
    fn enter(&mut self, context: Context, length: usize) -> usize {
        self.contexts.push(context);
        length
    }

    fn leave(&mut self) -> usize {
        self.contexts.pop();
        1
    }

    fn quote(&self) -> Option<Literal> {
        match self.contexts.last()? {
            Context::Single(it) | Context::Escaped(it) | Context::Double(it) => Some(*it),
            _ => None,
        }
    }

    /// Reads the start of what follows a `$`, and returns its length.
    fn expansion(&mut self, text: &[u8], number: usize) -> usize {
        let is_quoted = matches!(
            self.contexts.last(),
            Some(Context::Double(_) | Context::Parameter { is_quoted: true })
        );
        match text[1..] {
            [b'(', b'(', ..] => self.enter(Context::Arithmetic(b')'), 2),
            [b'(', ..] => self.enter(Context::Commands, 2),
            [b'[', ..] if !is_quoted => self.enter(Context::Arithmetic(b']'), 2),
            [b'{', ..] => self.enter(Context::Parameter { is_quoted }, 2),
            [b'\'', ..] if !is_quoted => self.enter(Context::Escaped(string(number)), 2),
            [b'$', ..] => 2,
            _ => 1,
        }
    }

    /// Reads the start of `text` where commands stand, and returns its length.
    fn command(&mut self, before: &[u8], text: &[u8], number: usize) -> usize {
        let is_keyword = |word: &[u8]| {
            text.strip_prefix(word)
                .is_some_and(|rest| rest.first().is_none_or(|it| SEPARATORS.contains(it)))
                && starts_command(before)
        };
        match (text, self.contexts.last()) {
            ([b'(', b'(', ..], _) => self.enter(Context::Arithmetic(b')'), 1),
            ([b'(', ..], _) => self.enter(Context::Commands, 1),
            ([b')', ..], Some(Context::Commands)) => self.leave(),
            ([b'<', b'<', b'<', ..], _) => 3,
            ([b'<', b'<', rest @ ..], _) => 2 + self.start_document(rest, number),
            (_, Some(Context::Case)) if is_keyword(b"esac") => self.leave(),
            _ if is_keyword(b"case") => self.enter(Context::Case, 1),
            _ => 1,
        }
    }

    /// Reads the delimiter after a `<<`, and returns the length read.
    fn start_document(&mut self, text: &[u8], line: usize) -> usize {
        let strips_tabs = text.starts_with(b"-");
        let word = text[usize::from(strips_tabs)..].trim_ascii_start();
        let (mut delimiter, mut quote, mut at) = (Vec::new(), None, 0);
        while let Some(&byte) = word.get(at) {
            match (quote, byte) {
                (None, b'\'' | b'"') => quote = Some(byte),
                (None, b'\\') => {}
                (None, _) if SEPARATORS.contains(&byte) || byte == b'`' => break,
                _ if quote == Some(byte) => quote = None,
                _ => delimiter.push(byte),
            }
            at += 1;
        }
        // In `a[1<<2]=x`, the operator is a shift.
        if at > 0 && !delimiter.contains(&b']') {
            self.documents.push_back(HereDocument {
                delimiter,
                strips_tabs,
                line,
            });
        }
        text.len() - word.len() + at
    }

    /// Ends the here-document if `line` is its delimiter, and returns where commands go on in that line.
    fn end_document(&mut self, line: &str) -> Option<usize> {
        let document = self.documents.front()?;
        let text = line.trim_start_matches(|c| c == '\t' && document.strips_tabs);
        let rest = text.as_bytes().strip_prefix(&*document.delimiter)?;
        // bash lets a command substitution close on the delimiter's line.
        let closes_commands = rest.starts_with(b")") && !self.contexts.is_empty();
        let is_before_fence = rest.starts_with(b"```") && !document.delimiter.is_empty();
        if !rest.is_empty() && !closes_commands && !is_before_fence {
            return None;
        }
        self.documents.pop_front();
        Some(line.len() - rest.len())
    }
}

fn string(line: usize) -> Literal {
    let kind = Kind::String;
    Literal { kind, line }
}

/// Whether a word after `before` on its line is the first of a command.
fn starts_command(before: &[u8]) -> bool {
    let before = before.trim_ascii_end();
    let keywords: [&[u8]; 3] = [b"do", b"then", b"else"];
    before.last().is_none_or(|it| b";&|(){".contains(it))
        || keywords.iter().any(|it| before.ends_with(it))
}
