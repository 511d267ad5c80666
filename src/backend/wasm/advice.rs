//! Tells a model what to do about the things that cannot work here, by watching for the errors they cause.

use std::sync::Arc;

use parking_lot::Mutex;

use super::packs;
use crate::backend::{OutputSink, Stream};

/// An error message comes in a write of its own; a longer write is data.
const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 64;
const MAX_SENTENCES: usize = 3;

const ELSEWHERE: &str = "ask for the Docker or Azure backend";
const INSTALLERS: [&str; 9] = [
    "apt",
    "apt-get",
    "conda",
    "ensurepip",
    "npm",
    "pip",
    "pip3",
    "sudo",
    "uv",
];
const NETWORK_TOOLS: [&str; 6] = ["dig", "nc", "nslookup", "ping", "scp", "ssh"];

/// Passes output on, and notes what was missing.
pub struct Adviser {
    output: Arc<dyn OutputSink>,
    /// Each with whether it matters only if the block fails.
    noted: Mutex<Vec<(String, bool)>>,
}

fn missing_command(name: &str) -> String {
    if INSTALLERS.contains(&name) {
        format!(
            "Nothing can be installed in this sandbox, so there is no `{name}`: use Python's standard library, or {ELSEWHERE}."
        )
    } else if NETWORK_TOOLS.contains(&name) {
        format!(
            "This sandbox has no `{name}`, and no network but what the operator lists: ask for the data as a file, or {ELSEWHERE} with a network."
        )
    } else {
        format!(
            "This sandbox has no `{name}` command: use Python or a tool in /usr/bin instead, or {ELSEWHERE}."
        )
    }
}

fn missing_module(name: &str) -> String {
    if INSTALLERS.contains(&name) {
        return missing_command(name);
    }
    let for_operator = match packs::with_module(name) {
        Some(pack) => format!(
            "The operator can add it with `pip install 'fumehood[{pack}]'` or `scripts/packs {pack}`."
        ),
        None => "The operator can add a pure-Python package with `fumehood packages add`.".into(),
    };
    format!(
        "This sandbox has no `{name}` module and cannot install packages: use Python's standard library and what \
         `pip list` shows, or {ELSEWHERE}. {for_operator}"
    )
}

fn plain_name(name: &str) -> Option<&str> {
    let plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte));
    (plain && (1..=MAX_NAME_BYTES).contains(&name.len())).then_some(name)
}

/// The sentence for one line of standard error, and whether it matters only if the block fails.
fn advice_for(line: &str) -> Option<(String, bool)> {
    if let Some(start) = line.strip_suffix(": command not found") {
        return Some((
            missing_command(plain_name(start.rsplit(' ').next()?)?),
            false,
        ));
    }
    // A syntax error quotes its line.
    if ["    !pip ", "    %pip ", "    %matplotlib"]
        .iter()
        .any(|it| line.starts_with(it))
    {
        return Some(("Blocks are plain Python, with no `!` or `%` commands: remove the line, or use a shell block.".into(), true));
    }
    if let Some((_, name)) = line.split_once(": No module named ") {
        return Some((
            missing_module(plain_name(name.split(';').next()?.trim_matches('\''))?),
            true,
        ));
    }
    // What `subprocess` says of a missing program is what `open` says of a missing file.
    let name = line
        .strip_prefix("FileNotFoundError: [Errno 2] No such file or directory: '")?
        .strip_suffix('\'')?;
    let is_program = INSTALLERS.contains(&name)
        || NETWORK_TOOLS.contains(&name)
        || ["gcc", "node"].contains(&name);
    is_program.then(|| (missing_command(name), true))
}

impl Adviser {
    pub fn new(output: Arc<dyn OutputSink>) -> Self {
        Self {
            output,
            noted: Mutex::default(),
        }
    }

    pub fn sentences(&self, failed: bool) -> Vec<String> {
        self.noted
            .lock()
            .drain(..)
            .filter(|(_, if_failed)| failed || !if_failed)
            .map(|(sentence, _)| sentence)
            .collect()
    }
}

impl OutputSink for Adviser {
    fn write(&self, stream: Stream, bytes: &[u8]) {
        self.output.write(stream, bytes);
        if stream == Stream::Stderr && bytes.len() <= MAX_MESSAGE_BYTES {
            for advice in String::from_utf8_lossy(bytes)
                .lines()
                .filter_map(advice_for)
            {
                let mut noted = self.noted.lock();
                if noted.len() < MAX_SENTENCES && !noted.contains(&advice) {
                    noted.push(advice);
                }
            }
        }
    }
}
