//! The images that go back to the model, in a form and a size that its client passes on.

use std::io::Cursor;

use base64::{Engine, engine::general_purpose::STANDARD};
use image::{ImageReader, Rgb, RgbImage, codecs::jpeg::JpegEncoder};
use rmcp::{
    RoleServer,
    model::{CallToolResult, ContentBlock},
    service::RequestContext,
};

/// The largest file that is read in order to be shown.
pub(super) const MAX_SOURCE_BYTES: u64 = 16 << 20;
/// Claude Desktop refuses a result of more than 1 MB.
const MAX_RESULT_BYTES: usize = 950_000;
/// Images get this much even beside a great deal of text.
const MIN_ROOM_BYTES: usize = 200_000;
/// The longer side of a reduced image, from the best down. Models scale larger ones down themselves.
const SIDES: [u32; 4] = [1600, 1024, 640, 320];
const QUALITY: u8 = 85;
const MAX_DECODED_BYTES: u64 = 256 << 20;

/// These cap a result's size, or show their model only the structured content of one that has any.
const PARTICULAR_CLIENTS: [&str; 4] = ["claude-ai", "claude-code", "codex-mcp-client", "opencode"];

pub(super) fn is_particular(context: &RequestContext<RoleServer>) -> bool {
    context
        .client_info()
        .is_some_and(|client| PARTICULAR_CLIENTS.contains(&&*client.name))
}

/// Goes by the first bytes, since a provider refuses a whole conversation over one mislabelled image.
pub(super) fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        _ if bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP") => Some("image/webp"),
        _ => None,
    }
}

pub(super) fn as_it_is(bytes: &[u8]) -> Option<ContentBlock> {
    Some(ContentBlock::image(
        STANDARD.encode(bytes),
        image_type(bytes)?,
    ))
}

/// `images` as content that fits in a result with `text_bytes` of other things. One that cannot be made to is `None`.
pub(super) async fn fitted(images: Vec<Vec<u8>>, text_bytes: usize) -> Vec<Option<ContentBlock>> {
    // Base64 takes four bytes for three.
    let mut room = MAX_RESULT_BYTES
        .saturating_sub(text_bytes)
        .max(MIN_ROOM_BYTES)
        / 4
        * 3;
    let mut fitted = vec![None; images.len()];
    // The small ones first, which leave the others what they do not need.
    let mut images = Vec::from_iter(images.into_iter().enumerate());
    images.sort_by_key(|(_, bytes)| usize::MAX - bytes.len());
    while let Some((index, bytes)) = images.pop() {
        let share = room / (images.len() + 1);
        let bytes = match bytes.len() <= share {
            true => Some(bytes),
            // A decoder's panic ends only its own task.
            false => tokio::task::spawn_blocking(move || reduced(&bytes, share))
                .await
                .ok()
                .flatten(),
        };
        room -= bytes.as_ref().map_or(0, Vec::len);
        fitted[index] = bytes.as_deref().and_then(as_it_is);
    }
    fitted
}

/// A PNG or JPEG image as a JPEG of at most `limit` bytes.
fn reduced(bytes: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mut reader = ImageReader::new(Cursor::new(bytes))
        .with_guessed_format()
        .ok()?;
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits);
    let mut image = reader.decode().ok()?;
    SIDES.into_iter().find_map(|side| {
        if image.width().max(image.height()) > side {
            image = image.thumbnail(side, side);
        }
        let pixels = image.to_rgba8();
        let on_white = RgbImage::from_fn(pixels.width(), pixels.height(), |x, y| {
            let [red, green, blue, alpha] = pixels[(x, y)].0.map(u16::from);
            Rgb([red, green, blue].map(|it| 255 - ((255 - it) * alpha / 255) as u8))
        });
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, QUALITY)
            .encode_image(&on_white)
            .ok()?;
        (jpeg.len() <= limit).then_some(jpeg)
    })
}

pub(super) fn attach(
    result: &mut CallToolResult,
    images: Vec<ContentBlock>,
    context: &RequestContext<RoleServer>,
) {
    if !images.is_empty() && is_particular(context) {
        result.structured_content = None;
    }
    result.content.extend(images);
}
