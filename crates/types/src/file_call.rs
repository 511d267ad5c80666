//! What an agent framework's file tools ask of a sandbox. None of it runs any code.
//!
//! A path is absolute or starts in the work directory, and is spelt as by [`encode`](crate::filename::encode).

use serde::{Deserialize, Serialize};

/// One operation on a sandbox's files, with a block's permissions.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case", deny_unknown_fields)]
pub enum FileCall {
    /// Describes one entry.
    Stat {
        path: String,
    },
    /// Describes a directory's entries and, if `recursive`, those of the directories below it.
    List {
        path: String,
        recursive: bool,
    },
    /// Follows every link, and keeps the names that are missing.
    RealPath {
        path: String,
    },
    /// Finds the lines that hold `text` in `files`, which are relative to `path`. Unreadable and binary ones are left out.
    Search {
        path: String,
        files: Vec<String>,
        text: String,
        limit: usize,
    },
    /// Reads a regular file of at most `limit` bytes.
    Read {
        path: String,
        limit: u64,
    },
    /// Creates or replaces a regular file, with the directories above it.
    Write {
        path: String,
        #[serde(skip)]
        contents: Vec<u8>,
    },
    /// Makes a directory and those above it, unless they are there.
    MakeDirectory {
        path: String,
    },
    /// Removes an entry and all below it.
    Remove {
        path: String,
    },
    Rename {
        path: String,
        to: String,
    },
    /// Makes a symbolic link.
    Link {
        path: String,
        to: String,
    },
    SetMode {
        path: String,
        mode: u32,
    },
}

impl FileCall {
    /// Its name in records, and its path.
    pub fn subject(&self) -> (&'static str, &str) {
        match self {
            Self::Stat { path } => ("stat", path),
            Self::List { path, .. } => ("list", path),
            Self::RealPath { path } => ("real_path", path),
            Self::Search { path, .. } => ("search", path),
            Self::Read { path, .. } => ("read", path),
            Self::Write { path, .. } => ("write", path),
            Self::MakeDirectory { path } => ("make_directory", path),
            Self::Remove { path } => ("remove", path),
            Self::Rename { path, .. } => ("rename", path),
            Self::Link { path, .. } => ("link", path),
            Self::SetMode { path, .. } => ("set_mode", path),
        }
    }

    /// What a record says beside those.
    pub fn argument(&self) -> Option<String> {
        match self {
            Self::Search { text: it, .. }
            | Self::Rename { to: it, .. }
            | Self::Link { to: it, .. } => Some(it.clone()),
            Self::SetMode { mode, .. } => Some(format!("{mode:o}")),
            _ => None,
        }
    }

    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Stat { .. }
                | Self::List { .. }
                | Self::RealPath { .. }
                | Self::Search { .. }
                | Self::Read { .. }
        )
    }

    /// The path at which a later block would find content that nobody has reviewed.
    pub fn fills(&self) -> Option<&str> {
        match self {
            Self::Write { path, .. } | Self::Link { path, .. } | Self::Rename { to: path, .. } => {
                Some(path)
            }
            _ => None,
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum FileAnswer {
    Done,
    Entry(FileInfo),
    Entries(Found<FileInfo>),
    Path(String),
    Lines(Found<FoundLine>),
    Contents(Vec<u8>),
}

#[derive(Debug, Serialize)]
pub struct Found<T> {
    pub items: Vec<T>,
    /// Whether a limit was reached, or something could not be read.
    pub is_partial: bool,
}

#[derive(Debug, Serialize)]
pub struct FileInfo {
    /// From the directory that was listed, or else the entry's real path.
    pub path: String,
    /// `file`, `directory` or `other`. This and what follows are of a link's target, which is `other` if it has none.
    pub kind: &'static str,
    pub size: u64,
    pub mode: u32,
    pub modified: i64,
    /// The same for two names of one file.
    pub identity: (u64, u64),
    /// The text of a symbolic link.
    pub link: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct FoundLine {
    pub path: String,
    /// From 1.
    pub line: usize,
    pub text: String,
}
