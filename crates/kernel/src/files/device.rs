//! The devices in `/dev`.

use super::{Context, File, terminal};
use crate::{
    CopyError, Errno,
    descriptors::Copier,
    tree::{Stat, View},
};

pub const DEVICES: [&str; 7] = ["full", "null", "ptmx", "random", "tty", "urandom", "zero"];

#[derive(Clone, Copy)]
enum Kind {
    Null,
    Zero,
    Full,
    Random,
}

#[derive(Clone)]
struct Device(Kind, Stat);

pub fn open_device(view: &View, name: &[u8], stat: Stat) -> Result<Box<dyn File>, Errno> {
    let kind = match name {
        b"null" => Kind::Null,
        b"zero" => Kind::Zero,
        b"full" => Kind::Full,
        b"random" | b"urandom" => Kind::Random,
        b"ptmx" => return terminal::open_master(view, stat),
        b"tty" => return terminal::open_controlling(view, stat),
        _ => return Err(Errno::NXIO),
    };
    Ok(Box::new(Device(kind, stat)))
}

impl File for Device {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(self.1)
    }

    fn copy(&self, _: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        Ok(Box::new(self.clone()))
    }

    fn has_offset(&self) -> bool {
        false
    }

    fn read(&self, _: &mut Context, into: &mut [u8], _: u64) -> Result<usize, Errno> {
        match self.0 {
            Kind::Null => return Ok(0),
            Kind::Random => getrandom::fill(into).map_err(|_| Errno::IO)?,
            Kind::Zero | Kind::Full => into.fill(0),
        }
        Ok(into.len())
    }

    fn write(&self, _: &mut Context, bytes: &[u8], _: u64) -> Result<usize, Errno> {
        match self.0 {
            Kind::Full => Err(Errno::NOSPC),
            _ => Ok(bytes.len()),
        }
    }
}
