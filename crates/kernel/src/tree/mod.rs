//! The owner of the guest's one tree of names. It resolves paths, checks permissions, and asks the file system that
//! is mounted at a path to do the rest.

mod attributes;
mod changes;
mod descriptor_links;
mod disk;
mod file_system;
mod image;
mod names;
mod open;
pub mod path;
mod procfs;
mod resolve;
mod root;
mod rules;
mod script;
mod stat;
mod terminal_devices;

use std::{cell::RefCell, sync::Arc};

pub use self::{
    changes::Touched,
    disk::{DiskFile, HostHandle, Volumes},
    file_system::{FileSystem, Link, View},
    image::{Image, ImageBuilder, ImageEntry},
    names::repoint,
    path::{HOME, WORKSPACE, in_work_directory, joined, names, parent_of},
    resolve::{Intent, MAX_LINKS, Node},
    rules::PathRules,
    script::{STANDARD_INPUT, Script},
    stat::{FileId, Stat, fixed_inode},
};
use self::{
    changes::{ChangedFiles, Fate},
    descriptor_links::{DESCRIPTOR_LINKS, DescriptorLinks},
    disk::Disk,
    path::below,
    procfs::{PROCFS, Procfs},
    root::Root,
    script::ScriptFiles,
    terminal_devices::{TERMINAL_DEVICES, TerminalDevices},
};
use crate::{
    descriptors::{Descriptors, OpenFile},
    services::Services,
};

pub struct Tree {
    root: Root,
    script: ScriptFiles,
    rules: Arc<PathRules>,
    changed: RefCell<ChangedFiles>,
}

/// The file systems in the tree.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mount {
    Root,
    Script,
    DescriptorLinks,
    Procfs,
    TerminalDevices,
}

impl Tree {
    pub fn new(
        image: Arc<Image>,
        volumes: Option<Arc<Volumes>>,
        rules: Arc<PathRules>,
        services: &Arc<Services>,
    ) -> Self {
        let disk = volumes.map(|it| Disk::new(it, services.clone()));
        Self {
            root: Root::new(image, disk, rules.clone()),
            script: ScriptFiles::default(),
            rules,
            changed: RefCell::default(),
        }
    }

    fn mount(&self, path: &[u8]) -> Mount {
        match path {
            _ if self.script.is_at(path) => Mount::Script,
            _ if below(path, DESCRIPTOR_LINKS).is_some() => Mount::DescriptorLinks,
            _ if below(path, PROCFS).is_some() => Mount::Procfs,
            _ if below(path, TERMINAL_DEVICES).is_some() => Mount::TerminalDevices,
            _ => Mount::Root,
        }
    }

    pub fn file_system(&self, path: &[u8]) -> &dyn FileSystem {
        match self.mount(path) {
            Mount::Root => &self.root,
            Mount::Script => &self.script,
            Mount::DescriptorLinks => &DescriptorLinks,
            Mount::Procfs => &Procfs,
            Mount::TerminalDevices => &TerminalDevices,
        }
    }

    pub fn has_script(&self, path: &[u8]) -> bool {
        self.script.is_at(path)
    }

    pub fn volumes(&self) -> Option<&Arc<Volumes>> {
        self.root.volumes()
    }

    pub fn begin_block(&mut self, scripts: Vec<Script>, descriptors: &Descriptors) {
        (self.script, self.changed) = (ScriptFiles::new(scripts), RefCell::default());
        for open in descriptors.open_files() {
            open.forget_writes();
            if let Some(file) = open.kind::<DiskFile>() {
                file.refresh();
            }
        }
    }

    /// Tells what the block did to the work directory's files.
    pub fn end_block(&mut self) -> Touched {
        self.script = ScriptFiles::default();
        self.root.forget_lookups();
        self.changed.take().into_names()
    }

    /// Notes that a file is being changed through a descriptor.
    pub fn note_write(&self, open: &OpenFile) {
        if open.kind::<DiskFile>().is_some() && open.is_first_write() {
            self.note_change(&open.path());
        }
    }

    fn note_change(&self, path: &[u8]) {
        self.note(path, Fate::Changed);
    }

    fn note_new(&self, path: &[u8]) {
        self.note(path, Fate::Created);
    }

    fn note(&self, path: &[u8], fate: Fate) {
        if self.mount(path) == Mount::Root {
            self.changed.borrow_mut().note(path, fate);
        }
    }
}
