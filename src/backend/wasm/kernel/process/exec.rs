//! Running a file. An executable is a script, or a short file that names one of our own programs:
//! nothing that a guest writes is ever compiled.

use std::sync::Arc;

use super::{Pid, Process, Thread, Tid};
use crate::backend::wasm::kernel::{
    Answer, Caller, Effect, Kernel, Stop,
    abi::{Errno, flag::AT_FDCWD, mode},
    fs::Intent,
    memory::{Charge, Memory},
};

/// Followed by a program's name and a newline.
const PROGRAM_MAGIC: &[u8] = b"\x7ffumehood ";
/// Linux's limits: on a `#!` line, on scripts that interpret scripts, on one argument, and on all.
const MAX_HEADER: usize = 256;
const MAX_INTERPRETERS: usize = 5;
const MAX_STRING: usize = 128 << 10;
const MAX_STRINGS: usize = 2 << 20;
/// What the host holds for a string beside its text.
const STRING_OVERHEAD: usize = 32;

fn strings(memory: &mut Memory, mut address: u32, room: &mut usize) -> Result<Vec<Vec<u8>>, Errno> {
    let mut strings = Vec::new();
    while address != 0 {
        let pointer = memory.word(address)?;
        if pointer == 0 {
            break;
        }
        let string = memory.string(pointer, MAX_STRING).map_err(|it| {
            if it == Errno::FAULT {
                it
            } else {
                Errno::TOOBIG
            }
        })?;
        *room = room
            .checked_sub(string.len() + STRING_OVERHEAD)
            .ok_or(Errno::TOOBIG)?;
        strings.push(string);
        address = address.checked_add(4).ok_or(Errno::FAULT)?;
    }
    Ok(strings)
}

impl Kernel {
    pub(in super::super) fn execute(
        &mut self,
        who: &mut Caller,
        path: u32,
        arguments: u32,
        environment: u32,
    ) -> Answer {
        // Twice Linux's, since a string costs more here than the pointer that programs allow for.
        let mut room = 2 * MAX_STRINGS;
        let path = who.memory.path(path)?;
        let arguments = strings(&mut who.memory, arguments, &mut room)?;
        let environment = strings(&mut who.memory, environment, &mut room)?;
        let borrowed = self.process(who.pid)?.lender.is_some();
        let charge = Charge::of(&self.memory, (2 * MAX_STRINGS - room) as u64)?;
        self.load_program(who.pid, who.tid, path, arguments, environment)?;
        if let Ok(process @ Process { status: None, .. }) = self.process(who.pid) {
            process.start_charge = Some(Arc::new(charge));
        }
        if borrowed { Ok(0) } else { Err(Stop::Gone) }
    }

    pub(super) fn load_program(
        &mut self,
        pid: Pid,
        tid: Tid,
        path: Vec<u8>,
        mut arguments: Vec<Vec<u8>>,
        environment: Vec<Vec<u8>>,
    ) -> Result<(), Errno> {
        if arguments.is_empty() {
            arguments.push(Vec::new());
        }
        let program = self.find_program(pid, path, &mut arguments)?;
        let mask = self.thread(tid)?.mask;
        self.return_thread(pid);
        self.end_threads(pid);
        self.threads.insert(pid, Thread::new(pid, mask));
        self.close_marked(pid)?;
        let process = self.process(pid)?;
        process.signals.forget_handlers();
        process.start = [arguments, environment];
        self.effects.push_back(Effect::Start { pid, program });
        self.act_on_pending(pid);
        Ok(())
    }

    /// Follows `#!` lines to a program, putting each interpreter before the arguments.
    fn find_program(
        &mut self,
        pid: Pid,
        mut path: Vec<u8>,
        arguments: &mut Vec<Vec<u8>>,
    ) -> Result<usize, Errno> {
        for _ in 0..MAX_INTERPRETERS {
            let node = self.resolve(pid, AT_FDCWD, &path, true, Intent::Look)?;
            let stat = node.existing()?;
            if stat.kind() != mode::FILE || !stat.allows(mode::EXECUTE) {
                return Err(Errno::ACCES);
            }
            let header = self.fs.head(&node.path, MAX_HEADER)?;
            let line = header
                .split(|&byte| byte == b'\n')
                .next()
                .unwrap_or_default();
            if let Some(name) = line.strip_prefix(PROGRAM_MAGIC) {
                return self
                    .programs
                    .iter()
                    .position(|known| known.as_bytes() == name)
                    .ok_or(Errno::NOEXEC);
            }
            // Not `trim_ascii`: a carriage return is part of the name, as on Linux.
            let blank = |byte: &u8| matches!(byte, b' ' | b'\t' | 0);
            let line = line.strip_prefix(b"#!").ok_or(Errno::NOEXEC)?;
            let start = line
                .iter()
                .position(|byte| !blank(byte))
                .ok_or(Errno::NOEXEC)?;
            let mut parts = line[start..].splitn(2, blank);
            let interpreter = parts.next().unwrap_or_default().to_vec();
            let option = parts
                .next()
                .map(<[u8]>::trim_ascii)
                .filter(|option| !option.is_empty());
            let script = std::mem::replace(&mut path, interpreter.clone());
            arguments.splice(
                ..1,
                [Some(interpreter), option.map(<[u8]>::to_vec), Some(script)]
                    .into_iter()
                    .flatten(),
            );
        }
        Err(Errno::LOOP)
    }

    /// WASI's `args_sizes_get` and `environ_sizes_get`.
    pub(in super::super) fn start_sizes(
        &mut self,
        who: &mut Caller,
        arguments: bool,
        count: u32,
        size: u32,
    ) -> Result<u32, Errno> {
        let strings = &self.process(who.pid)?.start[usize::from(!arguments)];
        who.memory.put_words(count, &[strings.len() as u32])?;
        who.memory.put_words(
            size,
            &[strings.iter().map(|string| string.len() as u32 + 1).sum()],
        )?;
        Ok(0)
    }

    /// WASI's `args_get` and `environ_get`. The shim calls each once, so the host can let go of them.
    pub(in super::super) fn start_strings(
        &mut self,
        who: &mut Caller,
        arguments: bool,
        pointers: u32,
        text: u32,
    ) -> Result<u32, Errno> {
        let process = self.process(who.pid)?;
        let strings = std::mem::take(&mut process.start[usize::from(!arguments)]);
        if process.start.iter().all(Vec::is_empty) {
            process.start_charge = None;
        }
        let (mut pointer, mut text) = (pointers, text);
        for mut string in strings {
            string.push(0);
            who.memory.put_words(pointer, &[text])?;
            who.memory.put(text, &string)?;
            (pointer, text) = (
                pointer.wrapping_add(4),
                text.wrapping_add(string.len() as u32),
            );
        }
        Ok(0)
    }
}
