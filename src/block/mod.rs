//! A block of code, and how blocks are found in a model's reply.

/// The languages that a block can be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// Python 3.
    Python,
    /// GNU bash.
    Bash,
    /// A shell script. Models use bash's features whatever the tag, so bash runs it where there is one.
    Sh,
    /// PowerShell, which only the host backend runs.
    PowerShell,
}

/// One piece of code to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    language: Language,
    code: String,
    filename: Option<String>,
}

impl Block {
    /// The language.
    pub fn language(&self) -> Language {
        self.language
    }

    /// The source text.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// The path, relative to the work directory, that a `# filename:` line asks for.
    pub fn filename(&self) -> Option<&str> {
        self.filename.as_deref()
    }
}
