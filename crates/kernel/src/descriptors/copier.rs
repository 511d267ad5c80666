//! Copies open files for a forked session, so that what was shared in the original is shared in the copy.

use std::{any::Any, collections::HashMap, sync::Arc};

use fumehood_workspace::Copies;

use super::OpenFile;
use crate::{Charge, CopyError, Volumes, services::Services};

pub struct Copier<'a> {
    /// Those of the copy.
    pub services: &'a Arc<Services>,
    pub volumes: Option<&'a Arc<Volumes>>,
    /// Where the copies of the files on disk are.
    pub copies: &'a Copies,
    /// Each copy, by the address of its original.
    made: HashMap<usize, Arc<dyn Any + Send + Sync>>,
}

impl<'a> Copier<'a> {
    pub fn new(
        services: &'a Arc<Services>,
        volumes: Option<&'a Arc<Volumes>>,
        copies: &'a Copies,
    ) -> Self {
        Self {
            services,
            volumes,
            copies,
            made: HashMap::new(),
        }
    }

    /// What stands for `original` in the copy. `make` is called the first time that it is asked for.
    pub fn shared<T: Any + Send + Sync, U: Any + Send + Sync>(
        &mut self,
        original: &Arc<T>,
        make: impl FnOnce(&mut Self) -> Result<U, CopyError>,
    ) -> Result<Arc<U>, CopyError> {
        let address = Arc::as_ptr(original).addr();
        if let Some(Ok(known)) = self.made.get(&address).cloned().map(Arc::downcast) {
            return Ok(known);
        }
        let copy = Arc::new(make(self)?);
        self.made.insert(address, copy.clone());
        Ok(copy)
    }

    pub fn open_file(&mut self, original: &Arc<OpenFile>) -> Result<Arc<OpenFile>, CopyError> {
        self.shared(original, |copier| {
            let file = original.file.copy(copier)?;
            let copy = OpenFile::new(original.id, file, original.flags(), original.path());
            copy.set_offset(original.offset());
            Ok(copy)
        })
    }

    /// Takes bytes of the copy's memory limit.
    pub fn charge(&self, bytes: u64) -> Result<Charge, CopyError> {
        Charge::of(&self.services.memory, bytes).map_err(|_| CopyError::Memory)
    }
}
