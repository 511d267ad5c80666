//! The tags that models put around their reasoning. Code between them is a draft.

use super::Found;
use crate::text::quote;

/// Names of such tags, in lower case and without `_` or `-`. Each group's names close each other.
const NAMES: &[&[&str]] = &[
    &["think", "thinking", "thought", "thoughts", "antthinking"],
    &["thinkingprocess", "thoughtprocess", "chainofthought", "cot"],
    &[
        "reason",
        "reasoning",
        "redactedreasoning",
        "internalreasoning",
    ],
    &["reflect", "reflection"],
    &["scratch", "scratchpad"],
    &["monologue", "innermonologue", "internalmonologue"],
    &["innerthought", "innerthoughts", "internalthoughts"],
    &["analysis"],
    &["deliberation"],
    &["draft"],
];
const BRACKETS: [(&str, &str); 4] = [("<|", "|>"), ("<", ">"), ("[", "]"), ("◁", "▷")];
/// The channels of OpenAI's harmony format, whose reasoning ends where the final channel starts.
const CHANNELS: [(&str, bool); 2] = [("<|channel|>analysis", false), ("<|channel|>final", true)];
const MAX_TAG_CHARS: usize = 100;

/// The characters that a tag can start with.
pub(super) const STARTS: [char; 3] = ['<', '[', '◁'];

#[derive(Clone, Copy)]
pub(super) struct Tag<'a> {
    pub text: &'a str,
    /// Which group of [`NAMES`] it is of.
    pub group: usize,
    pub is_closing: bool,
}

impl<'a> Tag<'a> {
    /// The tag that `text` starts with.
    pub fn starting(text: &'a str) -> Option<Self> {
        if let Some(&(text, is_closing)) = CHANNELS.iter().find(|it| text.starts_with(it.0)) {
            return Some(Self {
                text,
                group: NAMES.len(),
                is_closing,
            });
        }
        let (open, close) = BRACKETS.iter().find(|it| text.starts_with(it.0))?;
        let inside = &text[open.len()..];
        let (length, _) = (inside.char_indices().take(MAX_TAG_CHARS))
            .take_while(|(_, c)| *c != '\n' && !STARTS.contains(c))
            .find(|&(at, _)| inside[at..].starts_with(close))?;
        let inside = inside[..length].trim();
        // Words in square brackets are mostly links and labels, and `<think/>` holds nothing.
        if *open == "[" && !matches!(inside, "THINK" | "/THINK") || inside.ends_with('/') {
            return None;
        }
        let name = inside.trim_start_matches(['/', ' ']).split(' ').next()?;
        let name = name.rsplit(':').next()?.to_ascii_lowercase();
        let name = name.replace(['_', '-'], "");
        let without = |words: &[&str]| words.iter().find_map(|word| name.strip_prefix(word));
        let ended = without(&["endof", "end"]);
        let bare = ended.or(without(&["beginof", "begin", "startof", "start"]));
        let bare = bare.unwrap_or(&name);
        Some(Self {
            text: &text[..open.len() + length + close.len()],
            group: NAMES.iter().position(|group| group.contains(&bare))?,
            is_closing: inside.starts_with('/') || ended.is_some(),
        })
    }

    /// The offset of the first tag in `text` that closes this one.
    pub fn find_closing(self, text: &str) -> Option<usize> {
        let closes = |tag: Tag| tag.is_closing && tag.group == self.group;
        let mut starts = text.match_indices(STARTS).map(|(at, _)| at);
        starts.find(|&at| Tag::starting(&text[at..]).is_some_and(closes))
    }
}

/// Follows the tags in a reply's prose, and takes the drafts out of what was found.
#[derive(Default)]
pub(super) struct Drafts<'a> {
    open: Option<Open<'a>>,
    /// How much had been found when reasoning last ended.
    settled: usize,
}

#[derive(Clone, Copy)]
struct Open<'a> {
    tag: Tag<'a>,
    line: usize,
    /// How much had been found before it.
    found: usize,
    /// A tag that a sentence seems to speak of counts only if it is closed.
    is_mention: bool,
}

impl<'a> Drafts<'a> {
    pub fn open_tag(&self) -> Option<Tag<'a>> {
        self.open.filter(|it| !it.is_mention).map(|it| it.tag)
    }

    pub fn see(&mut self, tag: Tag<'a>, line: usize, is_mention: bool, found: &mut Vec<Found>) {
        let from = match self.open {
            Some(open) if tag.is_closing && open.tag.group == tag.group => {
                if open.is_mention && is_mention {
                    self.open = None;
                    return;
                }
                // With the opening tag in the prompt, reasoning may well speak of that tag.
                if open.is_mention {
                    self.settled
                } else {
                    open.found
                }
            }
            Some(open) if !open.is_mention => return,
            _ if !tag.is_closing => {
                let found = found.len();
                self.open = Some(Open {
                    tag,
                    line,
                    found,
                    is_mention,
                });
                return;
            }
            _ if is_mention => return,
            // Chat templates put the opening tag in the prompt, so the reply has only the closing one.
            _ => self.settled,
        };
        let why = format!(
            "it is a draft, in the reasoning that {} ends at line {line}",
            quote(tag.text)
        );
        discard(found, from, &why);
        (self.open, self.settled) = (None, found.len());
    }

    pub fn finish(self, found: &mut Vec<Found>) {
        if let Some(Open {
            tag,
            line,
            found: from,
            is_mention: false,
        }) = self.open
        {
            let why = format!(
                "it is a draft, since the {} at line {line} is never closed",
                quote(tag.text)
            );
            discard(found, from, &why);
        }
    }
}

fn discard(found: &mut Vec<Found>, from: usize, why: &str) {
    let drafts = found.drain(from..);
    if drafts
        .filter(|it| matches!(it, Found::Block { .. }))
        .count()
        > 0
    {
        found.push(Found::Note(format!("Some code was not run: {why}.")));
    }
}
