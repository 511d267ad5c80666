//! Adding and removing names on the disk, within the session's quota.

use std::{os::unix::fs::PermissionsExt as _, sync::Arc};

use cap_std::fs::{
    DirBuilder, DirBuilderExt, Metadata, MetadataExt, OpenOptionsExt, Permissions, PermissionsExt,
};
use fumehood_workspace::Usage;

use super::{Disk, DiskFile, HostHandle, careful_options};
use crate::{
    Errno,
    abi::{file::OpenFlags, mode},
    files::File,
    services::Services,
    tree::{Stat, stat::SAFE_BITS},
};

const ONE_NAME: Usage = Usage { bytes: 0, files: 1 };

impl Disk {
    /// Runs `make` if the quota has room for another name.
    fn add_name<T>(
        &self,
        services: &Services,
        make: impl FnOnce() -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        self.volumes.take_space(services, ONE_NAME)?;
        make().inspect_err(|_| self.volumes.account().give_back(ONE_NAME))
    }

    pub fn create(
        &self,
        services: &Arc<Services>,
        path: &[u8],
        flags: OpenFlags,
        mode: u32,
    ) -> Result<Box<dyn File>, Errno> {
        let (handle, permissions) = (HostHandle::take(services)?, mode & SAFE_BITS);
        let file = self.add_name(services, || {
            let (directory, name) = self.reach(path)?;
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

    pub fn make_directory(
        &self,
        services: &Services,
        path: &[u8],
        permissions: u32,
    ) -> Result<(), Errno> {
        let (directory, name) = self.reach(path)?;
        self.add_name(services, || {
            Ok(directory.create_dir_with(name, DirBuilder::new().mode(permissions))?)
        })?;
        // The host's own umask has had its say too.
        if directory.symlink_metadata(name)?.mode() & SAFE_BITS != permissions {
            directory.set_permissions(name, Permissions::from_mode(permissions))?;
        }
        Ok(())
    }

    pub fn make_link(&self, services: &Services, path: &[u8], target: &[u8]) -> Result<(), Errno> {
        self.add_name(services, || self.write_link(path, target))
    }

    pub fn hard_link(&self, services: &Services, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        let ((source, old_name), (destination, new_name)) = (self.reach(from)?, self.reach(to)?);
        self.add_name(services, || {
            Ok(source.hard_link(old_name, destination, new_name)?)
        })
    }

    pub fn remove(&self, path: &[u8], stat: Stat) -> Result<(), Errno> {
        let (directory, name) = self.reach(path)?;
        if stat.is_directory() {
            directory.remove_dir(name)?;
        } else {
            directory.remove_file(name)?;
        }
        self.name_removed(stat);
        Ok(())
    }

    pub fn rename(
        &self,
        from: &[u8],
        stat: Stat,
        to: &[u8],
        replaced: Option<Stat>,
    ) -> Result<(), Errno> {
        self.move_entry(from, to, stat.kind())?;
        replaced.into_iter().for_each(|it| self.name_removed(it));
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
