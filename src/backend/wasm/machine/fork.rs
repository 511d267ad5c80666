//! `fork` copies a memory, a step at a time so that the block can be stopped meanwhile.

use std::ops::Range;

use wasmtime::{Result, error::Context};

use super::Machine;
use crate::backend::wasm::kernel::Pid;

/// A few milliseconds at most, and enough for a shell in one step.
const STEP_BYTES: usize = 2 << 20;

/// A copy that is under way. None of the block's threads runs until it is done.
pub(super) struct Copying {
    parent: Pid,
    child: Pid,
    left: [Range<usize>; 2],
}

impl Machine {
    pub(super) fn fork(&mut self, parent: Pid, child: Pid, unused: [u32; 2]) -> Result<()> {
        let program = self.instances.get(&parent).context("no parent")?.program;
        let mut instance = self.new_instance(program)?;
        let source = self.instances.get_mut(&parent).context("no parent")?;
        instance.start_forked(child, source)?;
        let size = source.memory().len();
        let [gap_start, gap_end] = unused.map(|address| size.min(address as usize));
        self.add_process(child, instance);
        self.copying = Some(Copying {
            parent,
            child,
            left: [0..gap_start, gap_end..size],
        });
        self.copy_step();
        Ok(())
    }

    pub(super) fn copy_step(&mut self) {
        let Some(mut copying) = self.copying.take() else {
            return;
        };
        // A child's number is above its parent's.
        let mut pair = self.instances.range_mut(copying.parent..=copying.child);
        let (Some((_, parent)), Some((_, child))) = (pair.next(), pair.next_back()) else {
            return;
        };
        let mut room = STEP_BYTES;
        for range in &mut copying.left {
            let step = range.start..range.start + room.min(range.len());
            (range.start, room) = (step.end, room - step.len());
            child.memory()[step.clone()].copy_from_slice(&parent.memory()[step]);
        }
        self.copying = Some(copying).filter(|it| it.left.iter().any(|range| !range.is_empty()));
    }
}
