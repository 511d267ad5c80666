//! Something other than a directory that was opened with `O_PATH`, and can only be asked about.

use super::File;
use crate::{CopyError, Errno, descriptors::Copier, tree::Stat};

pub struct PathOnly(pub Stat);

impl File for PathOnly {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(self.0)
    }

    fn copy(&self, _: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        Ok(Box::new(Self(self.0)))
    }
}
