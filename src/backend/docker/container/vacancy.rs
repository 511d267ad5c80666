//! Finds which directories an image leaves unused, so that a mount there hides nothing of it.

use std::{collections::HashMap, pin::pin};

use bollard::{
    errors::Error,
    models::ContainerCreateBody,
    query_parameters::{CreateContainerOptions, DownloadFromContainerOptions},
};
use futures_util::{TryStreamExt, future::try_join_all};

use super::Lease;
use crate::backend::{
    BackendError,
    docker::{
        daemon::{Daemon, has_status},
        spec::strings,
    },
};

/// More than the archive of an empty directory takes, with any attributes.
const MAX_EMPTY_ARCHIVE: usize = 16 << 10;

/// Those of `directories` that are missing or empty in `image`. It asks of a container that never runs.
pub(in super::super) async fn vacant_among(
    daemon: &Daemon,
    image: &str,
    labels: HashMap<String, String>,
    directories: &[&'static str],
) -> Result<Vec<&'static str>, BackendError> {
    let mut lease = Lease::new(daemon);
    let named = CreateContainerOptions {
        name: Some(lease.name.clone()),
        ..Default::default()
    };
    let spec = ContainerCreateBody {
        image: Some(image.to_owned()),
        entrypoint: Some(strings(["/bin/sh"])),
        labels: Some(labels),
        ..Default::default()
    };
    let created = daemon.api.create_container(Some(named), spec).await;
    created.map_err(daemon.failed("create a container"))?;
    let asking = directories
        .iter()
        .map(|path| is_vacant(daemon, &lease.name, path));
    let answers = try_join_all(asking).await;
    let answers = answers.map_err(daemon.failed("look into the image"))?;
    daemon.remove(&lease.name).await?;
    lease.owner = None;
    let answered = directories.iter().zip(answers);
    Ok(answered
        .filter_map(|(&path, is_vacant)| is_vacant.then_some(path))
        .collect())
}

async fn is_vacant(daemon: &Daemon, container: &str, path: &str) -> Result<bool, Error> {
    let path = path.to_owned();
    let options = Some(DownloadFromContainerOptions { path });
    let mut pieces = pin!(daemon.api.download_from_container(container, options));
    let mut archive = Vec::new();
    while archive.len() <= MAX_EMPTY_ARCHIVE {
        match pieces.try_next().await {
            Ok(Some(piece)) => archive.extend_from_slice(&piece),
            Ok(None) => return Ok(is_one_directory(&archive)),
            Err(error) if has_status(&error, 404) => return Ok(true),
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}

fn is_one_directory(archive: &[u8]) -> bool {
    tar::Archive::new(archive)
        .entries()
        .is_ok_and(|mut entries| {
            let first = entries.next().and_then(Result::ok);
            first.is_some_and(|it| it.header().entry_type().is_dir()) && entries.next().is_none()
        })
}
