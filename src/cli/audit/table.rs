//! The log as a table for people, with all that it holds made harmless.

use std::io::{self, Write};

use serde_json::Value;

use super::entry::Entry;
use crate::{audit::Record, text::visible};

const SUMMARY_CHARS: usize = 60;

pub(super) fn print_heading(out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "{:<19}  {:<12} {:<7} {:<7} {:<19} {:<15} {:>10}  CODE",
        "TIME (UTC)", "BLOCK", "BACKEND", "LANG", "DECISION", "STATUS", "DURATION"
    )
}

pub(super) fn print(out: &mut impl Write, entry: &Entry, full: bool) -> io::Result<()> {
    match entry {
        Entry::Block(..) => print_block(out, entry, full),
        Entry::Event(record) => {
            print_event(out, record)?;
            print_lines(
                out,
                '│',
                record.text("diff").filter(|_| full).unwrap_or_default(),
            )
        }
    }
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

fn print_block(out: &mut impl Write, block: &Entry, full: bool) -> io::Result<()> {
    let (intent, result) = (block.first(), block.result());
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
        None => block.status().unwrap_or_default().to_owned(),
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
        print_lines(out, '│', code)?;
        print_lines(out, '<', &field(intent, "input"))?;
        print_lines(out, '>', output.unwrap_or_default())?;
    }
    Ok(())
}

fn print_lines(out: &mut impl Write, margin: char, text: &str) -> io::Result<()> {
    (text.split_terminator('\n'))
        .try_for_each(|line| writeln!(out, "    {margin} {}", visible(line)))
}

fn summary(code: &str) -> String {
    let mut lines = code.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let start: String = first.chars().take(SUMMARY_CHARS).collect();
    let has_more = start.len() < first.len() || lines.next().is_some();
    format!("{}{}", visible(&start), if has_more { " …" } else { "" })
}

fn print_event(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let get = |name| field(record, name);
    let text = match record.event.as_str() {
        "alert" => format!("ALERT {}: {}", get("kind"), get("message")),
        "upload" => format!("upload of {} ({} bytes)", get("name"), get("bytes")),
        "download" => format!("download of {} ({} bytes)", get("name"), get("bytes")),
        "file" => format!("{} {}", get("operation"), get("name")),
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
        "commit" => format!(
            "commit of {} changes to {} {} ({})",
            get("count"),
            get("work_dir"),
            get("decision"),
            get("decider_kind")
        ),
        "connection" => format!(
            "connection {} to {}:{}",
            get("number"),
            get("host"),
            get("port")
        ),
        "request" => format!(
            "request {}: {} {} {}",
            get("number"),
            get("method"),
            get("url"),
            get("refusal")
        ),
        "connection_result" | "request_result" => format!(
            "{} {} sent {} bytes and received {} {}{}",
            record.event.trim_end_matches("_result"),
            get("number"),
            get("sent"),
            get("received"),
            get("status"),
            get("error")
        ),
        "commit_result" => format!("commit ended as {}", get("status")),
        "commit_undone" => "an unfinished commit was undone".to_owned(),
        "resume" => format!("resumed by {}", get("by")),
        "fork" => format!("forked from session {}", get("from")),
        "carry" => format!("carried from {} to {}", get("from"), get("to")),
        "recovered" => format!("{} bytes of an unfinished record removed", get("bytes")),
        "result" => format!("ended as {} {}", get("status"), get("exit_code")),
        other => visible(other).into_owned(),
    };
    writeln!(out, "{} {text}", time_and_place(record))
}
