//! The pages of one file that are mapped anywhere in a session, and how they are kept in step with the file.
//!
//! Reads and writes of the file pass through here, so guests always see one content. The disk catches up when pages
//! are written back. Guests write to their memory unseen, so a changed page is found by its digest; comparing with the
//! disk instead would undo whatever the host has written there meanwhile.

use std::{
    collections::BTreeMap,
    fs,
    hash::{BuildHasher, RandomState},
    io,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;

use super::pages::{PAGE, Pages};
use crate::{Charge, Errno, services::Services};

/// The most pages that are held in a buffer, or handled in one turn.
pub const STEP: u64 = 64;

static ZEROS: [u8; PAGE as usize] = [0; _];
const DIGEST_OF_ZEROS: u64 = 0;

/// The key is secret, so a guest cannot choose a change that goes unnoticed.
fn digest(page: &[u8]) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    if page == ZEROS {
        DIGEST_OF_ZEROS
    } else {
        KEY.hash_one(page) | 1
    }
}

/// `range` in parts of at most [`STEP`].
pub fn steps(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range
        .step_by(STEP as usize)
        .map(move |start| start..end.min(start + STEP))
}

/// The longest ranges that hold only these pages, which are in order.
fn runs(pages: impl Iterator<Item = u64>) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for page in pages {
        match runs.last_mut() {
            Some(run) if run.end == page => run.end += 1,
            _ => runs.push(page..page + 1),
        }
    }
    runs
}

#[derive(Clone, Copy, Default)]
struct Page {
    mappings: u32,
    /// How many of those are writable. With none, the page has nothing that the file lacks.
    writers: u32,
    /// The digest that it had when it last agreed with the file, or `None` if it must be written back in any case.
    agreed: Option<u64>,
}

/// A file's size, and the time of its last change.
type Version = (u64, i64, i64);

fn version(file: &fs::File) -> Option<Version> {
    (file.metadata().ok()).map(|it| (it.len(), it.ctime(), it.ctime_nsec()))
}

pub struct Backing {
    /// Each page is at the offset that it has in the file.
    pub(super) memory: Pages,
    pub(super) services: Arc<Services>,
    state: Mutex<State>,
}

struct State {
    pages: BTreeMap<u64, Page>,
    charge: Charge,
    /// That of the file at the end of the last block.
    version: Option<Version>,
}

impl Backing {
    pub fn new(services: &Arc<Services>) -> Result<Self, Errno> {
        Ok(Self {
            memory: Pages::new(services)?,
            services: services.clone(),
            state: Mutex::new(State {
                pages: BTreeMap::new(),
                charge: services.memory.charge(),
                version: None,
            }),
        })
    }

    /// Counts one more mapping of a step's pages, and has `fill` give those that are new their content.
    fn hold_with(
        &self,
        range: Range<u64>,
        is_writable: bool,
        fill: impl Fn(Range<u64>) -> Result<Vec<Option<u64>>, Errno>,
    ) -> Result<(), Errno> {
        let state = &mut *self.state.lock();
        let new = runs(range.clone().filter(|it| !state.pages.contains_key(it)));
        let (held, count) = (
            state.pages.len() as u64,
            new.iter().map(|it| it.end - it.start).sum::<u64>(),
        );
        if !state.charge.raise_to((held + count) * PAGE) {
            return Err(Errno::NOMEM);
        }
        let filled = new.iter().map(|run| {
            self.memory
                .allocate(run.clone())
                .and_then(|()| fill(run.clone()))
        });
        let digests = filled.collect::<Result<Vec<_>, _>>().inspect_err(|_| {
            new.iter().for_each(|run| _ = self.memory.free(run.clone()));
            state.charge.lower_to(held * PAGE);
        })?;
        for (index, agreed) in new.into_iter().flatten().zip(digests.into_iter().flatten()) {
            state.pages.entry(index).or_default().agreed = agreed;
        }
        for (_, page) in state.pages.range_mut(range) {
            page.mappings += 1;
            page.writers += u32::from(is_writable);
        }
        Ok(())
    }

