//! The sandbox in a paragraph, for a model's prompt, taken from what is really in it.

use bytesize::ByteSize;
use fumehood_engine::Runtime;

use super::{Component, Pack};
use crate::Limits;

/// Opens the line that lists them, which is long.
const COMMANDS: &str = "Commands:";

/// Some MCP clients keep only the first 2 KB of a description, and a model can find the commands out for itself.
pub(crate) fn with_commands_last(description: &str) -> String {
    let (commands, rest): (Vec<_>, Vec<_>) = description
        .lines()
        .partition(|line| line.starts_with(COMMANDS));
    [rest, commands].concat().join("\n")
}

/// The packs' packages with their versions, as a line.
fn libraries(packs: &[Pack]) -> String {
    let packages = packs.iter().flat_map(Pack::packages);
    let listed = packages.map(|it| format!("{} {}", it.name, it.version));
    match listed.collect::<Vec<_>>().join(", ") {
        listed if listed.is_empty() => listed,
        listed => format!("It also has {listed}. plt.show() returns a chart as an image.\n"),
    }
}

pub fn describe(runtime: &Runtime, components: &[Component], limits: &Limits) -> String {
    let image = &runtime.image;
    let version = |name: &str| {
        components
            .iter()
            .find(|it| it.name == name)
            .map(|it| it.version.as_str())
    };
    let text = |path: &str| {
        image
            .find(path.as_bytes())
            .map(|entry| String::from_utf8_lossy(entry.content))
    };
    let commands: Vec<_> = image
        .children(b"/usr/bin")
        .map(|(name, _)| String::from_utf8_lossy(name))
        .collect();
    let missing = text("/usr/share/fumehood/missing-modules").unwrap_or_default();
    format!(
        "Blocks run on 64-bit Linux with Python {python}{bash}.\n\
         Python has its standard library (except {missing}). pip installs only pure-Python packages from local files, also in a venv.\n\
         {libraries}\
         {COMMANDS} {commands}.\n\
         There is no network beyond the sandbox's own localhost, and standard input is empty unless the call gives some. Save results in /workspace (the current directory). \
         Files last from block to block; variables and background processes do not.\n\
         Limits for a block: {timeout}, {memory} of memory, {processes} processes and threads, {output} of output; \
         for the session, {disk} of disk.",
        python = version("cpython").unwrap_or("3"),
        bash = version("bash")
            .map(|version| format!(" and bash {version}"))
            .unwrap_or_default(),
        missing = missing.split_whitespace().collect::<Vec<_>>().join(", "),
        libraries = libraries(runtime.guests.packs()),
        commands = commands.join(" "),
        timeout = humantime::format_duration(limits.timeout),
        memory = ByteSize(limits.memory),
        processes = limits.processes,
        output = ByteSize(limits.max_output),
        disk = ByteSize(limits.disk),
    )
}
