//! Serves one block's calls of host tools: bound, approve, record, call, record.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{json, value::RawValue};
use tokio::sync::mpsc;

use super::{AlertKind, Shared};
use crate::{
    Block, Decider, Language, Request, Tool, ToolCall,
    approval::gate::{self, Verdict},
    audit::{Event, Receipt, ToolIntent, ToolResult},
    digest::sha256,
    extension::{Extensions, ToolLine, ToolRequest},
    text::{quote, shorten},
};

/// Past this many, a block's calls are all refused unrecorded, so that it cannot flood the log or the approver.
const MAX_REFUSALS: u64 = 100;
const MAX_MESSAGE_BYTES: usize = 4096;
/// Room in a request for the tool's name.
const NAME_BYTES: usize = 256;

/// One block's calls.
struct Desk {
    shared: Arc<Shared>,
    extensions: Arc<Extensions>,
    /// What the approver was asked about the block itself.
    block: Request,
    numbered: AtomicU64,
    refused: AtomicU64,
    /// For each tool.
    calls: Vec<AtomicU64>,
}

/// Why a call has no result: the `kind` and the message of the block's `ToolError`.
struct Fault(&'static str, String);

/// A line for `block`, and the future that answers on it. Dropping that drops the calls in progress.
pub(super) fn open(
    shared: Arc<Shared>,
    extensions: Arc<Extensions>,
    block: Request,
) -> (ToolLine, impl Future<Output = Infallible>) {
    let tools = &extensions.tools;
    let (requests, mut incoming) = mpsc::unbounded_channel();
    let largest = tools.iter().map(|tool| tool.max_bytes).max();
    let line = ToolLine {
        requests,
        max_bytes: largest.unwrap_or(0) + NAME_BYTES,
    };
    let desk = Desk {
        calls: tools.iter().map(|_| AtomicU64::new(0)).collect(),
        shared,
        extensions,
        block,
        numbered: 0.into(),
        refused: 0.into(),
    };
    let serve = async move {
        // The kernel bounds how many are in progress.
        let requests = stream::poll_fn(|context| incoming.poll_recv(context));
        (requests.for_each_concurrent(None, |request| desk.answer(request))).await;
        std::future::pending().await
    };
    (line, serve)
}

impl Desk {
    async fn answer(&self, request: ToolRequest) {
        let reply = match self.attempt(&request.text).await {
            Ok(result) => format!(r#"{{"result":{result}}}"#),
            Err(Fault(kind, message)) => json!({"kind": kind, "error": message}).to_string(),
        };
        (request.reply)(reply);
    }

    async fn attempt(&self, text: &[u8]) -> Result<String, Fault> {
        if self.refused.load(Relaxed) >= MAX_REFUSALS {
            let why =
                format!("this block has had {MAX_REFUSALS} calls refused, and may make no more");
            return Err(Fault("refused", why));
        }
        let text = String::from_utf8_lossy(text);
        let (name, arguments) = text.split_once('\n').unwrap_or((&text, ""));
        let mut record = Record {
            desk: self,
            number: self.numbered.fetch_add(1, Relaxed) + 1,
            name,
            arguments: arguments.to_owned(),
            stage: Stage::Undecided,
        };
        let (tool, arguments) = match self.admit(name, arguments) {
            Ok(admitted) => admitted,
            Err(why) => return Err(record.refuse("refused", &Decider::dispatcher(), &why)),
        };
        record.arguments = to_json(&arguments);
        let decider = match self.review(tool, &arguments).await {
            Ok(decider) => decider,
            Err((decider, why)) => {
                let why = shorten(&why, MAX_MESSAGE_BYTES);
                let message = format!(
                    "block {}'s call of {name} was denied: {why}",
                    self.block.number
                );
                self.alert(AlertKind::Denial, &message);
                let why = format!("the call was denied: {why}. Do not make it again");
                return Err(record.refuse("denied", &decider, &why));
            }
        };
        let receipt = record.decide("approved", &decider, None);
        // From here on, the end of the block is recorded as the end of the call.
        record.stage = Stage::Running(Instant::now());
        if let Err(error) = receipt.await {
            tracing::error!(%error, "a tool call was not recorded");
            record.stage = Stage::Over;
            let why = "the call cannot be recorded, so it was not made";
            return Err(Fault("refused", why.into()));
        }
        record.stage = Stage::Running(Instant::now());
        let result = call(tool, record.arguments.clone()).await;
        match &result {
            Ok(result) => record.end("returned", result),
            Err(Fault(kind, message)) => record.end(kind, message),
        }
        result
    }

    /// Like every record here that holds nothing back, it is waited for with the block's result.
    fn alert(&self, kind: AlertKind, message: &str) {
        drop(self.shared.alert(&self.block.session, kind, message));
    }

    fn admit<'a>(&self, name: &str, arguments: &'a str) -> Result<(&Tool, Arguments<'a>), String> {
        let (tool, calls) = (self.extensions.tools.iter())
            .zip(&self.calls)
            .find(|(tool, _)| tool.name == name)
            .ok_or_else(|| format!("there is no tool named {}", quote(name)))?;
        if arguments.len() > tool.max_bytes {
            let limit = tool.max_bytes;
            return Err(format!(
                "its arguments are larger than the limit of {limit} bytes"
            ));
        }
        let arguments = serde_json::from_str(arguments)
            .map_err(|_| "its arguments are not a JSON object".to_owned())?;
        if calls.fetch_add(1, Relaxed) >= tool.max_calls {
            return Err(format!(
                "a block may call it at most {} times",
                tool.max_calls
            ));
        }
        Ok((tool, arguments))
    }

    async fn review(
        &self,
        tool: &Tool,
        arguments: &Arguments<'_>,
    ) -> Result<Decider, (Decider, String)> {
        if !tool.needs_approval {
            return Ok(Decider::standing("tool needs no approval"));
        }
        let lines: String = (arguments.iter())
            .map(|(name, value)| format!("    {}: {value},\n", json!(name)))
            .collect();
        let shown = format!("{}(**{{\n{lines}}})\n", tool.name);
        let block = Block::new(Language::Python, shown);
        let request = Request {
            hash: block.hash(&self.block.backend),
            block,
            halt: None,
            denied_before: false,
            tool_call: Some(ToolCall {
                tool: tool.name.clone(),
                arguments: to_json(arguments),
            }),
            ..self.block.clone()
        };
        let patience = self.shared.policy.approval_timeout;
        match gate::review(&*self.shared.approver, request, patience).await {
            Verdict::Approved(_, decider) => Ok(decider),
            Verdict::Denied(decider, why) => Err((decider, why)),
        }
    }
}

/// Values stay text, so that no number is rounded between the block, the approver and the tool.
type Arguments<'a> = BTreeMap<String, &'a RawValue>;

fn to_json(arguments: &Arguments<'_>) -> String {
    serde_json::to_string(arguments).expect("the keys are strings")
}

async fn call(tool: &Tool, arguments: String) -> Result<String, Fault> {
    let call = AssertUnwindSafe(async { (tool.function)(arguments).await }).catch_unwind();
    let why = match tokio::time::timeout(tool.timeout, call).await {
        Ok(Ok(Ok(result))) if result.len() <= tool.max_bytes => return Ok(result),
        Ok(Ok(Ok(_))) => format!(
            "its result is larger than the limit of {} bytes",
            tool.max_bytes
        ),
        Ok(Ok(Err(why))) => shorten(&why, MAX_MESSAGE_BYTES).into_owned(),
        Ok(Err(_)) => "it panicked".into(),
        Err(_) => {
            let limit = humantime::format_duration(tool.timeout);
            return Err(Fault(
                "timeout",
                format!("it gave no result within {limit}"),
            ));
        }
    };
    Err(Fault("failed", why))
}

/// One call in the audit log, which is completed even if the call is dropped with its block.
struct Record<'a> {
    desk: &'a Desk,
    number: u64,
    name: &'a str,
    arguments: String,
    stage: Stage,
}

