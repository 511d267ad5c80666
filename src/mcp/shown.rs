//! What a block displayed or drew: each is saved and named, and the first few images are shown too.

use rmcp::{
    model::ContentBlock,
    schemars::{self, JsonSchema},
};
use serde::Serialize;

use super::{
    State,
    images::{self, MAX_SOURCE_BYTES, image_type},
};
use crate::{Outcome, digest::sha256};

/// In the work directory.
const DIRECTORY: &str = "fumehood-outputs";
const MAX_IMAGES: usize = 4;
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct Shown {
    /// Absent if it could not be saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    media_type: String,
    /// Whether it follows as image content.
    attached: bool,
    /// Why it was not saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl State {
    /// The list of what `outcome` has to show, and the images that are attached.
    pub(super) async fn show(&mut self, outcome: &Outcome) -> (Vec<Shown>, Vec<ContentBlock>) {
        let mut found = Vec::new();
        for artifact in &outcome.artifacts {
            let path = format!(
                "{DIRECTORY}/{:.16}.{}",
                sha256(&artifact.data),
                artifact.extension()
            );
            let error = self
                .session
                .upload(&path, artifact.data.clone())
                .await
                .err();
            let shown = Shown {
                path: error.is_none().then_some(path),
                media_type: artifact.media_type.clone(),
                attached: false,
                error: error.map(|it| it.to_string()),
            };
            found.push((
                shown,
                artifact.text().is_none().then(|| artifact.data.clone()),
            ));
        }
        let is_named_as_image = |name: &&String| {
            let (_, extension) = name.rsplit_once('.').unwrap_or_default();
            IMAGE_EXTENSIONS.contains(&&*extension.to_ascii_lowercase())
        };
        for path in outcome
            .files
            .iter()
            .filter(is_named_as_image)
            .take(MAX_IMAGES)
        {
            let bytes = self
                .session
                .download_within(path, MAX_SOURCE_BYTES)
                .await
                .unwrap_or_default();
            if let Some(media_type) = image_type(&bytes).map(str::to_owned) {
                found.push((
                    Shown {
                        path: Some(path.clone()),
                        media_type,
                        attached: false,
                        error: None,
                    },
                    Some(bytes),
                ));
            }
        }
        if found.is_empty() {
            return Default::default();
        }

        let with_image = found
            .iter_mut()
            .filter_map(|(shown, image)| Some((shown, image.take()?)));
        let (entries, images): (Vec<_>, Vec<_>) = with_image.take(2 * MAX_IMAGES).unzip();
        // The text is sent twice, and the second time its escapes are escaped again.
        let text = serde_json::json!([outcome.output, outcome.files, outcome.deleted]).to_string();
        let fitted = images::fitted(images, 3 * text.len()).await;
        for (entry, image) in entries.into_iter().zip(&fitted) {
            entry.attached = image.is_some();
        }
        (
            found.into_iter().map(|it| it.0).collect(),
            fitted.into_iter().flatten().collect(),
        )
    }
}
