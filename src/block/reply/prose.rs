//! Reads the text between blocks, for the fences that open them and the tags that make them drafts.

use super::{
    Flaw, Found, code,
    fence::{Body, End, Fence, Opening},
    info::{self, Words},
    literals,
    margin::{CODE_INDENT, Margin},
    reasoning::{self, Drafts, Tag},
    sample,
    source::Source,
};
use crate::{Language, text::quote};

/// How many times over the reply may be read again after false starts. This keeps parsing linear.
const MAX_REREADS: usize = 8;

pub(super) fn read(source: &Source) -> Vec<Found> {
    let mut reader = Reader {
        source,
        margin: Margin::default(),
        found: Vec::new(),
        drafts: Drafts::default(),
        is_in_indented_fence: false,
        rereads: MAX_REREADS * source.text.len(),
    };
    let mut at = 0;
    while at < source.text.len() {
        at = reader.line(at);
    }
    reader.drafts.finish(&mut reader.found);
    reader.found
}

struct Reader<'a> {
    source: &'a Source<'a>,
    margin: Margin,
    found: Vec<Found>,
    drafts: Drafts<'a>,
    is_in_indented_fence: bool,
    /// How many bytes may still be read a second time.
    rereads: usize,
}

/// Where in its line a fence or tag stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// First, with this indentation.
    Start(usize),
    /// After a sentence, a colon or a tag.
    SetOff,
    InSentence,
}

impl<'a> Reader<'a> {
    /// Reads from `at` to the end of its line or of a block that starts in it, and returns where to go on.
    fn line(&mut self, at: usize) -> usize {
        let (text, end) = (self.source.text, self.source.line_end(at));
        let (mut start, mut indent) = (at, 0);
        if at == 0 || text[..at].ends_with('\n') {
            let mut line = self.margin.enter(&text[at..end]);
            indent = line.unindent(CODE_INDENT);
            start = end - line.text.len();
            if self.skips_indented(line.text.trim_start(), indent, at) {
                return self.source.next_line(at);
            }
        }
        let mut at = start;
        while let Some(gap) =
            text[at..end].find(|c| "`~".contains(c) || reasoning::STARTS.contains(&c))
        {
            at += gap;
            let (before, rest) = (text[start..at].trim_end(), &text[at..end]);
            let place = match before.trim_end_matches(['*', '_']).chars().next_back() {
                None => Place::Start(indent),
                Some(c) if ":.!?>]▷：。！？".contains(c) => Place::SetOff,
                Some(_) => Place::InSentence,
            };
            if let Some(fence) = Fence::starting(rest) {
                if indent < CODE_INDENT
                    && let Some(resume) = self.fence(at, fence, place)
                {
                    return resume;
                }
                at += fence.length;
            } else if let Some(tag) = Tag::starting(rest) {
                let is_mention =
                    place == Place::InSentence && sentence_goes_on(&rest[tag.text.len()..]);
                let line = self.source.line_number(at);
                self.drafts.see(tag, line, is_mention, &mut self.found);
                at += tag.text.len();
            } else if rest.starts_with("<!--") && before.is_empty() {
                return text[at..].find("-->").map_or(text.len(), |it| at + it);
            } else {
                at += inline_length(rest);
            }
        }
        self.source.next_line(end)
    }

    /// Whether the line belongs to a fence that is itself indented as code.
    fn skips_indented(&mut self, line: &str, indent: usize, at: usize) -> bool {
        if indent < CODE_INDENT {
            self.is_in_indented_fence &= line.is_empty();
            return false;
        }
        if Fence::starting(line).is_none() {
            return self.is_in_indented_fence;
        }
        self.is_in_indented_fence ^= true;
        if self.is_in_indented_fence {
            self.note(at, "its fence is indented by four or more spaces.");
        }
        true
    }

    /// Reads the block that the fence at `at` opens, if it opens one, and returns where to go on.
    fn fence(&mut self, at: usize, fence: Fence, place: Place) -> Option<usize> {
        let source = self.source;
        let after = at + fence.length;
        let rest = source.rest_of_line(after);
        let (tag, words) = info::split_tag(rest);
        let language = info::language(rest);
        let indent = match place {
            Place::Start(indent) => Some(indent),
            _ => None,
        };
        if indent.is_none() && fence.mark == '~' && language.is_none() {
            return None;
        }
        let words_at = after + rest.len() - words.trim_start().len();
        let kind = match fence.find_alike(rest) {
            Some((length, closer)) => {
                let code = source
                    .text
                    .get(words_at..after + length)
                    .unwrap_or_default();
                let why = match language {
                    _ if code.is_empty() && (language.is_some() || indent.is_none()) => None,
                    None if place == Place::InSentence => None,
                    None => Some("it does not start with the tag of a language that runs here."),
                    Some(Language::PowerShell) => Some("its code is on the line of its fence."),
                    _ if info::is_arguments(code) => {
                        Some("it is a command line with no language tag.")
                    }
                    _ => {
                        let resume = self.block(at, fence, 0, Words::Code, words_at);
                        if place == Place::InSentence
                            && !source.rest_of_line(resume).trim().is_empty()
                        {
                            self.doubt_last_block(
                                at,
                                "it stands inside a sentence, which may only speak of it",
                            );
                        }
                        return Some(resume);
                    }
                };
                why.inspect(|why| self.note(at, why));
                return Some(after + length + closer.length);
            }
            None => language.map_or(Words::Attributes, |it| info::classify(words, it)),
        };
        let next_line = source.rest_of_line(source.next_line(at)).trim();
        let is_opening = indent.is_some()
            || source.has_spare_fence(after)
            || !tag.is_empty()
                && words.trim().is_empty()
                && (place == Place::SetOff || !next_line.is_empty() && !next_line.starts_with('`'));
        // Code on the line of the fence is all that a block with no other line can mean.
        let is_all = !words.trim().is_empty() && fence.closer_starting(next_line).is_some();
        let kind = if kind == Words::Unclear && is_all {
            Words::Code
        } else {
            kind
        };
        is_opening.then(|| self.block(at, fence, indent.unwrap_or(0), kind, words_at))
    }

