//! Colour for the approval prompt. It works a line at a time and never dims code, so a block that fools
//! it can get a wrong colour but cannot hide.

use anstyle::{AnsiColor, Style};

use crate::Language;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const FAINT: Style = Style::new().dimmed();
pub(super) const ALARM: Style = AnsiColor::Red.on_default().bold();
const SPELT_OUT: Style = AnsiColor::Red.on_default().invert();
const KEYWORD: Style = AnsiColor::Magenta.on_default();
const STRING: Style = AnsiColor::Green.on_default();
const COMMENT: Style = AnsiColor::Cyan.on_default();
const NUMBER: Style = AnsiColor::Yellow.on_default();

const PYTHON_KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise return try \
    while with yield";
const SHELL_KEYWORDS: &str = "case do done elif else esac exit export fi for function if in local return \
    then until while";

/// Whether text is coloured.
#[derive(Clone, Copy, Debug)]
pub(super) struct Palette {
    coloured: bool,
}

impl Palette {
    pub(super) const PLAIN: Self = Self { coloured: false };

    /// Colour, unless `NO_COLOR` or `TERM` says otherwise.
    pub(super) fn for_terminal() -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { coloured: !refused }
    }

    pub(super) fn paint(self, style: Style, text: &str) -> String {
        if self.coloured {
            format!("{style}{text}{style:#}")
        } else {
            text.to_owned()
        }
    }

    /// Colours one line whose hidden characters have already been spelt out.
    pub(super) fn highlight(self, language: Language, line: &str) -> String {
        let keywords = match language {
            Language::Python => PYTHON_KEYWORDS,
            _ => SHELL_KEYWORDS,
        };
        let mut painted = String::with_capacity(line.len());
        let mut rest = line;
        while !rest.is_empty() {
            let before = &line[..line.len() - rest.len()];
            let may_comment =
                language == Language::Python || before.is_empty() || before.ends_with([' ', '\t']);
            let (length, style) = token(rest, keywords, may_comment);
            let text;
            (text, rest) = rest.split_at(length);
            match style {
                Some(style) => painted.push_str(&self.paint(style, text)),
                None => painted.push_str(text),
            }
        }
        painted
    }
}

/// The length and style of the token that `text` begins with.
fn token(text: &str, keywords: &str, may_comment: bool) -> (usize, Option<Style>) {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let word_end = |from: usize| {
        text[from..]
            .find(|c| !is_word(c))
            .map_or(text.len(), |at| from + at)
    };
    match text.chars().next() {
        Some('#') if may_comment => (text.len(), Some(COMMENT)),
        Some(quote @ ('"' | '\'')) => (string_end(text, quote), Some(STRING)),
        Some('⟨') if text.starts_with("⟨U+") => {
            let digits_end = word_end("⟨U+".len());
            (text.ceil_char_boundary(digits_end + 1), Some(SPELT_OUT))
        }
        Some('0'..='9') => (word_end(0), Some(NUMBER)),
        Some(c) if is_word(c) => {
            let word = &text[..word_end(0)];
            let is_keyword = keywords.split(' ').any(|keyword| keyword == word);
            (word.len(), is_keyword.then_some(KEYWORD))
        }
        other => (other.map_or(0, char::len_utf8), None),
    }
}

fn string_end(text: &str, quote: char) -> usize {
    let mut escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == quote && !escaped {
            return at + 1;
        }
        escaped = c == '\\' && !escaped;
    }
    text.len()
}
