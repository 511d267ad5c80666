//! The keyword arguments of a call that runs blocks.

use std::collections::BTreeMap;

use fumehood::{Config, RunOptions};
use pyo3::{prelude::*, pybacked::PyBackedBytes};

use crate::{
    call::{Event, Mailbox},
    failure::Failure,
};

#[derive(Default, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    source: Option<String>,
    pub streams: bool,
    stdin: Option<PyBackedBytes>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    /// As settings in JSON.
    limits: Option<String>,
}

impl Options {
    pub fn into_run_options(self) -> Result<RunOptions, Failure> {
        let options = self
            .source
            .into_iter()
            .fold(RunOptions::new().args(self.args), RunOptions::source);
        let options = self
            .stdin
            .as_deref()
            .into_iter()
            .fold(options, RunOptions::stdin);
        let options = self.cwd.into_iter().fold(options, RunOptions::cwd);
        let options =
            (self.env.into_iter()).fold(options, |options, (name, value)| options.env(name, value));
        Ok(match self.limits {
            Some(settings) => options.limits(Config::load_with(None, &settings)?.limits),
            None => options,
        })
    }
}

/// Has the output go to the Python code that made the current call.
pub fn streaming(options: RunOptions, streams: bool) -> RunOptions {
    match Mailbox::current().filter(|_| streams) {
        Some(mailbox) => options
            .on_output(move |stream, text| mailbox.post(Event::Output(stream, text.to_owned()))),
        None => options,
    }
}
