//! The commands and their flags. The comments here are the text of `--help`.

use std::{path::PathBuf, time::Duration};

use clap::{
    Args, Parser, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};

use crate::{
    Config, Error, Mount, OnViolation, Rule,
    config::{HelperSource, parse_duration, parse_size},
};

/// Runs the code blocks that language models write: sandboxed, approved and recorded.
#[derive(Debug, Parser)]
#[command(name = "fumehood", bin_name = "fumehood", version)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Run the blocks of a Markdown reply, or a script
    Run(RunArgs),
    /// Run a file of blocks on all cores, each in a fresh session
    Batch(super::batch::BatchArgs),
    /// Read or check the audit log
    #[command(subcommand)]
    Audit(super::audit::AuditCommand),
    /// Compile the guests now, instead of on the first run
    Prepare(PrepareArgs),
    /// Fill a directory of Python packages, for --packages
    #[command(subcommand)]
    Packages(super::packages::PackagesCommand),
    /// Say which backends are usable, and how to mend the others
    Doctor(Settings),
    /// Serve a sandbox to an MCP client, over standard input and output
    #[cfg(feature = "mcp")]
    Mcp(super::mcp::McpArgs),
    /// Approve the blocks of MCP servers whose clients cannot ask you
    #[cfg(feature = "mcp")]
    Approve,
}

#[derive(Debug, Args)]
pub(super) struct RunArgs {
    /// A Markdown reply, or a script if it ends in .py or .sh or --lang is given; - is standard input
    pub file: Option<PathBuf>,
    /// Run this code instead of a file; it is Python unless --lang says otherwise
    #[arg(short, long, conflicts_with = "file", allow_hyphen_values = true)]
    pub code: Option<String>,
    /// Take the input as a script in this language: python, bash or sh
    #[arg(long)]
    pub lang: Option<String>,
    /// Approve every block without asking; recorded as a standing approval
    #[arg(short, long)]
    pub yes: bool,
    /// Print one JSON object instead of the blocks' output
    #[arg(long)]
    pub json: bool,
    /// Save charts and other displayed results here, instead of in the temporary directory
    #[arg(long, value_name = "DIR", conflicts_with = "json")]
    pub artifacts: Option<PathBuf>,
    /// Who sent the code, for the prompt, the record and the list of allowed sources
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Give each block this file as its standard input; - is this command's own
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    /// Arguments for each block
    #[arg(last = true, value_name = "ARGS")]
    pub args: Vec<String>,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Debug, Args)]
pub(super) struct PrepareArgs {
    /// Compile into this directory, which any user can then use read-only as FUMEHOOD_CACHE_DIR
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// Take the cache directory from this configuration file
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub packages: PackagesArgs,
}

#[derive(Debug, Args)]
pub(super) struct PackagesArgs {
    /// Give blocks the pure-Python packages in this directory, read-only
    #[arg(long, value_name = "DIR")]
    packages: Option<PathBuf>,
    /// Import these modules once, into a cached snapshot that wasm blocks start from
    #[arg(long, value_name = "MODULE,...", value_delimiter = ',')]
    preload: Vec<String>,
    /// Put this WASI preview 1 command on the search path of wasm blocks
    #[arg(long, value_name = "NAME=FILE.wasm", value_parser = name_and_file)]
    command: Vec<(String, PathBuf)>,
}

fn name_and_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, file) = text.split_once('=').ok_or("it must be NAME=FILE.wasm")?;
    Ok((name.into(), file.into()))
}

impl PackagesArgs {
    pub(super) fn apply(self, config: &mut Config) {
        config.packages = self.packages.or(config.packages.take());
        config.commands.extend(self.command);
        if !self.preload.is_empty() {
            config.preload = self.preload;
        }
    }
}

