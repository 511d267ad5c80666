//! Shared mappings: memory that several processes see, with or without a file behind it.
//!
//! A file on disk is never mapped into a guest, because a full disk or anyone's truncation would then raise `SIGBUS`
//! in the host. Guests map a copy in memory instead ([`backing`]), from which the changed pages are written back.

mod backing;
mod mapping;
mod pages;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use self::{backing::Backing, mapping::Mapping, pages::PAGE};
use crate::{
    CopyError, Effect, Errno, Pid,
    descriptors::{Copier, OpenFile},
    services::Services,
};

/// Over all processes. The host can map only so many areas, and the scheduler could refuse one only by a kill.
const MOST_MAPPINGS: usize = 768;

/// A kernel's mappings, by process and address. A forked child shares its parent's.
#[derive(Default)]
pub struct Mappings(BTreeMap<(Pid, u64), Arc<Mapping>>);

impl Mappings {
    pub fn of(&self, pid: Pid) -> impl Iterator<Item = &Arc<Mapping>> {
        (self.0.range((pid, 0)..=(pid, u64::MAX))).map(|(_, it)| it)
    }

    pub fn at(&self, pid: Pid, address: u64) -> Option<&Arc<Mapping>> {
        self.0.get(&(pid, address))
    }

    pub fn add(
        &mut self,
        pid: Pid,
        mapping: Arc<Mapping>,
        services: &Services,
    ) -> Result<(), Errno> {
        if self.0.len() >= MOST_MAPPINGS {
            services.advise(format!(
                "The block's processes reached their limit of {MOST_MAPPINGS} shared mappings in all; close each when done with it."
            ));
            return Err(Errno::NOMEM);
        }
        self.0.insert((pid, mapping.address), mapping);
        Ok(())
    }

    pub fn remove(&mut self, pid: Pid, address: u64) {
        self.0.remove(&(pid, address));
    }

    /// Gives a child the mappings of its parent.
    pub fn fork(&mut self, parent: Pid, child: Pid, services: &Services) -> Result<(), Errno> {
        let inherited: Vec<_> = self.of(parent).cloned().collect();
        let added =
            (inherited.into_iter()).try_for_each(|mapping| self.add(child, mapping, services));
        added.inspect_err(|_| self.0.retain(|&(pid, _), _| pid != child))
    }

    /// Ends a process's mappings. `changed` is told of each file that this writes to. Fails if a write was lost.
    pub fn remove_all(&mut self, pid: Pid, changed: &dyn Fn(&OpenFile)) -> Result<(), Errno> {
        let own = self.0.extract_if((pid, 0)..=(pid, u64::MAX), |_, _| true);
        let mut result = Ok(());
        for last_use in own.filter_map(|(_, it)| Arc::into_inner(it)) {
            result = result.and(last_use.finish(changed));
        }
        result
    }

    /// The files that mappings hold open, each once.
    pub fn open_files(&self) -> impl Iterator<Item = &Arc<OpenFile>> {
        let mut seen = BTreeSet::new();
        let all = self.0.values().filter_map(|it| it.open.as_ref());
        all.filter(move |open| seen.insert(open.id))
    }

    /// The words, in any process, that are the same memory as the one at `address` in `pid`. That one comes first.
    pub fn aliases(&self, pid: Pid, address: u64) -> Vec<(Pid, u64)> {
        let mut aliases = vec![(pid, address)];
        if let Some(own) = self.of(pid).find(|it| it.addresses().contains(&address)) {
            let offset = own.offset() + (address - own.address);
            let alike = self
                .0
                .iter()
                .filter(|(_, it)| Arc::ptr_eq(&it.backing, &own.backing));
            let places = alike.filter_map(|(&(pid, _), it)| Some((pid, it.address_of(offset)?)));
            aliases.extend(places.filter(|&place| place != (pid, address)));
        }
        aliases
    }

    /// Writes back all that has changed, for the host to see. A failure is told as advice.
    pub fn end_block(&self, changed: &dyn Fn(&OpenFile)) {
        let mut seen = BTreeSet::new();
        for mapping in self.0.values().filter(|it| seen.insert(Arc::as_ptr(it))) {
            _ = mapping.sync(mapping.addresses(), changed);
        }
        for mapping in self.0.values() {
            mapping.backing.remember_file(mapping.file());
        }
    }

    /// Catches up with what the host has done to mapped files since the last block.
    pub fn begin_block(&self) {
        for mapping in self.0.values() {
            mapping.backing.catch_up(mapping.file());
        }
    }

    /// Takes a copy of one process's mappings from another kernel. Returns what the scheduler must do to match.
    pub fn copy_from(
        &mut self,
        from: &Self,
        pid: Pid,
        copier: &mut Copier,
    ) -> Result<Vec<Effect>, CopyError> {
        let mut effects = Vec::new();
        for original in from.of(pid) {
            let mapping = Arc::new(original.copy(copier)?);
            effects.push(mapping.effect(pid));
            (self.add(pid, mapping, copier.services)).map_err(CopyError::Mapping)?;
        }
        Ok(effects)
    }
}
