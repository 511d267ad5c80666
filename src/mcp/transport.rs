//! Lines of JSON-RPC over standard input and output. Unlike rmcp's own transport, it answers every request,
//! readable or not, and tells the server of each in the order of arrival.

use std::{io, str::Utf8Error};

use rmcp::{
    ErrorData, RoleServer,
    model::{ClientJsonRpcMessage, ClientRequest, ErrorCode, JsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Stdin},
    sync::{mpsc, oneshot},
};

use super::envelope::{Envelope, Scanner};
use crate::CancellationToken;

const MAX_LINE_BYTES: usize = 16 << 20;

/// A line to write, and whom to tell when it is written.
type Outgoing = (Vec<u8>, oneshot::Sender<()>);

pub(super) struct Stdio<F> {
    input: BufReader<Stdin>,
    /// The line so far. It is kept here because the wait for its rest may be dropped and begun again.
    line: Line,
    output: mpsc::UnboundedSender<Outgoing>,
    /// Reading waits for the latest refusal, so that a client that reads nothing cannot pile them up.
    refusal: Option<oneshot::Receiver<()>>,
    on_request: F,
}

#[derive(Default)]
struct Line {
    /// Cut a little past the limit.
    bytes: Vec<u8>,
    scanner: Scanner,
}

/// Why a line is not a message.
#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error("the message is larger than the limit of 16 MiB")]
    TooLong,
    #[error("the message is not UTF-8: {0}")]
    Encoding(#[from] Utf8Error),
    #[error(
        "the message holds half of a surrogate pair, such as \\ud83d alone, which is not text: {0}. \
         Write the whole character, or double the backslash"
    )]
    Surrogate(#[source] serde_json::Error),
    #[error("the message is not valid JSON: {0}")]
    Syntax(#[source] serde_json::Error),
    #[error(
        "the message is not a JSON-RPC 2.0 request with a string or a whole number as its id, a method, and an \
         object as its params"
    )]
    Shape(#[source] Option<serde_json::Error>),
    #[error("batches are not served; send one message on each line")]
    Batch,
}

#[derive(Serialize)]
struct Refusal<'a> {
    jsonrpc: &'static str,
    id: Option<&'a RawValue>,
    error: &'a ErrorData,
}

impl<F> Stdio<F> {
    /// `stop` is fired if the output fails.
    pub fn new(stop: CancellationToken, on_request: F) -> Self {
        let (output, lines) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            if let Err(error) = write_lines(lines).await {
                tracing::error!(%error, "cannot write to the MCP client");
                stop.cancel();
            }
        });
        Self {
            input: BufReader::with_capacity(64 << 10, tokio::io::stdin()),
            line: Line::default(),
            output,
            refusal: None,
            on_request,
        }
    }

    /// The receiver fails if the message cannot be written.
    fn write(&self, message: &impl Serialize) -> oneshot::Receiver<()> {
        let (sender, written) = oneshot::channel();
        if let Ok(mut line) = serde_json::to_vec(message) {
            line.push(b'\n');
            let _ = self.output.send((line, sender));
        }
        written
    }

    /// `None` at the end of the input.
    async fn read_line(&mut self) -> Option<Line> {
        loop {
            let available = self.input.fill_buf().await.ok()?;
            if available.is_empty() && self.line.bytes.is_empty() {
                return None;
            }
            let end = available.iter().position(|&byte| byte == b'\n');
            let piece = &available[..end.unwrap_or(available.len())];
            self.line.scanner.feed(piece);
            if self.line.bytes.len() <= MAX_LINE_BYTES {
                self.line.bytes.extend(piece);
            }
            let is_whole = end.is_some() || available.is_empty();
            let used = piece.len() + usize::from(end.is_some());
            self.input.consume(used);
            if is_whole {
                return Some(std::mem::take(&mut self.line));
            }
        }
    }

    /// The message that `line` holds. If it holds none, its requests are refused.
    fn interpret(&mut self, line: Line) -> Option<ClientJsonRpcMessage> {
        let is_batch = line.scanner.is_batch;
        let envelopes = line.scanner.finish();
        let why = match parse(&line.bytes) {
            Err(Unreadable::Shape(_)) | Ok(_) if is_batch => Unreadable::Batch,
            // rmcp takes a request whose id it cannot read for a notification.
            Ok(JsonRpcMessage::Notification(_)) if !envelopes[0].is_notification() => {
                Unreadable::Shape(None)
            }
            Ok(message) => return Some(message),
            Err(why) => why,
        };
        let error = ErrorData::new(why.code(), why.to_string(), None);
        if let [answer] = &envelopes[..]
            && answer.is_response()
        {
            // Whatever waits for this answer must learn that it will not come.
            let id = serde_json::from_str(answer.id()?.get()).ok()?;
            return Some(JsonRpcMessage::error(error, Some(id)));
        }
        self.refuse(&envelopes, is_batch, &error);
        None
    }

    fn refuse(&mut self, envelopes: &[Envelope], is_batch: bool, error: &ErrorData) {
        let requests = (envelopes.iter()).filter(|it| !it.is_notification() && !it.is_response());
        let refusals = requests.map(|request| Refusal {
            jsonrpc: "2.0",
            id: request.id(),
            error,
        });
        let refusals: Vec<_> = refusals.collect();
        if is_batch && refusals.iter().any(|it| it.id.is_some()) {
            self.refusal = Some(self.write(&refusals));
        } else {
            for refusal in &refusals {
                self.refusal = Some(self.write(refusal));
            }
        }
    }
}

impl<F: FnMut(&mut ClientRequest) + Send> Transport<RoleServer> for Stdio<F> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let written = self.write(&message);
        async { written.await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(refusal) = &mut self.refusal {
                let written = refusal.await;
                self.refusal = None;
                written.ok()?;
            }
            let line = self.read_line().await?;
            if !line.bytes.trim_ascii().is_empty()
                && let Some(mut message) = self.interpret(line)
            {
                if let JsonRpcMessage::Request(request) = &mut message {
                    (self.on_request)(&mut request.request);
                }
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn write_lines(mut lines: mpsc::UnboundedReceiver<Outgoing>) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some((line, written)) = lines.recv().await {
        stdout.write_all(&line).await?;
        stdout.flush().await?;
        let _ = written.send(());
    }
    Ok(())
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Unreadable> {
    if line.len() > MAX_LINE_BYTES {
        return Err(Unreadable::TooLong);
    }
    let text = str::from_utf8(line)?.trim_start_matches('\u{feff}');
    serde_json::from_str(text).map_err(|error| {
        if error.is_data() {
            return Unreadable::Shape(Some(error));
        }
        // serde_json tells its errors apart only by their words.
        match error.to_string().contains("hex escape") {
            true => Unreadable::Surrogate(error),
            false => Unreadable::Syntax(error),
        }
    })
}

impl Unreadable {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Encoding(_) | Self::Surrogate(_) | Self::Syntax(_) => ErrorCode::PARSE_ERROR,
            Self::TooLong | Self::Shape(_) | Self::Batch => ErrorCode::INVALID_REQUEST,
        }
    }
}
