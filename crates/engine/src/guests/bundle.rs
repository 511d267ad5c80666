//! The guests that `runtimes/build.py` made.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use fumehood_kernel::{ImageBuilder, abi::mode};
use serde::{Deserialize, Serialize};

use crate::Error;

/// An archive of the list of components, and of each guest's programs and files.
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
    /// Its name in `runtimes/sources.lock`.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Its licence, as an SPDX expression.
    pub license: String,
    /// The hashes of the source archives that the build accepts.
    pub sha256: Vec<String>,
}

pub struct Contents {
    /// WebAssembly, by program.
    pub programs: BTreeMap<String, Vec<u8>>,
    pub image: Vec<u8>,
}

impl Bundle {
    /// The third-party software in it.
    pub fn components(self) -> Result<Vec<Component>, Error> {
        components(self.bytes).map_err(Error::Bundle)
    }

    pub(super) fn unpack(self) -> Result<Contents, Error> {
        unpack(self.bytes).map_err(Error::Bundle)
    }
}

fn components(bundle: &[u8]) -> io::Result<Vec<Component>> {
    let mut bundle = tar::Archive::new(bundle);
    let list = bundle
        .entries()?
        .next()
        .ok_or(io::ErrorKind::UnexpectedEof)??;
    Ok(serde_json::from_reader(list)?)
}

fn unpack(bundle: &[u8]) -> io::Result<Contents> {
    let (mut programs, mut image) = (BTreeMap::new(), ImageBuilder::new());
    for guest in tar::Archive::new(bundle).entries()?.skip(1) {
        for entry in tar::Archive::new(lzma_rust2::XzReader::new(guest?, false)).entries()? {
            let mut entry = entry?;
            let path =
                String::from_utf8(entry.path_bytes().into_owned()).map_err(io::Error::other)?;
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            if let Some(name) = path
                .strip_prefix("programs/")
                .and_then(|name| name.strip_suffix(".wasm"))
            {
                programs.insert(name.to_owned(), content);
            } else if let Some(path) = path
                .trim_end_matches('/')
                .strip_prefix("root")
                .filter(|path| !path.is_empty())
            {
                let (mode, content) = match entry.link_name_bytes() {
                    Some(target) => (mode::LINK | 0o777, target.into_owned()),
                    None if entry.header().entry_type().is_dir() => {
                        (mode::DIRECTORY | 0o755, content)
                    }
                    None if entry.header().mode()? & mode::EXECUTE != 0 => {
                        (mode::FILE | 0o755, content)
                    }
                    None => (mode::FILE | 0o644, content),
                };
                image.add(path.as_bytes(), mode, content);
            }
        }
    }
    Ok(Contents {
        programs,
        image: image.finish(),
    })
}
