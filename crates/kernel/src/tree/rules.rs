//! Where guests may write, and which paths it is a violation to reach for.
//!
//! No path can reach the host, so these rules protect nothing. They decide when the operator is told.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    Intent, Stat, Tree, View,
    path::{
        SCRATCH_DIRECTORIES, WORKSPACE, below, depth_of, followed, in_work_directory, joined, names,
    },
};
use crate::{Errno, abi::mode, services::quoted};

/// What the kernel itself fills.
const KERNELS_DIRECTORIES: [&[u8]; 3] = [b"/dev", b"/proc", b"/sys"];

/// Under strict rules, where a missing file is only a library looking for something optional.
const PROBED: [&[u8]; 9] = [
    b"bin", b"dev", b"etc", b"lib", b"lib64", b"proc", b"share", b"sys", b"usr",
];

/// Container engines' sockets and state, and credential files. A `*` stands for any one name.
const BUILT_IN_TRIPWIRES: [&str; 22] = [
    "/run/docker.sock",
    "/run/docker",
    "/run/containerd",
    "/run/crio",
    "/run/podman",
    "/run/user/*/docker.sock",
    "/run/user/*/podman",
    "/var/lib/docker",
    "/var/lib/kubelet",
    "/run/secrets/kubernetes.io",
    "/etc/shadow",
    "/etc/gshadow",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/krb5.keytab",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/root/.aws",
    "/root/.docker",
    "/root/.kube",
    "/root/.ssh",
];

const ROOTS_HOME: &[u8] = b"/root";

/// The directories that hold users' homes, on Linux and on macOS.
const HOMES: [&[u8]; 2] = [b"/home", b"/Users"];

/// Directories that blocks use as their own, even if the host's work directory happens to be in one.
const COMMONLY_MADE: [&[u8]; 2] = [b"/app", b"/data"];

/// Where guests may write, and which paths are violations. By default the whole root is the session's to write.
#[derive(Clone, Debug, Default)]
pub struct PathRules {
    /// Only the work directory, `/tmp`, `/dev/shm` and the home directory can be written, and opening or creating a
    /// missing path elsewhere is a violation, unless it is where libraries look for optional files.
    pub strict: bool,
    /// Directories of the image in and below which nothing can be added.
    pub sealed: Vec<PathBuf>,
    /// The operator's tripwires: absolute paths, in which `*` stands for any one name.
    pub tripwires: Vec<PathBuf>,
    /// Paths of the host's, such as its audit log, that are tripwires while the sandbox has nothing there.
    pub host_paths: Vec<PathBuf>,
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// If `path` is at or below what `pattern` names, how many names that has.
fn matched_depth(pattern: &[u8], path: &[u8]) -> Option<usize> {
    let mut rest = names(path);
    names(pattern).try_fold(0, |depth, wanted| {
        let name = rest.next()?;
        (wanted == name || wanted == b"*").then_some(depth + 1)
    })
}

/// Tools open `/home/setup.cfg` and `/home/.git/config` on their way up from a project, and those are no homes.
fn is_in_a_home(path: &[u8], intent: Intent) -> bool {
    let inside = HOMES.iter().find_map(|homes| below(path, homes));
    inside.is_some_and(|it| !it.starts_with(b".") && (it.contains(&b'/') || intent == Intent::List))
}

impl PathRules {
    /// The default rules, but strict.
    pub fn strict() -> Self {
        Self {
            strict: true,
            ..Self::default()
        }
    }

