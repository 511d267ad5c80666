//! The host's own reads and writes of any path in a sandbox, between blocks.

use std::{io, ops::Range, os::unix::ffi::OsStrExt, path::Path};

use fumehood_workspace::FilePart;

use crate::{
    Errno, Kernel, Pid, Setup,
    abi::{
        file::{AT_FDCWD, OpenFlags},
        mode,
    },
    calls::Caller,
    tree::{Intent, Node},
};

/// A sandbox's files as its blocks see them, with the same links, permissions and quota.
///
/// The host is no suspect, so nothing that it does here is a violation. But it cannot put a file at a tripwire,
/// which would then no longer count.
pub struct SandboxFiles {
    kernel: Kernel,
    /// A process that never runs.
    pid: Pid,
}

fn check_regular(node: &Node) -> io::Result<()> {
    match node.stat.map(|stat| stat.kind()) {
        None | Some(mode::FILE) => Ok(()),
        Some(_) => Err(io::Error::other("it is not a regular file")),
    }
}

impl SandboxFiles {
    /// The files that a kernel with this setup has.
    pub fn new(setup: Setup) -> io::Result<Self> {
        let mut kernel = Kernel::new(setup);
        let pid = kernel.processes.start()?;
        kernel.descriptors.add_table(pid);
        Ok(Self { kernel, pid })
    }

    fn caller(&mut self) -> Caller<'_> {
        self.kernel.caller(self.pid, self.pid, &mut [])
    }

    /// Creates or replaces a regular file, and any directories above it. A failure leaves an earlier file whole.
    pub fn write(&mut self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let written = self.write_as_a_guest(path, contents);
        if self.kernel.has_violation() {
            return Err(io::Error::other("it is a tripwire, or outside the sandbox"));
        }
        written
    }

    fn write_as_a_guest(&mut self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let caller = self.caller();
        let (tree, view) = (caller.tree, caller.view());
        let directories: Vec<_> = path.ancestors().skip(1).collect();
        for directory in directories.iter().rev().map(|it| it.as_os_str().as_bytes()) {
            match tree.make_directory(&view, AT_FDCWD, directory, 0o755) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        let path = path.as_os_str().as_bytes();
        let node = tree.resolve(&view, AT_FDCWD, path, true, Intent::Create)?;
        check_regular(&node)?;
        tree.replace_file(&view, &node, contents)
    }

    /// The real path of a directory that a block could enter, from the work directory.
    pub fn directory(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        let caller = self.caller();
        let node = (caller.tree).resolve(
            &caller.view(),
            AT_FDCWD,
            path.as_os_str().as_bytes(),
            true,
            Intent::Look,
        )?;
        match node.existing()? {
            stat if !stat.is_directory() => Err(Errno::NOTDIR.into()),
            stat if !stat.allows(mode::EXECUTE) => Err(Errno::ACCES.into()),
            _ => Ok(node.path),
        }
    }

    /// Reads as much of `range` as there is in a regular file.
    pub fn read(&mut self, path: &Path, range: Range<u64>) -> io::Result<FilePart> {
        let (mut caller, path) = (self.caller(), path.as_os_str().as_bytes());
        let (tree, view) = (caller.tree, caller.view());
        check_regular(&tree.resolve(&view, AT_FDCWD, path, true, Intent::Look)?)?;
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