    /// Counts one more mapping of a step's pages. Those that are new come from `file`, or are zero.
    pub(super) fn hold(
        &self,
        range: Range<u64>,
        is_writable: bool,
        file: Option<&fs::File>,
    ) -> Result<(), Errno> {
        self.hold_with(range, is_writable, |run| {
            let Some(file) = file else {
                return Ok(run.map(|_| None).collect());
            };
            let content = read_padded(file, &run)?;
            self.put_unless_zero(run.start, &content)?;
            Ok(content
                .chunks(ZEROS.len())
                .map(|page| Some(digest(page)))
                .collect())
        })
    }

    /// As [`Backing::hold`], in a forked session. The new pages are as they are in `original`.
    pub(super) fn hold_copy(
        &self,
        range: Range<u64>,
        is_writable: bool,
        original: &Self,
    ) -> Result<(), Errno> {
        self.hold_with(range, is_writable, |run| {
            self.put_unless_zero(run.start, &original.memory.content(&run)?)?;
            Ok(original
                .state
                .lock()
                .pages
                .range(run)
                .map(|(_, page)| page.agreed)
                .collect())
        })
    }

    /// Leaves new pages untouched if it can, which makes writing a sparse file back cheap.
    fn put_unless_zero(&self, first: u64, content: &[u8]) -> io::Result<()> {
        if content.chunks(ZEROS.len()).all(|page| page == ZEROS) {
            return Ok(());
        }
        self.memory.file.write_all_at(content, first * PAGE)
    }

    /// Counts one mapping fewer, and frees the pages that have none left.
    pub(super) fn release(&self, range: Range<u64>, is_writable: bool) {
        let state = &mut *self.state.lock();
        let unused = state.pages.extract_if(range, |_, page| {
            page.mappings -= 1;
            page.writers -= u32::from(is_writable);
            page.mappings == 0
        });
        for run in runs(unused.map(|(index, _)| index)) {
            // Linux refuses only if the file is sealed against writes.
            _ = self.memory.free(run);
        }
        state.charge.lower_to(state.pages.len() as u64 * PAGE);
    }

    /// Writes those of a step's pages that have changed to `file`, and calls `changed` if there are any.
    pub(super) fn write_back(
        &self,
        range: Range<u64>,
        file: &fs::File,
        changed: impl FnOnce(),
    ) -> Result<(), Unwritten> {
        let pages = &mut self.state.lock().pages;
        let were_zero = || {
            pages
                .range(range.clone())
                .all(|(_, it)| it.agreed == Some(DIGEST_OF_ZEROS))
        };
        if were_zero() && self.memory.are_untouched(&range) {
            return Ok(());
        }
        let content = self.memory.content(&range)?;
        let digests: Vec<_> = content.chunks(ZEROS.len()).map(digest).collect();
        let place = |index: u64| (index - range.start) as usize;
        let differing = pages
            .range(range.clone())
            .filter(|&(&index, it)| it.agreed != Some(digests[place(index)]));
        let differing = runs(differing.map(|(&index, _)| index));
        let Some(last) = differing.last().map(|run| run.end - 1) else {
            return Ok(());
        };
        changed();
        let size = file.metadata()?.len();
        for run in differing {
            // As on Linux, the rest of a file's last page is not a part of it.
            let length = size.min(run.end * PAGE).saturating_sub(run.start * PAGE);
            file.write_all_at(
                &content[place(run.start) * ZEROS.len()..][..length as usize],
                run.start * PAGE,
            )?;
            for (&index, page) in pages
                .range_mut(run)
                .filter(|&(index, _)| index * PAGE < size)
            {
                page.agreed = Some(digests[place(index)]);
            }
        }
        if last * PAGE < size {
            Ok(())
        } else {
            Err(Unwritten::BeyondTheEnd)
        }
    }

