//! The driver as a program, and the requests that it takes.

use serde_json::{Value, json};

use crate::{Block, Language, Limits};

/// Goes after `launch.sh`, for the driver and for the blocks that it runs as processes of their own.
pub(crate) const LAUNCHER: &str = include_str!("launcher.sh");

/// Each comes after those that it imports.
const MODULES: [(&str, &str); 7] = [
    (
        "notebook_rules",
        include_str!("../../../../runtimes/python/lib/_fumehood/notebook_rules.py"),
    ),
    ("host", include_str!("program/host.py")),
    ("processes", include_str!("program/processes.py")),
    ("interpreter", include_str!("program/interpreter.py")),
    ("notebook", include_str!("program/notebook.py")),
    ("kept_shell", include_str!("program/kept_shell.py")),
    ("serve", include_str!("program/serve.py")),
];

/// What a driver is started for.
#[derive(Clone, Copy)]
pub(crate) struct Duties {
    /// Whether it starts a notebook.
    pub notebook: bool,
    /// Whether the processes that a block leaves running stay.
    pub keeps_jobs: bool,
    /// Whether every process that it can signal is a block's.
    pub is_contained: bool,
}

impl Duties {
    /// The driver, to be launched as any Python block is, but with [`LAUNCHER`].
    pub fn program(self, limits: &Limits) -> Block {
        let settings = json!({
            "modules": MODULES,
            "shell_loop": include_str!("program/kept_shell.sh"),
            "notebook": self.notebook,
            "keeps_jobs": self.keeps_jobs,
            "contained": self.is_contained,
            "max_artifacts": limits.max_artifacts,
        });
        // A JSON string is also a Python one. It has a line of its own, which no traceback shows.
        let text = Value::from(settings.to_string());
        let start = include_str!("program/start.py");
        Block::new(
            Language::Python,
            format!("{start}\nSETTINGS = {text}\nstart(SETTINGS)\n"),
        )
    }
}

/// A block, in the form in which the driver is to run it.
pub(crate) enum Work<'a> {
    /// A cell of the notebook.
    Cell(&'a str),
    /// A script for the kept shell, and its text unless the file is there already.
    #[cfg(feature = "docker")]
    Script { path: String, text: Option<&'a str> },
    /// A process of its own.
    #[cfg(feature = "docker")]
    Command(super::super::Launch),
}

impl Work<'_> {
    pub(super) fn request(&self) -> Value {
        match self {
            Self::Cell(code) => json!({"cell": code}),
            #[cfg(feature = "docker")]
            Self::Script { path, text } => json!({"script": path, "text": text}),
            #[cfg(feature = "docker")]
            Self::Command(launch) => json!({"argv": launch.argv, "stdin": launch.stdin}),
        }
    }
}