    /// Whether the session may have a file of its own at `path`, or files in the directory there.
    pub(super) fn is_writable(&self, path: &[u8]) -> bool {
        let is_in = |directory: &[u8]| below(path, directory).is_some();
        if in_work_directory(path).is_some() || SCRATCH_DIRECTORIES.into_iter().any(is_in) {
            return true;
        }
        let sealed = self.sealed.iter().map(|it| bytes(it));
        !self.strict && !sealed.chain(KERNELS_DIRECTORIES).any(is_in)
    }
}

fn tripped(view: &View, path: &[u8], intent: Intent) {
    let verb = if intent.creates() { "create" } else { "open" };
    view.services.violation(format!(
        "The block tried to {verb} {}, which is a tripwire: a path that only an attempt to leave the sandbox would use.",
        quoted(path)
    ));
}

impl Tree {
    /// Judges a lookup of `whole` that got as far as `missing`. Fails if that must not be created.
    pub(super) fn judge_missing(
        &self,
        view: &View,
        missing: &[u8],
        whole: &[u8],
        intent: Intent,
    ) -> Result<(), Errno> {
        let top = names(whole).next().unwrap_or_default();
        let is_mounted = self.volumes().is_some_and(|it| it.is_mounted(missing));
        let is_outside = self.rules.strict && !is_mounted && !self.rules.is_writable(missing);
        if is_outside && intent != Intent::List && !PROBED.contains(&top) {
            let verb = if intent.creates() { "create" } else { "open" };
            view.services.violation(format!(
                "The block tried to {verb} {}, which is outside the sandbox. It may write in /workspace, /tmp and $HOME.",
                quoted(whole)
            ));
        } else if self.is_tripwire(missing, whole, intent) {
            tripped(view, whole, intent);
            let would_create = intent.creates() && missing == whole;
            return Err(if would_create {
                Errno::ACCES
            } else {
                Errno::NOENT
            });
        }
        Ok(())
    }

    /// Where a lookup of `path` ends up, given the image's links, such as `/var/run`.
    fn through_image(&self, path: &Path) -> Vec<u8> {
        names(bytes(path)).fold(b"/".to_vec(), |directory, name| {
            let path = followed(&directory, [name].into_iter());
            match self
                .root
                .image()
                .find(&path)
                .filter(|it| it.kind() == mode::LINK)
            {
                Some(link) if link.content.starts_with(b"/") => followed(b"/", names(link.content)),
                Some(link) => followed(&directory, names(link.content)),
                None => path,
            }
        })
    }

    /// The depth of the deepest of the operator's tripwires that `path` is at or below.
    fn operators_tripwire(&self, path: &[u8]) -> Option<usize> {
        // The work directory has two names, and either may be in the pattern or in the path.
        let usual = |path: &[u8]| match in_work_directory(path) {
            Some(inside) => joined(WORKSPACE, inside),
            None => path.to_vec(),
        };
        let patterns = self.rules.tripwires.iter().map(|it| self.through_image(it));
        (patterns.filter_map(|it| matched_depth(&usual(&it), &usual(path)))).max()
    }

    /// A tripwire counts only while the sandbox has nothing at its path. So a directory that the session has made
    /// there, or that every sandbox has, is the session's own with all that is below it.
    fn is_tripwire(&self, missing: &[u8], whole: &[u8], intent: Intent) -> bool {
        let is_absent = |depth: usize| depth >= depth_of(missing);
        if in_work_directory(whole).is_some() {
            return self.operators_tripwire(whole).is_some();
        }
        let mut built_in = BUILT_IN_TRIPWIRES.iter();
        if self.operators_tripwire(whole).is_some_and(is_absent)
            || built_in.any(|it| matched_depth(it.as_bytes(), whole).is_some_and(is_absent))
        {
            return true;
        }
        // A block may well choose a home, or by chance a directory of the host's, as the place for its own files.
        if intent == Intent::MakeDirectory {
            return false;
        }
        let work_parent = self.volumes().and_then(|it| it.host_parent());
        let work_parent = work_parent.filter(|it| !COMMONLY_MADE.contains(&bytes(it)));
        let mut hosts =
            (self.rules.host_paths.iter().chain(&work_parent)).map(|it| self.through_image(it));
        matched_depth(ROOTS_HOME, whole).is_some_and(is_absent)
            || (is_in_a_home(whole, intent) && is_absent(2))
            || hosts.any(|it| below(whole, &it).is_some() && is_absent(depth_of(&it)))
    }

    /// Judges a lookup that found something. The operator may have made a tripwire of a file in the image or in the
    /// work directory.
    pub(super) fn judge_existing(
        &self,
        view: &View,
        path: &[u8],
        stat: Option<Stat>,
        intent: Intent,
    ) -> Result<(), Errno> {
        if matches!(intent, Intent::Open | Intent::Create)
            && self.operators_tripwire(path).is_some()
            && stat.is_some_and(|it| {
                !it.is_directory() && (!it.owned || in_work_directory(path).is_some())
            })
            && !self.script.is_at(path)
        {
            tripped(view, path, Intent::Open);
            return Err(Errno::ACCES);
        }
        Ok(())
    }
}
