//! Finds the fenced blocks of a Markdown reply, by CommonMark's rules.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::{Block, Flaw};
use crate::{
    Error,
    text::{quote, unix_newlines},
};

/// Notes beyond this many are only counted, so that a reply cannot flood its own result.
const MAX_NOTES: usize = 20;

/// What a model's reply holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The blocks in a known language, in order.
    pub blocks: Vec<Block>,
    /// A sentence on each fence that was left out.
    pub notes: Vec<String>,
}

impl Reply {
    /// The most text that a reply may hold. Parsing contrived Markdown takes some 70 times its size.
    pub const MAX_BYTES: usize = 2 << 20;
    /// The most blocks that a reply may hold.
    pub const MAX_BLOCKS: usize = 1000;

    /// Extracts the blocks. It is no error to find none.
    pub fn parse(markdown: &str) -> Result<Self, Error> {
        if markdown.len() > Self::MAX_BYTES {
            return Err(Error::Input(
                "the reply is larger than the limit of 2 MiB".into(),
            ));
        }
        let source = unix_newlines(markdown.trim_start_matches('\u{feff}'));
        let mut reply = Self::default();
        let mut left_out = 0;
        let (mut line, mut counted) = (1, 0);
        for span in code_spans(&source) {
            line += source[counted..span.range.start].matches('\n').count();
            counted = span.range.start;
            match span.into_block(&source, line) {
                Ok(block) => reply.blocks.push(block),
                Err(Some(note)) if reply.notes.len() < MAX_NOTES => reply.notes.push(note),
                Err(note) => left_out += usize::from(note.is_some()),
            }
            if reply.blocks.len() > Self::MAX_BLOCKS {
                return Err(Error::Input(format!(
                    "the reply holds more than the limit of {} blocks",
                    Self::MAX_BLOCKS
                )));
            }
        }
        if left_out > 0 {
            let note = format!("{left_out} more blocks were not run.");
            reply.notes.push(note);
        }
        Ok(reply)
    }
}

/// A code block as CommonMark sees it.
struct Span {
    /// What follows the opening fence; `None` for a block that is only indented.
    info: Option<String>,
    code: String,
    range: Range<usize>,
    /// Where the closing fence would be: after the opening line and the code.
    code_end: usize,
}

fn code_spans(source: &str) -> Vec<Span> {
    let masked = mask_tags(source);
    let mut spans = Vec::new();
    let mut open: Option<Span> = None;
    for (event, range) in Parser::new(&masked).into_offset_iter() {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(kind)), _) => {
                let opening_line = source[range.clone()].find('\n').unwrap_or(range.len());
                open = Some(Span {
                    info: match kind {
                        CodeBlockKind::Fenced(info) => Some(info.into_string()),
                        CodeBlockKind::Indented => None,
                    },
                    code: String::new(),
                    code_end: range.start + opening_line,
                    range,
                });
            }
            (Event::Text(text), Some(span)) => {
                // The parser makes up spaces for a tab that is partly indentation; all else is in the source.
                let is_verbatim = masked[range.clone()] == *text;
                span.code_end = span.code_end.max(range.end);
                span.code
                    .push_str(if is_verbatim { &source[range] } else { &text });
            }
            (Event::End(TagEnd::CodeBlock), _) => spans.extend(open.take()),
            _ => {}
        }
    }
    spans
}

/// Models wrap answers in tags such as `<answer>`, and CommonMark would take a fence on the next line for
/// HTML. This turns such lines into prose without moving any byte. Comments stay, and hide what is in them.
fn mask_tags(source: &str) -> String {
    let mut masked = String::with_capacity(source.len());
    for line in source.split_inclusive('\n') {
        let text = line.trim_start();
        if text.starts_with('<') && !text.starts_with("<!--") {
            masked.push_str(&line.replacen('<', "x", 1));
        } else {
            masked.push_str(line);
        }
    }
    masked
}

impl Span {
    /// The block, or the note, if any, on why there is none.
    fn into_block(self, source: &str, line: usize) -> Result<Block, Option<String>> {
        let Some(info) = &self.info else {
            return Err(self.code.lines().any(is_fence).then(|| {
                format!("The block at line {line} was not run: its fence is indented by four or more spaces.")
            }));
        };
        let after_code = source.get(self.code_end..self.range.end);
        let is_closed = after_code.is_some_and(|rest| rest.contains(['`', '~']));
        let unclosed = if source[self.range.end..].trim().is_empty() {
            "is never closed, so the reply was cut off"
        } else {
            "is not closed within its list item or quotation"
        };

        let tag = language_tag(info);
        let Ok(language) = tag.parse() else {
            let why = match tag {
                "" => "it has no language tag".to_owned(),
                _ => format!("{} is not a language that runs here", quote(tag)),
            };
            let mut note = format!("The block at line {line} was not run: {why}.");
            if !is_closed {
                note.push_str(&format!(" Its fence {unclosed}."));
            }
            return Err(Some(note));
        };
        let mut block = Block::new(language, &self.code);
        if !is_closed {
            block.flaw = Some(Flaw::Incomplete(format!(
                "The fence opened at line {line} {unclosed}. Send the whole block again, with its closing fence."
            )));
        }
        Ok(block)
    }
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("```") || line.starts_with("~~~")
}

/// The language in `python title="a.py"`, `{.python}`, `python:a.py` and the like.
fn language_tag(info: &str) -> &str {
    let info = info.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '{' | '.'));
    let info = info.strip_prefix("language-").unwrap_or(info);
    info.split(|c: char| c.is_whitespace() || ",;:={}([".contains(c))
        .next()
        .unwrap_or_default()
}