/// The flags that override the configuration file.
#[derive(Debug, Args)]
#[command(next_help_heading = "Settings")]
pub(super) struct Settings {
    /// Read settings from this TOML file; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where blocks run: wasm, docker, azure or local [default: wasm]
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// The directory that blocks work in, kept afterwards [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// Run Python blocks as the cells of one notebook: variables last, and a last expression is shown
    #[arg(long)]
    stateful: bool,
    /// Run shell blocks in one shell: its directory, variables, functions and background jobs last
    #[arg(long)]
    keep_shell: bool,
    /// Leave the work directory's files as they are, then show the changes and commit them if they are approved
    #[arg(long)]
    review: bool,
    /// Show blocks a further directory, read-only unless :rw follows
    #[arg(long, value_name = "HOST:GUEST[:rw]")]
    mount: Vec<Mount>,
    /// Make the work directory's paths that match absent; the syntax is gitignore's
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Keep blocks from changing the work directory's paths that match
    #[arg(long, value_name = "GLOB")]
    read_only: Vec<String>,
    /// Let blocks reach this destination, on ports 80 and 443 unless one is given; 'GET HOST/PATH' limits the requests
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_net: Vec<Rule>,
    /// Give blocks a placeholder for the host's variable NAME, which becomes its value in the headers of requests to HOST
    #[arg(long, value_name = "NAME=HOST")]
    secret: Vec<String>,
    /// The audit log [default: ~/.local/state/fumehood/audit.jsonl]
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
    /// Wall-clock time for each block [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Work for each block, in about WebAssembly instructions [default: more than the timeout allows]
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    /// Memory for each block [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Disk space for the session [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    disk: Option<u64>,
    /// Output kept of each block; beyond it the middle is cut [default: 64KiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_output: Option<u64>,
    /// Give blocks this environment variable; without a value, it has the host's
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    #[command(flatten)]
    packages: PackagesArgs,
    /// Give blocks this Python file as a read-only module, named after the file
    #[arg(long, value_name = "FILE")]
    helper: Vec<PathBuf>,
    /// On an attempt to leave the sandbox: halt the session, or deny the access and go on [default: halt]
    #[arg(long, value_name = "RESPONSE", value_parser = on_violation())]
    on_violation: Option<OnViolation>,
    /// Let blocks write only in /workspace, /tmp and $HOME, and make a missing path elsewhere a violation
    #[arg(long)]
    strict_paths: bool,
    /// Make it a violation to open this absolute path in the sandbox; * stands for any one name
    #[arg(long, value_name = "PATH")]
    tripwire: Vec<PathBuf>,
    /// The docker backend's image [default: python:3-slim]
    #[cfg(feature = "docker")]
    #[arg(long)]
    image: Option<String>,
    /// Let the local backend run blocks on this machine, with no isolation
    #[arg(long)]
    allow_host_execution: bool,
}

fn on_violation() -> impl TypedValueParser<Value = OnViolation> {
    PossibleValuesParser::new(["halt", "deny"]).map(|name| match name.as_str() {
        "deny" => OnViolation::Deny,
        _ => OnViolation::Halt,
    })
}

pub(super) fn load_config(path: Option<PathBuf>) -> Result<Config, Error> {
    path.map_or_else(|| Ok(Config::default()), Config::load)
}

impl Settings {
    pub(super) fn into_config(self) -> Result<Config, Error> {
        let mut config = load_config(self.config)?;
        config.backend = self.backend.unwrap_or(config.backend);
        config.work_dir = self.work_dir.or(config.work_dir);
        config.audit.path = self.audit_log.or(config.audit.path);
        config.on_violation = self.on_violation.unwrap_or(config.on_violation);
        config.strict_paths |= self.strict_paths;
        config.tripwires.extend(self.tripwire);
        config.stateful |= self.stateful;
        config.keep_shell |= self.keep_shell;
        config.network.allow.extend(self.allow_net);
        for secret in self.secret {
            let (name, host) = secret
                .split_once('=')
                .ok_or_else(|| Error::Config("--secret must be NAME=HOST".into()))?;
            config.network.secrets.insert(name.into(), host.into());
        }
        config.review |= self.review;
        config.mounts.extend(self.mount);
        config.hide.extend(self.hide);
        config.read_only.extend(self.read_only);
        config.allow_host_execution |= self.allow_host_execution;
        #[cfg(feature = "docker")]
        if let Some(image) = self.image {
            config.docker.image = image;
        }

        self.packages.apply(&mut config);
        for path in self.helper {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            (config.helpers).insert(name.into_owned(), HelperSource::File(path));
        }

        let limits = &mut config.limits;
        limits.timeout = self.timeout.unwrap_or(limits.timeout);
        limits.fuel = self.fuel.or(limits.fuel);
        limits.memory = self.memory.unwrap_or(limits.memory);
        limits.disk = self.disk.unwrap_or(limits.disk);
        limits.max_output = self.max_output.unwrap_or(limits.max_output);

        for variable in self.env {
            if let Some((name, value)) = variable.split_once('=') {
                config.env.0.insert(name.into(), value.into());
            } else {
                config.env.0.remove(&variable);
                config.pass_env.push(variable);
            }
        }
        Ok(config)
    }
}
