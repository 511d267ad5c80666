//! Standard output and error, which go to whichever block is running.

use fumehood_types::Stream;

use super::{Context, File};
use crate::{
    CopyError, Errno,
    abi::{file::OpenFlags, mode, poll::PollEvents},
    descriptors::Copier,
    tree::{Stat, fixed_inode},
};

#[derive(Clone, Copy)]
pub struct Output(pub Stream);

impl File for Output {
    fn stat(&self) -> Result<Stat, Errno> {
        let inode = match self.0 {
            Stream::Stdout => fixed_inode::STANDARD_OUTPUT,
            Stream::Stderr => fixed_inode::STANDARD_ERROR,
        };
        Ok(Stat::in_memory(mode::FIFO | 0o600, inode, 0))
    }

    fn copy(&self, _: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        Ok(Box::new(*self))
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn has_waiters(&self) -> bool {
        false
    }

    fn read(&self, _: &mut Context, _: &mut [u8], _: u64) -> Result<usize, Errno> {
        Ok(0)
    }

    fn write(&self, context: &mut Context, bytes: &[u8], _: u64) -> Result<usize, Errno> {
        context.services.write_output(self.0, bytes);
        Ok(bytes.len())
    }

    fn readiness(&self) -> PollEvents {
        PollEvents::OUT
    }

    fn reopen(&self, _: OpenFlags) -> Result<Box<dyn File>, Errno> {
        Ok(Box::new(*self))
    }
}
