//! Which entries `audit show` lists. The comments on the flags are the text of `--help`.

use std::time::{Duration, SystemTime};

use clap::Args;

use super::entry::Entry;

const FAILED: &str = "failed";
const STATUSES: [&str; 14] = [
    "exited",
    "timeout",
    "out_of_fuel",
    "cancelled",
    "denied",
    "rejected",
    "violation",
    "crashed",
    "out_of_memory",
    "skipped",
    "backend_unavailable",
    "running",
    "interrupted",
    FAILED,
];

#[derive(Debug, Args)]
#[command(next_help_heading = "Filters")]
pub(super) struct Filter {
    /// Only these sessions; the start of an identifier is enough
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    session: Vec<String>,
    /// Only blocks with one of these statuses; failed stands for any exit code but 0
    #[arg(long, value_name = "STATUS,...", value_delimiter = ',', value_parser = STATUSES)]
    status: Vec<String>,
    /// Only what began at this time or later: 2026-03-01, 2026-03-01T09:30:00Z, or 2h for that long ago
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    since: Option<SystemTime>,
    /// Only what began before this time
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    until: Option<SystemTime>,
}

impl Filter {
    pub(super) fn admits(&self, entry: &Entry) -> bool {
        let session = entry.first().text("session").unwrap_or_default();
        let time = || humantime::parse_rfc3339(&entry.first().time).ok();
        let has_status = |status: &String| match status.as_str() {
            FAILED => entry.result().and_then(|it| it.number("exit_code")) > Some(0),
            status => entry.status() == Some(status),
        };
        (self.session.is_empty() || self.session.iter().any(|it| session.starts_with(it)))
            && (self.status.is_empty() || self.status.iter().any(has_status))
            && self.since.is_none_or(|since| time() >= Some(since))
            && self.until.is_none_or(|until| time() < Some(until))
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "give a date such as 2026-03-01, a time such as 2026-03-01T09:30:00+01:00, or an age such as 2h"
)]
struct NotAMoment;

fn parse_moment(text: &str) -> Result<SystemTime, NotAMoment> {
    let text = text.trim();
    let moment = match humantime::parse_duration(text.trim_end_matches(" ago")) {
        Ok(age) => SystemTime::now().checked_sub(age),
        Err(_) => parse_date(text),
    };
    moment.ok_or(NotAMoment)
}

/// RFC 3339, in which the time of day or its seconds may be left out. Without an offset it is in UTC, as the log is.
fn parse_date(text: &str) -> Option<SystemTime> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
    let (time, offset) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
    let seconds = if time.len() == "hh:mm".len() {
        ":00"
    } else {
        ""
    };
    let local = humantime::parse_rfc3339(&format!("{date}T{time}{seconds}Z")).ok()?;
    if matches!(offset, "" | "Z") {
        return Some(local);
    }
    let digits = offset[1..].replace(':', "");
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes =
        u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    match &offset[..1] {
        "+" => local.checked_sub(Duration::from_mins(minutes)),
        "-" => local.checked_add(Duration::from_mins(minutes)),
        _ => None,
    }
}
