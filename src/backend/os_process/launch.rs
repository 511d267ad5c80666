//! The command that starts a block. Nothing of the block is ever spliced into shell text.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::Block;

/// A `sh` command line, and what to feed it.
pub(crate) struct Launch {
    pub argv: Vec<String>,
    pub stdin: String,
}

impl Launch {
    /// Runs `launch.sh` and then the backend's `launcher`, in the work directory.
    ///
    /// A block with no `file` is stored in the directory `scripts`.
    pub fn new(launcher: &str, block: &Block, file: Option<&str>, scripts: &str) -> Self {
        let mut stdin = if file.is_some() { "" } else { block.code() }.to_owned();
        let argv = [
            "/bin/sh",
            "-c",
            &[include_str!("launch.sh"), launcher].concat(),
            "sh",
            block.language().name(),
            file.unwrap_or_default(),
            &stdin.len().to_string(),
            scripts,
        ];
        let mut argv = Vec::from(argv.map(str::to_owned));
        if let Some(input) = block.input().filter(|it| it.has_data()) {
            // Some backends carry only text.
            input
                .stdin
                .iter()
                .for_each(|it| STANDARD.encode_string(it.bytes(), &mut stdin));
            let directory = input.cwd.as_deref().unwrap_or(".");
            argv.extend([
                stdin.len().to_string(),
                directory.to_owned(),
                input.env.len().to_string(),
            ]);
            argv.extend(input.args.iter().cloned());
            argv.extend(
                input
                    .env
                    .iter()
                    .map(|(name, value)| format!("{name}={value}")),
            );
        }
        Self { argv, stdin }
    }

    /// Enters `dir` first, for a sandbox that starts commands elsewhere. `dir` needs no quoting.
    #[cfg(any(feature = "docker", feature = "azure"))]
    pub fn start_in(&mut self, dir: &'static str) {
        self.argv[2].insert_str(0, &format!("cd {dir} || exit 126\n"));
    }
}
