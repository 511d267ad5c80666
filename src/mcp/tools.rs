//! What the model is told about the tools. None of them can loosen a setting.

use std::{sync::Arc, time::Duration};

use rmcp::{
    model::{JsonObject, Tool, ToolAnnotations},
    schemars::JsonSchema,
};
use tokio::sync::watch;

use super::{
    files::{File, ListFiles, Listing, Read, ReadFile, ViewImage, WriteFile},
    review::{Changes, Committed, ListChanges, Nothing},
    run::{Ran, Restart, Restarted, RunCode},
};
use crate::{
    Limits, Session,
    backend::{Backend, Extensions, wasm::with_commands_last},
};

pub(super) const RUN_CODE: &str = "run_code";
pub(super) const WRITE_FILE: &str = "write_file";
pub(super) const READ_FILE: &str = "read_file";
pub(super) const VIEW_IMAGE: &str = "view_image";
pub(super) const LIST_FILES: &str = "list_files";
pub(super) const RESTART: &str = "restart";
pub(super) const LIST_CHANGES: &str = "list_changes";
pub(super) const COMMIT_CHANGES: &str = "commit_changes";
pub(super) const DISCARD_CHANGES: &str = "discard_changes";

/// A first start compiles the guests, and clients give up on a server that is slow to list its tools.
const PATIENCE: Duration = Duration::from_secs(8);
/// How soon a sandbox that was unavailable is tried again.
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(5);

/// Describes the tools without waiting for the session, which may be running a block.
pub(super) struct Catalogue {
    backend: Arc<dyn Backend>,
    extensions: Arc<Extensions>,
    limits: Limits,
    state_note: String,
    is_in_review: bool,
    has_network: bool,
    /// Whether a client has been given a description that was only a stopgap.
    is_provisional: watch::Sender<bool>,
}

impl Catalogue {
    pub fn of(session: &Session) -> Self {
        Self {
            backend: session.shared_backend(),
            extensions: session.extensions(),
            limits: session.limits().clone(),
            state_note: session.state_note(),
            is_in_review: session.is_in_review(),
            has_network: session.network_policy().is_some(),
            is_provisional: watch::Sender::new(false),
        }
    }

    /// Returns when a listing would be better than the last.
    pub async fn changed(&self) {
        let _ = self.is_provisional.subscribe().wait_for(|&it| it).await;
        while self.backend.describe(&self.limits).await.is_err() {
            tokio::time::sleep(BETWEEN_ATTEMPTS).await;
        }
        self.is_provisional.send_replace(false);
    }

    /// With `has_plain_images`, results that hold images have no structured content, and so their tools no schema for it.
    pub async fn tools(&self, has_plain_images: bool) -> Vec<Tool> {
        let described = tokio::time::timeout(PATIENCE, self.backend.describe(&self.limits));
        let described = described.await;
        if !matches!(described, Ok(Ok(_))) {
            self.is_provisional.send_replace(true);
        }
        let sandbox = match described {
            Ok(Ok(description)) => description + &self.state_note,
            Ok(Err(error)) => format!("The sandbox is unavailable: {error}"),
            Err(_) => "The sandbox is still being prepared, so the first call will be slow.".into(),
        };
        let takes = |kind| self.backend.takes(kind);
        let sandbox = self.extensions.describe(takes, sandbox).await;
        let sandbox = with_commands_last(&sandbox);
        let run_code = format!(
            "Runs a Python or shell script in the work directory and returns what it prints. PNG, JPEG, GIF \
             and WebP files that it saves there come back as images. If a script is denied, do not send it \
             again.\n\n{sandbox}"
        );
        let reads = ToolAnnotations::new().read_only(true).open_world(false);
        let replaces = ToolAnnotations::new().idempotent(true).open_world(false);
        // The other backends can be given a network.
        let runs =
            ToolAnnotations::new().open_world(self.has_network || self.backend.name() != "wasm");
        let review = [
            tool::<ListChanges, Changes>(
                LIST_CHANGES,
                "Lists the changes to the work directory that await a commit, with their diffs.",
                reads.clone(),
            ),
            tool::<Nothing, Committed>(
                COMMIT_CHANGES,
                "Shows the user the changes and, if they agree, makes them to the real files. Without this the changes \
                 are lost when the session ends. If it is denied, do not call it again.",
                replaces.clone(),
            ),
            tool::<Nothing, Changes>(
                DISCARD_CHANGES,
                "Drops every change that awaits a commit.",
                replaces.clone(),
            ),
        ];
        let mut tools = vec![
            tool::<RunCode, Ran>(RUN_CODE, &run_code, runs),
            tool::<WriteFile, File>(
                WRITE_FILE,
                "Creates or replaces a file, with any directories above it.",
                replaces.clone(),
            ),
            tool::<ReadFile, Read>(
                READ_FILE,
                "Reads a file: as text, as an image, or else as base64. A long file \
                 comes in parts.",
                reads.clone(),
            ),
            tool::<ListFiles, Listing>(
                LIST_FILES,
                "Lists the files of the work directory and its subdirectories.",
                reads.clone(),
            ),
            tool::<Restart, Restarted>(
                RESTART,
                "Clears the sandbox's state and its files, except those in a work directory that the user \
                 chose. It does not lift a halt.",
                replaces,
            ),
        ];
        if has_plain_images {
            let with_images = tools
                .iter_mut()
                .filter(|it| [RUN_CODE, READ_FILE].contains(&&*it.name));
            with_images.for_each(|it| it.output_schema = None);
        }
        let view = "Shows you a PNG, JPEG, GIF or WebP file. Use it for an image that another result names but does not show.";
        tools.push(
            Tool::new(VIEW_IMAGE, view, JsonObject::new())
                .with_input_schema::<ViewImage>()
                .annotate(reads),
        );
        tools.extend(review.into_iter().filter(|_| self.is_in_review));
        tools
    }
}

fn tool<Input: JsonSchema + 'static, Output: JsonSchema + 'static>(
    name: &'static str,
    description: &str,
    annotations: ToolAnnotations,
) -> Tool {
    Tool::new(name, description.to_owned(), JsonObject::new())
        .with_input_schema::<Input>()
        .with_output_schema::<Output>()
        .annotate(annotations)
}
