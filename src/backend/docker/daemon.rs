//! The connection to a Docker engine, and its images.

use std::{env, fmt::Display, time::Duration};

use bollard::{
    errors::Error,
    query_parameters::{CreateImageOptions, RemoveContainerOptions},
};
use futures_util::TryStreamExt;

use super::DockerOptions;
use crate::backend::{BackendError, os_process::with_causes};

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

/// How long an engine may take over its first answer.
const GREETING: Duration = Duration::from_secs(10);

/// An engine that has answered.
#[derive(Clone)]
pub(super) struct Daemon {
    pub api: bollard::Docker,
    pub host: String,
}

impl Daemon {
    /// The address that `options` and the environment ask for.
    pub fn address(options: &DockerOptions) -> String {
        let from_env = || env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
        let host = options.host.clone().or_else(from_env);
        host.unwrap_or_else(|| DEFAULT_HOST.to_owned())
    }

    pub async fn connect(host: &str) -> Result<Self, BackendError> {
        let unreachable = |cause: String| {
            BackendError::Unavailable(format!(
                "the Docker engine at {host} cannot be reached: {cause}. Start it, or set DOCKER_HOST to one that this user may use"
            ))
        };
        if !host.starts_with("unix://") {
            let wants_tls = env::var_os("DOCKER_TLS_VERIFY").is_some_and(|value| !value.is_empty());
            if wants_tls || !(host.starts_with("tcp://") || host.starts_with("http://")) {
                return Err(unreachable(
                    "only unix:// and plain tcp:// addresses are supported, not TLS or SSH".into(),
                ));
            }
        }
        let greeting = async {
            bollard::Docker::connect_with_host(host)?
                .negotiate_version()
                .await
        };
        match tokio::time::timeout(GREETING, greeting).await {
            Ok(Ok(api)) => Ok(Self {
                api,
                host: host.to_owned(),
            }),
            Ok(Err(error)) => Err(unreachable(with_causes(&error))),
            Err(_) => Err(unreachable("it does not answer".into())),
        }
    }

    /// The error for something that the engine could not do.
    pub fn cannot(&self, what: impl Display, cause: impl Display) -> BackendError {
        BackendError::Unavailable(format!(
            "the Docker engine at {} could not {what}: {cause}",
            self.host
        ))
    }

    /// [`Daemon::cannot`], for `map_err`.
    pub fn failed(&self, what: impl Display) -> impl FnOnce(Error) -> BackendError {
        move |error| self.cannot(what, with_causes(&error))
    }

    /// The digest of the image, or `None` if the engine lacks it.
    pub async fn find_image(&self, image: &str) -> Result<Option<String>, BackendError> {
        match self.api.inspect_image(image).await {
            Ok(found) => Ok(found.id),
            Err(error) if has_status(&error, 404) => Ok(None),
            Err(error) => Err(self.failed(format!("look up the image {image}"))(error)),
        }
    }

    /// The digest of the image, which is pulled first if it is missing and the operator said so.
    pub async fn resolve_image(&self, options: &DockerOptions) -> Result<String, BackendError> {
        let image = &options.image;
        let mut digest = self.find_image(image).await?;
        if digest.is_none() && options.pull {
            self.pull(image).await?;
            digest = self.find_image(image).await?;
        }
        digest.ok_or_else(|| {
            BackendError::Unavailable(format!(
                "the Docker engine at {} has no image {image}. Run `docker pull {image}`, or set `pull = true` under [docker]",
                self.host
            ))
        })
    }

    async fn pull(&self, image: &str) -> Result<(), BackendError> {
        // Given no tag, the engine would pull every tag of the repository.
        let tagged = image
            .rsplit('/')
            .next()
            .is_some_and(|last| last.contains(':'));
        let request = CreateImageOptions {
            from_image: Some(image.to_owned()),
            tag: (!tagged).then(|| "latest".to_owned()),
            ..Default::default()
        };
        tracing::info!(image, "pulling");
        self.api
            .create_image(Some(request), None, None)
            .try_for_each(|_| async { Ok(()) })
            .await
            .map_err(self.failed(format!("pull the image {image}")))
    }

    /// Kills and removes a container, unless it is gone or going.
    pub async fn remove(&self, container: &str) -> Result<(), BackendError> {
        let at_once = RemoveContainerOptions {
            force: true,
            v: true,
            link: false,
        };
        match self.api.remove_container(container, Some(at_once)).await {
            Err(error) if !has_status(&error, 404) && !has_status(&error, 409) => {
                Err(self.failed("remove a container")(error))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn has_status(error: &Error, status: u16) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code, .. } if *status_code == status)
}
