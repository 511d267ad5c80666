//! Serves one session to a Model Context Protocol client, over standard input and output.

mod approval;
mod clock;
mod envelope;
mod files;
mod images;
mod input;
mod questions;
mod review;
mod run;
mod shown;
mod tools;
mod transport;

use std::{io, sync::Arc, time::Duration};

pub(crate) use approval::UserApprover;
use fumehood_types::turn::queue_for;
use futures_util::{FutureExt, future::BoxFuture};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientRequest, ContentBlock,
        Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
        SubscriptionFilter,
    },
    service::{NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::{
    clock::{Clock, Stage},
    questions::Questions,
    transport::Stdio,
};
use crate::{CancellationToken, Error, Session, text::quote};

/// Serves `session` until the client closes standard input or `shutdown` fires, then closes it.
///
/// `asks` says that its dispatcher's approver is [`UserApprover`]. Each call is answered within `call_timeout`.
pub(crate) async fn serve(
    session: Session,
    asks: bool,
    call_timeout: Option<Duration>,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let catalogue = Arc::new(tools::Catalogue::of(&session));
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
    let server = Server {
        catalogue,
        call_timeout,
    };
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
    catalogue: Arc<tools::Catalogue>,
    call_timeout: Option<Duration>,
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
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new("fumehood", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.catalogue.tools(images::is_particular(&context)).await;
        Ok(ListToolsResult::with_all_items(tools))
    }

    /// Up to 2025-11-25, a client is told of a change unasked.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let catalogue = self.catalogue.clone();
        tokio::spawn(async move {
            loop {
                catalogue.changed().await;
                let _ = context.peer.notify_tool_list_changed().await;
            }
        });
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                () = self.catalogue.changed() => {
                    let _ = context.sink().notify_tool_list_changed().await;
                }
            }
        }
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let clock = Arc::new(Clock::new(self.call_timeout, &context));
        tokio::select! {
            response = Self::answer(call, &context, &clock) => response,
            never = clock.run(&context) => match never {},
        }
    }
}

impl Server {
    async fn answer(
        call: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        clock: &Arc<Clock>,
    ) -> Result<CallToolResponse, ErrorData> {
        let stopped = || ErrorData::internal_error("the call was cancelled", None);
        let place = context.extensions.get::<Place>();
        let turn = place
            .and_then(|it| it.0.lock().take())
            .ok_or_else(stopped)?;
        let mut turn = match clock.cancel.run_until_cancelled(turn).await {
            Some(turn) => turn,
            None if clock.is_up() => {
                return Ok(failure(
                    "nothing was done, because earlier calls took all of this one's time; send it again",
                ));
            }
            None => return Err(stopped()),
        };
        clock.enter(Stage::Running);
        let state = turn.as_mut().ok_or_else(stopped)?;
        let result = match &*call.name {
            tools::RUN_CODE => state.run_code(&call, context, clock).await,
            tools::WRITE_FILE => state.write_file(&call).await.map(Into::into),
            tools::READ_FILE => state.read_file(&call, context).await.map(Into::into),
            tools::VIEW_IMAGE => state.view_image(&call).await.map(Into::into),
            tools::LIST_FILES => state.list_files(&call).await.map(Into::into),
            tools::RESTART => state.restart(&call).await.map(Into::into),
            tools::LIST_CHANGES => state.list_changes(&call).await.map(Into::into),
            tools::COMMIT_CHANGES => state.commit_changes(&call, context, clock).await,
            tools::DISCARD_CHANGES => state.discard_changes(&call).await.map(Into::into),
            name => {
                let why = format!("there is no tool named {}", quote(name));
                return Err(ErrorData::invalid_params(why, None));
            }
        };
        Ok(result.unwrap_or_else(failure))
    }
}

/// A result, not a protocol error, so that the model sees it and can mend its call.
fn failure(why: impl ToString) -> CallToolResponse {
    CallToolResult::error(vec![ContentBlock::text(why.to_string())]).into()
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
