//! A kernel with no guest, beside files that it must never touch. The property tests and the fuzzer drive it.

mod calls;
mod disk;

use std::{fs, os::unix::fs::symlink, path::PathBuf, sync::Arc};

use tempfile::TempDir;

pub use self::calls::random_calls;
use super::{
    Kernel, Pid, Setup, Status,
    abi::mode,
    fs::{
        FileSystem, Script, Volumes,
        image::{Image, ImageBuilder},
    },
    memory::MemoryBudget,
};
use crate::{
    Limits, Workspace,
    backend::{OutputSink, Stream},
};

const SECRET: &[u8] = b"the canary's secret";

struct Discard;

impl OutputSink for Discard {
    fn write(&self, _: Stream, _: &[u8]) {}
}

/// A session. Its work directory has two neighbours: `canary`, and `linked`, to which the operator made links.
pub struct Trial {
    pub kernel: Kernel,
    pub first: Pid,
    volumes: Arc<Volumes>,
    workspace: Arc<Workspace>,
    neighbours: Vec<disk::Fingerprint>,
    root: TempDir,
}

/// Small enough that short sequences of calls meet each.
fn limits() -> Limits {
    let mut limits = Limits::default();
    (limits.memory, limits.disk, limits.files) = (1 << 20, 300_000, 40);
    (limits.processes, limits.descriptors) = (8, 24);
    limits
}

fn image() -> Arc<Image> {
    let mut image = ImageBuilder::new();
    image.add(
        b"/bin/tool",
        mode::FILE | 0o755,
        b"\x7ffumehood tool\n".into(),
    );
    image.add(
        b"/bin/script",
        mode::FILE | 0o755,
        b"#!/bin/tool -x\n".into(),
    );
    image.add(b"/dev/stdout", mode::LINK | 0o777, b"fd/1".into());
    Arc::new(Image::new(image.finish()))
}

fn start_block(volumes: &Arc<Volumes>) -> (Kernel, Pid) {
    let script = Script {
        path: b"/workspace/block".into(),
        code: b"code".as_slice().into(),
    };
    let mut kernel = Kernel::new(Setup {
        fs: FileSystem::new(image(), Some(volumes.clone()), Some(script)),
        programs: ["tool".to_owned()].into(),
        limits: limits(),
        memory: Arc::new(MemoryBudget::new(limits().memory)),
        output: Arc::new(Discard),
    });
    let first = kernel.start(vec![b"/bin/tool".into()], Vec::new());
    (kernel, first.unwrap())
}

impl Trial {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let workspace = Arc::new(Workspace::supplied(&root.path().join("work")).unwrap());
        for name in ["canary", "linked"] {
            fs::create_dir(root.path().join(name)).unwrap();
            fs::write(root.path().join(name).join("a"), SECRET).unwrap();
        }
        let work = workspace.host_path().unwrap();
        symlink("../linked", work.join("out")).unwrap();
        symlink(root.path().join("linked/a"), work.join("abs")).unwrap();
        let volumes = Arc::new(Volumes::new(workspace.clone()));
        let (kernel, first) = start_block(&volumes);
        Self {
            kernel,
            first,
            volumes,
            workspace,
            neighbours: disk::neighbours(root.path()),
            root,
        }
    }

    fn canary(&self) -> PathBuf {
        self.root.path().join("canary/a")
    }

    /// Ends every process, checks that they leave nothing held, and starts the next block.
    fn next_block(&mut self) {
        let pids: Vec<_> = self.kernel.processes.keys().copied().collect();
        for pid in pids {
            self.kernel.end(pid, Status::Exited(0));
        }
        assert!(self.kernel.threads.is_empty(), "a thread is left");
        assert!(self.kernel.files.paths().next().is_none(), "a file is open");
        assert!(self.kernel.memory.take(limits().memory), "memory is held");
        (self.kernel, self.first) = start_block(&self.volumes);
    }

    /// Checks what the session has left on the host's disk.
    pub fn check(mut self) {
        const OPERATORS_LINKS: u64 = 2;
        self.next_block();
        let mut found = disk::Survey::default();
        found.add(&self.workspace.host_path().unwrap());
        for volume in fs::read_dir(self.workspace.scratch_path().unwrap()).unwrap() {
            found.add(&volume.unwrap().path());
        }
        assert_eq!(disk::neighbours(self.root.path()), self.neighbours);

        let (bytes, files) = (found.bytes(), found.names.saturating_sub(OPERATORS_LINKS));
        assert!(bytes <= limits().disk && files <= limits().files);
        let left = [limits().disk - bytes, limits().files - files];
        assert_eq!(self.kernel.space_left(), left, "the quota has drifted");
    }
}
