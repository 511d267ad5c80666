//! Everything that the engine is told about a session's container.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, DeviceRequest, HealthConfig, HostConfig, HostConfigLogConfig, Mount,
    MountType, ResourcesUlimits,
};

use super::{
    DockerOptions, SeLinux,
    directories::{Directories, private_size, tmp_size},
    engine::Engine,
    network, seccomp,
};
use crate::backend::{
    SessionSetup,
    os_process::helpers::{HELPERS_VARIABLE, PACKAGES_VARIABLE},
};

pub(super) const WORK_DIR: &str = "/workspace";

/// Holds a block's text, apart from `/tmp` so that a block can run when that is full.
pub(super) const SCRIPTS: &str = "/run/fumehood";

/// Belongs to the keeper's user, so that blocks can only read the helper modules in it.
const HELPERS_MOUNT: &str = "/run/fumehood-helpers";
pub(super) const HELPERS: &str = "/run/fumehood-helpers/modules";
/// Likewise. `keeper.sh` puts a shell here that blocks can run but not read.
const SPAWNER_MOUNT: &str = "/run/fumehood-spawner";
pub(super) const SPAWNER: &str = "/run/fumehood-spawner/sh";
const PACKAGES: &str = "/run/fumehood-packages";

const HOSTNAME: &str = "sandbox";

/// The keeper's user, which differs from the blocks' so that they cannot signal or read it.
pub(super) const KEEPER_USER: &str = "65533:65533";

/// Init, the keeper, the spawner or launcher, and the threads with which the OCI runtime starts a process.
const OWN_PROCESSES: i64 = 10;

/// Where a container's blocks may write.
pub(super) struct Files<'a> {
    /// The work directory's path, as the engine sees it.
    pub work_dir: String,
    /// Likewise that of the directory with the gateway's socket.
    pub gateway: Option<String>,
    pub directories: &'a Directories,
    /// The user and group that run blocks.
    pub user: (u32, u32),
    pub engine: Engine,
}

pub(super) fn container(
    options: &DockerOptions,
    setup: &SessionSetup,
    image: &str,
    files: Files<'_>,
    labels: HashMap<String, String>,
) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image.to_owned()),
        entrypoint: Some(strings(["/bin/sh", "-c", include_str!("keeper.sh")])),
        user: Some(KEEPER_USER.to_owned()),
        working_dir: Some("/".to_owned()),
        hostname: Some(HOSTNAME.to_owned()),
        labels: Some(labels),
        // The keeper's input closes when our attachment does, even if this process is killed.
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        healthcheck: Some(HealthConfig {
            test: Some(strings(["NONE"])),
            ..Default::default()
        }),
        host_config: Some(host_config(options, setup, files)),
        ..Default::default()
    }
}

/// Turns a session's container into one that has no files or network of its own, but sees the processes of `frozen`.
pub(super) fn visitor(mut spec: ContainerCreateBody, frozen: &str) -> ContainerCreateBody {
    spec.host_config = spec.host_config.map(|host| HostConfig {
        pid_mode: Some(format!("container:{frozen}")),
        network_mode: Some("none".to_owned()),
        init: None,
        mounts: None,
        binds: None,
        tmpfs: None,
        device_requests: None,
        ..host
    });
    spec
}

/// A block's environment, on top of the image's.
pub(super) fn environment(setup: &SessionSetup) -> Vec<String> {
    let fixed = strings(["HOME=/tmp/home", "USER=sandbox", "LANG=C.UTF-8"]);
    let listed = setup.env.iter();
    let has_helpers = !setup.extensions.helpers.is_empty();
    fixed
        .into_iter()
        .chain(has_helpers.then(|| format!("{HELPERS_VARIABLE}={HELPERS}")))
        .chain((setup.extensions.packages()).map(|_| format!("{PACKAGES_VARIABLE}={PACKAGES}")))
        .chain(setup.network.iter().flat_map(|_| network::variables()))
        .chain(listed.map(|(name, value)| format!("{name}={value}")))
        .collect()
}

