//! One path's change as text, in the form that `git diff` has.

use std::{
    fmt::Write,
    io,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::Path,
    time::{Duration, Instant},
};

use cap_std::fs::Dir;
use rustix::fs::FileType;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::{changes::Edit, version::Version};

const CONTEXT_LINES: usize = 3;
/// A larger file is only named.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Once the diffs are this long together, further files are only named.
const MAX_TOTAL_BYTES: usize = 16 << 20;
/// After this time the diffs are still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Differ<'a> {
    original: &'a Dir,
    upper: &'a Dir,
    room: usize,
    deadline: Instant,
}

impl<'a> Differ<'a> {
    pub fn new(original: &'a Dir, upper: &'a Dir) -> Self {
        Self {
            original,
            upper,
            room: MAX_TOTAL_BYTES,
            deadline: Instant::now() + PATIENCE,
        }
    }

    /// The text, and whether it leaves content out.
    pub fn diff(&mut self, edit: &Edit) -> io::Result<(String, bool)> {
        match (edit.before.as_ref(), edit.after.as_ref()) {
            (Some(old), Some(new)) if old.kind() != new.kind() => {
                let (removal, addition) = (
                    self.section(&edit.path, Some(old), None)?,
                    self.section(&edit.path, None, Some(new))?,
                );
                Ok((removal.0 + &addition.0, removal.1 || addition.1))
            }
            (old, new) => self.section(&edit.path, old, new),
        }
    }

    fn section(
        &mut self,
        path: &Path,
        old: Option<&Version>,
        new: Option<&Version>,
    ) -> io::Result<(String, bool)> {
        let (a, b) = (quoted("a/", path), quoted("b/", path));
        // Programs that apply a diff pass over a line before its heading.
        let remark = match new.or(old).map(Version::kind) {
            Some(FileType::Directory) => "A directory:\n",
            Some(FileType::Symlink) => "A symbolic link:\n",
            _ => "",
        };
        let mut text = format!("{remark}diff --git {a} {b}\n") + &modes(old, new);
        let sides = [old, new].into_iter().flatten();
        let is_same = old
            .zip(new)
            .is_some_and(|(old, new)| old.sha256.is_some() && old.sha256 == new.sha256);
        if is_same || sides.clone().all(|it| it.is_dir() || it.stamp.size == 0) {
            return Ok((text, false));
        }
        let (a, b) = (
            old.map_or("/dev/null", |_| &a),
            new.map_or("/dev/null", |_| &b),
        );
        let fits = sides
            .clone()
            .all(|it| it.sha256.is_some() && it.stamp.size <= MAX_FILE_BYTES);
        let mut sort = "Large files";
        if fits && self.room > 0 {
            let (before, after) = (
                content(self.original, path, old)?,
                content(self.upper, path, new)?,
            );
            if !before.contains(&0) && !after.contains(&0) {
                // A name with a space ends at a tab, for `patch`.
                let tab = |name: &str| if name.contains(' ') { "\t" } else { "" };
                let _ = writeln!(text, "--- {a}{}\n+++ {b}{}", tab(a), tab(b));
                write_hunks(&mut text, &before, &after, self.deadline);
                self.room = self.room.saturating_sub(text.len());
                return Ok((text, false));
            }
            sort = "Binary files";
        }
        let _ = writeln!(text, "{sort} {a} and {b} differ");
        for (side, version) in [("old", old), ("new", new)] {
            if let Some(Version { stamp, sha256, .. }) = version {
                let hash = sha256.as_ref().map(|it| format!(", sha256 {it}"));
                let _ = writeln!(
                    text,
                    "{side}: {} bytes{}",
                    stamp.size,
                    hash.unwrap_or_default()
                );
            }
        }
        Ok((text, true))
    }
}

fn content(root: &Dir, path: &Path, version: Option<&Version>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    version.map_or(Ok(()), |it| it.write_to(root, path, &mut bytes))?;
    Ok(bytes)
}

fn modes(old: Option<&Version>, new: Option<&Version>) -> String {
    let mode = |it: &Version| {
        if it.kind().is_symlink() {
            0o120_000
        } else {
            it.mode
        }
    };
    match (old.map(mode), new.map(mode)) {
        (None, Some(new)) => format!("new file mode {new:06o}\n"),
        (Some(old), None) => format!("deleted file mode {old:06o}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old:06o}\nnew mode {new:06o}\n"),
        _ => String::new(),
    }
}

/// A name that could pass for more than one, or for a line of its own, is quoted as git does it.
fn quoted(prefix: &str, path: &Path) -> String {
    let is_plain = |c: char| !c.is_control() && c != '"' && c != '\\';
    if let Some(name) = path.to_str().filter(|it| it.chars().all(is_plain)) {
        return format!("{prefix}{name}");
    }
    let escaped = path
        .as_os_str()
        .as_bytes()
        .iter()
        .map(|&byte| match byte.into() {
            c if byte.is_ascii() && is_plain(c) => c.to_string(),
            _ => format!("\\{byte:03o}"),
        });
    format!("\"{prefix}{}\"", escaped.collect::<String>())
}

fn write_hunks(text: &mut String, before: &[u8], after: &[u8], deadline: Instant) {
    let [old, new] = [before, after].map(|it| {
        it.split_inclusive(|&byte| byte == b'\n')
            .collect::<Vec<_>>()
    });
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let (mut old_end, mut new_end) = (0, 0);
    for hunk in group_diff_ops(steps, CONTEXT_LINES) {
        // What lies between two hunks is the same on both sides.
        let skipped = hunk
            .first()
            .filter(|it| it.tag() == DiffTag::Equal)
            .map_or(0, |it| it.old_range().start - old_end);
        let span = |end: &mut usize, range: fn(&DiffOp) -> Range<usize>| {
            let (start, count) = (*end + skipped, hunk.iter().map(|it| range(it).len()).sum());
            *end = start + count;
            match count {
                0 => format!("{start},0"),
                1 => format!("{}", start + 1),
                _ => format!("{},{count}", start + 1),
            }
        };
        let _ = writeln!(
            text,
            "@@ -{} +{} @@",
            span(&mut old_end, DiffOp::old_range),
            span(&mut new_end, DiffOp::new_range)
        );
        for step in &hunk {
            if step.tag() == DiffTag::Equal {
                write_lines(text, ' ', &old[step.old_range()]);
            } else {
                write_lines(text, '-', &old[step.old_range()]);
                write_lines(text, '+', &new[step.new_range()]);
            }
        }
    }
}

/// A stray byte must not be a way to keep a script from being shown, so it is spelt out.
fn write_lines(text: &mut String, mark: char, lines: &[&[u8]]) {
    for line in lines {
        text.push(mark);
        for chunk in line.utf8_chunks() {
            text.push_str(chunk.valid());
            for byte in chunk.invalid() {
                let _ = write!(text, "⟨0x{byte:02X}⟩");
            }
        }
        if !line.ends_with(b"\n") {
            text.push_str("\n\\ No newline at end of file\n");
        }
    }
}
