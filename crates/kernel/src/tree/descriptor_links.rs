//! `/dev/fd`, which has a link for each descriptor of the process that looks.

use std::sync::Arc;

use super::{FileSystem, Link, Stat, View, fixed_inode, path::below};
use crate::{
    Charge, Errno,
    abi::mode,
    descriptors::OpenFile,
    files::{Entries, Entry},
};

pub const DESCRIPTOR_LINKS: &[u8] = b"/dev/fd";

pub struct DescriptorLinks;

fn open_file<'a>(view: &View<'a>, path: &[u8]) -> Option<&'a Arc<OpenFile>> {
    let name = str::from_utf8(below(path, DESCRIPTOR_LINKS)?).ok()?;
    view.descriptors.get(view.pid, name.parse().ok()?).ok()
}

fn link() -> Stat {
    Stat::in_memory(mode::LINK | 0o700, fixed_inode::DESCRIPTOR_LINK, 64)
}

impl FileSystem for DescriptorLinks {
    fn stat(&self, view: &View, path: &[u8]) -> Result<Option<Stat>, Errno> {
        let directory = || Stat::in_memory(mode::DIRECTORY | 0o555, fixed_inode::DESCRIPTORS, 0);
        Ok(match path {
            DESCRIPTOR_LINKS => Some(directory()),
            _ => open_file(view, path).map(|_| link()),
        })
    }

    fn read_link(&self, view: &View, path: &[u8]) -> Result<Link, Errno> {
        let open = open_file(view, path).ok_or(Errno::NOENT)?;
        Ok(Link::Open(open.clone()))
    }

    fn list(&self, view: &View, _: &[u8]) -> Result<Entries, Errno> {
        let numbers: Vec<_> = view.descriptors.numbers(view.pid).collect();
        let charge = Charge::of(&view.services.memory, size_of_val(&*numbers) as u64)?;
        let id = link().id;
        Ok(Box::new(numbers.into_iter().map(move |fd| {
            let _held = &charge;
            let (name, kind) = (fd.to_string().into_bytes(), mode::LINK);
            Ok(Entry { name, id, kind })
        })))
    }
}
