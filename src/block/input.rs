//! What one block is given beside its code.

use std::{collections::BTreeMap, fmt, sync::Arc};

use bytesize::ByteSize;
use serde_json::{Value, json};

use crate::{Limits, digest::sha256, text::quote};

/// How much of standard input an approver and the record get to see.
const HEAD_BYTES: usize = 1024;

/// A block's standard input, arguments, variables, directory and limits. [`RunOptions`](crate::RunOptions) sets them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// Its standard input, which is otherwise empty.
    pub stdin: Option<Stdin>,
    /// The arguments that follow its script's name.
    pub args: Vec<String>,
    /// Variables that it gets beside the session's.
    pub env: BTreeMap<String, String>,
    /// The directory in which it starts: absolute, or from the work directory.
    pub cwd: Option<String>,
    /// Its limits, if they are not the session's.
    pub limits: Option<Limits>,
}

/// The bytes of a block's standard input.
#[derive(Clone, PartialEq, Eq)]
pub struct Stdin {
    bytes: Arc<[u8]>,
    sha256: String,
}

impl Stdin {
    pub(crate) fn new(bytes: Arc<[u8]>) -> Self {
        // What will be rejected is not worth reading.
        let sha256 = sha256(&bytes[..bytes.len().min(Input::MAX_STDIN_BYTES)]);
        Self { bytes, sha256 }
    }

    /// All of them.
    pub fn bytes(&self) -> &Arc<[u8]> {
        &self.bytes
    }

    /// Their hash, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// Their start as text, and whether there is more.
    pub(crate) fn head(&self) -> (String, bool) {
        let head = &self.bytes[..self.bytes.len().min(HEAD_BYTES)];
        (
            String::from_utf8_lossy(head).into(),
            head.len() < self.bytes.len(),
        )
    }
}

impl fmt::Debug for Stdin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes, sha256 {}", self.bytes.len(), self.sha256)
    }
}

impl Input {
    /// The most standard input that a block may be given.
    pub const MAX_STDIN_BYTES: usize = 64 << 20;
    /// The most that its arguments, variables and directory may take together.
    pub const MAX_TEXT_BYTES: usize = 64 << 10;

    /// Whether it sets anything but limits.
    pub fn has_data(&self) -> bool {
        self.stdin.is_some() || !self.args.is_empty() || !self.env.is_empty() || self.cwd.is_some()
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        let variables = self.env.iter().flat_map(<[&String; 2]>::from);
        self.args.iter().chain(variables).chain(&self.cwd)
    }

    /// Whether it is too long to be shown or recorded.
    pub(crate) fn has_too_much_text(&self) -> bool {
        self.texts().map(|it| it.len() + 1).sum::<usize>() > Self::MAX_TEXT_BYTES
    }

    /// Why it cannot be given to a block, in a sentence for a model.
    pub(super) fn flaw(&self) -> Option<String> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && !name.starts_with("FUMEHOOD_")
        };
        if (self.stdin.as_ref()).is_some_and(|it| it.bytes.len() > Self::MAX_STDIN_BYTES) {
            let limit = ByteSize(Self::MAX_STDIN_BYTES as u64);
            Some(format!(
                "Its standard input is larger than the limit of {limit}. Upload a file instead."
            ))
        } else if self.has_too_much_text() {
            let limit = ByteSize(Self::MAX_TEXT_BYTES as u64);
            Some(format!(
                "Its arguments and variables are longer than the limit of {limit}. Use standard input instead."
            ))
        } else if self.texts().any(|it| it.contains('\0')) {
            Some("An argument, a variable or the directory holds a NUL byte.".into())
        } else if let Some(name) = self.env.keys().find(|it| !is_name(it)) {
            // What follows an `=` may be a secret that was put in the wrong place.
            let name = quote(name.split('=').next().unwrap_or_default());
            Some(format!(
                "{name} cannot name a variable: use ASCII letters, digits and underscores, and do not start with a digit or FUMEHOOD_."
            ))
        } else if self.cwd.as_deref() == Some("") {
            Some("Its directory is empty; leave it out for the work directory.".into())
        } else {
            let checked = self.limits.as_ref().map(Limits::check);
            checked?
                .err()
                .map(|error| format!("Its limits cannot be used: {error}."))
        }
    }

    /// What the record holds, and the approval is bound to. Standard input stands there by its head and its hash.
    pub(crate) fn to_json(&self) -> Value {
        let stdin = (self.stdin.as_ref())
            .map(|it| json!({"bytes": it.bytes.len(), "sha256": it.sha256, "head": it.head().0}));
        if self.has_too_much_text() {
            return json!({"stdin": stdin});
        }
        json!({"stdin": stdin, "args": self.args, "env": self.env, "cwd": self.cwd, "limits": self.limits})
    }
}
