//! `/dev/pts`, which has the slave of each pseudo-terminal whose master is open.

use std::sync::Arc;

use super::{FileSystem, Stat, View, fixed_inode, path::below};
use crate::{
    Charge, Errno,
    abi::{file::OpenFlags, mode},
    files::{
        Entries, Entry, File,
        terminal::{Terminal, terminals},
    },
};

pub const TERMINAL_DEVICES: &[u8] = b"/dev/pts";

pub struct TerminalDevices;

fn terminal<'a>(view: &View<'a>, path: &[u8]) -> Option<&'a Arc<Terminal>> {
    let name = below(path, TERMINAL_DEVICES)?;
    terminals(view.descriptors).find(|it| it.number.to_string().as_bytes() == name)
}

impl FileSystem for TerminalDevices {
    fn stat(&self, view: &View, path: &[u8]) -> Result<Option<Stat>, Errno> {
        let directory = || Stat::in_memory(mode::DIRECTORY | 0o555, fixed_inode::TERMINALS, 0);
        Ok(match path {
            TERMINAL_DEVICES => Some(directory()),
            _ => terminal(view, path).map(|it| it.stat),
        })
    }

    fn open(
        &self,
        view: &View,
        path: &[u8],
        _: Stat,
        flags: OpenFlags,
    ) -> Result<Box<dyn File>, Errno> {
        terminal(view, path)
            .ok_or(Errno::NOENT)?
            .open_slave(view, flags)
    }

    fn list(&self, view: &View, _: &[u8]) -> Result<Entries, Errno> {
        let found: Vec<_> = terminals(view.descriptors)
            .map(|it| (it.number, it.stat.id))
            .collect();
        let charge = Charge::of(&view.services.memory, size_of_val(&*found) as u64)?;
        Ok(Box::new(found.into_iter().map(move |(number, id)| {
            let _held = &charge;
            let (name, kind) = (number.to_string().into_bytes(), mode::DEVICE);
            Ok(Entry { name, id, kind })
        })))
    }
}
