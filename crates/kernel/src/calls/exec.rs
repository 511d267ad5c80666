//! Running a file. An executable is a script, or a short file that names one of our own programs: nothing that a
//! guest writes is ever compiled.

use fumehood_types::Stream;

use super::{Caller, Stop};
use crate::{
    Address, Charge, Errno, Memory, Pointer, StartError,
    abi::{file::*, mode},
    files::Output,
    processes::NewProgram,
    tree::{Intent, STANDARD_INPUT, path::names},
};

/// Followed by a program's name and a newline.
const PROGRAM_MAGIC: &[u8] = b"\x7ffumehood ";
/// Linux's limits: on a `#!` line, on scripts that interpret scripts, and on one argument.
const MAX_HEADER: usize = 256;
const MAX_INTERPRETERS: usize = 5;
const MAX_STRING: usize = 128 << 10;
/// Twice Linux's limit on all of them, since a string costs more here than the pointer that programs allow for.
const MAX_STRINGS: usize = 4 << 20;
/// What the host holds for a string beside its text.
const STRING_OVERHEAD: usize = 32;

type Strings = Vec<Vec<u8>>;

/// Gives a process of the host's its standard streams and its program.
pub fn start(
    caller: &mut Caller,
    command: Strings,
    environment: Strings,
) -> Result<(), StartError> {
    let path = if caller.tree.has_script(STANDARD_INPUT) {
        STANDARD_INPUT
    } else {
        b"/dev/null"
    };
    let input = caller.open(AT_FDCWD, path, OpenFlags::empty(), 0);
    input.map_err(StartError::Descriptors)?;
    for stream in [Stream::Stdout, Stream::Stderr] {
        let installed = caller.install(Output(stream), OpenFlags::WRONLY);
        installed.map_err(StartError::Descriptors)?;
    }
    let path = command.first().cloned().unwrap_or_default();
    load(caller, path.clone(), command, environment, None).map_err(|source| StartError::Program {
        path: String::from_utf8_lossy(&path).into(),
        source,
    })
}

/// A child that borrowed its thread returns from this, as its parent.
pub fn execute(
    caller: &mut Caller,
    path: Address,
    arguments: Pointer<u64>,
    environment: Pointer<u64>,
) -> Result<(), Stop> {
    let mut room = MAX_STRINGS;
    let path = caller.memory.path(path)?;
    let arguments = read_strings(&caller.memory, arguments, &mut room)?;
    let environment = read_strings(&caller.memory, environment, &mut room)?;
    let charge = Charge::of(&caller.services.memory, (MAX_STRINGS - room) as u64)?;
    let was_borrowing = caller.process()?.is_borrowing();
    load(caller, path, arguments, environment, Some(charge))?;
    was_borrowing.then_some(()).ok_or(Stop::Gone)
}

fn read_strings(memory: &Memory, list: Pointer<u64>, room: &mut usize) -> Result<Strings, Errno> {
    let mut strings = Vec::new();
    while let Some(address @ 1..) = memory.read_optional(list.at(strings.len()))? {
        let string = match memory.string(Address::new(address), MAX_STRING) {
            Err(Errno::NAMETOOLONG) => Err(Errno::TOOBIG),
            other => other,
        }?;
        *room = (room.checked_sub(string.len() + STRING_OVERHEAD)).ok_or(Errno::TOOBIG)?;
        strings.push(string);
    }
    Ok(strings)
}

fn load(
    caller: &mut Caller,
    path: Vec<u8>,
    mut arguments: Strings,
    environment: Strings,
    charge: Option<Charge>,
) -> Result<(), Errno> {
    if arguments.is_empty() {
        arguments.push(Vec::new());
    }
    let name = names(&path).next_back().unwrap_or_default().to_vec();
    let (index, executable) = find_program(caller, path, &mut arguments)?;
    (caller.descriptors).close_where(caller.pid, |_, close_on_exec| close_on_exec);
    // It is too late to fail. A write that is lost has been told as advice.
    _ = (caller.descriptors.mappings).remove_all(caller.pid, &|open| caller.tree.note_write(open));
    let program = NewProgram {
        index,
        name,
        executable,
        arguments,
        environment,
        charge,
    };
    caller.processes.execute(caller.tid, program)
}

/// Follows `#!` lines to a program and the file that names it, putting each interpreter before the arguments.
fn find_program(
    caller: &Caller,
    mut path: Vec<u8>,
    arguments: &mut Strings,
) -> Result<(usize, Vec<u8>), Errno> {
    for _ in 0..MAX_INTERPRETERS {
        let node = (caller.tree).resolve(&caller.view(), AT_FDCWD, &path, true, Intent::Look)?;
        let stat = node.existing()?;
        if stat.kind() != mode::FILE || !stat.allows(mode::EXECUTE) {
            return Err(Errno::ACCES);
        }
        let header = caller
            .tree
            .file_system(&node.path)
            .head(&node.path, MAX_HEADER)?;
        let line = header
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        if let Some(name) = line.strip_prefix(PROGRAM_MAGIC) {
            let index = caller.programs.iter().position(|it| it.as_bytes() == name);
            return Ok((index.ok_or(Errno::NOEXEC)?, node.path));
        }
        let (interpreter, option) = interpreter_of(line).ok_or(Errno::NOEXEC)?;
        let script = std::mem::replace(&mut path, interpreter.to_vec());
        let before = [Some(interpreter), option, Some(&script)];
        arguments.splice(..1, before.into_iter().flatten().map(<[u8]>::to_vec));
    }
    Err(Errno::LOOP)
}

/// The interpreter that a `#!` line names, and its one option.
fn interpreter_of(line: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    // Not `trim_ascii`: a carriage return is part of the name, as on Linux.
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t' | 0);
    let line = line.strip_prefix(b"#!")?;
    let start = line.iter().position(|byte| !is_blank(byte))?;
    let mut parts = line[start..].splitn(2, is_blank);
    let interpreter = parts.next()?;
    let option = parts.next().map(<[u8]>::trim_ascii);
    Some((interpreter, option.filter(|it| !it.is_empty())))
}

/// Returns the size of the strings. Once they have fitted, the host lets go of them.
pub fn start_strings(
    caller: &mut Caller,
    buffer: Address,
    size: usize,
    counts: Pointer<[u64; 2]>,
) -> Result<usize, Errno> {
    let Some(strings) = caller.process()?.start_strings.clone() else {
        return caller.memory.write(counts, [0; 2]).map(|()| 0);
    };
    caller.memory.write(counts, strings.counts)?;
    if strings.text.len() <= size {
        caller.memory.put(buffer, &strings.text)?;
        caller.process_mut()?.start_strings = None;
    }
    Ok(strings.text.len())
}
