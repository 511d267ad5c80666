//! A program is compiled code and a first memory, so that a snapshot is another memory for the same code.

use std::{fs::File, sync::Arc};

use parking_lot::Mutex;
use wasmtime::{Engine, InstancePre, Module};

use super::cache::{Cache, StoredMemory};
use crate::{
    Error,
    error::cause,
    machine::{Host, linker, wasi::Wasi},
    memory::FirstMemory,
    settings,
};

#[derive(Clone)]
pub struct Program {
    pub code: Code,
    pub memory: Arc<FirstMemory>,
}

#[derive(Clone)]
pub enum Code {
    Guest(Arc<GuestCode>),
    /// An operator's command.
    Wasi(InstancePre<Wasi>),
}

/// A compiled module of ours, which is loaded when it first runs.
pub struct GuestCode {
    file: File,
    linked: Mutex<Option<InstancePre<Host>>>,
}

impl GuestCode {
    /// `file` must come from [`Cache::file`].
    pub(super) fn new(file: File) -> Self {
        let linked = Mutex::new(None);
        Self { file, linked }
    }

    /// A failure, as for want of a descriptor, is not remembered.
    pub fn linked(&self) -> Result<InstancePre<Host>, Error> {
        let mut linked = self.linked.lock();
        if let Some(linked) = &*linked {
            return Ok(linked.clone());
        }
        let engine = settings::engine()?;
        let load =
            || linker(engine)?.instantiate_pre(&load_module(engine, self.file.try_clone()?)?);
        Ok(linked
            .insert(load().map_err(|error| Error::Load(cause(error)))?)
            .clone())
    }
}

/// `file` must come from [`Cache::file`], and hold what `engine` compiled.
#[expect(unsafe_code)]
pub(super) fn load_module(engine: &Engine, file: File) -> wasmtime::Result<Module> {
    // SAFETY: the file is this engine's own output. The cache has checked that it is whole and
    // that only this user or root can write it, and replaces files without changing them.
    unsafe { Module::deserialize_open_file(engine, file) }
}

pub fn first_memory(cache: &Cache, stored: &StoredMemory) -> Result<Arc<FirstMemory>, Error> {
    let file = cache.file(&stored.file)?;
    let content = cache.map(&file)?;
    Ok(Arc::new(FirstMemory::new(
        file,
        content,
        stored.start,
        stored.size,
    )))
}

/// Puts in the cache a memory of `size` bytes, which begins with `content` and goes on with zeros.
pub fn store_memory(cache: &Cache, content: &[u8], size: usize) -> Result<StoredMemory, Error> {
    let (start, content) = FirstMemory::trim(content);
    let file = cache.keep(&content, || Ok(content.clone()))?;
    Ok(StoredMemory { file, start, size })
}
