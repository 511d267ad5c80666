//! Settings from a host in another language, laid over those of a file.

use std::path::Path;

use toml::{Table, Value};

use super::{Config, LoadError, ReadError, read_text};
use crate::{Error, SessionOptions};

impl Config {
    /// The settings of `file`, or the defaults, overridden key by key by a JSON object of the file's shape.
    ///
    /// Relative paths start from the file's directory, so those in `json` are best made absolute.
    pub fn load_with(file: Option<&Path>, json: &str) -> Result<Self, Error> {
        let merged = || -> Result<Self, ReadError> {
            let mut settings = match file {
                Some(path) => read_text(path)?.parse()?,
                None => Table::new(),
            };
            merge(&mut settings, serde_json::from_str(json)?);
            let config: Self = settings.try_into()?;
            Ok(match file {
                Some(path) => config.anchored_at(path)?,
                None => config,
            })
        };
        // The file's own faults are told by line, and without quoting it.
        file.map(Self::load).transpose()?;
        Ok(merged().map_err(LoadError::Overrides)?)
    }

    /// `options` with the settings here that one session can have. Lists are added to; of the others, only those that
    /// are `given` count.
    #[doc(hidden)]
    pub fn lay_over(
        self,
        mut options: SessionOptions,
        given: &[String],
    ) -> Result<SessionOptions, Error> {
        for name in given {
            options = match name.as_str() {
                "backend" => options.backend(&self.backend),
                "limits" => options.limits(self.limits.clone()),
                "stateful" => options.stateful(self.stateful),
                "keep_shell" => options.keep_shell(self.keep_shell),
                "network" => options.network(self.network.clone()),
                "review" => options.review(self.review),
                _ => options,
            };
        }
        options = self.add_directories(options);
        for (name, value) in self.env.0 {
            options = options.env(name, value);
        }
        for (name, source) in &self.helpers {
            options = options.helper(name, source.text()?);
        }
        Ok(options)
    }
}

fn merge(settings: &mut Table, overrides: Table) {
    for (key, value) in overrides {
        match (settings.get_mut(&key), value) {
            (Some(Value::Table(section)), Value::Table(inner)) => merge(section, inner),
            (_, value) => drop(settings.insert(key, value)),
        }
    }
}
