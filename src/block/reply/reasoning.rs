//! The tags that models put around their reasoning. Code between them is a draft.

use super::Found;
use crate::text::quote;

/// Names of such tags, in lower case and without `_` or `-`. Each group's names close each other.
const NAMES: &[&[&str]] = &[
    &["think", "thinking", "thought", "thoughts", "antthinking"],
    &["thinkingprocess", "thoughtprocess", "chainofthought", "cot"],
    &["reason", "reasoning"],
    &["reflect", "reflection"],
    &["scratch", "scratchpad"],
    &["monologue", "innermonologue"],
    &["analysis"],
    &["deliberation"],
    &["draft"],
];
/// Words that mark reasoning in a longer name too, as in `<inner_thoughts>`, or in the title of a folded section.
const TELLING_WORDS: [&str; 6] = [
    "thinking",
    "thought",
    "thoughts",
    "reasoning",
    "scratchpad",
    "monologue",
];
const BRACKETS: [(&str, &str); 4] = [("<|", "|>"), ("<", ">"), ("[", "]"), ("◁", "▷")];
/// Where reasoning starts and ends in the formats of OpenAI's harmony and of Gemma.
const CHANNELS: [[&str; 2]; 2] = [
    ["<|channel|>analysis", "<|channel|>final"],
    ["<|channel>thought", "<channel|>"],
];
/// Chat products fold reasoning into a section with a title such as "Thought for 3 seconds".
const FOLDED: [&str; 2] = ["<summary>", "</details>"];
const MAX_TAG_CHARS: usize = 100;

/// The characters that a tag can start with.
pub(super) const STARTS: [char; 3] = ['<', '[', '◁'];

/// Which tags close each other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    /// One of those in [`NAMES`].
    Named(usize),
    Channel,
    Folded,
}

#[derive(Clone, Copy)]
pub(super) struct Tag<'a> {
    pub text: &'a str,
    group: Group,
    pub is_closing: bool,
}

fn telling_word(word: &str) -> Option<&'static str> {
    TELLING_WORDS
        .into_iter()
        .find(|it| it.eq_ignore_ascii_case(word))
}

/// The group of a tag with this name, and whether the name says that it is an end.
fn group_of(name: &str) -> Option<(Group, bool)> {
    let joined = name.to_ascii_lowercase().replace(['_', '-'], "");
    let without = |words: &[&str]| words.iter().find_map(|word| joined.strip_prefix(word));
    let ended = without(&["endof", "end"]);
    let bare = ended.or(without(&["beginof", "begin", "startof", "start"]));
    let position = |name| NAMES.iter().position(|group| group.contains(&name));
    let group = position(bare.unwrap_or(&joined)).or_else(|| {
        let mut words = name
            .split(['_', '-'])
            .take_while(|it| !it.eq_ignore_ascii_case("no"));
        position(words.find_map(telling_word)?)
    })?;
    Some((Group::Named(group), ended.is_some()))
}

impl<'a> Tag<'a> {
    /// The tag that `text` starts with.
    pub fn starting(text: &'a str) -> Option<Self> {
        let mut channels = CHANNELS.into_iter();
        (channels.find_map(|ends| Self::spelled(text, ends, Group::Channel)))
            .or_else(|| Self::folded(text))
            .or_else(|| Self::named(text))
    }

    fn spelled(text: &str, ends @ [_, close]: [&'static str; 2], group: Group) -> Option<Self> {
        let text = ends.into_iter().find(|it| text.starts_with(it))?;
        Some(Self {
            text,
            group,
            is_closing: text == close,
        })
    }

    fn folded(text: &str) -> Option<Self> {
        let tag = Self::spelled(text, FOLDED, Group::Folded)?;
        let title = text[tag.text.len()..].trim_start();
        let word = title.split(|c: char| !c.is_ascii_alphabetic()).next()?;
        (tag.is_closing || telling_word(word).is_some()).then_some(tag)
    }

    fn named(text: &'a str) -> Option<Self> {
        let (open, close) = BRACKETS.iter().find(|it| text.starts_with(it.0))?;
        let inside = &text[open.len()..];
        let (length, _) = (inside.char_indices().take(MAX_TAG_CHARS))
            .take_while(|(_, c)| *c != '\n' && !STARTS.contains(c))
            .find(|&(at, _)| inside[at..].starts_with(close))?;
        let (text, after) = text.split_at(open.len() + length + close.len());
        let inside = inside[..length].trim();
        let name = inside.trim_start_matches(['/', ' ']).split(' ').next()?;
        // Words in square brackets are mostly links and labels, and `<think/>` holds nothing.
        let is_label = after.starts_with(['(', '[', ':'])
            || !inside.starts_with('/')
                && !["think", "thinking"]
                    .iter()
                    .any(|it| it.eq_ignore_ascii_case(inside));
        if *open == "[" && is_label || inside.ends_with('/') {
            return None;
        }
        let (group, is_end) = group_of(name.rsplit(':').next()?)?;
        Some(Self {
            text,
            group,
            is_closing: is_end || inside.starts_with('/'),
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
            _ if is_mention || tag.group == Group::Folded => return,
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
