//! The languages, and the names that models give them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, text::quote};

/// The languages that a block can be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Language {
    /// Python 3.
    Python,
    /// GNU bash.
    Bash,
    /// A shell script. Models use bash's features whatever the tag, so bash runs it where there is one.
    Sh,
    /// PowerShell, which only the host backend runs.
    PowerShell,
}

impl Language {
    /// The name in results and records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Bash => "bash",
            Self::Sh => "sh",
            Self::PowerShell => "powershell",
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Language {
    type Err = Error;

    /// Takes the usual aliases, in any letter case.
    fn from_str(name: &str) -> Result<Self, Error> {
        let is_python_version = |name: &str| {
            name.strip_prefix("python3.")
                .is_some_and(|minor| minor.parse::<u8>().is_ok())
        };
        match name.trim().to_ascii_lowercase().as_str() {
            "python" | "python3" | "py" | "py3" => Ok(Self::Python),
            versioned if is_python_version(versioned) => Ok(Self::Python),
            "bash" => Ok(Self::Bash),
            "sh" | "shell" | "shellscript" | "shell-script" => Ok(Self::Sh),
            "powershell" | "pwsh" | "ps1" => Ok(Self::PowerShell),
            _ => Err(Error::UnknownLanguage(format!(
                "unknown language {}; use python, bash or sh",
                quote(name)
            ))),
        }
    }
}
