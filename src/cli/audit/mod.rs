//! `fumehood audit show` and `fumehood audit verify`.

mod entry;
mod filter;
mod table;

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};

use self::{entry::Entry, filter::Filter};
use super::{args::load_config, json_line};
use crate::{
    Error,
    audit::{self, Reader, Record},
    text::clean,
};

const BROKEN: u8 = 1;

#[derive(Debug, Subcommand)]
pub(super) enum AuditCommand {
    /// List what ran, who allowed it and how it ended
    Show(ShowArgs),
    /// Check the hash chain; exit 1 if it is broken
    Verify {
        #[command(flatten)]
        log: LogArgs,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, Args)]
pub(super) struct ShowArgs {
    #[command(flatten)]
    log: LogArgs,
    /// Also print each block's whole code and recorded output
    #[arg(long)]
    full: bool,
    /// Print a line of JSON for each block and each other event, with all that is recorded of it
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Debug, Args)]
pub(super) struct LogArgs {
    /// The audit log; without it, the one that `run` writes by default
    file: Option<PathBuf>,
    /// The same as FILE, as `run` spells it
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    audit_log: Option<PathBuf>,
    /// Take the log's path from this configuration file, unless --audit-log is given
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    config: Option<PathBuf>,
}

impl LogArgs {
    fn path(&self) -> Result<PathBuf, Error> {
        match self.file.as_ref().or(self.audit_log.as_ref()) {
            Some(file) => Ok(file.clone()),
            None => load_config(self.config.clone())?.audit.resolved_path(),
        }
    }
}

pub(super) fn run(command: AuditCommand) -> anyhow::Result<u8> {
    match command {
        AuditCommand::Verify { log, json } => verify(&log.path()?, json),
        AuditCommand::Show(args) => show(&args),
    }
}

fn verify(path: &Path, as_json: bool) -> anyhow::Result<u8> {
    let mut out = io::stdout();
    let verified = match audit::verify(path) {
        Err(error @ Error::BrokenChain(_)) if as_json => {
            super::fail(error.kind(), &error.to_string(), true);
            return Ok(BROKEN);
        }
        Err(Error::BrokenChain(why)) => return Ok(report_break(&why)?),
        verified => verified?,
    };
    if as_json {
        out.write_all(json_line(&verified)?.as_bytes())?;
        return Ok(0);
    }
    writeln!(out, "ok: the chain holds over {} records", verified.records)?;
    if let Some(hash) = verified.last_hash {
        writeln!(out, "last hash: {hash}")?;
    }
    if let absent @ 1.. = verified.absent_records {
        writeln!(
            out,
            "not checked: the first {absent} records, whose rotated files are not here"
        )?;
    }
    if let torn @ 1.. = verified.torn_bytes {
        writeln!(
            out,
            "not checked: {torn} bytes at the end, of a record that was never finished"
        )?;
    }
    Ok(0)
}

fn report_break(why: &str) -> io::Result<u8> {
    writeln!(
        io::stderr(),
        "fumehood: the chain is broken: {}",
        clean(why)
    )?;
    Ok(BROKEN)
}

/// Prints a block when its result is read, so only the unfinished ones are held in memory.
fn show(args: &ShowArgs) -> anyhow::Result<u8> {
    let records = Reader::open(args.log.path()?)?;
    let out = &mut BufWriter::new(io::stdout());
    if !args.json {
        table::print_heading(out)?;
    }
    let mut unfinished = HashMap::new();
    let mut exit_code = 0;
    for record in records {
        let record = match record {
            Err(Error::BrokenChain(why)) => {
                out.flush()?;
                exit_code = report_break(&why)?;
                continue;
            }
            record => record?,
        };
        let session = record.text("session").map(str::to_owned);
        let key = (session, record.number("block"));
        match record.event.as_str() {
            "intent" => drop(unfinished.insert(key, record)),
            "result" => match unfinished.remove(&key) {
                Some(intent) => print(out, args, Entry::Block(intent, Some(record)))?,
                None => print(out, args, Entry::Event(record))?,
            },
            "continued" => {}
            _ => print(out, args, Entry::Event(record))?,
        }
    }
    let mut unfinished: Vec<Record> = unfinished.into_values().collect();
    unfinished.sort_by_key(|intent| intent.seq);
    for intent in unfinished {
        print(out, args, Entry::Block(intent, None))?;
    }
    out.flush()?;
    Ok(exit_code)
}

fn print(out: &mut impl Write, args: &ShowArgs, entry: Entry) -> io::Result<()> {
    match (args.filter.admits(&entry), args.json) {
        (false, _) => Ok(()),
        (true, false) => table::print(out, &entry, args.full),
        (true, true) => out.write_all(json_line(&entry.into_json())?.as_bytes()),
    }
}
