//! `fumehood audit show` and `fumehood audit verify`.

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::{Pid, test_kill_process};
use serde_json::Value;

use super::args::{AuditCommand, LogArgs, load_config};
use crate::{
    Error,
    audit::{self, Reader, Record},
    text::{clean, visible},
};

const BROKEN: u8 = 1;
/// How long past its timeout a block may take to be stopped and recorded.
const WINDING_DOWN: Duration = Duration::from_secs(60);
const SUMMARY_CHARS: usize = 60;

pub(super) fn run(command: AuditCommand) -> anyhow::Result<u8> {
    match command {
        AuditCommand::Verify(log) => verify(&path(log)?),
        AuditCommand::Show { log, full } => show(&path(log)?, full),
    }
}

fn path(log: LogArgs) -> Result<PathBuf, Error> {
    match log.file {
        Some(file) => Ok(file),
        None => load_config(log.config)?.audit.resolved_path(),
    }
}

fn verify(path: &Path) -> anyhow::Result<u8> {
    let verified = match audit::verify(path) {
        Err(Error::BrokenChain(why)) => return Ok(report_break(&why)?),
        verified => verified?,
    };
    let mut out = io::stdout();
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
fn show(path: &Path, full: bool) -> anyhow::Result<u8> {
    let records = Reader::open(path)?;
    let out = &mut BufWriter::new(io::stdout());
    let mut unfinished = HashMap::new();
    let mut exit_code = 0;
    writeln!(
        out,
        "{:<19}  {:<12} {:<7} {:<7} {:<19} {:<15} {:>10}  CODE",
        "TIME (UTC)", "BLOCK", "BACKEND", "LANG", "DECISION", "STATUS", "DURATION"
    )?;
    for record in records {
        let record = match record {
            Err(Error::BrokenChain(why)) => {
                out.flush()?;
                exit_code = report_break(&why)?;
                continue;
            }
            record => record?,
        };
        let key = (field(&record, "session"), record.number("block"));
        match record.event.as_str() {
            "intent" => drop(unfinished.insert(key, record)),
            "result" => match unfinished.remove(&key) {
                Some(intent) => print_block(out, &intent, Some(&record), full)?,
                None => print_event(out, &record)?,
            },
            "continued" => {}
            _ => print_event(out, &record)?,
        }
    }
    let mut unfinished: Vec<Record> = unfinished.into_values().collect();
    unfinished.sort_by_key(|intent| intent.seq);
    for intent in &unfinished {
        print_block(out, intent, None, full)?;
    }
    out.flush()?;
    Ok(exit_code)
}

/// A field as one harmless line; empty if it is missing.
fn field(record: &Record, name: &str) -> String {
    match record.fields.get(name) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => visible(text).into_owned(),
        Some(other) => visible(&other.to_string()).into_owned(),
    }
}

fn time_and_place(record: &Record) -> String {
    let time = visible(&record.time).replace('T', " ");
    let mut place = format!("{:.8}", field(record, "session"));
    if let Some(block) = record.number("block") {
        place.push_str(&format!("/{block}"));
    }
    format!("{time:<19.19}  {place:<12}")
}

fn print_block(
    out: &mut impl Write,
    intent: &Record,
    result: Option<&Record>,
    full: bool,
) -> io::Result<()> {
    let mut backend = field(intent, "backend");
    if intent.fields.get("host_execution") == Some(&Value::Bool(true)) {
        backend.push_str(" (HOST)");
    }
    let decision = match field(intent, "decision") {
        none if none == "none" => "-".to_owned(),
        rejected if rejected == "rejected" => rejected,
        decision => format!("{decision} ({})", field(intent, "decider_kind")),
    };
    let status = match result {
        Some(result) => format!("{} {}", field(result, "status"), field(result, "exit_code")),
        None if may_be_running(intent) => "running".to_owned(),
        None => "interrupted".to_owned(),
    };
    let duration = result
        .and_then(|result| result.fields.get("duration_ms")?.as_f64())
        .filter(|ms| *ms > 0.0)
        .map_or_else(|| "-".to_owned(), |ms| format!("{ms:.1} ms"));
    let code = intent.text("code").unwrap_or_default();
    writeln!(
        out,
        "{} {backend:<7} {:<7} {decision:<19} {status:<15} {duration:>10}  {}",
        time_and_place(intent),
        field(intent, "language"),
        summary(code)
    )?;
    if full {
        let output = result.and_then(|result| result.text("output"));
        for (margin, text) in [('│', code), ('>', output.unwrap_or_default())] {
            for line in text.split_terminator('\n') {
                writeln!(out, "    {margin} {}", visible(line))?;
            }
        }
    }
    Ok(())
}

fn summary(code: &str) -> String {
    let mut lines = code.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let start: String = first.chars().take(SUMMARY_CHARS).collect();
    let has_more = start.len() < first.len() || lines.next().is_some();
    format!("{}{}", visible(&start), if has_more { " …" } else { "" })
}

/// Whether the block's host is still there. The deadline guards against its number having been reused.
fn may_be_running(intent: &Record) -> bool {
    let check = || {
        let pid = Pid::from_raw(intent.number("pid")?.try_into().ok()?)?;
        let age = humantime::parse_rfc3339(&intent.time).ok()?.elapsed();
        let allowed = Duration::from_millis(intent.number("timeout_ms")?) + WINDING_DOWN;
        Some(age.unwrap_or_default() < allowed && test_kill_process(pid).is_ok())
    };
    check().unwrap_or(false)
}

fn print_event(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let get = |name| field(record, name);
    let text = match record.event.as_str() {
        "alert" => format!("ALERT {}: {}", get("kind"), get("message")),
        "upload" => format!("upload of {} ({} bytes)", get("name"), get("bytes")),
        "download" => format!("download of {} ({} bytes)", get("name"), get("bytes")),
        "tool_call" => {
            let arguments = summary(record.text("arguments").unwrap_or_default());
            format!(
                "call {} of {} {}: {arguments}",
                get("call"),
                get("tool"),
                get("decision")
            )
        }
        "tool_result" => format!("call {} of {}: {}", get("call"), get("tool"), get("status")),
        "resume" => format!("resumed by {}", get("by")),
        "fork" => format!("forked from session {}", get("from")),
        "carry" => format!("carried from {} to {}", get("from"), get("to")),
        "recovered" => format!("{} bytes of an unfinished record removed", get("bytes")),
        "result" => format!("ended as {} {}", get("status"), get("exit_code")),
        other => visible(other).into_owned(),
    };
    writeln!(out, "{} {text}", time_and_place(record))
}
