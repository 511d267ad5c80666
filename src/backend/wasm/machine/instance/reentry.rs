//! Leaving an instance without ending its program, and coming back to it or to a copy.

use wasmtime::Result;

use super::{ENTER_THREAD, Instance, PAGE_BYTES};
use crate::backend::wasm::kernel::Tid;

/// The host's own page: the unit in which an instance's memory becomes private.
const CHUNK_BYTES: usize = 4096;

/// A program's memory, as the chunks in which it differs from a new instance's.
pub struct Pages {
    pub program: usize,
    size: usize,
    offsets: Vec<u32>,
    chunks: Vec<u8>,
}

impl Instance {
    /// Drops a thread's stack and keeps its registers.
    pub fn leave(&mut self, tid: Tid) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            if let Some(handler) = thread.handler.take() {
                self.fibers.cancel(handler.call);
            }
            self.fibers.cancel(thread.call);
        }
        self.switch_to(tid);
    }

    /// Gives the thread that last left a new stack, starting as a thread does from the record at `entry`.
    pub fn reenter(&mut self, tid: Tid, entry: u32) {
        let call = self.fibers.start(self.enter.clone(), (ENTER_THREAD, entry));
        self.add_first_thread(tid, call);
        self.set_stack(entry);
    }

    pub fn pages_unlike(&mut self, new: &mut Self) -> Pages {
        let program = self.program;
        let (memory, mut unchanged) = (self.memory(), new.memory().chunks(CHUNK_BYTES));
        let offsets: Vec<_> = (0..)
            .step_by(CHUNK_BYTES)
            .zip(memory.chunks(CHUNK_BYTES))
            .filter(|(_, chunk)| *chunk != unchanged.next().unwrap_or(&[0; CHUNK_BYTES]))
            .collect();
        let (offsets, chunks): (_, Vec<_>) = offsets.into_iter().unzip();
        Pages {
            program,
            size: memory.len(),
            offsets,
            chunks: chunks.concat(),
        }
    }

    /// Makes a new instance's memory what `pages` describes.
    pub fn restore(&mut self, pages: &Pages) -> Result<()> {
        let growth = pages.size.saturating_sub(self.memory().len()) / PAGE_BYTES;
        self.memory.grow(self.fibers.store(), growth as u64)?;
        let memory = self.memory();
        for (&offset, chunk) in pages.offsets.iter().zip(pages.chunks.chunks(CHUNK_BYTES)) {
            memory[offset as usize..][..CHUNK_BYTES].copy_from_slice(chunk);
        }
        Ok(())
    }
}
