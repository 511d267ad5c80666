//! One session in the pool, and its files.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use azure_core::Bytes;
use reqwest::{
    Method, Url,
    multipart::{Form, Part},
};
use serde::Deserialize;

use super::client::{Call, Client, Failure, Repeat};
use crate::backend::{BackendError, os_process::finish_in_drop};

/// The most bytes in one page of a listing, or in an answer that is not used.
const MAX_PAGE: u64 = 32 << 20;

/// The most pages and entries in a listing, whose length a block decides.
const MAX_PAGES: usize = 10_000;
const MAX_ENTRIES: usize = 1_000_000;

/// What tells two states of a remote file apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Version {
    pub size: u64,
    modified: String,
}

/// Remote files by path. The paths are a block's words, and unchecked.
pub(super) type Listing = BTreeMap<String, Version>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    value: Vec<Item>,
    next_link: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Item {
    Legacy { properties: File },
    Current(File),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    #[serde(alias = "filename")]
    name: String,
    directory: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(alias = "size")]
    size_in_bytes: Option<u64>,
    #[serde(alias = "lastModifiedTime")]
    last_modified_at: String,
}

impl Item {
    fn into_entry(self) -> Option<(String, Version)> {
        let (Self::Legacy { properties: file } | Self::Current(file)) = self;
        if (file.kind).is_some_and(|kind| kind.eq_ignore_ascii_case("directory")) {
            return None;
        }
        let path = match file.directory.as_deref() {
            None | Some("" | ".") => file.name,
            Some(directory) => format!("{}/{}", directory.trim_start_matches("./"), file.name),
        };
        let version = Version {
            size: file.size_in_bytes.unwrap_or_default(),
            modified: file.last_modified_at,
        };
        Some((path, version))
    }
}

/// A session, which the pool allocates at its first use. Dropping it deletes it.
pub(super) struct Remote {
    pub client: Arc<Client>,
    identifier: String,
    /// The process that is to delete it, if any: a forked child must leave it alone.
    owner: Option<u32>,
}

impl Remote {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            identifier: format!("fumehood-{}", crate::digest::random_name()),
            // The older API has no way to delete a session.
            owner: (!client.options.legacy()).then(std::process::id),
            client,
        }
    }

    /// A call about this session that is safe to repeat.
    pub fn call(&self, method: Method, segments: &[&str]) -> Call {
        let mut url = self.client.url(segments);
        url.query_pairs_mut()
            .append_pair("identifier", &self.identifier);
        Call {
            method,
            url,
            repeat: Repeat::Freely,
            max_answer: MAX_PAGE,
        }
    }

    fn call_in(&self, directory: &str, method: Method, segments: &[&str]) -> Call {
        let mut call = self.call(method, segments);
        if !directory.is_empty() {
            call.url.query_pairs_mut().append_pair("path", directory);
        }
        call
    }

    pub async fn list(&self) -> Result<Listing, BackendError> {
        let listing = self.list_pages().await;
        listing.map_err(|cause| self.client.cannot("list a session's files", cause))
    }

    async fn list_pages(&self) -> Result<Listing, String> {
        let mut call = self.call(Method::GET, &["files"]);
        if !self.client.options.legacy() {
            call.url.query_pairs_mut().append_pair("recursive", "true");
        }
        let (mut listing, mut visited) = (Listing::new(), HashSet::new());
        loop {
            let url = call.url.clone();
            if !visited.insert(url.clone())
                || visited.len() > MAX_PAGES
                || listing.len() > MAX_ENTRIES
            {
                return Err("the listing does not end".to_owned());
            }
            let body = self.client.call(call, |request| request).await;
            let page: Page = self.client.parse(&body.map_err(|failure| failure.text)?)?;
            listing.extend(page.value.into_iter().filter_map(Item::into_entry));
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else {
                return Ok(listing);
            };
            call = Call {
                url: next_page(&url, &link).ok_or("its nextLink leads away from the pool")?,
                ..self.call(Method::GET, &[])
            };
        }
    }

    pub async fn upload(&self, path: &str, contents: Vec<u8>) -> Result<(), Failure> {
        let (directory, name) = split(path);
        let call = if self.client.options.legacy() {
            self.call(Method::POST, &["files", "upload"])
        } else {
            self.call_in(directory, Method::POST, &["files"])
        };
        let contents = Bytes::from(contents);
        let sent = self.client.call(call, |request| {
            let part = Part::stream_with_length(contents.clone(), contents.len() as u64);
            request.multipart(Form::new().part("file", part.file_name(name.to_owned())))
        });
        sent.await.map(drop)
    }

    pub async fn download(&self, path: &str, max_answer: u64) -> Result<Vec<u8>, Failure> {
        let (directory, name) = split(path);
        let call = if self.client.options.legacy() {
            self.call(Method::GET, &["files", "content", path])
        } else {
            self.call_in(directory, Method::GET, &["files", name, "content"])
        };
        let call = Call { max_answer, ..call };
        self.client.call(call, |request| request).await
    }

    /// Deletes a file, which the older API cannot do.
    pub async fn delete_file(&self, path: &str) -> Result<(), Failure> {
        let (directory, name) = split(path);
        let call = self.call_in(directory, Method::DELETE, &["files", name]);
        self.client.call(call, |request| request).await.map(drop)
    }

    /// Deletes the session, which stops whatever runs in it.
    pub async fn delete(mut self) -> Result<(), BackendError> {
        if self.owner.take().is_none() {
            return Ok(());
        }
        let call = self.call(Method::DELETE, &["session"]);
        match self.client.call(call, |request| request).await {
            Err(failure) if !failure.is_about_subject() => {
                Err(self.client.cannot("delete a session", failure.text))
            }
            _ => Ok(()),
        }
    }

    /// Leaves the session to the pool's cool-down, since the pool has just failed.
    pub fn forget(mut self) {
        self.owner = None;
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if self.owner == Some(std::process::id()) {
            let url = self.call(Method::DELETE, &["session"]).url;
            finish_in_drop("a remote session", self.client.delete_from_drop(url));
        }
    }
}

/// Where `link` leads, if that is another page of the same route: the token goes nowhere else.
fn next_page(current: &Url, link: &str) -> Option<Url> {
    let next = current.join(link).ok()?;
    let same_route = next.origin() == current.origin()
        && next.path().eq_ignore_ascii_case(current.path())
        && next.username().is_empty()
        && next.password().is_none();
    same_route.then_some(next)
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
