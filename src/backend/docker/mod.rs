//! Runs each session's blocks in one locked-down container.

mod container;
mod daemon;
mod directories;
mod engine;
mod handover;
mod keeper;
mod network;
mod options;
mod orphans;
mod seccomp;
mod session;
mod spec;

use std::sync::Arc;

use async_trait::async_trait;
use bytesize::ByteSize;
pub use options::{DockerOptions, Mount, SeLinux};

use self::{daemon::Daemon, directories::Vacancies, engine::Engine, session::DockerSession};
use super::{Backend, BackendError, BlockSetting, Extension, Sandbox, SessionSetup};
use crate::{Error, Language, Limits};

/// The backend that runs blocks in containers of a Docker engine.
#[derive(Clone, Debug)]
pub struct Docker {
    options: Arc<DockerOptions>,
    vacancies: Arc<Vacancies>,
}

impl Docker {
    /// Makes the backend. The engine is first contacted when a session needs it.
    pub fn new(options: DockerOptions) -> Result<Self, Error> {
        options
            .validate()
            .map_err(|reason| Error::Config(format!("the Docker settings are wrong: {reason}")))?;
        Ok(Self {
            options: Arc::new(options),
            vacancies: Arc::default(),
        })
    }

    async fn connect(&self) -> Result<(Daemon, Engine), BackendError> {
        let daemon = Daemon::connect(&Daemon::address(&self.options)).await?;
        let engine = Engine::of(&daemon, &self.options).await?;
        if let Err(error) = orphans::sweep(&daemon).await {
            tracing::warn!(%error, "could not remove the containers of dead hosts");
        }
        Ok((daemon, engine))
    }
}

#[async_trait]
impl Backend for Docker {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn takes(&self, extension: Extension) -> bool {
        matches!(extension, Extension::Packages | Extension::Helpers)
    }

    fn network_refusal(&self) -> Option<&'static str> {
        if self.options.network().is_some() {
            Some("leave out docker.network, which gives its containers a whole network")
        } else {
            let is_elsewhere = self.options.daemon_work_dir.is_some();
            is_elsewhere.then_some("with docker.daemon_work_dir the engine cannot reach the host's socket, so use a Docker network")
        }
    }

    fn heeds(&self, setting: BlockSetting) -> bool {
        matches!(setting, BlockSetting::Input | BlockSetting::Timeout)
    }

    fn supports(&self, language: Language) -> bool {
        matches!(language, Language::Python | Language::Bash | Language::Sh)
    }

    fn can_keep_state(&self) -> bool {
        true
    }

    fn can_keep_shell(&self) -> bool {
        true
    }

    fn has_own_root(&self) -> bool {
        true
    }

    fn init_command(&self) -> Option<&str> {
        self.options.init_command.as_deref()
    }

    async fn describe(&self, limits: &Limits) -> Result<String, BackendError> {
        let network = match self.options.network() {
            Some(_) => "A network is attached",
            None => "There is no network, so nothing can be downloaded or installed",
        };
        Ok(format!(
            "Python and shell blocks run in a Linux container of the image {}, not as root. {network}. Each \
             block is a fresh process and may use {} and {} of memory. Files persist between blocks in {}, the \
             current directory (also /mnt/data), and in /tmp ({}). /var/log takes {}, as do /app, /data and /opt \
             unless the image uses them; the rest is read-only.",
            self.options.image,
            humantime::format_duration(limits.timeout),
            ByteSize(limits.memory),
            spec::WORK_DIR,
            ByteSize(directories::tmp_size(limits)),
            ByteSize(directories::private_size(limits)),
        ))
    }

    async fn check(&self) -> Result<String, BackendError> {
        let (daemon, engine) = self.connect().await?;
        let image = &self.options.image;
        let state = if self.options.pull && daemon.find_image(image).await?.is_none() {
            "to be pulled".to_owned()
        } else {
            daemon.resolve_image(&self.options).await?
        };
        Ok(format!(
            "engine at {} (API {}), image {image} ({state}){}",
            daemon.host,
            daemon.api.client_version(),
            engine.caveats(&self.options)
        ))
    }

    async fn open(&self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        let (daemon, engine) = self.connect().await?;
        let options = Arc::clone(&self.options);
        Ok(Box::new(
            DockerSession::open(daemon, engine, options, &self.vacancies, setup).await?,
        ))
    }
}
