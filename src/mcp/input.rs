//! What a model may give one block beside its code.

use std::{collections::BTreeMap, time::Duration};

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

use crate::{Error, Limits};

/// Each can only be lower than the sandbox's own.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct LowerLimits {
    /// In seconds.
    timeout: Option<f64>,
    /// In about WebAssembly instructions.
    fuel: Option<u64>,
    /// In bytes.
    memory: Option<u64>,
    /// The bytes of output that are kept.
    max_output: Option<u64>,
    /// Processes and threads at once.
    processes: Option<u32>,
}

pub(super) type Variables = BTreeMap<String, String>;

fn lower<T: PartialOrd + std::fmt::Debug>(
    name: &str,
    wanted: Option<T>,
    usual: T,
) -> Result<T, Error> {
    match wanted {
        Some(wanted) if wanted > usual => Err(Error::Input(format!(
            "the limit on {name} can only be lowered, and is {usual:?}"
        ))),
        wanted => Ok(wanted.unwrap_or(usual)),
    }
}

impl LowerLimits {
    pub fn apply(&self, usual: &Limits) -> Result<Limits, Error> {
        let timeout = self.timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout = timeout.map_err(|_| {
            Error::Input("the timeout must be a number of seconds above zero".into())
        })?;
        let mut limits = usual.clone();
        limits.timeout = lower("timeout", timeout, usual.timeout)?;
        if self.fuel.is_some() {
            limits.fuel = Some(lower("fuel", self.fuel, usual.fuel_budget())?);
        }
        limits.memory = lower("memory", self.memory, usual.memory)?;
        limits.max_output = lower("max_output", self.max_output, usual.max_output)?;
        limits.processes = lower("processes", self.processes, usual.processes)?;
        Ok(limits)
    }
}
