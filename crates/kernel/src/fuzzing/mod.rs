//! A kernel with no guest, beside files that it must never touch. The tests and the fuzzer drive it.

mod calls;
mod disk;

use std::{fs, os::unix::fs::symlink, path::PathBuf, sync::Arc};

use fumehood_types::{Limits, OutputSink, Stream};
use fumehood_workspace::{Usage, Workspace};
use parking_lot::Mutex;
use tempfile::TempDir;

pub use self::calls::random_calls;
use crate::{
    Block, Image, ImageBuilder, Kernel, MemoryBudget, PathRules, Pid, Script, Setup, Status,
    Volumes, abi::mode,
};

const SECRET: &[u8] = b"the canary's secret";
/// The links in the work directory that the kernel did not make.
const OPERATORS_LINKS: u64 = 2;

/// All that was written to standard output and error.
#[derive(Default)]
pub(crate) struct Printed(pub Mutex<Vec<u8>>);

impl OutputSink for Printed {
    fn write(&self, _: Stream, bytes: &[u8]) {
        self.0.lock().extend(bytes);
    }
}

/// A session in the middle of a block. Its work directory has two neighbours: `canary`, and `linked`, to which the
/// operator has made the links `out` and `abs`.
pub(crate) struct Rig {
    pub kernel: Kernel,
    /// The process that the block started.
    pub first: Pid,
    pub printed: Arc<Printed>,
    pub volumes: Arc<Volumes>,
    pub root: TempDir,
    rules: Arc<PathRules>,
    limits: Limits,
    neighbours: Vec<disk::Fingerprint>,
}

/// Small enough that short sequences of calls meet each.
pub(crate) fn small_limits() -> Limits {
    let mut limits = Limits::default();
    (limits.memory, limits.disk, limits.files) = (1 << 20, 300_000, 40);
    (limits.processes, limits.descriptors) = (8, 24);
    limits
}

fn image() -> Arc<Image> {
    let mut image = ImageBuilder::new();
    for (path, mode, content) in [
        ("/bin/tool", mode::FILE | 0o755, "\x7ffumehood tool\n"),
        ("/bin/script", mode::FILE | 0o755, "#!/bin/tool -x\n"),
        ("/dev/stdout", mode::LINK | 0o777, "fd/1"),
        ("/etc/passwd", mode::FILE | 0o644, "user:x:1000:1000\n"),
        ("/usr/lib/python/os.py", mode::FILE | 0o644, "pass\n"),
        ("/var/tmp", mode::LINK | 0o777, "/tmp"),
    ] {
        image.add(path.as_bytes(), mode, content.into());
    }
    Arc::new(Image::new(image.finish()))
}

fn setup(volumes: &Arc<Volumes>, rules: &Arc<PathRules>, limits: &Limits) -> Setup {
    Setup {
        image: image(),
        volumes: Some(volumes.clone()),
        programs: ["tool".to_owned()].into(),
        limits: limits.clone(),
        memory: Arc::new(MemoryBudget::new(limits.memory)),
        paths: rules.clone(),
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with(PathRules::default(), small_limits())
    }

    pub fn with(rules: PathRules, limits: Limits) -> Self {
        let root = tempfile::tempdir().unwrap();
        let workspace = Arc::new(Workspace::supplied(&root.path().join("work")).unwrap());
        for name in ["canary", "linked"] {
            fs::create_dir(root.path().join(name)).unwrap();
            fs::write(root.path().join(name).join("a"), SECRET).unwrap();
        }
        let work = workspace.host_path().unwrap();
        symlink("../linked", work.join("out")).unwrap();
        symlink(root.path().join("linked/a"), work.join("abs")).unwrap();
        let (volumes, rules) = (Arc::new(Volumes::new(workspace)), Arc::new(rules));
        let mut rig = Self {
            kernel: Kernel::new(setup(&volumes, &rules, &limits)),
            first: 0,
            printed: Arc::default(),
            neighbours: disk::neighbours(root.path()),
            volumes,
            root,
            rules,
            limits,
        };
        rig.begin_block();
        rig
    }

    /// What another kernel needs to serve this session.
    pub fn setup(&self) -> Setup {
        setup(&self.volumes, &self.rules, &self.limits)
    }

    /// Begins a block, and starts a process for it.
    pub fn begin_block(&mut self) {
        self.kernel.begin_block(Block {
            output: self.printed.clone(),
            channel: None,
            outside: None,
            scripts: vec![Script {
                path: b"/workspace/block".into(),
                code: b"code".as_slice().into(),
            }],
        });
        let first = self
            .kernel
            .start(crate::WORKSPACE, vec![b"/bin/tool".into()], Vec::new());
        self.first = first.unwrap();
    }

    fn canary(&self) -> PathBuf {
        self.root.path().join("canary/a")
    }

    /// Ends every process, checks that they leave nothing held, and starts the next block in a new kernel.
    pub fn next_block(&mut self) {
        for process in self.kernel.live_processes() {
            self.kernel.end(process.pid, Status::Exited(0));
        }
        let Kernel {
            descriptors,
            services,
            ..
        } = &self.kernel;
        assert!(self.kernel.live_processes().is_empty(), "a process is left");
        assert!(descriptors.open_files().next().is_none(), "a file is open");
        assert_eq!(services.memory.used(), 0, "memory is held");
        self.printed.0.lock().clear();
        self.kernel = Kernel::new(self.setup());
        self.begin_block();
    }

    /// Checks what the session has left on the host's disk.
    pub fn check(mut self) {
        self.next_block();
        let (workspace, mut found) = (self.volumes.workspace(), disk::Survey::default());
        found.add(&workspace.host_path().unwrap(), |_| false);
        let image = image();
        for volume in fs::read_dir(workspace.scratch_path().unwrap()).unwrap() {
            found.add(&volume.unwrap().path(), |path| image.find(path).is_some());
        }
        assert_eq!(disk::neighbours(self.root.path()), self.neighbours);

        // A block that removes the operator's links has that much more room.
        let files = (self.limits.files + OPERATORS_LINKS).checked_sub(found.names);
        let left = Usage {
            bytes: (self.limits.disk.checked_sub(found.bytes())).expect("too many bytes"),
            files: files.expect("too many files"),
        };
        let counted = workspace.disk().left(&self.limits);
        assert_eq!(counted, left, "the quota has drifted");
    }
}
