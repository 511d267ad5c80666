//! A function of the host's that blocks can call.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::mpsc;

use super::{ExtensionError, TOOLS_MODULE, check_names};

const MAX_BYTES: usize = 64 << 20;

/// From JSON text to JSON text, or to an error for the block.
type Function = dyn Fn(String) -> BoxFuture<'static, Result<String, String>> + Send + Sync;

/// A function that runs on the host, and that blocks on the wasm backend import from `host_tools`.
///
/// Its arguments are a JSON object that a model's code chose, and are as untrusted as that code. The block
/// sees its result, or the text of its error.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    pub(crate) name: String,
    pub(crate) function: Arc<Function>,
    pub(crate) parameters: Vec<String>,
    signature: Option<String>,
    pub(crate) description: String,
    pub(crate) needs_approval: bool,
    pub(crate) timeout: Duration,
    pub(crate) max_calls: u64,
    pub(crate) max_bytes: usize,
}

/// One call of a tool that needs approval, in [`Request::tool_call`](crate::Request::tool_call).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool's name.
    pub tool: String,
    /// The JSON object that the tool would be given.
    pub arguments: String,
}

/// How a running block's calls reach the dispatcher.
#[derive(Clone)]
pub(crate) struct ToolLine {
    pub requests: mpsc::UnboundedSender<ToolRequest>,
    /// A request is cut at this length, which is more than any tool takes.
    pub max_bytes: usize,
}

pub(crate) struct ToolRequest {
    /// From the guest, unchecked: a tool's name, a newline and JSON.
    pub text: Vec<u8>,
    pub reply: Box<dyn FnOnce(String) + Send>,
}

impl Tool {
    /// A tool from an async function. Its future runs in the task that runs the block, and is dropped at the
    /// tool's timeout and when the block ends.
    pub fn new<A, R, E, F>(
        name: impl Into<String>,
        function: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        R: Serialize,
        E: fmt::Display,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        let with_json = move |arguments: String| -> BoxFuture<'static, _> {
            let call = serde_json::from_str(&arguments).map(&function);
            Box::pin(async move {
                let call = call.map_err(|error| format!("wrong arguments: {error}"))?;
                let result = call.await.map_err(|error| error.to_string())?;
                serde_json::to_string(&result)
                    .map_err(|error| format!("its result is not JSON: {error}"))
            })
        };
        Self {
            name: name.into(),
            function: Arc::new(with_json),
            parameters: Vec::new(),
            signature: None,
            description: String::new(),
            needs_approval: false,
            timeout: Duration::from_secs(30),
            max_calls: 1000,
            max_bytes: 1 << 20,
        }
    }

    /// A tool from a plain function, which runs on tokio's blocking pool. A thread cannot be stopped: after a
    /// timeout the function runs on, and its result is thrown away.
    pub fn blocking<A, R, E>(
        name: impl Into<String>,
        function: impl Fn(A) -> Result<R, E> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        R: Serialize + Send + 'static,
        E: fmt::Display,
    {
        let function = Arc::new(function);
        Self::new(name, move |arguments| {
            let function = function.clone();
            let call = move || function(arguments).map_err(|error| error.to_string());
            async move {
                let result = tokio::task::spawn_blocking(call).await;
                result.unwrap_or_else(|_| Err("it panicked".into()))
            }
        })
    }

    /// Names the arguments that a block may also give by position.
    pub fn parameters(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.parameters = names.into_iter().map(Into::into).collect();
        self
    }

    /// Gives a model's prompt the types and defaults too, as Python writes them: `(city: str, days: int = 3) -> dict`.
    pub fn signature(mut self, text: impl Into<String>) -> Self {
        self.signature = Some(text.into());
        self
    }

    /// Says what it does, for a model's prompt and as its docstring.
    pub fn description(mut self, text: impl Into<String>) -> Self {
        self.description = text.into();
        self
    }

    /// Puts each call to the dispatcher's approver first.
    pub fn needs_approval(mut self, needs: bool) -> Self {
        self.needs_approval = needs;
        self
    }

    /// Sets how long one call may take, in place of 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how often one block may call it, in place of 1000 times.
    pub fn max_calls(mut self, calls: u64) -> Self {
        self.max_calls = calls;
        self
    }

    /// Sets the size of the largest arguments and result as JSON, in place of 1 MiB.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    pub(super) fn check(&self) -> Result<(), ExtensionError> {
        let name = self.name.clone();
        check_names(&format!("a parameter of `{name}`"), self.parameters.iter())?;
        let why = if name.starts_with('_') || name == "ToolError" {
            "has a name that its module uses itself"
        } else if self.timeout.is_zero() || self.max_calls == 0 {
            "needs a timeout and a max_calls of more than zero"
        } else if !(1..=MAX_BYTES).contains(&self.max_bytes) {
            "needs a max_bytes of more than zero and at most 64 MiB"
        } else {
            return Ok(());
        };
        Err(ExtensionError::Tool { name, why })
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

pub(super) fn describe(tools: &[Tool]) -> String {
    let mut text = format!(
        "Python can import these functions from `{TOOLS_MODULE}`. They run outside the sandbox, take and return \
         what JSON can hold, and raise `{TOOLS_MODULE}.ToolError` if they fail."
    );
    for tool in tools {
        let Tool { name, .. } = tool;
        let approval = match tool.needs_approval {
            true => " [each call needs approval]",
            false => "",
        };
        let signature =
            (tool.signature.clone()).unwrap_or_else(|| format!("({})", tool.parameters.join(", ")));
        let line = format!("{name}{signature}{approval} {}", tool.description.trim());
        text = text + "\n  " + &line.trim_end().replace('\n', "\n    ");
    }
    text
}
