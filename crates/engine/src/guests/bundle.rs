//! The guests that `runtimes/build.py` made, as `build.rs` embedded them.

use std::{collections::BTreeMap, io::Read};

use serde::{Deserialize, Serialize};
use wasmtime::{Result, format_err};

use crate::backend::wasm::kernel::{abi::mode, fs::image::ImageBuilder};

static BUNDLE: &[u8] = include_bytes!(env!("FUMEHOOD_BUNDLE_PATH"));
pub const SHA256: &str = env!("FUMEHOOD_BUNDLE_SHA256");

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

pub fn components() -> Result<Vec<Component>> {
    let mut bundle = tar::Archive::new(BUNDLE);
    let list = bundle
        .entries()?
        .next()
        .ok_or_else(|| format_err!("the bundle of guests is empty"))??;
    Ok(serde_json::from_reader(list)?)
}

pub fn unpack() -> Result<Contents> {
    let (mut programs, mut image) = (BTreeMap::new(), ImageBuilder::new());
    for guest in tar::Archive::new(BUNDLE).entries()?.skip(1) {
        for entry in tar::Archive::new(lzma_rust2::XzReader::new(guest?, false)).entries()? {
            let mut entry = entry?;
            let path = String::from_utf8(entry.path_bytes().into_owned())?;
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
