//! The guests that `runtimes/build.py` made.

use std::{
    collections::BTreeMap,
    io::{self, BufReader, Read},
};

use fumehood_kernel::{ImageBuilder, abi::mode};
use fumehood_types::digest::sha256;
use serde::{Deserialize, Serialize};

use crate::Error;

const BEFORE_GUESTS: usize = 2;

/// An archive of the list of components, a header, and each guest's programs and files.
#[derive(Clone, Copy)]
pub struct Bundle {
    /// The archive.
    pub bytes: &'static [u8],
    /// Its hash, in hexadecimal.
    pub sha256: &'static str,
}

/// A piece of third-party software in the guests.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Component {
    /// Its name in the lock files of `runtimes`.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Its licence, as an SPDX expression.
    pub license: String,
    /// The hashes of the source archives that the build accepts.
    pub sha256: Vec<String>,
    #[serde(default, skip_serializing)]
    pub(super) is_package: bool,
}

/// What follows the list of components.
#[derive(Deserialize)]
pub struct Header {
    /// The pack's name, if this is one.
    pub pack: Option<String>,
    /// Stands for the Python that there is with it.
    pub key: String,
    /// The key of the bundle or pack that a pack goes over.
    pub over: Option<String>,
    /// The hash of the guests' archives.
    pub sha256: String,
}

impl Header {
    pub fn read(bundle: impl Read) -> io::Result<(Vec<Component>, Self)> {
        let mut bundle = tar::Archive::new(bundle);
        let mut members = bundle.entries()?;
        let mut next = || members.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let components = serde_json::from_reader(BufReader::new(next()?))?;
        Ok((
            components,
            serde_json::from_reader(BufReader::new(next()?))?,
        ))
    }

    /// What `sha256` should be.
    pub fn hash_of(bundle: &[u8]) -> io::Result<String> {
        let mut archives = Vec::new();
        for guest in tar::Archive::new(bundle).entries()?.skip(BEFORE_GUESTS) {
            guest?.read_to_end(&mut archives)?;
        }
        Ok(sha256(&archives))
    }
}

impl Bundle {
    /// The third-party software in it.
    pub fn components(self) -> Result<Vec<Component>, Error> {
        Ok(Header::read(self.bytes).map_err(Error::Bundle)?.0)
    }
}

pub struct Contents {
    /// WebAssembly, by program.
    pub programs: BTreeMap<String, Vec<u8>>,
    pub image: ImageBuilder,
}

impl Contents {
    pub fn new() -> Self {
        let (programs, image) = (BTreeMap::new(), ImageBuilder::new());
        Self { programs, image }
    }

    /// Adds a bundle's programs and files, which replace those of the same names.
    pub fn add(&mut self, bundle: &[u8]) -> io::Result<()> {
        for guest in tar::Archive::new(bundle).entries()?.skip(BEFORE_GUESTS) {
            for entry in tar::Archive::new(lzma_rust2::XzReader::new(guest?, false)).entries()? {
                self.add_entry(entry?)?;
            }
        }
        Ok(())
    }

    fn add_entry(&mut self, mut entry: tar::Entry<impl Read>) -> io::Result<()> {
        let path = String::from_utf8(entry.path_bytes().into_owned()).map_err(io::Error::other)?;
        let mut content = Vec::new();
        entry.read_to_end(&mut content)?;
        if let Some(name) = path
            .strip_prefix("programs/")
            .and_then(|name| name.strip_suffix(".wasm"))
        {
            self.programs.insert(name.to_owned(), content);
        } else if let Some(path) = path
            .trim_end_matches('/')
            .strip_prefix("root")
            .filter(|path| !path.is_empty())
        {
            let (mode, content) = match entry.link_name_bytes() {
                Some(target) => (mode::LINK | 0o777, target.into_owned()),
                None if entry.header().entry_type().is_dir() => (mode::DIRECTORY | 0o755, content),
                None if entry.header().mode()? & mode::EXECUTE != 0 => {
                    (mode::FILE | 0o755, content)
                }
                None => (mode::FILE | 0o644, content),
            };
            self.image.add(path.as_bytes(), mode, content);
        }
        Ok(())
    }
}
