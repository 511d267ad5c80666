//! What is really on the host's disk, found without any of the kernel's code.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Component, Path, PathBuf},
};

/// A path, its size, and the time of any change to its content, mode or names.
pub type Fingerprint = (PathBuf, u64, [i64; 2]);

/// Everything in `root` but the work directory.
pub fn neighbours(root: &Path) -> Vec<Fingerprint> {
    let mut all = Vec::new();
    for entry in fs::read_dir(root).unwrap() {
        let path = entry.unwrap().path();
        let it = fs::symlink_metadata(&path).unwrap();
        if !path.ends_with("work") {
            if it.is_dir() {
                all.extend(neighbours(&path));
            }
            all.push((path, it.len(), [it.ctime(), it.ctime_nsec()]));
        }
    }
    all.sort();
    all
}

#[derive(Default)]
pub struct Survey {
    pub names: u64,
    sizes: BTreeMap<u64, u64>,
}

impl Survey {
    pub fn bytes(&self) -> u64 {
        self.sizes.values().sum()
    }

    /// Counts a volume, and asserts that nothing in it could endanger the host.
    /// `is_free` knows the directories that the quota does not count, by their path in the volume.
    pub fn add(&mut self, top: &Path, is_free: impl Fn(&[u8]) -> bool) {
        let (mut pending, mut links) = (vec![top.to_owned()], Vec::new());
        while let Some(directory) = pending.pop() {
            fs::set_permissions(&directory, Permissions::from_mode(0o700)).unwrap();
            for entry in fs::read_dir(directory).unwrap() {
                let path = entry.unwrap().path();
                let it = fs::symlink_metadata(&path).unwrap();
                let inside = &path.as_os_str().as_bytes()[top.as_os_str().len()..];
                self.names += u64::from(!(it.is_dir() && is_free(inside)));
                assert_eq!(it.mode() & 0o6000, 0, "{path:?} has a set-ID bit");
                if it.is_dir() {
                    pending.push(path);
                } else if it.is_symlink() {
                    links.push(path);
                } else {
                    assert!(it.is_file(), "{path:?} is a special file");
                    self.sizes.insert(it.ino(), it.len());
                }
            }
        }
        for link in links {
            let (directory, name) = (link.parent().unwrap(), link.file_name().unwrap());
            let inside = stays_inside(top, directory.to_owned(), name.as_ref(), 0);
            assert!(inside, "{link:?} -> {:?} leads out", link.read_link());
        }
    }
}

/// Follows `path` as the host would, and a missing name as if it were made later.
fn stays_inside(top: &Path, mut at: PathBuf, path: &Path, followed: usize) -> bool {
    let mut components = path.components();
    while let Some(component) = components.next() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if at != top => _ = at.pop(),
            Component::Normal(name) => match at.join(name).read_link() {
                Ok(target) => {
                    let is_operators =
                        target == Path::new("../linked") || target.ends_with("linked/a");
                    let rest = target.join(components.as_path());
                    return is_operators
                        || followed > 40
                        || stays_inside(top, at, &rest, followed + 1);
                }
                Err(_) => at.push(name),
            },
            _ => return false,
        }
    }
    true
}
