//! A guest's linear memory, where every address and length is the guest's to choose.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::abi::Errno;

/// Linux's `PATH_MAX`, with its terminator.
pub const MAX_PATH: usize = 4096;

/// Checked access to a guest's memory.
pub struct Memory<'a>(pub &'a mut [u8]);

impl Memory<'_> {
    pub fn bytes(&mut self, address: u32, length: usize) -> Result<&mut [u8], Errno> {
        // Address 0 is ordinary memory in WebAssembly, but a null pointer to C.
        if address == 0 && length > 0 {
            return Err(Errno::FAULT);
        }
        self.0
            .get_mut(address as usize..)
            .and_then(|rest| rest.get_mut(..length))
            .ok_or(Errno::FAULT)
    }

    pub fn put(&mut self, address: u32, bytes: &[u8]) -> Result<(), Errno> {
        self.bytes(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    pub fn words<const N: usize>(&mut self, address: u32) -> Result<[u32; N], Errno> {
        let (words, _) = self.bytes(address, N * 4)?.as_chunks();
        Ok(std::array::from_fn(|index| {
            u32::from_le_bytes(words[index])
        }))
    }

    pub fn put_words(&mut self, address: u32, words: &[u32]) -> Result<(), Errno> {
        let (slots, _) = self.bytes(address, words.len() * 4)?.as_chunks_mut();
        for (slot, word) in slots.iter_mut().zip(words) {
            *slot = word.to_le_bytes();
        }
        Ok(())
    }

    pub fn word(&mut self, address: u32) -> Result<u32, Errno> {
        Ok(self.words::<1>(address)?[0])
    }

    pub fn long(&mut self, address: u32) -> Result<u64, Errno> {
        let [low, high] = self.words(address)?;
        Ok(join(low, high))
    }

    pub fn put_long(&mut self, address: u32, value: u64) -> Result<(), Errno> {
        self.put(address, &value.to_le_bytes())
    }

    /// A C string of fewer than `limit` bytes.
    pub fn string(&mut self, address: u32, limit: usize) -> Result<Vec<u8>, Errno> {
        let rest = self
            .0
            .get(address as usize..)
            .filter(|_| address != 0)
            .ok_or(Errno::FAULT)?;
        match rest.iter().take(limit).position(|&byte| byte == 0) {
            Some(length) => Ok(rest[..length].to_vec()),
            None if rest.len() < limit => Err(Errno::FAULT),
            None => Err(Errno::NAMETOOLONG),
        }
    }

    pub fn path(&mut self, address: u32) -> Result<Vec<u8>, Errno> {
        self.string(address, MAX_PATH)
    }

    /// A `timespec` as a span; `None` for a null pointer.
    pub fn timeout(&mut self, address: u32) -> Result<Option<Duration>, Errno> {
        if address == 0 {
            return Ok(None);
        }
        let [low, high, nanoseconds] = self.words(address)?;
        if high.cast_signed() < 0 || nanoseconds >= 1_000_000_000 {
            return Err(Errno::INVAL);
        }
        Ok(Some(Duration::new(join(low, high), nanoseconds)))
    }

    pub fn put_time(&mut self, address: u32, time: Duration) -> Result<(), Errno> {
        let [low, high] = split(time.as_secs());
        self.put_words(address, &[low, high, time.subsec_nanos(), 0])
    }
}

/// A 64-bit argument from its halves.
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// One block's memory limit, shared by its linear memories and what the host holds for it.
#[derive(Debug)]
pub struct MemoryBudget {
    limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
    refused: AtomicBool,
}

impl MemoryBudget {
    pub fn new(limit: u64) -> Self {
        Self {
            limit,
            used: 0.into(),
            peak: 0.into(),
            refused: false.into(),
        }
    }

    /// Takes `bytes`, or notes that they were refused. A block runs on one thread at a time.
    pub fn take(&self, bytes: u64) -> bool {
        let used = self.used.load(Relaxed).saturating_add(bytes);
        if used > self.limit {
            self.note_refusal();
            return false;
        }
        self.used.store(used, Relaxed);
        self.peak.fetch_max(used, Relaxed);
        true
    }

    /// A charge of nothing so far.
    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge {
            budget: self.clone(),
            bytes: 0,
        }
    }

    /// Starts the peak and the refusals afresh, for memory that outlives a block.
    pub fn begin_block(&self) {
        self.peak.store(self.used.load(Relaxed), Relaxed);
        self.refused.store(false, Relaxed);
    }

    pub fn give_back(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    pub fn note_refusal(&self) {
        self.refused.store(true, Relaxed);
    }

    pub fn was_refused(&self) -> bool {
        self.refused.load(Relaxed)
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }
}

/// A part of a budget, which goes back when this is dropped.
pub struct Charge {
    budget: Arc<MemoryBudget>,
    bytes: u64,
}

impl Charge {
    /// Makes it at least `bytes`. Returns whether the budget had room.
    pub fn raise_to(&mut self, bytes: u64) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let granted = self.budget.take(more);
        self.bytes += if granted { more } else { 0 };
        granted
    }

    pub fn of(budget: &Arc<MemoryBudget>, bytes: u64) -> Result<Self, Errno> {
        let mut charge = budget.charge();
        charge.raise_to(bytes).then_some(charge).ok_or(Errno::NOMEM)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.give_back(self.bytes);
    }
}
