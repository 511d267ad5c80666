//! The line discipline: what happens to bytes on their way between a terminal's keyboard, its programs and its screen.

use std::collections::VecDeque;

use crate::{
    Errno,
    abi::{signal, terminal::*},
};

/// How much may wait to be read in each direction.
pub const CAPACITY: usize = 64 << 10;
/// As on Linux, what is typed beyond this in one line is dropped.
const MAX_LINE: usize = 4095;
/// The most that one byte of output becomes.
const MAX_EXPANSION: usize = 2;
const DELETE: u8 = 0x7f;

#[derive(Clone)]
pub struct Discipline {
    settings: Termios,
    /// What programs can read.
    input: VecDeque<u8>,
    /// In canonical mode, the lengths of the lines in `input`. An empty one is an end of file.
    lines: VecDeque<u16>,
    /// The line that is being typed.
    line: Vec<u8>,
    /// The next key has no special meaning.
    is_escaped: bool,
    /// What the screen has yet to show.
    pub output: VecDeque<u8>,
    /// Programs' output is held up, as by Ctrl-S.
    pub is_paused: bool,
}

const fn control(letter: u8) -> u8 {
    letter & 0x1f
}

impl Default for Discipline {
    fn default() -> Self {
        use LocalModes as L;
        let mut characters = [0; _];
        (characters[VERASE], characters[VMIN]) = (DELETE, 1);
        let keys = [
            VINTR, VQUIT, VKILL, VEOF, VSTART, VSTOP, VSUSP, VREPRINT, VDISCARD, VWERASE, VLNEXT,
        ];
        for (index, letter) in keys.into_iter().zip(*b"C\\UDQSZROWV") {
            characters[index] = control(letter);
        }
        let echoes = L::ECHO | L::ECHOE | L::ECHOK | L::ECHOCTL | L::ECHOKE;
        Self {
            settings: Termios {
                input: (InputModes::ICRNL | InputModes::IXON).bits(),
                output: (OutputModes::OPOST | OutputModes::ONLCR).bits(),
                control: B38400 | CS8 | CREAD,
                local: (L::ISIG | L::ICANON | L::IEXTEN | echoes).bits(),
                discipline: 0,
                characters,
            },
            input: VecDeque::new(),
            lines: VecDeque::new(),
            line: Vec::new(),
            is_escaped: false,
            output: VecDeque::new(),
            is_paused: false,
        }
    }
}

/// Moves as many bytes as fit, and no more than `most`.
pub fn take(from: &mut VecDeque<u8>, into: &mut [u8], most: usize) -> usize {
    let count = into.len().min(from.len()).min(most);
    into.iter_mut()
        .zip(from.drain(..count))
        .for_each(|(slot, byte)| *slot = byte);
    count
}

impl Discipline {
    pub fn settings(&self) -> Termios {
        self.settings
    }

    pub fn set_settings(&mut self, settings: Termios) {
        let was_canonical = self.is_canonical();
        self.settings = settings;
        if self.is_canonical() != was_canonical {
            self.input.extend(self.line.drain(..));
            self.lines.clear();
            let mut left = if was_canonical { 0 } else { self.input.len() };
            while left > 0 {
                self.lines.push_back(left.min(MAX_LINE) as u16);
                left = left.saturating_sub(MAX_LINE);
            }
        }
        self.is_paused &= self.has_input_mode(InputModes::IXON);
    }

    fn has(&self, modes: LocalModes) -> bool {
        LocalModes::from_bits_retain(self.settings.local).contains(modes)
    }

    fn has_input_mode(&self, modes: InputModes) -> bool {
        InputModes::from_bits_retain(self.settings.input).contains(modes)
    }

    pub fn is_canonical(&self) -> bool {
        self.has(LocalModes::ICANON)
    }

    /// Whether `key` is the special character at `index`. A character of 0 is turned off.
    fn is(&self, key: u8, index: usize) -> bool {
        key != 0 && self.settings.characters[index] == key
    }

    pub fn discard_input(&mut self) {
        self.input.clear();
        self.lines.clear();
        self.line.clear();
    }

    pub fn unread(&self) -> usize {
        self.input.len()
    }

    pub fn takes_keys(&self) -> bool {
        self.input.len() + self.lines.len() + MAX_LINE + 1 < CAPACITY
    }

    pub fn takes_output(&self) -> bool {
        !self.is_paused && self.output.len() + MAX_EXPANSION <= CAPACITY
    }

    /// Whether a read that wants `wanted` bytes has something to return.
    pub fn has_input(&self, wanted: usize) -> bool {
        let [time, least] = [VTIME, VMIN].map(|index| self.settings.characters[index]);
        match (self.is_canonical(), time) {
            (true, _) => !self.lines.is_empty(),
            (false, 0) => self.input.len() >= usize::from(least).min(wanted).max(1),
            (false, _) => !self.input.is_empty(),
        }
    }

    /// A program's read, which gets at most one line in canonical mode.
    pub fn read(&mut self, into: &mut [u8]) -> Result<usize, Errno> {
        if !self.has_input(into.len()) {
            return Err(Errno::AGAIN);
        }
        let Some(line) = self.lines.pop_front() else {
            return Ok(take(&mut self.input, into, usize::MAX));
        };
        let count = take(&mut self.input, into, line.into());
        if count < line.into() {
            self.lines.push_front(line - count as u16);
        }
        Ok(count)
    }

