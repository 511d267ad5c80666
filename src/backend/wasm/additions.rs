//! The runtime with an operator's additions in it, which is made once for a dispatcher.

use std::{path::Path, sync::Arc};

use fumehood_engine::{ProgressCallback, Runtime};
use fumehood_kernel::{ImageBuilder, abi::mode};
use fumehood_types::offload;
use serde_json::json;
use tokio::sync::Mutex;

use super::{packages, unavailable};
use crate::{
    Tool,
    backend::{BackendError, Extensions},
    extension::TOOLS_MODULE,
};

/// Where `_fumehood/helpers.py` looks.
pub const HELPERS: &str = "/usr/lib/fumehood/helpers";
/// For an interpreter that starts cold. One from the snapshot has read its `.pth` files long before.
const PATH_FILE: &[u8] = b"/usr/lib/python3.13/site-packages/fumehood-helpers.pth";
const INSTALL: &str = "import _fumehood.helpers; _fumehood.helpers.install()\n";
const VARIABLE: &str = "FUMEHOOD_HELPERS";

/// Remembers the latest, since a backend nearly always serves one dispatcher.
#[derive(Default)]
pub struct Additions(Mutex<Option<(Arc<Extensions>, Arc<Runtime>)>>);

impl Additions {
    pub async fn apply(
        &self,
        mut runtime: Arc<Runtime>,
        directory: &Path,
        progress: Option<ProgressCallback>,
        extensions: &Arc<Extensions>,
    ) -> Result<Arc<Runtime>, BackendError> {
        if extensions.is_empty() {
            return Ok(runtime);
        }
        let mut latest = self.0.lock().await;
        if let Some((_, known)) = latest.as_ref().filter(|it| Arc::ptr_eq(&it.0, extensions)) {
            return Ok(known.clone());
        }
        if extensions.packages.is_some() || !extensions.preload.is_empty() {
            let (directory, extensions) = (directory.to_owned(), extensions.clone());
            let adding = offload(move || {
                packages::add(&runtime, &directory, &extensions, progress.as_ref())
            });
            runtime = Arc::new(adding.await.map_err(unavailable)?.map_err(unavailable)?);
        }
        if has_modules(extensions) {
            runtime = Arc::new(runtime.with_layer(modules(extensions)));
        }
        *latest = Some((extensions.clone(), runtime.clone()));
        Ok(runtime)
    }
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
