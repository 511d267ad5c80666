//! `/proc`, which describes the session's own machine and processes, and nothing of the host's.

mod machine;
mod process;
mod text_file;

use std::sync::Arc;

use self::text_file::{Subject, TextFile};
use super::{
    FileSystem, Link, Stat, View,
    path::{below, joined, names},
};
use crate::{
    Charge, Errno, Pid,
    abi::{file::OpenFlags, mode},
    descriptors::OpenFile,
    files::{Entries, Entry, File},
    processes::Process,
};

pub const PROCFS: &[u8] = b"/proc";

/// Far above the numbers of pipes and sockets.
const FIRST_INODE: u64 = 1 << 40;

/// A process has these beside its files.
const PROCESS_DIRECTORIES_AND_LINKS: [&str; 5] = ["cwd", "exe", "fd", "root", "task"];

pub struct Procfs;

enum Item<'a> {
    Top,
    /// A directory on the way to some of the machine's files, with its path below the top.
    Settings(&'a [u8]),
    /// The directory of a process, or of one of its threads.
    Process,
    Threads(&'a Process),
    Descriptors(&'a Process),
    Text(Subject),
    Link(Vec<u8>),
    Descriptor(&'a Arc<OpenFile>),
}

/// Only the usual spelling is a name, so not `+7` or `007`.
fn number(name: &[u8]) -> Option<u32> {
    let number: u32 = str::from_utf8(name).ok()?.parse().ok()?;
    (number.to_string().as_bytes() == name).then_some(number)
}

fn find<'a>(view: &View<'a>, path: &'a [u8]) -> Option<Item<'a>> {
    let inside = below(path, PROCFS)?;
    let names: Vec<_> = names(inside).collect();
    match names[..] {
        [] => Some(Item::Top),
        [b"self"] => Some(Item::Link(view.pid.to_string().into())),
        [first, ref rest @ ..] => match number(first) {
            Some(pid) => find_in_process(view, view.processes.get(pid).ok()?, rest),
            None => match machine::FILES
                .iter()
                .find(|(name, _)| name.as_bytes() == inside)
            {
                Some(&(_, write)) => Some(Item::Text(Subject::Machine(write))),
                None => (!machine::names_in(inside).is_empty()).then_some(Item::Settings(inside)),
            },
        },
    }
}

fn find_in_process<'a>(view: &View<'a>, process: &'a Process, names: &[&[u8]]) -> Option<Item<'a>> {
    let link = |path: &[u8]| {
        (process.status.is_none() && !path.is_empty()).then(|| Item::Link(path.to_vec()))
    };
    match *names {
        [] => Some(Item::Process),
        [b"cwd"] => link(&process.directory),
        [b"exe"] => link(&process.executable),
        [b"root"] => link(b"/"),
        [b"fd"] => Some(Item::Descriptors(process)),
        [b"fd", fd] => view
            .descriptors
            .get(process.pid, number(fd)?)
            .ok()
            .map(Item::Descriptor),
        [b"task"] => Some(Item::Threads(process)),
        [b"task", _, b"task", ..] => None,
        [b"task", tid, ref rest @ ..] => {
            let tid = number(tid)?;
            view.processes
                .threads_of(process.pid)
                .find(|&it| it == tid)?;
            match find_in_process(view, process, rest)? {
                Item::Text(Subject::Thread(pid, _, write)) => {
                    Some(Item::Text(Subject::Thread(pid, tid, write)))
                }
                other => Some(other),
            }
        }
        [name] => {
            let &(_, write) = process::FILES
                .iter()
                .find(|(it, _)| it.as_bytes() == name)?;
            Some(Item::Text(Subject::Thread(process.pid, process.pid, write)))
        }
        _ => None,
    }
}

fn stat_of(item: &Item, path: &[u8]) -> Stat {
    let mode = match item {
        Item::Text(_) => mode::FILE | 0o444,
        Item::Link(_) | Item::Descriptor(_) => mode::LINK | 0o777,
        _ => mode::DIRECTORY | 0o555,
    };
    let inode = path.iter().fold(0_u32, |sum, &byte| {
        sum.wrapping_mul(16_777_619) ^ u32::from(byte)
    });
    Stat {
        // `ps` takes a process's user from its directory.
        owned: names(path).nth(1).and_then(number).is_some(),
        ..Stat::in_memory(mode, FIRST_INODE + u64::from(inode), 0)
    }
}

impl FileSystem for Procfs {
    fn stat(&self, view: &View, path: &[u8]) -> Result<Option<Stat>, Errno> {
        Ok(find(view, path).map(|item| stat_of(&item, path)))
    }

    fn read_link(&self, view: &View, path: &[u8]) -> Result<Link, Errno> {
        match find(view, path).ok_or(Errno::NOENT)? {
            Item::Link(target) => Ok(Link::Path(target)),
            Item::Descriptor(open) => Ok(Link::Open(open.clone())),
            _ => Err(Errno::INVAL),
        }
    }

    fn open(
        &self,
        view: &View,
        path: &[u8],
        stat: Stat,
        _: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        match find(view, path) {
            Some(Item::Text(subject)) => Ok(Box::new(TextFile::new(subject, stat, view.services))),
            _ => Err(Errno::NOENT),
        }
    }

    fn list(&self, view: &View, path: &[u8]) -> Result<Entries, Errno> {
        let numbers =
            |all: &mut dyn Iterator<Item = Pid>| all.map(|it| it.to_string()).collect::<Vec<_>>();
        let names = match find(view, path).ok_or(Errno::NOENT)? {
            Item::Top => {
                let processes = numbers(&mut view.processes.iter().map(|it| it.pid));
                [machine::names_in(b""), vec!["self".into()], processes].concat()
            }
            Item::Settings(directory) => machine::names_in(directory),
            Item::Process => {
                let files = process::FILES.iter().map(|&(name, _)| name);
                files
                    .chain(PROCESS_DIRECTORIES_AND_LINKS)
                    .map(String::from)
                    .collect()
            }
            Item::Threads(process) => numbers(&mut view.processes.threads_of(process.pid)),
            Item::Descriptors(process) => numbers(&mut view.descriptors.numbers(process.pid)),
            _ => return Err(Errno::NOTDIR),
        };
        let entries = names.into_iter().filter_map(|name| {
            let path = joined(path, name.as_bytes());
            let stat = stat_of(&find(view, &path)?, &path);
            let (name, id, kind) = (name.into(), stat.id, stat.kind());
            Some(Entry { name, id, kind })
        });
        let entries: Vec<_> = entries.collect();
        let charge = Charge::of(&view.services.memory, 2 * size_of_val(&*entries) as u64)?;
        Ok(Box::new(entries.into_iter().map(move |entry| {
            let _held = &charge;
            Ok(entry)
        })))
    }

    fn set_permissions(&self, _: &[u8], _: u32) -> Result<(), Errno> {
        Err(Errno::PERM)
    }
}
