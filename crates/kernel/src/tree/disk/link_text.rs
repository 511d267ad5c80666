//! How a guest's symbolic link is stored, so that it cannot lead a host program out of the volume that holds it.
//!
//! On disk, a link that we write is some `..`, no more than the link is deep, and then plain names. Links of that
//! shape resolve inside however they are chained. A guest's other targets are stored in two marked forms of that
//! shape, and read back as the guest wrote them.

use super::Volume;
use crate::tree::path::{WORKSPACE, below, joined};

/// Marks the relative form of an absolute target in the work directory, which works on the host too.
const WAS_ABSOLUTE: &[u8] = b"./././";
/// Marks any other target, with its dots escaped. On the host the link dangles.
const SANDBOX_ONLY: &[u8] = b".fumehood-link/";

pub struct Target {
    pub text: Vec<u8>,
    /// The link is not of our making, and points outside its volume.
    pub leads_out: bool,
}

fn parts(target: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    target
        .split(|&byte| byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
}

fn climbs(target: &[u8]) -> usize {
    parts(target).take_while(|part| *part == b"..").count()
}

fn stays_inside(target: &[u8], depth: usize) -> bool {
    let climbs = climbs(target);
    !target.starts_with(b"/")
        && climbs <= depth
        && parts(target).skip(climbs).all(|part| part != b"..")
}

/// The form that is safe at any depth.
pub fn sandbox_only(target: &[u8]) -> Vec<u8> {
    let escaped = target.iter().flat_map(|byte| match byte {
        b'.' => b"%:",
        b'%' => b"%%",
        byte => std::slice::from_ref(byte),
    });
    SANDBOX_ONLY.iter().chain(escaped).copied().collect()
}

/// The form on disk of a link that has `depth` directories above it in its volume.
pub(super) fn encode(target: &[u8], volume: Volume, depth: usize) -> Vec<u8> {
    match below(target, WORKSPACE) {
        Some(rest) if volume == Volume::Work && stays_inside(rest, 0) && !rest.is_empty() => {
            [WAS_ABSOLUTE, &b"../".repeat(depth), rest].concat()
        }
        _ if stays_inside(target, depth)
            && !target.starts_with(WAS_ABSOLUTE)
            && !target.starts_with(SANDBOX_ONLY) =>
        {
            target.to_vec()
        }
        _ => sandbox_only(target),
    }
}

pub fn decode(stored: &[u8], depth: usize) -> Target {
    let text = if let Some(mut rest) = stored.strip_prefix(WAS_ABSOLUTE) {
        while let Some(shorter) = rest.strip_prefix(b"../") {
            rest = shorter;
        }
        joined(WORKSPACE, rest)
    } else if let Some(escaped) = stored.strip_prefix(SANDBOX_ONLY) {
        let mut bytes = escaped.iter().copied();
        let unescaped = std::iter::from_fn(|| match bytes.next()? {
            b'%' if bytes.next()? == b':' => Some(b'.'),
            byte => Some(byte),
        });
        unescaped.collect()
    } else {
        return Target {
            text: stored.to_vec(),
            leads_out: stored.starts_with(b"/") || climbs(stored) > depth,
        };
    };
    Target {
        text,
        leads_out: false,
    }
}
