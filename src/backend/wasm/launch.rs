//! How a block starts: its command, and the files in memory that hold its code and its input.

use fumehood_engine::Resident;
use fumehood_kernel::{STANDARD_INPUT, Script, WORKSPACE};
use serde_json::json;

use crate::{Block, Input, Language};

/// A resident is running already, so it reads these itself. The notebook's side is `_fumehood/cell_input.py`.
const RESIDENTS_INPUT: &str = "/dev/.resident-input";
const CELL_SETTINGS: &[u8] = b"/dev/.cell-settings";
const SHELL_WRAPPER: &[u8] = b"/dev/.block.sh";

pub struct Launch {
    /// It runs the block, or starts the resident that will.
    pub command: Vec<Vec<u8>>,
    /// Where that command starts.
    pub directory: Vec<u8>,
    /// What it gets beside the session's variables.
    pub variables: Vec<(String, String)>,
    /// The script that a resident is to run.
    pub path: Vec<u8>,
    pub scripts: Vec<Script>,
}

impl Launch {
    /// `directory` is the real path of the one that the block is to start in.
    pub fn new(block: &Block, resident: Option<Resident>, directory: Vec<u8>) -> Self {
        let is_python = block.language() == Language::Python;
        let generated = || {
            let (number, extension) = (
                crc32fast::hash(block.code().as_bytes()),
                if is_python { "py" } else { "sh" },
            );
            // Python imports from its script's directory.
            let directory = directory.strip_suffix(b"/").unwrap_or(&directory);
            [
                directory,
                format!("/block_{number:08x}.{extension}").as_bytes(),
            ]
            .concat()
        };
        let path = (block.filename()).map_or_else(generated, |name| {
            [WORKSPACE, b"/", name.as_bytes()].concat()
        });
        let words: &[&[u8]] = match resident {
            Some(Resident::Notebook) => &[b"/usr/bin/python3", b"--fumehood-notebook"],
            Some(Resident::Shell) => &[b"/bin/bash"],
            None if is_python => &[b"/usr/bin/python3", b"-u", &path],
            None => &[b"/bin/bash", &path],
        };
        let mut launch = Self {
            command: words.iter().map(|word| word.to_vec()).collect(),
            directory: WORKSPACE.into(),
            variables: Vec::new(),
            scripts: Vec::new(),
            path: path.clone(),
        };
        if block.filename().is_none() {
            launch.add(&path, block.code().as_bytes());
        }
        if let Some(input) = block.input().filter(|it| it.has_data()) {
            launch.give(input, resident, directory);
        }
        launch
    }

    fn add(&mut self, path: &[u8], code: impl Into<std::sync::Arc<[u8]>>) {
        let (path, code) = (path.to_vec(), code.into());
        self.scripts.push(Script { path, code });
    }

    fn give(&mut self, input: &Input, resident: Option<Resident>, directory: Vec<u8>) {
        if let Some(stdin) = &input.stdin {
            self.add(
                resident.map_or(STANDARD_INPUT, |_| RESIDENTS_INPUT.as_bytes()),
                stdin.bytes().clone(),
            );
        }
        let stdin = input.stdin.as_ref().map(|_| RESIDENTS_INPUT);
        let cwd = input.cwd.as_ref().map(|_| &directory[..]);
        match resident {
            Some(Resident::Notebook) => {
                let settings =
                    json!({"stdin": stdin, "args": input.args, "env": input.env, "cwd": cwd});
                self.add(CELL_SETTINGS, settings.to_string().into_bytes());
            }
            Some(Resident::Shell) => {
                let wrapper = shell_wrapper(&self.path, input, stdin, cwd);
                self.add(SHELL_WRAPPER, wrapper);
                self.path = SHELL_WRAPPER.into();
            }
            None => {
                self.command
                    .extend(input.args.iter().map(|it| it.as_bytes().to_vec()));
                let shown =
                    cwd.map(|it| ("PWD".to_owned(), String::from_utf8_lossy(it).into_owned()));
                self.variables = shown.into_iter().chain(input.env.clone()).collect();
                self.directory = directory;
            }
        }
    }
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = text.split(|&byte| byte == b'\'').collect();
    [b"'", &parts.join(b"'\\''".as_slice())[..], b"' "].concat()
}

/// bash itself undoes the variables, arguments and redirection of `.`, but only a subshell undoes a change of directory.
fn shell_wrapper(path: &[u8], input: &Input, stdin: Option<&str>, cwd: Option<&[u8]>) -> Vec<u8> {
    let mut line = Vec::new();
    for (name, value) in &input.env {
        line.extend([name.as_bytes(), b"=", &quoted(value.as_bytes())].concat());
    }
    line.extend([b". ", &quoted(path)[..]].concat());
    line.extend(input.args.iter().flat_map(|it| quoted(it.as_bytes())));
    line.extend(stdin.iter().flat_map(|it| format!("<{it}").into_bytes()));
    match cwd {
        Some(cwd) => [b"(cd ", &quoted(cwd)[..], b"|| exit; ", &line, b")\n"].concat(),
        None => line,
    }
}
