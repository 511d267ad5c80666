//! The host's own reads and writes of any path in a sandbox, between blocks.

mod change;
mod look;

use std::{ffi::OsStr, io, ops::Range, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use fumehood_types::{
    Limits,
    file_call::{FileAnswer, FileCall},
    filename::decode,
};
use fumehood_workspace::{FilePart, Workspace};

use crate::{
    Errno, Image, ImageBuilder, Kernel, MemoryBudget, PathRules, Pid, Setup, Volumes,
    abi::{
        file::{AT_FDCWD, OpenFlags},
        mode,
    },
    calls::Caller,
    tree::{Intent, Node, in_work_directory},
};

/// A sandbox's files as its blocks see them, with the same links, permissions and quota.
///
/// The host is no suspect, so nothing that it does here is a violation. But it cannot put a file at a tripwire,
/// which would then no longer count.
pub struct SandboxFiles {
    kernel: Kernel,
    /// A process that never runs.
    pid: Pid,
    /// Whether the other paths are not this kernel's to serve.
    has_only_work_directory: bool,
}

fn check_regular(node: &Node) -> io::Result<()> {
    match node.stat.map(|stat| stat.kind()) {
        None | Some(mode::FILE) => Ok(()),
        Some(mode::DIRECTORY) => Err(io::Error::new(
            io::ErrorKind::IsADirectory,
            "it is not a regular file",
        )),
        Some(_) => Err(io::Error::other("it is not a regular file")),
    }
}

impl SandboxFiles {
    /// The files that a kernel with this setup has.
    pub fn new(setup: Setup) -> io::Result<Self> {
        let mut kernel = Kernel::new(setup);
        let pid = kernel.processes.start()?;
        kernel.descriptors.add_table(pid);
        Ok(Self {
            kernel,
            pid,
            has_only_work_directory: false,
        })
    }

    /// The work directory alone, for a sandbox whose other files are elsewhere.
    pub fn of_work_directory(workspace: Arc<Workspace>, limits: Limits) -> io::Result<Self> {
        let files = Self::new(Setup {
            image: Arc::new(Image::new(ImageBuilder::new().finish())),
            volumes: Some(Arc::new(Volumes::new(workspace))),
            programs: Arc::new([]),
            memory: Arc::new(MemoryBudget::new(limits.memory)),
            limits,
            paths: Arc::new(PathRules {
                strict: true,
                ..PathRules::default()
            }),
        })?;
        Ok(Self {
            has_only_work_directory: true,
            ..files
        })
    }

    fn caller(&mut self) -> Caller<'_> {
        self.kernel.caller(self.pid, self.pid, &mut [])
    }

    /// Does what a framework's file tool asks.
    pub fn serve(&mut self, call: FileCall) -> io::Result<FileAnswer> {
        let path = &decode(call.subject().1)[..];
        let done = |()| FileAnswer::Done;
        let answer = match call {
            FileCall::Stat { .. } => self.stat(path).map(FileAnswer::Entry),
            FileCall::List { recursive, .. } => self.list(path, recursive).map(FileAnswer::Entries),
            FileCall::RealPath { .. } => self.real_path(path).map(FileAnswer::Path),
            FileCall::Search {
                files, text, limit, ..
            } => Ok(FileAnswer::Lines(self.search(path, files, &text, limit))),
            FileCall::Read { limit, .. } => self.read_whole(path, limit).map(FileAnswer::Contents),
            FileCall::Write { contents, .. } => self.replace(path, &contents).map(done),
            FileCall::MakeDirectory { .. } => self.make_directory(path).map(done),
            FileCall::Remove { .. } => self.remove(path).map(done),
            FileCall::Rename { to, .. } => self.rename(path, &decode(&to)).map(done),
            FileCall::Link { to, .. } => self.link(path, &decode(&to)).map(done),
            FileCall::SetMode { mode, .. } => self.set_mode(path, mode).map(done),
        };
        answer.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: io::Error) -> io::Error {
        match self.kernel.has_violation() {
            true => io::Error::new(
                io::ErrorKind::PermissionDenied,
                "it is a tripwire, or outside the sandbox",
            ),
            false => error,
        }
    }

    fn resolve(&mut self, path: &[u8], follow: bool, intent: Intent) -> Result<Node, Errno> {
        let caller = self.caller();
        (caller.tree).resolve(&caller.view(), AT_FDCWD, path, follow, intent)
    }

    /// [`Self::resolve`] for a path that is to be used, which must be one that the host may use.
    fn node(&mut self, path: &[u8], follow: bool, intent: Intent) -> io::Result<Node> {
        if path.contains(&0) {
            return Err(Errno::INVAL.into());
        }
        let node = self.resolve(path, follow, intent)?;
        if self.kernel.has_violation() && intent != Intent::Look {
            return Err(Errno::ACCES.into());
        }
        if self.has_only_work_directory && in_work_directory(&node.path).is_none() {
            let why = "on this backend, files outside the work directory can only be read and written whole";
            return Err(io::Error::new(io::ErrorKind::Unsupported, why));
        }
        Ok(node)
    }

    /// Creates or replaces a regular file, and any directories above it. A failure leaves an earlier file whole.
    pub fn write(&mut self, path: &Path, contents: &[u8]) -> io::Result<()> {
        (self.replace(path.as_os_str().as_bytes(), contents)).map_err(|error| self.explain(error))
    }

    fn read_whole(&mut self, path: &[u8], limit: u64) -> io::Result<Vec<u8>> {
        let path = Path::new(OsStr::from_bytes(path));
        match self.read(path, 0..0)?.size {
            size if size > limit => Err(io::ErrorKind::FileTooLarge.into()),
            size => Ok(self.read(path, 0..size)?.bytes),
        }
    }

    /// The real path of a directory that a block could enter, from the work directory.
    pub fn directory(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        let node = self.node(path.as_os_str().as_bytes(), true, Intent::Look)?;
        match node.existing()? {
            stat if !stat.is_directory() => Err(Errno::NOTDIR.into()),
            stat if !stat.allows(mode::EXECUTE) => Err(Errno::ACCES.into()),
            _ => Ok(node.path),
        }
    }

    /// Reads as much of `range` as there is in a regular file.
    pub fn read(&mut self, path: &Path, range: Range<u64>) -> io::Result<FilePart> {
        let path = path.as_os_str().as_bytes();
        check_regular(&self.node(path, true, Intent::Look)?)?;
        let mut caller = self.caller();
        let (tree, view) = (caller.tree, caller.view());
        let file = tree
            .open(&view, AT_FDCWD, path, OpenFlags::empty(), 0)?
            .file;
        let size = file.stat()?.size;
        let length = range.end.min(size).saturating_sub(range.start);
        let (mut bytes, mut done) = (vec![0; length.try_into().map_err(io::Error::other)?], 0);
        let (mut context, _) = caller.context();
        while done < bytes.len() {
            match file.read(&mut context, &mut bytes[done..], range.start + done as u64)? {
                0 => bytes.truncate(done),
                count => done += count,
            }
        }
        Ok(FilePart { size, bytes })
    }
}
