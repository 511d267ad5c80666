//! What kind of engine a session has, where that changes what fumehood can ask of it or promise.

use bollard::models::SystemInfo;

use super::{DockerOptions, SeLinux, daemon::Daemon};
use crate::backend::BackendError;

#[derive(Clone, Copy)]
pub(super) struct Engine {
    /// It maps the host's unprivileged user to the container's 0.
    pub is_rootless: bool,
    pub has_selinux: bool,
    /// gVisor ignores our seccomp profile, and does not count packets that have no route.
    pub is_gvisor: bool,
}

impl Engine {
    pub async fn of(daemon: &Daemon, options: &DockerOptions) -> Result<Self, BackendError> {
        let about = tokio::try_join!(daemon.api.version(), daemon.api.info());
        let (version, info) = about.map_err(daemon.failed("describe itself"))?;
        if (version.components.iter().flatten()).any(|it| it.name.to_lowercase().contains("podman"))
        {
            return Err(BackendError::Unavailable(format!(
                "the engine at {} is Podman, which fumehood does not support: it takes a seccomp profile only as a file \
                 on its own host. Use a Docker engine, or the wasm backend",
                daemon.host
            )));
        }
        let has = |name: &str| {
            (info.security_options.iter().flatten()).any(|it| it.split(',').next() == Some(name))
        };
        Ok(Self {
            is_rootless: has("name=rootless"),
            has_selinux: has("name=selinux"),
            is_gvisor: is_gvisor(&info, options),
        })
    }

    /// What an operator should know, each part after a semicolon.
    pub fn caveats(self, options: &DockerOptions) -> String {
        let gvisor = "; gVisor refuses network use and forbidden system calls unseen, so no violation is detected";
        let selinux = match options.selinux {
            SeLinux::Own => {
                "; SELinux keeps blocks out of directories of yours that lack a container's label (see docker.selinux)"
            }
            SeLinux::Relabel => "; your directories are relabelled for SELinux",
            SeLinux::Disable => "; SELinux does not confine the container",
        };
        [
            self.is_gvisor.then_some(gvisor),
            self.has_selinux.then_some(selinux),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// A runtime may have any name, so its program is looked at too.
fn is_gvisor(info: &SystemInfo, options: &DockerOptions) -> bool {
    let Some(name) = options.runtime.as_ref().or(info.default_runtime.as_ref()) else {
        return false;
    };
    let path = info
        .runtimes
        .as_ref()
        .and_then(|all| all.get(name)?.path.as_ref());
    [name]
        .into_iter()
        .chain(path)
        .any(|it| it.contains("runsc") || it.contains("gvisor"))
}

/// The first of a new container's warnings that says that the engine has left out a limit.
pub(super) fn dropped_limit(warnings: &[String]) -> Option<&String> {
    warnings.iter().find(|warning| {
        ["limit", "discard"]
            .iter()
            .any(|word| warning.to_lowercase().contains(word))
    })
}