    /// Calls `visit` for each run of chosen pages among `length` bytes, with its offset and its place in those.
    fn visit_bytes(
        &self,
        (offset, length): (u64, usize),
        mut is_chosen: impl FnMut(&mut Page) -> bool,
        mut visit: impl FnMut(u64, Range<usize>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (pages, end) = (&mut self.state.lock().pages, offset + length as u64);
        let among = pages.range_mut(offset / PAGE..end.div_ceil(PAGE));
        let chosen =
            among.filter_map(|(&index, page)| (length > 0 && is_chosen(page)).then_some(index));
        runs(chosen).into_iter().try_for_each(|run| {
            let (start, end) = (offset.max(run.start * PAGE), end.min(run.end * PAGE));
            visit(start, (start - offset) as usize..(end - offset) as usize)
        })
    }

    /// Corrects what was just read from the file at `offset`.
    pub fn after_read(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.visit_bytes(
            (offset, bytes.len()),
            |page| page.writers > 0,
            |at, part| self.memory.file.read_exact_at(&mut bytes[part], at),
        )
    }

    /// Repeats what was just written to the file at `offset`.
    pub fn after_write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.visit_bytes(
            (offset, bytes.len()),
            |page| {
                page.agreed = None;
                true
            },
            |at, part| self.memory.file.write_all_at(&bytes[part], at),
        )
    }

    /// Clears what was just cut off the file.
    pub fn after_shortening(&self, size: u64) -> io::Result<()> {
        self.after_write(
            &ZEROS[..(size.next_multiple_of(PAGE) - size) as usize],
            size,
        )?;
        let pages = &mut self.state.lock().pages;
        for (&index, page) in pages.range_mut(size.div_ceil(PAGE)..) {
            self.memory.file.write_all_at(&ZEROS, index * PAGE)?;
            page.agreed = Some(DIGEST_OF_ZEROS);
        }
        Ok(())
    }

    pub(super) fn remember_file(&self, file: Option<&fs::File>) {
        self.state.lock().version = file.and_then(version);
    }

    /// Reads the file again if it has changed since [`Backing::remember_file`]. A page that could not be written back
    /// keeps what guests wrote.
    pub(super) fn catch_up(&self, file: Option<&fs::File>) {
        let (state, Some(file)) = (&mut *self.state.lock(), file) else {
            return;
        };
        if state
            .version
            .take()
            .is_none_or(|it| Some(it) == version(file))
        {
            return;
        }
        let result = runs(state.pages.keys().copied())
            .into_iter()
            .flat_map(steps)
            .try_for_each(|range| {
                let (ours, theirs) = (self.memory.content(&range)?, read_padded(file, &range)?);
                let contents = ours.chunks(ZEROS.len()).zip(theirs.chunks(ZEROS.len()));
                for ((&index, page), (ours, theirs)) in state.pages.range_mut(range).zip(contents) {
                    if ours != theirs && (page.writers == 0 || page.agreed == Some(digest(ours))) {
                        self.memory.file.write_all_at(theirs, index * PAGE)?;
                        page.agreed = Some(digest(theirs));
                    }
                }
                io::Result::Ok(())
            });
        if let Err(error) = result {
            let errno = Errno::from(error);
            self.services.advise(format!(
                "A mapped file has changed and cannot be read again ({errno}); map it anew."
            ));
        }
    }
}

/// Why changed pages did not reach their file.
pub enum Unwritten {
    Refused(Errno),
    BeyondTheEnd,
}

impl From<io::Error> for Unwritten {
    fn from(error: io::Error) -> Self {
        Self::Refused(error.into())
    }
}

/// Pages of a file, with zeros for whatever lies beyond its end.
fn read_padded(file: &fs::File, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let (mut content, mut done) = (vec![0; ((range.end - range.start) * PAGE) as usize], 0);
    while done < content.len() {
        match file.read_at(&mut content[done..], range.start * PAGE + done as u64)? {
            0 => break,
            count => done += count,
        }
    }
    Ok(content)
}
