//! Reads a directory of installed Python packages. Nothing in it is run, and no link in it is followed.

use std::{
    fs,
    io::{self, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use fumehood_types::offload;
use sha2::{Digest, Sha256};

const MAX_ENTRIES: usize = 200_000;
const MAX_BYTES: u64 = 1 << 30;

/// What a directory held at one moment.
pub(crate) struct Listing {
    root: PathBuf,
    /// Parents come before their children.
    pub entries: Vec<Entry>,
    /// Changes with any entry's name, size, mode or modification time.
    pub stamp: String,
}

pub(crate) struct Entry {
    /// From the top of the directory.
    pub path: PathBuf,
    pub metadata: fs::Metadata,
}

impl Listing {
    /// Leaves out bytecode, special files, and hidden names at the top.
    pub fn of(root: &Path) -> io::Result<Self> {
        let (mut entries, mut pending, mut bytes) = (Vec::new(), vec![PathBuf::new()], 0);
        while let Some(parent) = pending.pop() {
            for entry in root.join(&parent).read_dir()? {
                let entry = entry?;
                let path = parent.join(entry.file_name());
                if path.ends_with("__pycache__") || path.as_os_str().as_bytes().starts_with(b".") {
                    continue;
                }
                let metadata = entry.metadata()?;
                if metadata.is_dir() {
                    pending.push(path.clone());
                } else if metadata.is_file() || metadata.is_symlink() {
                    bytes += metadata.len();
                } else {
                    continue;
                }
                entries.push(Entry { path, metadata });
                if entries.len() > MAX_ENTRIES || bytes > MAX_BYTES {
                    let why = "it is larger than the limit of 200,000 files or 1 GiB";
                    return Err(io::Error::other(why));
                }
            }
        }
        entries.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        let mut stamp = Sha256::new();
        for Entry { path, metadata: it } in &entries {
            stamp.update(path.as_os_str().as_bytes());
            let changing = [it.size().cast_signed(), it.mtime(), it.mtime_nsec()];
            for number in [0, it.mode().into()].iter().chain(&changing) {
                stamp.update(number.to_le_bytes());
            }
        }
        Ok(Self {
            root: root.to_owned(),
            entries,
            stamp: crate::digest::sha256(&stamp.finalize()),
        })
    }

    /// A file's bytes or a link's target; nothing for a directory.
    pub fn content(&self, entry: &Entry) -> io::Result<Vec<u8>> {
        let (path, mut content) = (self.root.join(&entry.path), Vec::new());
        if entry.metadata.is_symlink() {
            content.extend(path.read_link()?.as_os_str().as_bytes());
        } else if entry.metadata.is_file() {
            let no_link = rustix::fs::OFlags::NOFOLLOW.bits().cast_signed();
            let file = (fs::File::options().read(true).custom_flags(no_link)).open(path)?;
            file.take(entry.metadata.len()).read_to_end(&mut content)?;
        }
        Ok(content)
    }
}

/// A Python script of `bin`, without the first line, in which pip names the interpreter that ran it.
pub(crate) fn script_body(script: &[u8]) -> Option<&[u8]> {
    let end = script.iter().position(|&byte| byte == b'\n')?;
    let (line, body) = script.split_at(end);
    // For a long path pip writes a shell line, then a string that the shell takes for a command.
    let is_python = line.windows(6).any(|it| it == b"python") || body.starts_with(b"\n'''exec'");
    (line.starts_with(b"#!") && is_python).then_some(body)
}

pub(super) async fn describe(directory: PathBuf) -> String {
    let list = move || {
        let entries = directory.read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            Some(name.strip_suffix(".dist-info")?.replacen('-', " ", 1))
        });
        names.collect::<Vec<_>>()
    };
    let mut names = offload(list).await.unwrap_or_default();
    names.sort();
    if names.is_empty() {
        return "The operator has installed further Python modules.".into();
    }
    format!("These Python packages are installed: {}.", names.join(", "))
}
