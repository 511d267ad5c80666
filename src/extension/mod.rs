//! What an operator adds to the sandbox: packages, helper modules, host tools and commands.

mod command;
mod error;
mod helper;
mod mount;
pub(crate) mod packages;
mod tool;

use std::{fmt, path::PathBuf, sync::Arc};

pub(crate) use command::Command;
use error::ExtensionError;
pub(crate) use helper::Helper;
pub use mount::Mount;
pub use tool::{Tool, ToolCall};
pub(crate) use tool::{ToolLine, ToolRequest};

use crate::digest::sha256_of_parts;

/// The module in which blocks find the host's tools.
pub(crate) const TOOLS_MODULE: &str = "host_tools";

/// Helpers reach a container or a remote session as the arguments of a command.
const MAX_HELPER_BYTES: usize = 512 << 10;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else \
    except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// A kind of addition, which a backend may or may not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extension {
    /// A directory of installed Python packages.
    Packages,
    /// Python modules, given as source.
    Helpers,
    /// Functions of the host's.
    Tools,
    /// Programs, as WASI modules.
    Commands,
}

/// One dispatcher's additions, or one session's.
#[derive(Debug, Default)]
pub struct Extensions {
    pub(crate) packages: Option<PathBuf>,
    pub(crate) preload: Vec<String>,
    pub(crate) helpers: Vec<Helper>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) commands: Vec<Command>,
    /// The dispatcher's, if these are a session's, which differ only in helpers and tools.
    pub(crate) base: Option<Arc<Self>>,
}

impl Extensions {
    /// The directory of packages, which blocks must not be able to change.
    pub fn packages(&self) -> Option<&std::path::Path> {
        self.packages.as_deref()
    }

    /// The name and source of each helper module.
    pub fn helpers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.helpers.iter().map(|it| (&*it.name, &*it.source))
    }

    /// These with a session's own, which take the place of any of the same name.
    pub(crate) fn for_session(
        self: &Arc<Self>,
        helpers: Vec<Helper>,
        tools: Vec<Tool>,
    ) -> Result<Arc<Self>, ExtensionError> {
        if helpers.is_empty() && tools.is_empty() {
            return Ok(self.clone());
        }
        let kept_helpers = self
            .helpers
            .iter()
            .filter(|it| helpers.iter().all(|own| own.name != it.name));
        let kept_tools = self
            .tools
            .iter()
            .filter(|it| tools.iter().all(|own| own.name != it.name));
        let all = Self {
            packages: self.packages.clone(),
            preload: self.preload.clone(),
            helpers: kept_helpers.chain(&helpers).cloned().collect(),
            tools: kept_tools.chain(&tools).cloned().collect(),
            commands: self.commands.clone(),
            base: Some(self.clone()),
        };
        all.check()?;
        Ok(Arc::new(all))
    }

    /// The kinds that a session has and its dispatcher lacks.
    pub(crate) fn own_kinds(&self) -> impl Iterator<Item = Extension> {
        (self.kinds()).filter(|&kind| {
            self.base
                .as_ref()
                .is_some_and(|base| base.kinds().all(|it| it != kind))
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.preload.is_empty() && self.kinds().next().is_none()
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = Extension> {
        [
            self.packages.is_some().then_some(Extension::Packages),
            (!self.helpers.is_empty()).then_some(Extension::Helpers),
            (!self.tools.is_empty()).then_some(Extension::Tools),
            (!self.commands.is_empty()).then_some(Extension::Commands),
        ]
        .into_iter()
        .flatten()
    }

    /// Refuses what is malformed.
    pub(crate) fn check(&self) -> Result<(), ExtensionError> {
        if let Some(path) = self.packages.clone()
            && let Err(source) = path.read_dir()
        {
            return Err(ExtensionError::Packages { path, source });
        }
        for name in &self.preload {
            (name.split('.')).try_for_each(|part| check_name("a module to preload", part))?;
        }
        check_names("a helper module", self.helpers.iter().map(|it| &it.name))?;
        self.helpers.iter().try_for_each(Helper::check)?;
        if self.helpers().map(|it| it.1.len()).sum::<usize>() > MAX_HELPER_BYTES {
            return Err(ExtensionError::HelpersTooLarge);
        }
        check_names("a host tool", self.tools.iter().map(|it| &it.name))?;
        for (index, Command { name, .. }) in self.commands.iter().enumerate() {
            if self.commands[..index].iter().any(|it| it.name == *name) {
                let (name, what) = (name.clone(), "a command".to_owned());
                return Err(ExtensionError::SameName { name, what });
            }
        }
        self.tools.iter().try_for_each(Tool::check)
    }

    /// `description`, a backend's of itself, followed by the additions that it `takes`.
    pub(crate) async fn describe(
        &self,
        takes: impl Fn(Extension) -> bool,
        mut description: String,
    ) -> String {
        let kinds: Vec<_> = self.kinds().filter(|&kind| takes(kind)).collect();
        for kind in kinds {
            let paragraphs: Vec<String> = match kind {
                Extension::Packages => {
                    vec![packages::describe(self.packages.clone().unwrap_or_default()).await]
                }
                Extension::Helpers => self.helpers.iter().map(Helper::describe).collect(),
                Extension::Tools => vec![tool::describe(&self.tools)],
                Extension::Commands => {
                    let names: Vec<_> = self.commands.iter().map(|it| &*it.name).collect();
                    vec![format!(
                        "The operator has added these commands: {}.",
                        names.join(" ")
                    )]
                }
            };
            description = [description, paragraphs.join("\n")].join("\n");
        }
        description
    }

    /// `runtime`, a sandbox's own account for the record, with the hashes of the commands and the helper modules.
    pub(crate) fn noted_in(&self, mut runtime: String) -> String {
        for Command { name, sha256, .. } in &self.commands {
            runtime += &format!(" command:{name}:sha256:{sha256}");
        }
        if self.helpers.is_empty() {
            return runtime;
        }
        let parts: Vec<&str> = self.helpers().flat_map(<[&str; 2]>::from).collect();
        format!("{runtime} helpers:sha256:{}", sha256_of_parts(&parts))
    }
}

impl fmt::Display for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Packages => "a packages directory",
            Self::Helpers => "helper modules",
            Self::Tools => "host tools",
            Self::Commands => "WASI commands",
        })
    }
}

fn check_names<'a>(
    what: &str,
    names: impl Iterator<Item = &'a String>,
) -> Result<(), ExtensionError> {
    let mut seen = std::collections::BTreeSet::new();
    for name in names {
        check_name(what, name)?;
        if !seen.insert(name) {
            let (name, what) = (name.clone(), what.to_owned());
            return Err(ExtensionError::SameName { name, what });
        }
    }
    Ok(())
}

/// Names become file names and Python source, so only the plainest are allowed.
fn check_name(what: &str, name: &str) -> Result<(), ExtensionError> {
    let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.len() <= 128
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_identifier && !KEYWORDS.split_whitespace().any(|word| word == name) {
        return Ok(());
    }
    let (name, what) = (name.to_owned(), what.to_owned());
    Err(ExtensionError::BadName { name, what })
}
