//! Opens a batch's output file, and keeps the results that an earlier run left in it.

use std::{
    collections::BTreeMap,
    fs::{File, OpenOptions, TryLockError},
    io::{self, BufRead, BufReader, Seek},
    os::unix::fs::MetadataExt,
    path::Path,
};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use super::{
    input::{Line, Lines},
    output::{Ahead, Output},
};
use crate::Status;

/// How every result starts.
const OPENING: &[u8] = br#"{"line":"#;

#[derive(Deserialize)]
struct Earlier {
    line: u64,
    input_sha256: String,
    status: Status,
}

/// Whether a block ran to its end. The others get another turn in the next run.
pub(super) fn is_finished(status: Status) -> bool {
    !matches!(
        status,
        Status::Cancelled | Status::Denied | Status::Rejected | Status::Lost
    )
}

/// Calls `visit` with each whole result, its offset and its text. Returns their length, which leaves out a torn one.
fn scan(
    mut file: &File,
    mut visit: impl FnMut(Earlier, u64, &[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<u64> {
    file.rewind()?;
    let (mut reader, mut offset, mut text) = (BufReader::new(file), 0, Vec::new());
    while reader.read_until(b'\n', &mut text)? > 0 {
        if !text.ends_with(b"\n") && (text.starts_with(OPENING) || OPENING.starts_with(&text)) {
            break;
        }
        let Ok(earlier) = serde_json::from_slice(&text) else {
            bail!("it holds something other than a batch's results");
        };
        visit(earlier, offset, &text)?;
        offset += text.len() as u64;
        text.clear();
    }
    Ok(offset)
}

pub(super) fn open(path: &Path, input: &Path) -> anyhow::Result<Output> {
    if path.metadata().is_ok_and(|it| !it.is_file()) {
        return Ok(Output::to_stream(
            OpenOptions::new().write(true).open(path)?,
        )?);
    }
    let is_new = !path.exists();
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .open(path)?;
    ensure!(
        !matches!(file.try_lock(), Err(TryLockError::WouldBlock)),
        "another batch is writing it"
    );
    let (own, source) = (
        file.metadata()?,
        input.metadata().ok().filter(|it| it.is_file()),
    );
    ensure!(
        source
            .as_ref()
            .is_none_or(|it| (it.dev(), it.ino()) != (own.dev(), own.ino())),
        "it is the input"
    );
    let lines = || {
        ensure!(
            source.is_some(),
            "it has results already, and piped input cannot be compared with them"
        );
        Ok(Lines::open(input)?)
    };

    // Nothing is changed until all that is to be kept has been checked.
    let (mut kept_through, mut first_gap) = (0, None);
    let mut end = 0;
    if own.len() > 0 {
        let mut lines = lines()?.peekable();
        end = scan(&file, |result, offset, _| {
            // A line that has been blanked since has a result, but is not read.
            let is_due =
                |it: &io::Result<Line>| !it.as_ref().is_ok_and(|it| it.number > result.line);
            let line = lines.next_if(is_due).transpose()?;
            let is_same = line
                .is_some_and(|it| it.number == result.line && it.sha256() == result.input_sha256);
            if !is_finished(result.status) {
                first_gap.get_or_insert(offset);
            } else if !is_same {
                bail!(
                    "its result for line {} is of other input; remove it, or choose another file",
                    result.line
                );
            } else if first_gap.is_none() {
                kept_through = result.line;
            }
            Ok(())
        })?;
    }
    let beside = path.with_added_extension("ahead");
    if is_new {
        // Whoever removed the results wants them made afresh.
        _ = std::fs::remove_file(&beside);
    }
    let mut ahead =
        open_ahead(&beside, kept_through, lines).with_context(|| beside.display().to_string())?;
    if let Some(gap) = first_gap {
        scan(&file, |result, offset, text| {
            match offset > gap && is_finished(result.status) {
                true => Ok(ahead.add(result.line, text)?),
                false => Ok(()),
            }
        })?;
        ahead.file.sync_data()?;
    }
    file.set_len(first_gap.unwrap_or(end))?;
    Ok(Output::new(file, kept_through, ahead))
}

fn open_ahead(
    path: &Path,
    kept_through: u64,
    lines: impl Fn() -> anyhow::Result<Lines>,
) -> anyhow::Result<Ahead> {
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    let mut waiting = BTreeMap::new();
    let length = scan(&file, |result, offset, text| {
        if result.line > kept_through && is_finished(result.status) {
            waiting.insert(result.line, (result.input_sha256, (offset, text.len())));
        }
        Ok(())
    })?;
    let mut places = BTreeMap::new();
    if !waiting.is_empty() {
        for line in lines()? {
            let line = line?;
            let found = waiting
                .remove(&line.number)
                .filter(|(hash, _)| *hash == line.sha256());
            places.extend(found.map(|(_, place)| (line.number, place)));
        }
    }
    file.set_len(length)?;
    Ok(Ahead {
        file,
        path: Some(path.to_owned()),
        length,
        places,
    })
}
