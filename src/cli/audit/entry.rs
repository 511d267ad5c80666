//! One thing that `audit show` lists.

use std::time::Duration;

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use crate::audit::Record;

/// How long past its timeout a block may take to be stopped and recorded.
const WINDING_DOWN: Duration = Duration::from_secs(60);

pub(super) enum Entry {
    /// A block's intent, and its result if there is one.
    Block(Record, Option<Record>),
    Event(Record),
}

impl Entry {
    /// The record that gives the entry its time and its session.
    pub fn first(&self) -> &Record {
        let (Self::Block(record, _) | Self::Event(record)) = self;
        record
    }

    pub fn result(&self) -> Option<&Record> {
        match self {
            Self::Block(_, result) => result.as_ref(),
            Self::Event(record) => Some(record).filter(|it| it.event == "result"),
        }
    }

    /// Only a block has one.
    pub fn status(&self) -> Option<&str> {
        match self {
            Self::Block(intent, None) if may_be_running(intent) => Some("running"),
            Self::Block(_, None) => Some("interrupted"),
            _ => self.result()?.text("status"),
        }
    }

    /// An event as it is recorded. A block has the fields of both its records, and the intent's where they clash.
    pub fn into_json(self) -> Value {
        let status = json!(self.status());
        let (mut block, result) = match self {
            Self::Event(record) => return json!(record),
            Self::Block(intent, result) => (intent, result),
        };
        block.event = "block".into();
        let ended = json!(result.as_ref().map(|it| &it.time));
        let mut fields = result.map(|it| it.fields).unwrap_or_default();
        fields.extend(block.fields);
        fields.extend([("status".into(), status), ("ended".into(), ended)]);
        fields.entry("exit_code").or_insert(Value::Null);
        block.fields = fields;
        json!(block)
    }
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
