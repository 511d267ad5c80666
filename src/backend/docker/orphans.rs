//! Labels containers, and removes those whose host has died.
//!
//! A container stops by itself when its host's attachment closes, so one that is not running has no host. A paused
//! one cannot notice, so its label names its host.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use bollard::{
    models::ContainerSummaryStateEnum as State, query_parameters::ListContainersOptions,
};
use cap_std::fs::{Dir, MetadataExt};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use super::{
    daemon::Daemon,
    handover::{BLOCK_USER, Handover},
};
use crate::backend::{BackendError, os_process::off_thread};

const SESSION_LABEL: &str = "fumehood.session";
const WORK_DIR_LABEL: &str = "fumehood.work-dir.v1";
const HOST_LABEL: &str = "fumehood.host.v1";

/// A container that has not started after this long never will.
const STARTING: Duration = Duration::from_secs(600);

/// A work directory as it was before any handover.
#[derive(Serialize, Deserialize)]
struct WorkDir {
    path: PathBuf,
    inode: u64,
    owner: u32,
    mode: u32,
}

/// A process, told apart from any other that has had or will have its number.
#[derive(Serialize, Deserialize)]
struct Host {
    /// The run of Linux, the namespaces and the user, within which the rest has its meaning.
    place: String,
    process: u32,
    started: String,
}

impl Host {
    fn this_one() -> io::Result<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let namespaces = ["pid", "time"]
            .map(|it| fs::read_link(format!("/proc/self/ns/{it}")).unwrap_or_default());
        Ok(Self {
            place: format!("{} {namespaces:?} {}", boot.trim(), geteuid().as_raw()),
            process: std::process::id(),
            started: start_of(std::process::id())?,
        })
    }

    /// False too if there is no telling from here.
    fn is_dead(&self) -> bool {
        Self::this_one().is_ok_and(|this| this.place == self.place)
            && match start_of(self.process) {
                Ok(started) => started != self.started,
                Err(error) => error.kind() == io::ErrorKind::NotFound,
            }
    }
}

/// When a process started, in Linux's ticks. One that only waits for its parent counts as missing.
fn start_of(process: u32) -> io::Result<String> {
    let status = fs::read(format!("/proc/{process}/stat"))?;
    let status = String::from_utf8_lossy(&status);
    let fields = Vec::from_iter(
        status
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace(),
    );
    match (fields.first(), fields.get(17), fields.get(19)) {
        (Some(&"Z"), Some(&"1"), _) => Err(io::ErrorKind::NotFound.into()),
        (.., started) => Ok(started.ok_or(io::ErrorKind::InvalidData)?.to_string()),
    }
}

/// What marks a container as ours.
pub(super) fn label(session: &str) -> HashMap<String, String> {
    let host = Host::this_one()
        .ok()
        .and_then(|it| serde_json::to_string(&it).ok());
    let labels = [(SESSION_LABEL, session.to_owned())]
        .into_iter()
        .chain(host.map(|it| (HOST_LABEL, it)));
    labels
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// [`label`], and what it takes to give the work directory back.
pub(super) fn labels(session: &str, dir: &Dir, path: &Path) -> io::Result<HashMap<String, String>> {
    let metadata = dir.dir_metadata()?;
    let work_dir = serde_json::to_string(&WorkDir {
        path: path.to_owned(),
        inode: metadata.ino(),
        // Another session may have handed the directory over just now.
        owner: Some(metadata.uid())
            .filter(|&owner| owner != BLOCK_USER)
            .unwrap_or(0),
        mode: metadata.mode(),
    })?;
    let mut labels = label(session);
    labels.insert(WORK_DIR_LABEL.to_owned(), work_dir);
    Ok(labels)
}

/// Removes the containers of dead hosts, and ends the handovers that they left open.
pub(super) async fn sweep(daemon: &Daemon) -> Result<(), BackendError> {
    let ours = ListContainersOptions {
        all: true,
        filters: Some(HashMap::from([(
            "label".to_owned(),
            vec![SESSION_LABEL.to_owned()],
        )])),
        ..Default::default()
    };
    let listing = daemon.api.list_containers(Some(ours)).await;
    for container in listing.map_err(daemon.failed("list containers"))? {
        let orphaned = match container.state {
            Some(State::EXITED | State::DEAD) => true,
            Some(State::CREATED) => container.created.and_then(age) > Some(STARTING),
            Some(State::PAUSED) => (container.labels.as_ref())
                .and_then(|labels| serde_json::from_str(labels.get(HOST_LABEL)?).ok())
                .is_some_and(|host: Host| host.is_dead()),
            _ => false,
        };
        let (true, Some(id)) = (orphaned, container.id) else {
            continue;
        };
        let label = container.labels.unwrap_or_default().remove(WORK_DIR_LABEL);
        if let Some(work_dir) = label.and_then(|label| serde_json::from_str(&label).ok()) {
            // The directory may be gone, or on another machine.
            let _ = off_thread(move || recall(&work_dir)).await;
        }
        daemon.remove(&id).await?;
    }
    Ok(())
}

fn age(created: i64) -> Option<Duration> {
    let created = Duration::from_secs(created.try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(created)?.elapsed().ok()
}

fn recall(work_dir: &WorkDir) -> io::Result<()> {
    let dir = Dir::open_ambient_dir(&work_dir.path, cap_std::ambient_authority())?;
    if dir.dir_metadata()?.ino() == work_dir.inode {
        Handover::recall(&dir, work_dir.owner, work_dir.mode)?;
    }
    Ok(())
}
