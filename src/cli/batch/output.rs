//! Writes a batch's results in the order of its lines.
//!
//! A result that ends before an earlier one waits in a second file. So it takes no memory, and outlasts a kill.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

pub(super) struct Output {
    sink: Box<dyn Write + Send>,
    /// The numbers of the lines that have been read and whose results are not in `sink`.
    due: VecDeque<u64>,
    /// The last line whose result an earlier run left in `sink`.
    kept_through: u64,
    ahead: Ahead,
}

/// The results that wait.
pub(super) struct Ahead {
    pub file: File,
    /// `None` if no later run could use it.
    pub path: Option<PathBuf>,
    pub length: u64,
    /// The offset and length of each, by the number of its line.
    pub places: BTreeMap<u64, (u64, usize)>,
}

impl Ahead {
    pub fn add(&mut self, line: u64, result: &[u8]) -> io::Result<()> {
        self.file.write_all_at(result, self.length)?;
        self.places.insert(line, (self.length, result.len()));
        self.length += result.len() as u64;
        Ok(())
    }
}

impl Output {
    /// One that no later run can go on with.
    pub fn to_stream(sink: impl Write + Send + 'static) -> io::Result<Self> {
        let ahead = Ahead {
            file: tempfile::tempfile()?,
            path: None,
            length: 0,
            places: BTreeMap::new(),
        };
        Ok(Self::new(sink, 0, ahead))
    }

    pub fn new(sink: impl Write + Send + 'static, kept_through: u64, ahead: Ahead) -> Self {
        Self {
            sink: Box::new(sink),
            due: VecDeque::new(),
            kept_through,
            ahead,
        }
    }

    pub fn can_resume(&self) -> bool {
        self.ahead.path.is_some()
    }

    /// Takes note of the input's next line, and says whether it has yet to run.
    pub fn expect(&mut self, line: u64) -> io::Result<bool> {
        if line <= self.kept_through {
            return Ok(false);
        }
        let is_new = !self.ahead.places.contains_key(&line);
        self.due.push_back(line);
        self.catch_up()?;
        Ok(is_new)
    }

    pub fn add(&mut self, line: u64, result: &[u8]) -> io::Result<()> {
        if self.due.front() != Some(&line) {
            return self.ahead.add(line, result);
        }
        self.write(result)?;
        self.catch_up()
    }

    fn write(&mut self, result: &[u8]) -> io::Result<()> {
        self.sink.write_all(result)?;
        self.due.pop_front();
        self.sink.flush()
    }

    fn catch_up(&mut self) -> io::Result<()> {
        while let Some((&line, &(offset, length))) = self
            .due
            .front()
            .and_then(|it| self.ahead.places.get_key_value(it))
        {
            let mut result = vec![0; length];
            self.ahead.file.read_exact_at(&mut result, offset)?;
            self.write(&result)?;
            self.ahead.places.remove(&line);
        }
        // Now and then, since that takes the disk longer than a block does.
        if self.ahead.places.is_empty() && self.ahead.length > 1 << 20 {
            self.ahead.file.set_len(0)?;
            self.ahead.length = 0;
        }
        Ok(())
    }

    /// Removes the second file, unless results still wait in it.
    pub fn finish(&mut self) -> io::Result<()> {
        match &self.ahead.path {
            Some(path) if self.ahead.places.is_empty() => std::fs::remove_file(path),
            _ => Ok(()),
        }
    }
}
