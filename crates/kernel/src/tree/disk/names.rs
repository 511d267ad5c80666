//! Adding and removing names on the disk, within the session's quota.

use std::{os::unix::fs::PermissionsExt as _, path::Path, sync::Arc};

use cap_std::fs::{
    Dir, DirBuilder, DirBuilderExt, Metadata, MetadataExt, OpenOptionsExt, Permissions,
    PermissionsExt,
};
use fumehood_workspace::{Content, Usage};

use super::{Disk, DiskFile, HostHandle, Volume, careful_options, host_path};
use crate::{
    Errno,
    abi::{file::OpenFlags, mode},
    files::File,
    tree::{
        Stat,
        path::{MAX_DEPTH, below},
        stat::SAFE_BITS,
    },
};

const ONE_NAME: Usage = Usage { bytes: 0, files: 1 };

impl Disk {
    /// Runs `make` with the place of the new name `path`, if the rules and the quota allow that name.
    fn add_name<T>(
        &self,
        path: &[u8],
        kind: u32,
        make: impl FnOnce(&Dir, &Path) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        self.changing(|| {
            let (directory, name) = self.claim_name(path, kind)?;
            self.take_space(ONE_NAME)?;
            make(&directory, name).inspect_err(|_| self.volumes.account().give_back(ONE_NAME))
        })
    }

    pub fn create(&self, path: &[u8], flags: OpenFlags, mode: u32) -> Result<Box<dyn File>, Errno> {
        let (handle, permissions) = (HostHandle::take(&self.services)?, mode & SAFE_BITS);
        let file = self.add_name(path, mode::FILE, |directory, name| {
            let mut options = careful_options();
            options.read(flags & OpenFlags::ACCMODE != OpenFlags::WRONLY);
            options.write(true).create_new(true).mode(permissions);
            Ok(directory.open_with(name, &options)?.into_std())
        })?;
        let stat = Stat::of_host(&Metadata::from_file(&file)?);
        // The host's own umask has had its say too.
        if stat.mode & SAFE_BITS != permissions {
            file.set_permissions(std::fs::Permissions::from_mode(permissions))?;
        }
        self.volumes
            .set_fifo(stat.id, mode & mode::TYPE == mode::FIFO);
        Ok(Box::new(DiskFile::new(
            Arc::new(file),
            stat,
            &self.volumes,
            handle,
        )))
    }

    pub fn make_directory(&self, path: &[u8], permissions: u32) -> Result<(), Errno> {
        self.add_name(path, mode::DIRECTORY, |directory, name| {
            directory.create_dir_with(name, DirBuilder::new().mode(permissions))?;
            // The host's own umask has had its say too.
            if directory.symlink_metadata(name)?.mode() & SAFE_BITS != permissions {
                directory.set_permissions(name, Permissions::from_mode(permissions))?;
            }
            Ok(())
        })
    }

    pub fn make_link(&self, path: &[u8], target: &[u8]) -> Result<(), Errno> {
        let stored = self.encoded_for(path, target);
        self.add_name(path, mode::LINK, |directory, name| {
            Ok(directory.symlink_contents(host_path(&stored), name)?)
        })
    }

    /// A mount shares no file with anything else, so it is as another disk.
    fn check_same_disk(&self, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        let [from, to] = [from, to].map(|path| {
            Some(self.volumes.locate(path).0).filter(|it| matches!(it, Volume::Mount(_)))
        });
        (from == to).then_some(()).ok_or(Errno::XDEV)
    }

    /// A second name would be a way to change the file, so that must be allowed.
    pub fn hard_link(&self, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        self.check_same_disk(from, to)?;
        let kind = self.stat(from)?.ok_or(Errno::NOENT)?.kind();
        let (source, old_name) = self.claim(from, kind, Content::Kept)?;
        self.add_name(to, kind, |destination, new_name| {
            Ok(source.hard_link(old_name, destination, new_name)?)
        })
    }

    /// In review mode the host cannot tell, since it sees one layer.
    fn check_empty(&self, directory: &[u8]) -> Result<(), Errno> {
        match self.in_review(directory) {
            Some(inside) if !self.volumes.workspace().merged_entries(inside)?.is_empty() => {
                Err(Errno::NOTEMPTY)
            }
            _ => Ok(()),
        }
    }

    /// The path by which to strike out what is at `path`, if that is the original's.
    fn original<'a>(&self, path: &'a [u8]) -> Result<Option<&'a Path>, Errno> {
        let is_original = self.source(path)?.1;
        Ok(self.in_work(path).filter(|_| is_original))
    }

    pub fn remove(&self, path: &[u8], stat: Stat) -> Result<(), Errno> {
        self.changing(|| {
            let (directory, name) = self.claim_name(path, stat.kind())?;
            if stat.is_directory() {
                self.check_empty(path)?;
            }
            match self.original(path)? {
                Some(inside) => return Ok(self.volumes.workspace().strike_out(inside)?),
                None if stat.is_directory() => directory.remove_dir(name)?,
                None => directory.remove_file(name)?,
            }
            self.name_removed(stat);
            Ok(())
        })
    }

    pub fn rename(
        &self,
        from: &[u8],
        stat: Stat,
        to: &[u8],
        replaced: Option<Stat>,
    ) -> Result<(), Errno> {
        self.check_same_disk(from, to)?;
        // Linux says these first, and in review mode they must come before anything is copied.
        match [below(to, from), below(from, to)] {
            [Some([_, ..]), _] => return Err(Errno::INVAL),
            [_, Some([_, ..])] => return Err(Errno::NOTEMPTY),
            _ => {}
        }
        self.changing(|| {
            self.claim_name(from, stat.kind())?;
            self.claim_name(to, stat.kind())?;
            let mut original = None;
            if let Some(replaced) = replaced {
                match (stat.is_directory(), replaced.is_directory()) {
                    (true, false) => return Err(Errno::NOTDIR),
                    (false, true) => return Err(Errno::ISDIR),
                    (true, true) => self.check_empty(to)?,
                    (false, false) => {}
                }
                self.check_change(to, replaced.kind())?;
                original = self.original(to)?;
            }
            self.claim(from, stat.kind(), Content::Kept)?;
            if stat.is_directory() {
                self.claim_below(from, to)?;
            }
            self.move_entry(from, to, stat.kind())?;
            match original {
                Some(inside) => self.volumes.workspace().strike_out(inside)?,
                None => replaced.into_iter().for_each(|it| self.name_removed(it)),
            }
            Ok(())
        })
    }

    /// Moving a directory changes every path below it, at both ends.
    fn claim_below(&self, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        let workspace = self.volumes.workspace();
        if let Some(inside) = self.in_review(from) {
            self.changing(|| {
                Ok(workspace.take_over_tree(inside, &|growth| Ok(self.take_space(growth)?))?)
            })?;
        }
        if workspace.scope().has_globs() {
            for (suffix, kind) in self.entries_below(from, MAX_DEPTH)? {
                self.check_change(&[from, &suffix].concat(), kind)?;
                self.check_change(&[to, &suffix].concat(), kind)?;
            }
        }
        Ok(())
    }

    fn name_removed(&self, stat: Stat) {
        if !matches!(stat.kind(), mode::FILE | mode::FIFO) || stat.links > 1 {
            return self.volumes.account().give_back(ONE_NAME);
        }
        self.volumes.set_fifo(stat.id, false);
        // A deleted file takes up room for as long as it is open.
        if !self.volumes.inodes.free_on_close(stat.id) {
            let (bytes, files) = (stat.size, 1);
            self.volumes.account().give_back(Usage { bytes, files });
        }
    }
}
