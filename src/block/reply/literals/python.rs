//! Python's strings and comments.

use super::{Kind, Lexer, Literal, backticks};

const QUOTES: [&[u8]; 4] = [b"\"\"\"", b"'''", b"\"", b"'"];

#[derive(Default)]
pub(super) struct Python {
    /// The open string's quotes, and its first line.
    string: Option<(&'static [u8], usize)>,
}

impl Lexer for Python {
    fn read(&mut self, line: &str, number: usize, fence: usize) -> Option<usize> {
        let line = line.as_bytes();
        let mut at = 0;
        while let Some(rest @ [byte, ..]) = line.get(at..) {
            at += match (self.string, byte) {
                // Even in a raw string, a backslash keeps the next quote from ending it.
                (Some(_), b'\\') => 2,
                (Some((quotes, _)), _) if rest.starts_with(quotes) => {
                    self.string = None;
                    quotes.len()
                }
                (None, b'#') => break,
                (None, b'`') => match backticks(rest) {
                    run if run >= fence => return Some(at),
                    run => run,
                },
                (None, b'"' | b'\'') => {
                    let quotes = QUOTES.into_iter().find(|it| rest.starts_with(it))?;
                    self.string = Some((quotes, number));
                    quotes.len()
                }
                _ => 1,
            };
        }
        let is_continued = at > line.len();
        (self.string).take_if(|(quotes, _)| quotes.len() == 1 && !is_continued);
        None
    }

    fn literal(&self) -> Option<Literal> {
        let kind = Kind::String;
        self.string.map(|(_, line)| Literal { kind, line })
    }
}
