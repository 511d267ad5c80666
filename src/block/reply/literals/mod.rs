//! Follows the strings and here-documents of a block, line by line. A fence inside one is the code's own text.

mod python;
mod shell;

use crate::Language;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    String,
    /// A shell's quote between two letters, which is more likely a slip than the start of a string.
    Apostrophe,
    HereDocument,
}

/// A literal that goes on past the end of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Literal {
    pub kind: Kind,
    /// The number of the line that starts it.
    pub line: usize,
}

impl std::fmt::Display for Literal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = match self.kind {
            Kind::String | Kind::Apostrophe => "string",
            Kind::HereDocument => "here-document",
        };
        write!(f, "the {name} that starts at line {}", self.line)
    }
}

pub(super) trait Lexer {
    /// Reads line `number`, up to the first run of `fence` or more backticks that is in no literal or
    /// comment, and returns that run's offset.
    fn read(&mut self, line: &str, number: usize, fence: usize) -> Option<usize>;

    /// The literal that the next line starts in.
    fn literal(&self) -> Option<Literal>;
}

/// The lexer for `code`, if there is one. A notebook's cell magic on its first line may change its language.
pub(super) fn lexer(language: Language, code: &str) -> Option<Box<dyn Lexer>> {
    let code = code.trim_start_matches(|c: char| c.is_whitespace() || c == '>');
    let magic = code.strip_prefix("%%");
    match (
        language,
        magic.and_then(|it| it.split(|c: char| !c.is_ascii_alphabetic()).next()),
    ) {
        (Language::Python, Some("writefile" | "file" | "html" | "markdown")) => None,
        (Language::Bash | Language::Sh, _) | (Language::Python, Some("bash" | "sh")) => {
            Some(Box::<shell::Shell>::default())
        }
        (Language::Python, _) => Some(Box::<python::Python>::default()),
        _ => None,
    }
}

fn backticks(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte == b'`').count()
}
