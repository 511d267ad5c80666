//! Serves one session to a Model Context Protocol client, over standard input and output.

mod approval;
mod envelope;
mod files;
mod input;
mod questions;
mod review;
mod run;
mod tools;
mod transport;

use std::{io, sync::Arc, time::Duration};

pub(crate) use approval::ElicitationApprover;
use fumehood_types::turn::queue_for;
use futures_util::{FutureExt, future::BoxFuture};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientRequest, ContentBlock,
        Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::{questions::Questions, transport::Stdio};
use crate::{CancellationToken, Error, Session, text::quote};

/// Serves `session` until the client closes standard input or `shutdown` fires, then closes it.
///
/// `asks` says that its dispatcher's approver is [`ElicitationApprover`].
pub(crate) async fn serve(
    session: Session,
    asks: bool,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let catalogue = tools::Catalogue::of(&session);
    let state = Arc::new(Mutex::new(Some(State {
        questions: Questions::new(session.approval_timeout()),
        session,
        asks,
        written: Vec::new(),
    })));
    let queue = state.clone();
    let transport = Stdio::new(shutdown.clone(), move |request: &mut ClientRequest| {
        if let ClientRequest::CallToolRequest(call) = request {
            let turn = queue_for(queue.clone()).boxed();
            call.extensions.insert(Place(Arc::new(Some(turn).into())));
        }
    });
    let server = Server { catalogue };
    let served = match server.serve_with_ct(transport, shutdown.clone()).await {
        Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            Ok(())
        }
        Err(error) => Err(io::Error::other(error)),
    };
    shutdown.cancel();
    if let Some(mut state) = state.lock().await.take() {
        state.deny_unanswered(Duration::ZERO).await;
        state.session.close().await.map_err(io::Error::other)?;
    }
    served
}

struct Server {
    catalogue: tools::Catalogue,
}

/// The state, for one call at a time. `None` once the server has stopped.
type Turn = OwnedMutexGuard<Option<State>>;

/// A call's place in the queue. It is taken as the call is read, since rmcp serves each in a task of its own.
#[derive(Clone)]
struct Place(Arc<parking_lot::Mutex<Option<BoxFuture<'static, Turn>>>>);

struct State {
    session: Session,
    /// Whether blocks are put to the client's user.
    asks: bool,
    questions: Questions,
    /// The names given to `write_file`, the latest last. Nobody has reviewed those files.
    written: Vec<String>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("fumehood", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.catalogue.tools().await;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let stopped = || ErrorData::internal_error("the call was cancelled", None);
        let place = context.extensions.get::<Place>();
        let turn = place
            .and_then(|it| it.0.lock().take())
            .ok_or_else(stopped)?;
        let turn = context.ct.run_until_cancelled(turn).await;
        let mut turn = turn.ok_or_else(stopped)?;
        let state = turn.as_mut().ok_or_else(stopped)?;
        let result = match &*call.name {
            tools::RUN_CODE => state.run_code(&call, &context).await,
            tools::WRITE_FILE => state.write_file(&call).await.map(Into::into),
            tools::READ_FILE => state.read_file(&call).await.map(Into::into),
            tools::LIST_FILES => state.list_files(&call).await.map(Into::into),
            tools::RESTART => state.restart(&call).await.map(Into::into),
            tools::LIST_CHANGES => state.list_changes(&call).await.map(Into::into),
            tools::COMMIT_CHANGES => state.commit_changes(&call, &context).await,
            tools::DISCARD_CHANGES => state.discard_changes(&call).await.map(Into::into),
            name => {
                let why = format!("there is no tool named {}", quote(name));
                return Err(ErrorData::invalid_params(why, None));
            }
        };
        // As a result, not a protocol error, so that the model sees it and can mend its call.
        Ok(result.unwrap_or_else(|error| {
            CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into()
        }))
    }
}

fn arguments<T: DeserializeOwned>(call: &CallToolRequestParams) -> Result<T, Error> {
    serde_json::from_value(call.arguments.clone().unwrap_or_default().into()).map_err(|error| {
        let why = quote(&error.to_string());
        Error::Input(format!("the arguments of {} are wrong: {why}", call.name))
    })
}

/// A result that gives `value` both as structured content and as JSON text.
fn structured(value: impl Serialize) -> CallToolResult {
    CallToolResult::structured(json!(value))
}