    fn block(
        &mut self,
        at: usize,
        fence: Fence,
        indent: usize,
        words: Words,
        words_at: usize,
    ) -> usize {
        let source = self.source;
        let info = source.rest_of_line(at + fence.length);
        let language = info::language(info);
        self.margin.end_paragraph();
        let margin = &self.margin;
        let opening = Opening {
            fence,
            at,
            indent,
            margin,
        };
        let start = if words == Words::Code {
            words_at
        } else {
            source.next_line(at)
        };
        let mut body = match language.and_then(|it| literals::lexer(it, &source.text[start..])) {
            Some(lexer) => code::read(source, &opening, lexer, start),
            None => sample::read(source, &opening, start),
        };
        self.end_with_reasoning(at, &mut body);
        let rereads = self.rereads.checked_sub(body.read_to - body.resume);
        self.rereads = rereads.unwrap_or(0);
        if rereads.is_none() {
            let why = "too many strings and fences before it have no end";
            (body.end, body.resume) = (End::Ambiguous(why.into()), source.text.len());
        } else if words == Words::Unclear && matches!(body.end, End::Closed) {
            let why = "the words after its tag may be attributes or a first line of code";
            body.end = End::Ambiguous(why.into());
        }
        let resume = body.resume;
        self.record(at, info, body);
        resume
    }

    /// A draft that goes wrong ends with the reasoning that it is in, and takes none of the answer with it.
    fn end_with_reasoning(&mut self, at: usize, body: &mut Body) {
        if !matches!(body.end, End::Closed)
            && let Some(tag) = self.drafts.open_tag()
            && let Some(length) = tag.find_closing(&self.source.text[at..body.resume])
        {
            body.resume = at + length;
        }
    }

    fn record(&mut self, at: usize, info: &str, Body { code, end, .. }: Body) {
        let line = self.source.line_number(at);
        let unclosed = match end {
            End::CutOff => "is never closed, so the reply was cut off",
            _ => "is not closed within its list item or quotation",
        };
        let language = info::language(info).or_else(|| match end {
            // What may be blocks of their own must not be dropped while the others run.
            End::Ambiguous(_) => (code.lines().map(str::trim_start))
                .find_map(|it| info::language(&it[Fence::starting(it)?.length..])),
            _ => None,
        });
        let Some(language) = language else {
            let mut why = match info::split_tag(info).0 {
                "" => "it has no language tag.".to_owned(),
                tag => format!("{} is not a language that runs here.", quote(tag)),
            };
            if matches!(end, End::CutOff | End::LeftMargin) {
                why.push_str(&format!(" Its fence {unclosed}."));
            }
            return self.note(at, &why);
        };
        let flaw = match end {
            End::Closed => None,
            End::CutOff | End::LeftMargin => Some(Flaw::Incomplete(format!(
                "The fence opened at line {line} {unclosed}. Send the whole block again, with its closing fence."
            ))),
            End::Ambiguous(why) => Some(ambiguous(line, &why)),
        };
        self.found.push(Found::Block {
            language,
            code,
            flaw,
        });
    }

    fn doubt_last_block(&mut self, at: usize, why: &str) {
        if let Some(Found::Block { flaw, .. }) = self.found.last_mut() {
            *flaw = Some(ambiguous(self.source.line_number(at), why));
        }
    }

    fn note(&mut self, at: usize, why: &str) {
        let line = self.source.line_number(at);
        let note = format!("The block at line {line} was not run: {why}");
        self.found.push(Found::Note(note));
    }
}

fn ambiguous(line: usize, why: &str) -> Flaw {
    Flaw::Invalid(format!(
        "The block at line {line} is ambiguous: {why}. Send it again, with each fence on a line of \
         its own and longer than any fence inside it."
    ))
}

/// Whether the text after a tag is the rest of a sentence that the tag is a word of.
fn sentence_goes_on(after: &str) -> bool {
    let next = after.trim_start();
    next.starts_with(|c| ".,;:)\"'".contains(c))
        || next != after && next.starts_with(char::is_lowercase)
}

/// The length of the inline code that `text` starts with, or else of its first character.
fn inline_length(text: &str) -> usize {
    let marks = text.len() - text.trim_start_matches('`').len();
    let mut at = marks;
    while marks > 0
        && let Some(gap) = text[at..].find('`')
    {
        let start = at + gap;
        at = text.len() - text[start..].trim_start_matches('`').len();
        if at - start == marks {
            return at;
        }
    }
    marks.max(text.ceil_char_boundary(1))
}
