//! The runtime with an operator's additions in it, which is made once for a dispatcher.

use std::{path::Path, sync::Arc};

use fumehood_engine::{ProgressCallback, Runtime};
use fumehood_kernel::{ImageBuilder, abi::mode};
use fumehood_types::offload;
use serde_json::json;
use tokio::sync::Mutex;

use super::{packages, unavailable};
use crate::{
    Tool, Workspace,
    backend::{BackendError, Extensions},
    extension::{Command, TOOLS_MODULE},
};

/// Where `_fumehood/helpers.py` looks.
pub const HELPERS: &str = "/usr/lib/fumehood/helpers";
/// For an interpreter that starts cold. One from the snapshot has read its `.pth` files long before.
const PATH_FILE: &[u8] = b"/usr/lib/python3.13/site-packages/fumehood-helpers.pth";
const INSTALL: &str = "import _fumehood.helpers; _fumehood.helpers.install()\n";
const VARIABLE: &str = "FUMEHOOD_HELPERS";

/// Remembers the latest, since a backend nearly always serves one dispatcher.
#[derive(Default)]
pub struct Additions(Mutex<Option<Made>>);

#[derive(Clone)]
struct Made {
    of: Arc<Extensions>,
    without_modules: Arc<Runtime>,
    whole: Arc<Runtime>,
}

impl Additions {
    pub async fn apply(
        &self,
        runtime: Arc<Runtime>,
        directory: &Path,
        progress: Option<ProgressCallback>,
        extensions: &Arc<Extensions>,
    ) -> Result<Arc<Runtime>, BackendError> {
        if extensions.is_empty() {
            return Ok(runtime);
        }
        let dispatchers = extensions.base.as_ref().unwrap_or(extensions);
        let mut latest = self.0.lock().await;
        let made = match latest.clone().filter(|it| Arc::ptr_eq(&it.of, dispatchers)) {
            Some(made) => made,
            None => {
                let (directory, of) = (directory.to_owned(), dispatchers.clone());
                let making = offload(move || Made::new(runtime, &directory, of, progress.as_ref()));
                latest.insert(making.await.map_err(unavailable)??).clone()
            }
        };
        Ok(match extensions.base {
            Some(_) => with_modules(made.without_modules, extensions),
            None => made.whole,
        })
    }
}

impl Made {
    fn new(
        mut runtime: Arc<Runtime>,
        directory: &Path,
        of: Arc<Extensions>,
        progress: Option<&ProgressCallback>,
    ) -> Result<Self, BackendError> {
        if of.packages.is_some() || !of.preload.is_empty() {
            runtime =
                Arc::new(packages::add(&runtime, directory, &of, progress).map_err(unavailable)?);
        }
        for Command { name, wasm, .. } in &of.commands {
            runtime = Arc::new(
                runtime
                    .with_command(directory, name, wasm, progress)
                    .map_err(unavailable)?,
            );
        }
        Ok(Self {
            whole: with_modules(runtime.clone(), &of),
            without_modules: runtime,
            of,
        })
    }
}

fn with_modules(runtime: Arc<Runtime>, extensions: &Extensions) -> Arc<Runtime> {
    if !has_modules(extensions) {
        return runtime;
    }
    Arc::new(runtime.with_layer(modules(extensions)))
}

/// A mount needs a directory of the image to lie on, and so do the directories above it, which then cannot be moved.
pub fn with_mount_points(runtime: Arc<Runtime>, workspace: &Workspace) -> Arc<Runtime> {
    let (mounts, mut layer) = (&workspace.scope().mounts, ImageBuilder::layer());
    if mounts.is_empty() {
        return runtime;
    }
    for mount in mounts {
        for path in Vec::from_iter(mount.guest.ancestors()).into_iter().rev() {
            let path = path.as_os_str().as_encoded_bytes();
            let own_mode = runtime.image.find(path).map(|it| it.mode);
            layer.add(
                path,
                own_mode.unwrap_or(mode::DIRECTORY | 0o755),
                Vec::new(),
            );
        }
    }
    Arc::new(runtime.with_layer(layer.finish()))
}

fn has_modules(extensions: &Extensions) -> bool {
    !extensions.helpers.is_empty() || !extensions.tools.is_empty()
}

/// The variable that makes Python look for helpers, which it otherwise spends no time on.
pub fn variable(extensions: &Extensions) -> Option<(String, String)> {
    has_modules(extensions).then(|| (VARIABLE.into(), HELPERS.into()))
}

fn modules(extensions: &Extensions) -> Vec<u8> {
    let mut layer = ImageBuilder::layer();
    let tools = (!extensions.tools.is_empty()).then(|| tools_module(&extensions.tools));
    let tools = tools.as_deref().map(|source| (TOOLS_MODULE, source));
    for (name, source) in extensions.helpers().chain(tools) {
        let path = format!("{HELPERS}/{name}.py");
        layer.add(path.as_bytes(), mode::FILE | 0o444, source.into());
    }
    layer.add(PATH_FILE, mode::FILE | 0o444, INSTALL.into());
    layer.finish()
}

/// JSON's strings and arrays are also Python's.
fn tools_module(tools: &[Tool]) -> String {
    let start = "\"\"\"Functions that run on the host.\"\"\"\n\
                 from _fumehood.tools import ToolError, define as _define\n";
    let definitions = tools.iter().map(|tool| {
        let (parameters, description) = (json!(tool.parameters), json!(tool.description));
        format!(
            "{0} = _define(\"{0}\", {parameters}, {description})\n",
            tool.name
        )
    });
    [start.to_owned()].into_iter().chain(definitions).collect()
}
