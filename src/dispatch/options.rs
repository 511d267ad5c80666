//! What a host may choose for one session, and for one call.

use std::{any::Any, collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::scope::Access;
use crate::{Input, Limits, Mount, Network, Stdin, Tool, backend::Stream, extension::Helper};

/// Environment variables, whose values stay out of `Debug` text.
#[derive(Clone, Default, Deserialize)]
pub struct Environment(pub BTreeMap<String, String>);

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

pub(super) type OutputCallback = Arc<dyn Fn(Stream, &str) + Send + Sync>;

/// The choices for [`Dispatcher::session_with`](super::Dispatcher::session_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionOptions {
    pub(super) backend: Option<String>,
    pub(super) work_dir: Option<PathBuf>,
    pub(super) limits: Option<Limits>,
    pub(super) source: Option<String>,
    pub(super) stateful: bool,
    pub(super) keep_shell: bool,
    pub(super) access: Access,
    pub(super) env: Environment,
    pub(super) helpers: Vec<Helper>,
    pub(super) tools: Vec<Tool>,
    pub(super) network: Option<Network>,
}

impl SessionOptions {
    /// The dispatcher's first backend and its limits, with a temporary work directory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses one of the dispatcher's backends by name.
    pub fn backend(mut self, name: impl Into<String>) -> Self {
        self.backend = Some(name.into());
        self
    }

    /// Uses this directory, which is made if it is missing, and is kept at restart and close.
    pub fn work_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.work_dir = Some(path.into());
        self
    }

    /// Replaces the dispatcher's limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Some(limits);
        self
    }

    /// Runs Python blocks as the cells of one notebook: variables and imports last, a last expression is shown,
    /// and rich results come back as [`Artifact`](crate::Artifact)s.
    pub fn stateful(mut self, stateful: bool) -> Self {
        self.stateful = stateful;
        self
    }

    /// Runs shell blocks in one shell: its directory, variables, functions and background jobs last. The jobs
    /// stand still between blocks, and go on while any later block runs.
    pub fn keep_shell(mut self, keep_shell: bool) -> Self {
        self.keep_shell = keep_shell;
        self
    }

    /// Sends the writes to the work directory to an overlay, and leaves its real files as they are until
    /// [`Session::commit`](super::Session::commit). It needs [`SessionOptions::work_dir`] and the wasm backend.
    pub fn review(mut self, review: bool) -> Self {
        self.access.review = review;
        self
    }

    /// Shows blocks a further directory of the host's. Only the wasm backend takes this.
    pub fn mount(mut self, mount: Mount) -> Self {
        self.access.mounts.push(mount);
        self
    }

    /// Makes the paths of the work directory that match `glob`, a line in gitignore's syntax, absent. Only the wasm
    /// backend takes this.
    pub fn hide(mut self, glob: impl Into<String>) -> Self {
        self.access.hidden.push(glob.into());
        self
    }

    /// As [`SessionOptions::hide`], but the paths can still be read.
    pub fn read_only(mut self, glob: impl Into<String>) -> Self {
        self.access.read_only.push(glob.into());
        self
    }

    /// Gives this session's blocks an environment variable, beside the dispatcher's or in the place of one.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.0.insert(name.into(), value.into());
        self
    }

    /// [`DispatcherBuilder::helper`](super::DispatcherBuilder::helper), for this session alone.
    pub fn helper(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        let (name, source) = (name.into(), source.into());
        self.helpers.push(Helper { name, source });
        self
    }

    /// [`DispatcherBuilder::tool`](super::DispatcherBuilder::tool), for this session alone.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Takes the place of the dispatcher's [network](super::DispatcherBuilder::network) for this session.
    pub fn network(mut self, network: Network) -> Self {
        self.network = Some(network);
        self
    }

    /// Names the source of calls that name none themselves.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.source = Some(source.into());
        self
    }
}

/// The choices for one call that runs blocks.
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions {
    pub(super) cancel: Option<CancellationToken>,
    /// Has fired if the cancellation is only for want of the caller's time.
    pub(crate) deadline: Option<CancellationToken>,
    pub(super) source: Option<String>,
    pub(super) on_output: Option<OutputCallback>,
    pub(super) context: Option<Arc<dyn Any + Send + Sync>>,
    /// Whether the code comes from the operator's own settings, and so from no source that needs allowing.
    pub(super) is_operators: bool,
    /// The block's position among those that came with it, and how many they are.
    pub(super) place: Option<(usize, usize)>,
    pub(super) input: Input,
}

impl RunOptions {
    /// No token, no source and no streaming.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the block as cancelled when `token` fires, whether it is running, queued or awaiting approval.
    pub fn cancel(mut self, token: CancellationToken) -> Self {
        self.cancel = Some(token);
        self
    }

    /// Names who sent the code, for the prompt, the record and the list of allowed sources.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Streams output, cleaned, as it is written. Past the output limit it pauses, and a mark and the tail
    /// follow when the block ends.
    ///
    /// `callback` is called on the block's own thread and must not wait: hand the text to a channel.
    pub fn on_output(mut self, callback: impl Fn(Stream, &str) + Send + Sync + 'static) -> Self {
        self.on_output = Some(Arc::new(callback));
        self
    }

    /// Gives each block of the call these bytes as its standard input.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input.stdin = Some(Stdin::new(bytes.into().into()));
        self
    }

    /// Gives each block of the call these arguments: `sys.argv[1:]`, or `"$@"`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.input.args = args.into_iter().map(Into::into).collect();
        self
    }

    /// Gives each block of the call a variable. Unlike a session's, its value is shown to the approver and recorded.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.input.env.insert(name.into(), value.into());
        self
    }

    /// Starts each block of the call in this directory of the sandbox: absolute, or from the work directory.
    pub fn cwd(mut self, directory: impl Into<String>) -> Self {
        self.input.cwd = Some(directory.into());
        self
    }

    /// Replaces the session's limits for each block of the call. Start from [`Session::limits`](super::Session::limits),
    /// since those on the disk belong to the session.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.input.limits = Some(limits);
        self
    }

    /// Passes a value of the host's to the approver, as [`Request::context`](crate::Request::context): the
    /// connection to ask on, say, or an answer collected beforehand.
    pub fn context(mut self, context: impl Any + Send + Sync) -> Self {
        self.context = Some(Arc::new(context));
        self
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}
