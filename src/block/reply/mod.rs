//! Finds the blocks that a model meant in its Markdown reply.
//!
//! CommonMark's rules alone would run drafts, run prose as shell, and end a block inside its own
//! here-document. So the reply is read once from the top by [`prose`], which hands each opening fence to
//! [`code`] or [`sample`] to find its end.

mod code;
mod fence;
mod info;
mod literals;
mod margin;
mod prose;
mod reasoning;
mod sample;
mod source;

use super::{Block, Flaw};
use crate::{Error, Language, text::unix_newlines};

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

/// What one fence turned out to be.
enum Found {
    Block {
        language: Language,
        code: String,
        flaw: Option<Flaw>,
    },
    Note(String),
}

impl Reply {
    /// The most text that a reply may hold.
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
        let text = unix_newlines(markdown.trim_start_matches('\u{feff}'));
        let mut reply = Self::default();
        let mut left_out = 0;
        for found in prose::read(&source::Source::new(&text)) {
            match found {
                Found::Block { .. } if reply.blocks.len() == Self::MAX_BLOCKS => {
                    return Err(Error::Input(format!(
                        "the reply holds more than the limit of {} blocks",
                        Self::MAX_BLOCKS
                    )));
                }
                Found::Block {
                    language,
                    code,
                    flaw,
                } => {
                    let mut block = Block::new(language, code);
                    block.flaw = flaw.or(block.flaw);
                    reply.blocks.push(block);
                }
                Found::Note(note) if reply.notes.len() < MAX_NOTES => reply.notes.push(note),
                Found::Note(_) => left_out += 1,
            }
        }
        if left_out > 0 {
            let note = format!("{left_out} more blocks were not run.");
            reply.notes.push(note);
        }
        Ok(reply)
    }
}
