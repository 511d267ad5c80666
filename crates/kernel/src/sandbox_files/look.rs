//! The host's listings and searches of a sandbox's files.

use std::io;

use fumehood_types::{
    file_call::{FileInfo, Found, FoundLine},
    filename::{decode, encode},
    text::shorten,
};
use memchr::memmem::Finder;

use super::SandboxFiles;
use crate::{
    Errno,
    abi::mode,
    tree::{Intent, MAX_LINKS, Node, WORKSPACE, joined, names, parent_of},
};

const MAX_ENTRIES: usize = 100_000;
/// A block can make very long paths, so their number is not bound enough.
const MAX_LISTED_BYTES: usize = 32 << 20;
const MAX_SEARCHED_FILE_BYTES: u64 = 64 << 20;
const MAX_SEARCHED_BYTES: usize = 1 << 30;
const MAX_LINES: usize = 10_000;
const MAX_LINE_BYTES: usize = 2048;
/// They have no files of anyone's, so a walk from above passes them by.
const MADE_UP: [&[u8]; 3] = [b"/proc", b"/dev", b"/sys"];

impl SandboxFiles {
    pub(super) fn stat(&mut self, path: &[u8]) -> io::Result<FileInfo> {
        let node = self.node(path, false, Intent::Look)?;
        self.describe(&node, &node.path)
    }

    fn describe(&mut self, node: &Node, name: &[u8]) -> io::Result<FileInfo> {
        let (mut stat, link) = (node.existing()?, self.link_text(node));
        if link.is_some() {
            let target = self.node(&node.path, true, Intent::Look);
            stat = target.ok().and_then(|it| it.stat).unwrap_or(stat);
        }
        Ok(FileInfo {
            path: encode(name),
            kind: match stat.kind() {
                mode::FILE => "file",
                mode::DIRECTORY => "directory",
                _ => "other",
            },
            size: stat.size,
            mode: stat.mode & !mode::TYPE,
            modified: stat.modified.seconds,
            identity: self.caller().tree.shown_id(stat.id),
            link: link.as_deref().map(encode),
        })
    }

    fn link_text(&mut self, node: &Node) -> Option<Vec<u8>> {
        let caller = self.caller();
        caller.tree.link_text(&caller.view(), node).ok()
    }

    /// At most `limit` of them, sorted.
    pub(super) fn names_in(&mut self, directory: &[u8], limit: usize) -> io::Result<Vec<Vec<u8>>> {
        let node = self.node(directory, true, Intent::Look)?;
        match node.existing()? {
            stat if !stat.is_directory() => return Err(Errno::NOTDIR.into()),
            stat if !stat.allows(mode::READ) => return Err(Errno::ACCES.into()),
            _ => {}
        }
        let caller = self.caller();
        let entries = caller.tree.list(&caller.view(), &node.path)?.take(limit);
        let mut names = (entries.map(|it| Ok(it?.name))).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    pub(super) fn list(&mut self, path: &[u8], recursive: bool) -> io::Result<Found<FileInfo>> {
        let top = self.node(path, true, Intent::Look)?.path;
        let start = joined(&top, b"").len();
        let mut found = Found {
            items: Vec::new(),
            is_partial: false,
        };
        let (mut waiting, mut bytes) = (vec![top.clone()], 0);
        while let Some(directory) = waiting.pop() {
            let names = match self.names_in(&directory, MAX_ENTRIES + 1) {
                Err(error) if directory == top => return Err(error),
                names => names
                    .inspect_err(|_| found.is_partial = true)
                    .unwrap_or_default(),
            };
            for path in names.iter().map(|name| joined(&directory, name)) {
                if found.items.len() == MAX_ENTRIES || bytes > MAX_LISTED_BYTES {
                    return Ok(Found {
                        is_partial: true,
                        ..found
                    });
                }
                let node = self.node(&path, false, Intent::Look);
                let Ok(entry) = node.and_then(|node| self.describe(&node, &path[start..])) else {
                    found.is_partial = true;
                    continue;
                };
                bytes += path.len() + entry.link.as_ref().map_or(0, String::len);
                if recursive
                    && entry.kind == "directory"
                    && entry.link.is_none()
                    && !MADE_UP.contains(&&path[..])
                {
                    waiting.push(path);
                }
                found.items.push(entry);
            }
        }
        Ok(found)
    }

    pub(super) fn real_path(&mut self, path: &[u8]) -> io::Result<String> {
        let mut real = if path.starts_with(b"/") {
            b"/"
        } else {
            WORKSPACE
        }
        .to_vec();
        let (mut pending, mut links) = (Vec::from_iter(names(path).rev().map(<[u8]>::to_vec)), 0);
        while let Some(name) = pending.pop() {
            let next = match &name[..] {
                b"." => continue,
                b".." => parent_of(&real).to_vec(),
                name => joined(&real, name),
            };
            let node = self.resolve(&next, false, Intent::Look);
            match node.ok().and_then(|node| self.link_text(&node)) {
                None => real = next,
                Some(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
                Some(target) => {
                    links += 1;
                    real.truncate(if target.starts_with(b"/") {
                        1
                    } else {
                        real.len()
                    });
                    pending.extend(names(&target).rev().map(<[u8]>::to_vec));
                }
            }
        }
        Ok(encode(&real))
    }

    pub(super) fn search(
        &mut self,
        top: &[u8],
        files: Vec<String>,
        text: &str,
        limit: usize,
    ) -> Found<FoundLine> {
        let mut found = Found {
            items: Vec::new(),
            is_partial: false,
        };
        let (finder, mut searched) = (Finder::new(text), 0);
        for name in files {
            let Ok(contents) =
                self.read_whole(&joined(top, &decode(&name)), MAX_SEARCHED_FILE_BYTES)
            else {
                found.is_partial = true;
                continue;
            };
            searched += contents.len();
            if searched > MAX_SEARCHED_BYTES {
                return Found {
                    is_partial: true,
                    ..found
                };
            }
            if finder.find(&contents).is_none() || contents.contains(&0) {
                continue;
            }
            let lines = contents.split_inclusive(|&byte| byte == b'\n').zip(1..);
            for (text, line) in lines.filter(|(text, _)| finder.find(text).is_some()) {
                if found.items.len() == limit.min(MAX_LINES) {
                    return Found {
                        is_partial: true,
                        ..found
                    };
                }
                let text = String::from_utf8_lossy(text);
                let text =
                    shorten(text.trim_end_matches(['\r', '\n']), MAX_LINE_BYTES).into_owned();
                found.items.push(FoundLine {
                    path: name.clone(),
                    line,
                    text,
                });
            }
        }
        found
    }
}
