//! Host tools whose functions are Python's. Arguments and results pass through as JSON text.

use std::time::Duration;

use fumehood::Tool;
use pyo3::prelude::*;
use serde_json::value::RawValue;

use crate::{
    call::Event,
    question::{Reply, ask},
};

/// The attributes of a `fumehood.Tool`.
#[derive(FromPyObject)]
pub struct Definition {
    name: String,
    parameters: Vec<String>,
    signature: String,
    description: String,
    needs_approval: bool,
    timeout: f64,
    max_calls: u64,
    max_bytes: usize,
}

impl From<Definition> for Tool {
    fn from(definition: Definition) -> Self {
        let name = definition.name.clone();
        let call = move |arguments: Box<RawValue>| {
            let (name, arguments) = (name.clone(), arguments.get().to_owned());
            ask(|reply| {
                Event::Tool(ToolRequest {
                    name,
                    arguments,
                    reply,
                })
            })
        };
        // The dispatcher refuses a timeout of zero, which stands for any that is not one.
        Tool::new(definition.name, call)
            .parameters(definition.parameters)
            .signature(definition.signature)
            .description(definition.description)
            .needs_approval(definition.needs_approval)
            .timeout(Duration::try_from_secs_f64(definition.timeout).unwrap_or_default())
            .max_calls(definition.max_calls)
            .max_bytes(definition.max_bytes)
    }
}

/// A block's call of a tool, which has been approved and recorded.
#[pyclass(frozen, module = "fumehood._native")]
pub struct ToolRequest {
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    arguments: String,
    reply: Reply<Box<RawValue>>,
}

#[pymethods]
impl ToolRequest {
    fn give(&self, json: String) {
        let result = RawValue::from_string(json);
        self.reply.send(result.map_err(|error| error.to_string()));
    }

    fn fail(&self, why: String) {
        self.reply.send(Err(why));
    }
}
