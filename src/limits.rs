//! The ceilings on one block, counted over its whole process tree.

use std::time::Duration;

/// What one block may use. Start from [`Limits::default`] and change fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Wall-clock time.
    pub timeout: Duration,
    /// WebAssembly instructions, roughly. `None` scales with the timeout: see [`Limits::fuel_budget`].
    pub fuel: Option<u64>,
    /// Bytes of memory.
    pub memory: u64,
    /// Bytes that a session's blocks may add to its work directory and `/tmp`.
    pub disk: u64,
    /// Files, directories and links that a session's blocks may add.
    pub files: u64,
    /// Bytes of output that are kept; beyond it the middle is cut.
    pub max_output: u64,
    /// Processes and threads alive at once.
    pub processes: u32,
    /// Open descriptors.
    pub descriptors: u32,
}

/// More than a core can burn in a second, so that the clock ends an honest block first.
const FUEL_PER_SECOND: u128 = 100_000_000_000;

impl Limits {
    /// The fuel that a block starts with.
    pub fn fuel_budget(&self) -> u64 {
        self.fuel.unwrap_or_else(|| {
            let seconds = u128::from(self.timeout.as_secs()) + 1;
            u64::try_from(seconds * FUEL_PER_SECOND).unwrap_or(u64::MAX)
        })
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(60),
            fuel: None,
            memory: 512 << 20,
            disk: 1 << 30,
            files: 100_000,
            max_output: 64 << 10,
            processes: 128,
            descriptors: 4096,
        }
    }
}
