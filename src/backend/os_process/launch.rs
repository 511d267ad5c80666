//! The command that starts a block. Nothing of the block is ever spliced into shell text.

use crate::Language;

/// A `sh` command line, and what to feed it.
pub(crate) struct Launch {
    pub argv: Vec<String>,
    pub stdin: String,
}

impl Launch {
    /// Runs `launch.sh` and then the backend's `launcher`, in the work directory.
    ///
    /// A block with no `file` is stored in the directory `scripts`.
    pub fn new(
        launcher: &str,
        language: Language,
        code: &str,
        file: Option<&str>,
        scripts: &str,
    ) -> Self {
        let language = language.name();
        let stdin = if file.is_some() { "" } else { code };
        let argv = [
            "/bin/sh",
            "-c",
            &[include_str!("launch.sh"), launcher].concat(),
            "sh",
            language,
            file.unwrap_or_default(),
            &stdin.len().to_string(),
            scripts,
        ];
        Self {
            argv: argv.map(str::to_owned).into(),
            stdin: stdin.to_owned(),
        }
    }

    /// Enters `dir` first, for a sandbox that starts commands elsewhere. `dir` needs no quoting.
    #[cfg(any(feature = "docker", feature = "azure"))]
    pub fn start_in(&mut self, dir: &'static str) {
        self.argv[2].insert_str(0, &format!("cd {dir} || exit 126\n"));
    }
}
