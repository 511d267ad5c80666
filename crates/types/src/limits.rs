//! The ceilings on one block, counted over its whole process tree.

use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, units};

/// What one block may use. Start from [`Limits::default`] and change fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Wall-clock time.
    #[serde(serialize_with = "in_seconds", deserialize_with = "units::duration")]
    pub timeout: Duration,
    /// WebAssembly instructions, roughly. `None` scales with the timeout: see [`Limits::fuel_budget`].
    pub fuel: Option<u64>,
    /// Bytes of memory.
    #[serde(deserialize_with = "units::size")]
    pub memory: u64,
    /// Bytes that a session's blocks may add to its work directory and `/tmp`.
    #[serde(deserialize_with = "units::size")]
    pub disk: u64,
    /// Files, directories and links that a session's blocks may add.
    pub files: u64,
    /// Bytes of output that are kept; beyond it the middle is cut.
    #[serde(deserialize_with = "units::size")]
    pub max_output: u64,
    /// Bytes of images and other rich results that a block of a stateful session may return.
    #[serde(deserialize_with = "units::size")]
    pub max_artifacts: u64,
    /// Processes and threads alive at once.
    pub processes: u32,
    /// Open descriptors.
    pub descriptors: u32,
}

fn in_seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

/// More than a core can burn in a second, so that the clock ends an honest block first.
const FUEL_PER_SECOND: u128 = 1_000_000_000_000;

/// Keeps a deadline well within what a clock can hold.
const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const MAX_OUTPUT: u64 = 1 << 30;

impl Limits {
    /// Refuses limits under which nothing could run, and those that the host could not keep.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        let faults = [
            (self.timeout.is_zero(), "timeout must be more than zero"),
            (
                self.timeout > MAX_TIMEOUT,
                "timeout must be at most 30 days",
            ),
            (self.fuel == Some(0), "fuel must be more than zero"),
            (self.memory < 1 << 20, "memory must be at least 1 MiB"),
            (self.max_output == 0, "max_output must be more than zero"),
            (
                self.max_output > MAX_OUTPUT,
                "max_output must be at most 1 GiB",
            ),
            (
                self.max_artifacts > MAX_OUTPUT,
                "max_artifacts must be at most 1 GiB",
            ),
            (self.processes == 0, "processes must be more than zero"),
            (self.descriptors < 3, "descriptors must be at least 3"),
        ];
        match faults.into_iter().find(|(is_broken, _)| *is_broken) {
            Some((_, rule)) => Err(Error::Config(format!("the limit on {rule}"))),
            None => Ok(()),
        }
    }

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
            max_artifacts: 8 << 20,
            processes: 128,
            descriptors: 4096,
        }
    }
}