enum Stage {
    Undecided,
    Running(Instant),
    Over,
}

impl Record<'_> {
    fn refuse(&mut self, kind: &'static str, decider: &Decider, why: &str) -> Fault {
        drop(self.decide(kind, decider, Some(why)));
        if self.desk.refused.fetch_add(1, Relaxed) + 1 == MAX_REFUSALS {
            let message = format!(
                "block {} has had {MAX_REFUSALS} tool calls refused; any more are refused unrecorded",
                self.desk.block.number
            );
            self.desk.alert(AlertKind::RepeatedFailures, &message);
        }
        Fault(kind, why.to_owned())
    }

    fn decide(&mut self, decision: &str, decider: &Decider, reason: Option<&str>) -> Receipt {
        let Desk { shared, block, .. } = self.desk;
        self.stage = Stage::Over;
        shared.log.append(&Event::ToolCall(ToolIntent {
            session: &block.session,
            block: block.number,
            call: self.number,
            tool: &shorten(self.name, NAME_BYTES),
            arguments: &shorten(&self.arguments, shared.log.max_output()),
            arguments_sha256: &sha256(self.arguments.as_bytes()),
            decision,
            decider_kind: decider.kind().name(),
            decider: &shorten(decider.name(), MAX_MESSAGE_BYTES),
            reason,
        }))
    }

    fn end(&mut self, status: &str, result: &str) {
        let Desk { shared, block, .. } = self.desk;
        if let Stage::Running(started) = std::mem::replace(&mut self.stage, Stage::Over) {
            drop(shared.log.append(&Event::ToolResult(ToolResult {
                session: &block.session,
                block: block.number,
                call: self.number,
                tool: self.name,
                status,
                result: &shorten(result, shared.log.max_output()),
                bytes: result.len(),
                duration_ms: started.elapsed().as_secs_f64() * 1e3,
            })));
        }
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        match self.stage {
            Stage::Undecided => {
                _ = self.decide(
                    "none",
                    &Decider::dispatcher(),
                    Some("the block ended first"),
                )
            }
            Stage::Running(_) => self.end("cancelled", ""),
            Stage::Over => {}
        }
    }
}
