//! What an operator can choose about the containers.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

/// The settings of the Docker backend: the `[docker]` table of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DockerOptions {
    /// The engine's address. By default `DOCKER_HOST`, or else the usual socket.
    pub host: Option<String>,
    /// The image. It needs `/bin/sh`, and the interpreters of the blocks that it is to run.
    pub image: String,
    /// Whether to pull the image if the engine lacks it.
    pub pull: bool,
    /// A Docker network to join. By default there is none.
    pub network: Option<String>,
    /// Further directories or files to mount.
    pub mounts: Vec<Mount>,
    /// Further lines for `/etc/hosts`, as addresses by name.
    pub extra_hosts: BTreeMap<String, String>,
    /// The work directory's path as the engine sees it, where that differs from ours.
    pub daemon_work_dir: Option<PathBuf>,
    /// An OCI runtime that the engine knows, such as `runsc` for gVisor.
    pub runtime: Option<String>,
    /// How containers get at their mounts, if the engine uses SELinux.
    pub selinux: SeLinux,
    /// GPUs by index or UUID, or `["all"]`.
    pub gpus: Vec<String>,
    /// How many cores' worth of time a container may use.
    pub cpus: f64,
    /// A shell command for the start of each session. It is approved and recorded like any block.
    pub init_command: Option<String>,
}

impl Default for DockerOptions {
    fn default() -> Self {
        Self {
            host: None,
            image: "python:3-slim".to_owned(),
            pull: false,
            network: None,
            mounts: Vec::new(),
            extra_hosts: BTreeMap::new(),
            daemon_work_dir: None,
            runtime: None,
            selinux: SeLinux::default(),
            gpus: Vec::new(),
            cpus: 1.0,
            init_command: None,
        }
    }
}

/// SELinux lets a container use only the files that have a container's label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SeLinux {
    /// Only fumehood's temporary directories are given that label.
    #[default]
    Own,
    /// So are the operator's work directory, packages and mounts, for good.
    Relabel,
    /// Nothing is relabelled, and SELinux does not confine the container.
    Disable,
}

/// A path of the engine's host that blocks can see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Mount {
    /// The absolute path on the engine's host.
    pub source: PathBuf,
    /// The absolute path in the container.
    pub target: String,
    /// Whether blocks may write there.
    #[serde(default)]
    pub writable: bool,
}

impl Mount {
    /// A mount that blocks can only read.
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
            writable: false,
        }
    }
}

impl DockerOptions {
    /// Refuses what the engine would misread, or would accept at the cost of a guarantee.
    pub(super) fn validate(&self) -> Result<(), String> {
        // The name becomes part of a URL's path.
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        if !self.image.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !self.image.chars().all(plain)
            || self.image.contains("..")
        {
            return Err(format!("{:?} is not the name of an image", self.image));
        }
        // To the engine, zero means no limit.
        if !(0.01..=4096.0).contains(&self.cpus) {
            return Err(format!("cpus is {}, not from 0.01 to 4096", self.cpus));
        }
        match self.network.as_deref() {
            Some(name) if name.is_empty() || name == "host" || name.starts_with("container:") => {
                Err(format!(
                    "network is {name:?}, but a container needs a network stack of its own; name a network made with `docker network create`"
                ))
            }
            _ => Ok(()),
        }
    }

    /// The network to join, if there really is one.
    pub(super) fn network(&self) -> Option<&str> {
        self.network.as_deref().filter(|&name| name != "none")
    }
}