fn host_config(options: &DockerOptions, setup: &SessionSetup, files: Files<'_>) -> HostConfig {
    let Files {
        work_dir,
        gateway,
        directories,
        user: (user, group),
        engine,
    } = files;
    let limits = &setup.limits;
    let extra_mounts = options.mounts.iter().map(|mount| {
        let source = mount.source.to_string_lossy().into_owned();
        bind(source, &mount.target, mount.writable)
    });
    let packages = (setup.extensions.packages())
        .map(|source| bind(source.to_string_lossy().into_owned(), PACKAGES, false));
    let helpers = (!setup.extensions.helpers.is_empty()).then(|| {
        let options = "rw,nosuid,nodev,mode=755,uid=65533,gid=65533,size=8m";
        (HELPERS_MOUNT.to_owned(), options.to_owned())
    });
    let spawner = "rw,exec,nosuid,nodev,mode=755,uid=65533,gid=65533,size=8m";
    let spawner = (SPAWNER_MOUNT.to_owned(), spawner.to_owned());
    let alias = (directories.work_dir_alias).map(|target| bind(work_dir.clone(), target, true));
    // The OCI runtime gives a mount the mode of the image's directory, so only its owner may be able to write it.
    let private = directories.private.iter().map(|target| {
        let (target, options) = tmpfs(target, private_size(limits));
        (target, format!("{options},uid={user},gid={group}"))
    });
    let extra_hosts = options.extra_hosts.iter();
    let listed_hosts = setup.network.iter().flat_map(|it| network::hosts(it));
    let work = [bind(work_dir, WORK_DIR, true)].into_iter().chain(alias);
    let is_temporary =
        setup.workspace.supplied_path().is_none() && options.daemon_work_dir.is_none();
    let all = (extra_mounts.chain(packages).map(|mount| (mount, false)))
        .chain(gateway.map(|source| (bind(source, network::MOUNT, false), true)))
        .chain(work.map(|mount| (mount, is_temporary)));
    let selinux = engine.has_selinux.then_some(options.selinux);
    let (mut mounts, mut binds) = (Vec::new(), Vec::new());
    for (mount, is_ours) in all {
        let is_relabelled =
            selinux == Some(SeLinux::Relabel) || is_ours && selinux == Some(SeLinux::Own);
        match relabelling(&mount).filter(|_| is_relabelled) {
            Some(text) => binds.push(text),
            None => mounts.push(mount),
        }
    }
    let profile = seccomp::profile(setup.stop_on_violation, engine.is_gvisor);
    let security = ["no-new-privileges".to_owned(), format!("seccomp={profile}")].into_iter();
    let unconfined = (selinux == Some(SeLinux::Disable)).then(|| "label=disable".to_owned());
    HostConfig {
        init: Some(true),
        readonly_rootfs: Some(true),
        cap_drop: Some(strings(["ALL"])),
        security_opt: Some(security.chain(unconfined).collect()),
        runtime: options.runtime.clone(),
        network_mode: Some(options.network().unwrap_or("none").to_owned()),
        // Looking up its own name must not send a block to the network.
        extra_hosts: Some(
            extra_hosts
                .map(|(name, address)| format!("{name}:{address}"))
                .chain(listed_hosts.map(|(name, address)| format!("{name}:{address}")))
                .chain([format!("{HOSTNAME}:127.0.0.1")])
                .collect(),
        ),
        mounts: Some(mounts),
        binds: Some(binds).filter(|it| !it.is_empty()),
        tmpfs: Some(
            [tmpfs("/tmp", tmp_size(limits)), tmpfs(SCRIPTS, 32 << 20)]
                .into_iter()
                .chain([spawner])
                .chain(helpers)
                .chain(private)
                .collect(),
        ),
        sysctls: setup
            .network
            .as_ref()
            .map(|_| [("net.ipv4.ip_unprivileged_port_start".into(), "0".into())].into()),
        memory: Some(ceiling(limits.memory)),
        memory_swap: Some(ceiling(limits.memory)),
        cpu_period: Some(100_000),
        cpu_quota: Some((options.cpus * 100_000.0) as i64),
        pids_limit: Some(i64::from(limits.processes) + OWN_PROCESSES),
        ulimits: Some(vec![
            ulimit("nofile", limits.descriptors.into()),
            ulimit("core", 0),
        ]),
        device_requests: gpus(&options.gpus).map(|request| vec![request]),
        log_config: Some(HostConfigLogConfig {
            typ: Some("none".to_owned()),
            config: None,
        }),
        ..Default::default()
    }
}

/// A limit as the engine takes it, to which zero would mean none.
fn ceiling(limit: u64) -> i64 {
    limit.max(1).try_into().unwrap_or(i64::MAX)
}

fn tmpfs(target: &str, size: u64) -> (String, String) {
    let options = format!("rw,exec,nosuid,nodev,mode=1777,size={}", ceiling(size));
    (target.to_owned(), options)
}

fn bind(source: String, target: &str, writable: bool) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source),
        target: Some(target.to_owned()),
        read_only: Some(!writable),
        ..Default::default()
    }
}

/// The mount in the older notation, which alone can ask for SELinux's label. That has no way to write a colon.
fn relabelling(mount: &Mount) -> Option<String> {
    let (source, target) = (mount.source.as_ref()?, mount.target.as_ref()?);
    let access = if mount.read_only == Some(false) {
        "rw"
    } else {
        "ro"
    };
    // A source that is not a path would name a volume.
    (source.starts_with('/') && !source.contains(':') && !target.contains(':'))
        .then(|| format!("{source}:{target}:{access},z"))
}

fn ulimit(name: &str, value: i64) -> ResourcesUlimits {
    ResourcesUlimits {
        name: Some(name.to_owned()),
        soft: Some(value),
        hard: Some(value),
    }
}

fn gpus(wanted: &[String]) -> Option<DeviceRequest> {
    let all = wanted.first()? == "all";
    Some(DeviceRequest {
        count: all.then_some(-1),
        device_ids: (!all).then(|| wanted.to_vec()),
        capabilities: Some(vec![strings(["gpu"])]),
        ..Default::default()
    })
}

pub(super) fn strings<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}
