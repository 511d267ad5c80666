//! A read-only file whose content is in the host's memory.

use std::sync::Arc;

use super::{Context, File};
use crate::{CopyError, Errno, Image, descriptors::Copier, tree::Stat};

#[derive(Clone)]
pub struct Bytes {
    content: Content,
    stat: Stat,
}

#[derive(Clone)]
enum Content {
    Own(Arc<[u8]>),
    /// With the index of its entry.
    InImage(Arc<Image>, usize),
}

impl Bytes {
    pub fn new(content: Arc<[u8]>, stat: Stat) -> Self {
        let content = Content::Own(content);
        Self { content, stat }
    }

    pub fn in_image(image: Arc<Image>, index: usize, stat: Stat) -> Self {
        let content = Content::InImage(image, index);
        Self { content, stat }
    }
}

impl File for Bytes {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(self.stat)
    }

    fn copy(&self, _: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        Ok(Box::new(self.clone()))
    }

    fn read(&self, _: &mut Context, into: &mut [u8], offset: u64) -> Result<usize, Errno> {
        let content = match &self.content {
            Content::Own(content) => content,
            Content::InImage(image, index) => image.entry(*index).ok_or(Errno::IO)?.content,
        };
        let start = usize::try_from(offset).unwrap_or(usize::MAX);
        let rest = content.get(start..).unwrap_or_default();
        let count = rest.len().min(into.len());
        into[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}
