//! A fence, and the two ends of the block that it opens.

use super::margin::Margin;

/// A run of three or more backticks or tildes.
#[derive(Clone, Copy)]
pub(super) struct Fence {
    pub mark: char,
    pub length: usize,
}

impl Fence {
    const SHORTEST: usize = 3;

    /// The fence that `text` starts with.
    pub fn starting(text: &str) -> Option<Self> {
        let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let length = text.len() - text.trim_start_matches(mark).len();
        (length >= Self::SHORTEST).then_some(Self { mark, length })
    }

    /// The first fence in `text`, and its offset.
    pub fn find(text: &str) -> Option<(usize, Self)> {
        text.match_indices(['`', '~'])
            .find_map(|(at, _)| Some((at, Self::starting(&text[at..])?)))
    }

    /// The first fence in `text` with this one's mark, and its offset.
    pub fn find_alike(self, text: &str) -> Option<(usize, Self)> {
        text.match_indices(self.mark)
            .find_map(|(at, _)| Some((at, Self::starting(&text[at..])?)))
    }

    /// The fence that `text` starts with, if it is of a kind and length to close this one.
    pub fn closer_starting(self, text: &str) -> Option<Self> {
        Self::starting(text).filter(|it| it.mark == self.mark && it.length >= self.length)
    }

    /// Whether it is long enough to be a closing and an opening fence with nothing between them.
    pub fn is_two(self) -> bool {
        self.length >= 2 * Self::SHORTEST
    }

    /// Whether it is long enough to close `opener` and open another block.
    pub fn is_two_after(self, opener: Self) -> bool {
        self.length >= opener.length + Self::SHORTEST
    }
}

/// Where and how a block starts.
pub(super) struct Opening<'a> {
    pub fence: Fence,
    /// The offset of the fence.
    pub at: usize,
    /// The fence's indentation within its margin, which its lines lose too.
    pub indent: usize,
    pub margin: &'a Margin,
}

/// What a block holds, and how it ends.
pub(super) struct Body {
    pub code: String,
    pub end: End,
    /// The offset at which prose goes on.
    pub resume: usize,
    /// The offset up to which the text was read, which lies beyond `resume` after a false start.
    pub read_to: usize,
}

pub(super) enum End {
    Closed,
    /// The reply ends first.
    CutOff,
    /// The list item or quotation ends first.
    LeftMargin,
    /// There is more than one reading, for the reason given.
    Ambiguous(String),
}

impl Body {
    pub fn new(code: String, end: End, resume: usize) -> Self {
        Self {
            code,
            end,
            resume,
            read_to: resume,
        }
    }
}
