//! Packs: bundles in files of their own, whose programs and files go over the embedded bundle's.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use fumehood_types::digest::sha256_of_parts;

use super::bundle::{Bundle, Component, Contents, Header};
use crate::{Error, PackError};

/// A Python with compiled libraries in it, and their files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pack {
    /// Such as `data`.
    pub name: String,
    /// Its file.
    pub path: PathBuf,
    /// The hash of its programs and files, in hexadecimal.
    pub sha256: String,
    /// The third-party software in it.
    pub components: Vec<Component>,
    key: String,
    over: Option<String>,
}

/// The bundle, and the packs that go over it.
#[derive(Clone)]
pub struct Guests {
    pub(super) bundle: Bundle,
    packs: Vec<Pack>,
    /// Stands for all of their content.
    pub(super) key: String,
}

impl From<Bundle> for Guests {
    fn from(bundle: Bundle) -> Self {
        Self::new(bundle, Vec::new())
    }
}

impl Guests {
    fn new(bundle: Bundle, packs: Vec<Pack>) -> Self {
        let hashes = packs.iter().map(|pack| &*pack.sha256);
        let key = sha256_of_parts(&hashes.chain([bundle.sha256]).collect::<Vec<_>>());
        Self { bundle, packs, key }
    }

    /// Takes from `directories` the first pack that was built over `bundle`, the first that was built over that, and so
    /// on. A name of which no pack fits is an error: blocks must not quietly lose their libraries after an upgrade.
    pub fn find(bundle: Bundle, directories: &[PathBuf]) -> Result<Self, Error> {
        let mut found = Vec::new();
        for directory in directories {
            for path in files_in(directory).map_err(unreadable(directory))? {
                found.push(Pack::open(&path).map_err(unreadable(&path))?);
            }
        }
        let mut key = Header::read(bundle.bytes).map_err(Error::Bundle)?.1.key;
        let mut packs = Vec::new();
        while let Some(index) = found.iter().position(|it| it.over.as_ref() == Some(&key)) {
            let pack = found.remove(index);
            found.retain(|it| it.name != pack.name);
            key = pack.key.clone();
            packs.push(pack);
        }
        match found.into_iter().next() {
            Some(Pack { path, name, .. }) => Err(Error::Pack(path, PackError::Foreign(name))),
            None => Ok(Self::new(bundle, packs)),
        }
    }

    /// The packs that were found.
    pub fn packs(&self) -> &[Pack] {
        &self.packs
    }

    pub(super) fn unpack(&self) -> Result<Contents, Error> {
        let mut contents = Contents::new();
        contents.add(self.bundle.bytes).map_err(Error::Bundle)?;
        for Pack { path, sha256, .. } in &self.packs {
            let bytes = fs::read(path).map_err(unreadable(path))?;
            if Header::hash_of(&bytes).ok().as_ref() != Some(sha256) {
                return Err(Error::Pack(path.clone(), PackError::Damaged));
            }
            contents.add(&bytes).map_err(unreadable(path))?;
        }
        Ok(contents)
    }
}

impl Pack {
    /// The components that are Python packages.
    pub fn packages(&self) -> impl Iterator<Item = &Component> {
        self.components.iter().filter(|it| it.is_package)
    }

    fn open(path: &Path) -> io::Result<Self> {
        let (components, header) = Header::read(File::open(path)?)?;
        Ok(Self {
            name: header.pack.ok_or(io::Error::other("it is not a pack"))?,
            path: path.into(),
            sha256: header.sha256,
            components,
            key: header.key,
            over: header.over,
        })
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::Pack(path.into(), PackError::Read(error))
}

fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let mut paths = (entries.map(|entry| Ok(entry?.path()))).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "pack"));
    paths.sort();
    Ok(paths)
}
