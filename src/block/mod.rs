//! A block of code, and how blocks are found in a model's reply.

mod input;
mod reply;

use std::sync::Arc;

pub(crate) use fumehood_types::filename::relative_name;
use fumehood_types::{Language, filename};
pub use input::{Input, Stdin};
pub use reply::Reply;

use crate::digest::sha256_of_parts;

/// One piece of code to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    language: Language,
    code: Arc<str>,
    filename: Option<String>,
    input: Option<Arc<Input>>,
    flaw: Option<Flaw>,
}

/// Why a block must be rejected, in a sentence for the model that wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Flaw {
    Invalid(String),
    Incomplete(String),
}

impl Block {
    /// The most code that one block may hold.
    pub const MAX_BYTES: usize = 1 << 20;

    /// A block of `code`, whose first line may be `# filename: NAME`.
    ///
    /// A block that fails validation is still made, so that a session can reject and record it.
    pub fn new(language: Language, code: impl AsRef<str>) -> Self {
        let code = code.as_ref();
        let (filename, flaw) = match validate(code) {
            Ok(filename) => (filename, None),
            Err(why) => (None, Some(Flaw::Invalid(why))),
        };
        Self {
            language,
            code: code.into(),
            filename,
            input: None,
            flaw,
        }
    }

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

    /// What the call gives it beside its code, if anything.
    pub fn input(&self) -> Option<&Input> {
        self.input.as_deref()
    }

    pub(crate) fn with_input(mut self, input: &Input) -> Self {
        if input.has_data() || input.limits.is_some() {
            self.flaw = self.flaw.or_else(|| input.flaw().map(Flaw::Invalid));
            self.input = Some(Arc::new(input.clone()));
        }
        self
    }

    /// Why the block fails validation, if it does.
    pub fn flaw(&self) -> Option<&str> {
        self.flaw
            .as_ref()
            .map(|(Flaw::Invalid(why) | Flaw::Incomplete(why))| why.as_str())
    }

    /// Whether the block's only flaw is that its fence was never closed.
    pub(crate) fn is_incomplete(&self) -> bool {
        matches!(self.flaw, Some(Flaw::Incomplete(_)))
    }

    /// What an approval is bound to.
    pub(crate) fn hash(&self, backend: &str) -> String {
        let filename = self.filename().unwrap_or_default();
        let input = self.input().map(|it| it.to_json().to_string());
        let parts = [self.language.name(), filename, backend, &self.code];
        sha256_of_parts(&Vec::from_iter(parts.into_iter().chain(input.as_deref())))
    }
}

fn validate(code: &str) -> Result<Option<String>, String> {
    if code.len() > Block::MAX_BYTES {
        return Err(format!(
            "The block has {} bytes of code and the limit is {} (1 MiB). Put data in a file instead.",
            code.len(),
            Block::MAX_BYTES
        ));
    }
    if code.contains('\0') {
        return Err("The block holds a NUL byte. Write it as an escape instead.".into());
    }
    filename::declared(code)
        .map(relative_name)
        .transpose()
        .map_err(|why| format!("The `# filename:` line cannot be used: {why}."))
}
