//! A session's own copies of the operator's helpers and packages. Nothing on the host can be kept from a
//! block, so a copy that one has changed is made afresh before the next.

use std::{
    ffi::OsString,
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    backend::{Extensions, os_process::helpers},
    extension::packages::Listing,
};

#[derive(Clone)]
pub(super) struct Library {
    extensions: Arc<Extensions>,
    helpers: PathBuf,
    packages: PathBuf,
    /// Of the copy of the packages, when it was made.
    stamp: Option<String>,
}

impl Library {
    pub fn new(extensions: Arc<Extensions>, home: &Path) -> Option<Self> {
        (!extensions.is_empty()).then(|| Self {
            extensions,
            helpers: home.join(".fumehood-helpers"),
            packages: home.join(".fumehood-packages"),
            stamp: None,
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let Extensions {
            helpers, packages, ..
        } = &*self.extensions;
        [
            (!helpers.is_empty()).then_some((helpers::HELPERS_VARIABLE, &self.helpers)),
            (packages.is_some()).then_some((helpers::PACKAGES_VARIABLE, &self.packages)),
        ]
        .into_iter()
        .flatten()
        .map(|(name, path)| (name.into(), path.into()))
    }

    pub fn refreshed(mut self) -> io::Result<Self> {
        if !self.extensions.helpers.is_empty() {
            make_empty(&self.helpers)?;
            for (name, text) in helpers::files(&self.extensions) {
                write(&self.helpers.join(name), text.as_bytes(), 0o444)?;
            }
        }
        let stamp = || Listing::of(&self.packages).map(|listing| listing.stamp);
        if let Some(source) = self.extensions.packages()
            && (self.stamp.is_none() || stamp().ok() != self.stamp)
        {
            make_empty(&self.packages)?;
            copy(&Listing::of(source)?, &self.packages)?;
            self.stamp = Some(stamp()?);
        }
        Ok(self)
    }
}

fn make_empty(directory: &Path) -> io::Result<()> {
    match directory.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(directory)?,
        Ok(_) => fs::remove_file(directory)?,
        Err(_) => {}
    }
    fs::create_dir_all(directory)
}

fn write(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    fs::write(path, content)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

fn copy(listing: &Listing, to: &Path) -> io::Result<()> {
    for entry in &listing.entries {
        let (path, content) = (to.join(&entry.path), listing.content(entry)?);
        if entry.metadata.is_dir() {
            fs::create_dir(path)?;
        } else if entry.metadata.is_symlink() {
            symlink(
                <OsString as std::os::unix::ffi::OsStringExt>::from_vec(content),
                path,
            )?;
        } else {
            write(&path, &content, entry.metadata.permissions().mode() & 0o555)?;
        }
    }
    Ok(())
}