    /// A program's write, of as many bytes as fit.
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        let mut count = 0;
        while count < bytes.len() && self.takes_output() {
            self.show(&bytes[count..=count]);
            count += 1;
        }
        count
    }

    /// Puts bytes on the screen, or drops them if that is full.
    fn show(&mut self, bytes: &[u8]) {
        let modes = OutputModes::from_bits_retain(self.settings.output);
        let has = |mode| modes.contains(OutputModes::OPOST | mode);
        for byte in bytes {
            let shown: &[u8] = match byte {
                b'\n' if has(OutputModes::ONLCR) => b"\r\n",
                b'\r' if has(OutputModes::OCRNL) => b"\n",
                _ => std::slice::from_ref(byte),
            };
            if self.output.len() + shown.len() <= CAPACITY {
                self.output.extend(shown);
            }
        }
    }

    fn is_spelled_out(&self, key: u8) -> bool {
        self.has(LocalModes::ECHOCTL) && key.is_ascii_control() && key != b'\t'
    }

    fn echo(&mut self, key: u8) {
        if !self.has(LocalModes::ECHO) {
        } else if self.is_spelled_out(key) {
            self.show(&[b'^', key ^ 0x40]);
        } else {
            self.show(&[key]);
        }
    }

    /// Takes one key, and returns the signal that it sends.
    pub fn press(&mut self, mut key: u8) -> Option<u8> {
        if self.has_input_mode(InputModes::ISTRIP) {
            key &= 0x7f;
        }
        if std::mem::take(&mut self.is_escaped) && self.is_canonical() {
            self.add_to_line(key);
            return None;
        }
        if self.has_input_mode(InputModes::IXON) {
            if self.is(key, VSTART) || self.is(key, VSTOP) {
                self.is_paused = !self.is(key, VSTART);
                return None;
            }
            self.is_paused &= !self.has_input_mode(InputModes::IXANY);
        }
        let signals = [
            (VINTR, signal::INT),
            (VQUIT, signal::QUIT),
            (VSUSP, signal::TSTP),
        ];
        let sent = signals
            .into_iter()
            .find(|it| self.has(LocalModes::ISIG) && self.is(key, it.0));
        if let Some((_, number)) = sent {
            if !self.has(LocalModes::NOFLSH) {
                self.discard_input();
            }
            self.is_paused = false;
            self.echo(key);
            return Some(number);
        }
        let is_return = key == b'\r';
        match key {
            b'\r' if self.has_input_mode(InputModes::IGNCR) => return None,
            b'\r' if self.has_input_mode(InputModes::ICRNL) => key = b'\n',
            b'\n' if self.has_input_mode(InputModes::INLCR) => key = b'\r',
            _ => {}
        }
        if self.is_canonical() {
            self.edit(key);
        } else {
            self.input.push_back(key);
            match key {
                b'\n' if is_return && self.has(LocalModes::ECHO) => self.show(b"\n"),
                _ => self.echo(key),
            }
        }
        None
    }

    fn edit(&mut self, key: u8) {
        let is_extended = self.has(LocalModes::IEXTEN);
        if self.is(key, VERASE) {
            self.erase();
        } else if self.is(key, VKILL) {
            self.erase_while(|_| true);
        } else if is_extended && self.is(key, VWERASE) {
            let is_in_word =
                |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
            self.erase_while(|byte| !is_in_word(byte));
            self.erase_while(is_in_word);
        } else if is_extended && self.is(key, VLNEXT) {
            self.is_escaped = true;
        } else if self.is(key, VEOF) {
            self.end_line();
        } else if key == b'\n' {
            if self.has(LocalModes::ECHO) || self.has(LocalModes::ECHONL) {
                self.show(b"\n");
            }
            self.line.push(key);
            self.end_line();
        } else if self.is(key, VEOL) || is_extended && self.is(key, VEOL2) {
            self.echo(key);
            self.line.push(key);
            self.end_line();
        } else {
            self.add_to_line(key);
        }
    }

    fn add_to_line(&mut self, key: u8) {
        self.echo(key);
        if self.line.len() < MAX_LINE {
            self.line.push(key);
        }
    }

    fn end_line(&mut self) {
        self.lines.push_back(self.line.len() as u16);
        self.input.extend(self.line.drain(..));
    }

    /// Takes the last character off the line, and off the screen.
    fn erase(&mut self) {
        let is_utf8 = self.has_input_mode(InputModes::IUTF8);
        while self
            .line
            .pop_if(|byte| is_utf8 && *byte & 0xc0 == 0x80)
            .is_some()
        {}
        match self.line.pop() {
            Some(key) if self.has(LocalModes::ECHO | LocalModes::ECHOE) => {
                for _ in 0..=u8::from(self.is_spelled_out(key)) {
                    self.show(b"\x08 \x08");
                }
            }
            Some(_) => self.echo(self.settings.characters[VERASE]),
            None => {}
        }
    }

    fn erase_while(&mut self, is_chosen: impl Fn(u8) -> bool) {
        while self.line.last().is_some_and(|&byte| is_chosen(byte)) {
            self.erase();
        }
    }
}
